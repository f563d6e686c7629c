"""Rules, header rules, aliases, a site under a path and the other things that the routing model specifies."""

import gzip
import os
import unicodedata
from dataclasses import replace

import pytest

from runner.checks.sweep.chains import IMPOSSIBLE, ON_FALLBACK
from runner.checks.sweep.comparing import OTHER_BYTES
from runner.checks.sweep.findings import UrlKind
from runner.checks.sweep.judge import ALIAS_ELSEWHERE, NOT_MODIFIED, QUERY
from runner.checks.sweep.sweep import replay, sweep, sweep_with
from runner.release.deployment import Behaviour
from runner.release.release import MARKER_PATH, KeptAsset, Serving, marker_bytes
from runner.release.routing.rules import REST, HeaderRule, Rule
from tests.checks.sweep.server import http
from tests.checks.sweep.test_judge import APP, CLEAN, case, sitemap
from tests.checks.sweep.test_wire import GZIP, swept
from tests.checks.sweep.world import (
    FILES,
    LIVE,
    Tables,
    job_of,
    judged,
    moved,
    ok,
    redirect,
    release_with,
    serving,
    settings_of,
    verdicts,
)
from tests.support.servers import Nginx, free_port
from tests.support.sites import write_files

GONE = {"site": {"rules": (Rule("/gone", ("/gone",), "/b.html", 410),)}}
REWRITE = {"site": {"rules": (Rule("/v", ("/v",), "/a/", 200),)}}
BY_QUERY = {"site": {"rules": (Rule("/shop", ("/shop",), "/a/", 301, query=(("id", "7"),)),)}}
ALIAS = {"rules": (Rule("/x", ("/x",), f"{LIVE}/a/", 301, host="old.test"),)}
ALIAS_MARKER = {f"{MARKER_PATH} old.test": ok(marker_bytes(release_with(**ALIAS).id))}
APP_RULE = {"rules": (Rule("/*", ("/", REST), "/", 200, force=False),)}
DECOMPOSED = FILES | {unicodedata.normalize("NFD", "é.html"): b"accent"}
ACCENT = {"files": DECOMPOSED, "served": {"/e%CC%81.html": ok(b"accent")}}
SCRIPT = f"/{IMPOSSIBLE}.js"
PAGE_FOR_SCRIPT = f"{SCRIPT}: answers 200, not 404, so a browser would take a page for a script"
ANY_PATH = {"site": APP["site"], "served": {"/*": ok(b"home")}, "base": release_with()}
LACKS = "/b.html: lacks the {} header that a rule gives it"


def on_alias(location):
    return ALIAS_MARKER | {
        "/x old.test": moved(location, 301),
        f"/x?{QUERY} old.test": moved(f"{location}?{QUERY}", 301),
    }


def with_header(name, value, sent, **reply):
    rule = HeaderRule("/b.html", ("/b.html",), ((name, value),))
    return {
        "site": {"headers": (rule,)},
        "served": {"/b.html": ok(b"page b", headers=((name.lower(), sent),), **reply)},
    }


CASES = {
    "a header for one value, once": case(**with_header("Access-Control-Allow-Origin", "*", "*")),
    "a header for one value, twice": case(
        "failed /b.html: has Access-Control-Allow-Origin twice, which browsers do not accept",
        **with_header("Access-Control-Allow-Origin", "*", "*, *"),
    ),
    "410": case(served={"/gone": ok(b"page b", status=410)}, **GONE),
    "410 as 404": case("failed /gone: answers 404, not 410", **GONE),
    "410 with another page": case(
        f"failed /gone: {OTHER_BYTES}", served={"/gone": ok(b"x", status=410)}, **GONE
    ),
    "rewrite": case(served={"/v": ok(b"page a")}, **REWRITE),
    "rewrite as a redirect": case("failed /v: answers 308, not 200", served={"/v": moved("/a/")}, **REWRITE),
    "query rule": case(served={"/shop?id=7": moved("/a/", 301)}, **BY_QUERY),
    "query rule keeps the query": case(
        "failed /shop?id=7: decodes or changes the query",
        served={"/shop?id=7": moved("/a/?id=7", 301)},
        **BY_QUERY,
    ),
    "which some hosts must": case(served={"/shop?id=7": moved("/a/?id=7", 301)}, behaviour=CLEAN, **BY_QUERY),
    "either slash": case(
        "failed /old/: does not redirect: its source answers 404",
        rows=[("/old", "/a/", 308, False, True)],
        served=redirect("/old", "/a/"),
    ),
    "alias": case(site=ALIAS, served=on_alias(f"{LIVE}/a/")),
    "alias stays on itself": case(
        "failed /x: leads elsewhere, when asked as old.test", site=ALIAS, served=on_alias("/a/")
    ),
    "alias is served elsewhere": case(f"unproven /x: {ALIAS_ELSEWHERE}, when asked as old.test", site=ALIAS),
    "a rule for every path proves no keep URL": case(
        f"unproven /x: {ON_FALLBACK}", site=APP_RULE, served={"/*": ok(b"home")}, keep=["/x"]
    ),
    "header": case(**with_header("X-A", "1", "1")),
    "header beside the operator's": case(**with_header("X-A", "a, b", "own, a,b")),
    "other header": case("failed " + LACKS.format("X-A"), **with_header("X-A", "1", "11")),
    "a CDN's own directives": case(**with_header("Cache-Control", "Public, s-maxage=9", "public")),
    "the preview's noindex": case(**with_header("X-Robots-Tag", "all", "noindex")),
    "noindex on live": case(
        "failed " + LACKS.format("X-Robots-Tag"),
        after_switch=True,
        **with_header("X-Robots-Tag", "all", "noindex"),
    ),
    "a type that a rule gives": case(
        **with_header("Content-Type", "text/plain", "text/plain", kind="text/plain")
    ),
    "cached headers": case(
        "stale /b.html: still answers as the previous release",
        after_switch=True,
        base=release_with(),
        **with_header("X-A", "1", "", cached=True),
    ),
    "accents": case(**ACCENT | {"served": ACCENT["served"] | {"/%C3%A9.html": ok(b"accent")}}),
    "accents lost": case(
        "failed /%C3%A9.html: answers 404, not 200",
        live={"/%C3%A9.html": ok(b"accent")},
        base=release_with(),
        **ACCENT,
    ),
    "a page for a missing script": case(f"failed {PAGE_FOR_SCRIPT}", **ANY_PATH),
    "as on live": case(f"noted {PAGE_FOR_SCRIPT}", live={"/*": ok(b"old")}, **ANY_PATH),
    "on the operator's own host": case(
        f"noted {PAGE_FOR_SCRIPT}", behaviour=Behaviour(set_up_by_operator=True), **ANY_PATH
    ),
    "kept asset": case(
        "failed /old-1a2b3c4d.js: answers 404, not 200",
        site={"kept": {"old-1a2b3c4d.js": KeptAsset(*release_with().site["app.js"])}},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    world, expected = CASES[name]
    report, _ = judged(**world)
    assert sorted(set(verdicts(report))) == expected


def test_a_header_is_looked_for_on_each_page_and_on_an_example():
    report, _ = judged(**with_header("X-A", "1", ""))
    assert {one.kind for one in report.failures} == {UrlKind.PAGE, UrlKind.HEADER_RULE}


def test_a_site_under_a_path_is_asked_there_and_the_rest_of_the_host_on_live():
    files = FILES | {"sitemap.xml": sitemap(f"{LIVE}/docs/a/", f"{LIVE}/docs/lost", f"{LIVE}/blog/")}
    release = release_with(files, [("/docs/out", "/blog/", 308)], serving=Serving(base="/docs"))
    preview = {f"/docs{path}": reply for path, reply in serving(release, files).items()}
    tables = Tables(preview | redirect("/docs/out", "/blog/"), {"/blog/": ok(b"blog")})
    assert verdicts(sweep_with(job_of(release), tables, seed=1)) == ["failed /docs/lost: answers 404"]
    assert all("/docs/" in url for url in tables.asked if "preview" in url)


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        (gzip.compress(b"script", mtime=0), "text/javascript", []),
        (gzip.compress(gzip.compress(b"script", mtime=0)), "application/gzip", []),
        (gzip.compress(b"other", mtime=0), "text/javascript", [f"failed /game.js.gz: {OTHER_BYTES}"]),
    ],
    ids=["its own encoding", "compressed again", "other bytes"],
)
def test_a_compressed_file_may_be_served_with_its_own_encoding(other, tmp_path, body, kind, expected):
    release = release_with({"game.js.gz": gzip.compress(b"script", mtime=0)}, media=())
    other.serve(release, {})
    other.replies["/game.js.gz"] = http(200, body, GZIP | {"Content-Type": kind})
    assert verdicts(swept(release, other, observations=tmp_path / "sweep")) == expected
    assert verdicts(replay(job_of(release), tmp_path / "sweep")) == expected


def test_a_changed_page_must_not_answer_304_to_lives_validators(folder):
    changed = FILES | {"b.html": b"page B"}
    release, port = release_with(changed, media=()), free_port(2)
    old = write_files(folder / "old", FILES)
    new = write_files(folder / "new", changed | {MARKER_PATH[1:]: marker_bytes(release.id)})
    servers = "".join(
        f"server {{ listen 127.0.0.1:{port + n}; root {root}; }}" for n, root in enumerate((old, new))
    )
    urls = (f"http://127.0.0.1:{port + n}" for n in (1, 0))
    job = job_of(release, *urls, base=release_with(), observations=folder / "sweep")
    with Nginx(folder / "nginx", "types { text/html html; text/javascript js; }" + servers, port):
        for page in (old / "b.html", new / "b.html"):
            os.utime(page, (1000, 1000))
        report = sweep(job)
        assert verdicts(report) == [f"failed /b.html: {NOT_MODIFIED}"] and "ETag" in report.remedy()
        allowing = replace(job, settings=settings_of(allow=[{"path": "/b.html", "reason": "x"}]))
        assert verdicts(replay(allowing, folder / "sweep")) == [f"allowed /b.html: {NOT_MODIFIED}"]
        os.utime(new / "b.html")
        report = sweep(job)
    assert verdicts(report) == [] and "1 conditional request" in report.evidence()[0]
