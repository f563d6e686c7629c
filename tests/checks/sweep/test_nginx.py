"""Sweeps of what the nginx target deploys, and of an nginx that is set up wrongly."""

import hashlib
from random import Random
from urllib.parse import quote

import pytest

from runner.checks.sweep.chains import ELSEWHERE, IMPOSSIBLE, LOOP
from runner.checks.sweep.findings import UrlKind
from runner.checks.sweep.probes import await_marker
from runner.checks.sweep.sweep import sweep
from runner.release.release import MARKER_PATH, Mapping, MediaObject, Serving, marker_bytes
from runner.targets.nginx.target import NginxTarget
from tests.checks.sweep.test_judge import OTHER_BYTES, sitemap
from tests.checks.sweep.world import FILES, SONG, job_of, release_with, settings_of, verdicts
from tests.support.nginx_site import nginx_site
from tests.support.random_rules import random_release
from tests.support.servers import Nginx, free_port
from tests.support.sites import release_of, write_files
from tests.targets.test_nginx_routing import serving_all

ODD = [
    "a b",
    "100%",
    "%41",
    "q?x",
    "h#x",
    "a+b",
    "it's",
    'q"',
    "$x",
    "a;b",
    "a:b",
    "a\\b",
    "[1]",
    "中文",
    "É",
]
SITE = {
    **{f"odd/{name}{end}": name + end for name in ODD for end in (".html", "/index.html", ".png")},
    **{name: name for name in ("index.html", "404.html", "Case.html", "case.html", "CNAME", "hidden.css")},
    **{
        f"types/x.{end}": end for end in ("js", "mjs", "css", "svg", "wasm", "json", "gz", "woff2", "unheard")
    },
    "empty.html": "",
    "empty.mp3": "",
    "big.html": "many words " * 200_000,
    "docs/index.html": "docs",
    "docs/one.txt": "one",
}
ROWS = [
    *(Mapping(f"/was/{name}", f"/odd/{quote(name)}/", 301) for name in ODD),
    Mapping("/hidden.css", "/types/x.css", 302),
    Mapping("/both", "/docs/?a=1#top", 307),
    Mapping("/chain", "/both", 308),
    Mapping("/folder", "/docs", 308),
    Mapping("/manual/*", "/docs/:splat", 301),
    Mapping("/manual/all/*", "/", 302),
    Mapping("/out", "https://elsewhere.test/x", 308),
]


@pytest.mark.parametrize(
    "serving", [Serving(), Serving(clean_urls=True, not_found="404.html"), Serving(fallback="index.html")]
)
def test_a_correct_site_has_no_failure_on_preview_or_live(folder, serving):
    with nginx_site(folder, http="gzip on;") as served:
        songs = {"a b.mp3": SONG, "empty.mp4": b"", "中.png": b"png"}
        write_files(served.media_dir, songs)
        media = tuple(
            MediaObject(name, name, f"{served.media_url}/{quote(name)}", digest, "", len(body))
            for name, body in songs.items()
            for digest in [hashlib.sha256(body).hexdigest()]
        )
        rows = [*ROWS, Mapping("/absolute", f"{served.live_url}/docs/", 308)]
        rows += [Mapping(f"/assets/{item.path}", item.url, 308) for item in media]
        listed = sitemap(*(served.live_url + path for path in ("", "/docs", "/odd/中文/", "/chain")))
        site = write_files(folder / "dist", {**SITE, "sitemap.xml": listed})
        release, target = release_of(site, rows, serving=serving, media=media), NginxTarget(served.config)
        deployment = target.deploy(release, site)
        keep = ["/docs/index.html", "/case.html", "/docs/?utm=1", "/manual/one.txt", "/odd/a b/"]

        def sweep_of(endpoint, **job):
            assert await_marker(endpoint, release.id, settings_of(), timeout=90)
            return sweep(job_of(release, endpoint.url, served.live_url, keep=keep, **job))

        before = sweep_of(target.preview(deployment))
        target.switch(deployment, rollback=False)
        after = sweep_of(target.endpoint(served.live_url), after_switch=True)
    assert verdicts(before) == [f"unproven /out: {ELSEWHERE}"]
    assert before.checked > len(SITE) + len(rows)
    assert after.evidence()[1:] == before.evidence()[1:]
    assert before.counts - after.counts == ({UrlKind.MISSING_ASSET: 1} if serving.fallback else {})


@pytest.mark.parametrize("base", ["", "/docs"])
def test_random_rules_pass_as_nginx_serves_them_and_fail_without_them(folder, base):
    """Random rules lead nowhere, so only the faults at their far ends are expected."""
    sites = [random_release(Random(seed), base=base) for seed in range(12)]
    marked = [(one, files | {MARKER_PATH[1:]: marker_bytes(one.id)}) for one, files in sites]
    with serving_all(folder, marked, "") as ports:
        urls = [f"http://127.0.0.1:{port}" for port in ports]
        right = [sweep(job_of(one, url, urls[0])) for (one, _), url in zip(sites, urls, strict=True)]
        wrong = [sweep(job_of(one, urls[0], urls[0])) for one, _ in sites[1:]]
    assert [one for report in right for one in report.failures + report.unknown if not one.far_end] == []
    caught = {one.kind for report in wrong for one in report.failures if not one.far_end}
    assert caught >= {UrlKind.PAGE, UrlKind.MAPPING, UrlKind.RULE, UrlKind.HEADER_RULE, UrlKind.SPELLING}


def test_each_fault_of_a_real_server_is_caught(folder):
    faults = {
        "/to-404": ("return 308 /gone$is_args$args", "leads to a URL that answers 404"),
        "/no-query": ("return 308 /a/", "drops the query"),
        "/status": ("return 302 /a/$is_args$args", "answers 302, not 308"),
        "/dropped": ("", "does not redirect: its source answers 404"),
        "/Loop": ("", LOOP),
    }
    targets = {"/to-404": "/gone", "/Loop": "/loop"}
    files = FILES | {"missing.html": b"missing", "cut.html": b"whole", "x.css": b"css"}
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    rows = [(source, targets.get(source, "/a/"), 308) for source in faults]
    release = release_with(files, rows, media_url=url)
    served = {"a/index.html": b"page b", "b.html": b"page a", "cut.html": b"who", "s.mp3": SONG}
    write_files(folder / "www", FILES | served | {"x.css": b"css"})
    rules = "".join(f"location = {source} {{ {rule}; }}" for source, (rule, _) in faults.items() if rule)
    http = f"""server {{
        listen 127.0.0.1:{port}; root {folder}/www; max_ranges 0; {rules}
        types {{ text/html html; text/javascript js; audio/mpeg mp3; }}
        location ~* ^/loop$ {{ return 308 /loop$is_args$args; }}
        location /.well-known/ {{ return 200 '{{"release": "other"}}'; }}
        location ~ ^/(shop/|release-runner) {{ return 200 "log in"; }}
    }}"""
    with Nginx(folder / "nginx", http, port):
        report = sweep(job_of(release, url, url, keep=["/shop/hat"]))
    expected = {
        **{source: cause for source, (_, cause) in faults.items()},
        **dict.fromkeys(["/a/", "/b.html", "/cut.html"], OTHER_BYTES),
        "/missing.html": "answers 404",
        "/x.css": "is served as text/plain",
        f"{url}/s.mp3": "does not serve ranges",
        "/.well-known/release-runner.json": "names another release",
        "/shop/hat": "a login page or a catch-all",
        f"/{IMPOSSIBLE}": "a login page or a catch-all",
    }
    found = {one.target: one.cause for one in report.failures}
    assert found.keys() == expected.keys()
    assert all(expected[target] in cause for target, cause in found.items()), found


def test_a_sweep_slows_down_to_what_a_rate_limit_lets_through(folder):
    files = {f"{n}.html": f"page {n}".encode() for n in range(300)}
    release, port = release_with(files, media=()), free_port()
    write_files(folder / "www", files | {".well-known/release-runner.json": f'{{"release": "{release.id}"}}'})
    http = f"""limit_req_zone $server_port zone=all:1m rate=200r/s;
        server {{ listen 127.0.0.1:{port}; root {folder}/www; limit_req zone=all burst=20 nodelay; }}"""
    url = f"http://127.0.0.1:{port}"
    with Nginx(folder / "nginx", http, port):
        report = sweep(job_of(release, url, url, settings=settings_of()))
    assert (report.checked, report.findings) == (301, [])
    assert (folder / "nginx/nginx.log").read_text().count("limiting requests") < 300
