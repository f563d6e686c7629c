"""What a release keeps of the operator's own nginx configuration, and what it adds."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from runner.release.release import MARKER_PATH, Mapping
from runner.release.routing.rules import REST, HeaderRule, Rule
from runner.targets.nginx.layout import include_lines
from runner.targets.nginx.operator_config import read_local, read_operator_config
from runner.targets.registry import open_target
from tests.support.nginx_site import config_of, get
from tests.support.servers import program, wait_until
from tests.support.sites import write_files
from tests.targets.hosts import empty_nginx_host

MIME_TYPES = f"include {Path(program('nginx')).parents[1]}/etc/nginx/mime.types;"
APPLE = ".well-known/apple-app-site-association"
EVERY_PATH = ("/", REST)


def target_at(host, base, root="www"):
    return open_target(
        config_of(host.config.folder, host.live_url + base, {**host.server.deploy_table, "root": root})
    )


def ship(host, files, rules=(), headers=(), mappings=(), root="www", **serving):
    target = target_at(host, serving.get("base", ""), root)
    release, site_dir = host.build(files, mappings, **serving)
    release = replace(release, rules=tuple(rules), headers=tuple(headers))
    assert target.check(release) == []
    deployment = target.deploy(release, site_dir)
    target.switch(deployment, rollback=False)
    tested = subprocess.run(host.server.nginx.test, capture_output=True, text=True)
    assert "[warn]" not in tested.stderr
    assert "uninitialized" not in (host.server.nginx.folder / "nginx.log").read_text()
    return deployment


def types_of(host, names):
    return {name: ", ".join(get(host.live_url, f"/{name}").headers.get_all("Content-Type")) for name in names}


@pytest.mark.parametrize("place", ["http", "live"])
def test_the_operators_types_hold_and_the_runner_fills_the_gaps(folder, place):
    own = f"{MIME_TYPES} types {{ application/x-own own; text/x-own md; }} gzip on; gzip_types text/xml;"
    expected = {
        "a.ts": "video/mp2t",
        "a.shtml": "text/html; charset=utf-8",
        "a.svgz": "image/svg+xml",
        "a.kmz": "application/vnd.google-earth.kmz",
        "a.crt": "application/x-x509-ca-cert",
        "a.own": "application/x-own",
        "a.md": "text/x-own",
        "feed.xml": "text/xml",
        APPLE: "application/json",
    }
    with empty_nginx_host(folder, **{place: own}) as host:
        for more in ({}, {"a.mjs": "application/javascript; charset=utf-8"}):
            ship(host, dict.fromkeys(expected | more, "x" * 100))
            assert types_of(host, expected | more) == expected | more
            feed = get(host.live_url, "/feed.xml", {"Accept-Encoding": "gzip"})
            assert feed.headers["Content-Encoding"] == "gzip"


def test_only_text_that_is_utf_8_is_labelled_so(folder):
    files = {
        "a.txt": "é",
        "a.css": "é",
        "a/index.html": "é",
        "404.html": "é",
        "old.html": "é".encode("latin-1"),
    }
    own = "location /own.txt { return 200 own; }"
    with empty_nginx_host(folder, http="gzip on; gzip_min_length 1;", live=own) as host:
        ship(host, files, not_found="404.html", clean_urls=True)
        assert types_of(host, ["a.txt", "a.css", "a/", "missing", "old", "own.txt"]) == {
            "a.txt": "text/plain; charset=utf-8",
            "a.css": "text/css; charset=utf-8",
            "a/": "text/html; charset=utf-8",
            "missing": "text/html; charset=utf-8",
            "old": "text/html",
            "own.txt": "text/plain",
        }
        assert get(host.live_url, "/a/", {"Accept-Encoding": "gzip"}).headers["Content-Encoding"] == "gzip"
        assert get(host.live_url, "/%").status == 400


@pytest.mark.parametrize("place", ["http", "live"])
def test_the_operators_charset_is_left_alone(folder, place):
    with empty_nginx_host(folder, **{place: "charset koi8-r;"}) as host:
        ship(host, {"a.txt": "a"})
        assert types_of(host, ["a.txt"]) == {"a.txt": "text/plain; charset=koi8-r"}


@pytest.mark.parametrize("base", ["", "/docs"])
@pytest.mark.parametrize("places", [["http"], ["live", "preview"]])
def test_the_operators_headers_survive_beside_the_rules(folder, places, base):
    own = "add_header X-Own 'a; \"b\" $scheme' always;  # }\n"
    with empty_nginx_host(folder, **dict.fromkeys(places, own)) as host:
        headers = [HeaderRule("/*", EVERY_PATH, (("X-Rule", "$scheme"),))]
        preview = target_at(host, base).preview(ship(host, {"index.html": ""}, headers=headers, base=base))
        for url in (host.live_url, preview.url):
            for path in ("/", "/missing"):
                given = get(url, base + path).headers
                assert (given.get_all("X-Own"), given.get_all("X-Rule")) == (['a; "b" http'], ["$scheme"])


def test_the_operators_lines_as_they_are_now_win_at_a_start_and_at_a_switch(folder):
    def settings(word):
        return f"add_header X-{word} 1; types {{ text/x-{word} own; }}"

    def served():
        given = get(host.live_url, "/a.own").headers
        return [name for name in given if name.startswith("X-")], given["Content-Type"]

    with empty_nginx_host(folder, http=settings("one")) as host:
        rule = [HeaderRule("/*", EVERY_PATH, (("X-Rule", "1"),))]
        old, new = (ship(host, {"a.own": name, "a.css": ""}, headers=rule) for name in ("old", "new"))
        release = host.build({"index.html": ""})[0]
        host.server.configure(http=settings("two"))
        (error,) = host.target.check(release)
        assert "still has a copy of its earlier lines" in error.cause
        host.target.disks.mend(lambda release_id: None)
        wait_until(lambda: served() == (["X-two", "X-Rule"], "text/x-two"), "the reload")
        assert host.target.check(release) == [] and host.target.find(new.id) == new

        host.server.configure(http=settings("three"))
        host.target.switch(old, rollback=True)
        assert served() == (["X-three", "X-Rule"], "text/x-three")
        assert host.target.deployments() == [new, old]


def test_a_location_with_headers_of_its_own_gets_the_rules_by_one_include(folder):
    own = f"location /a/ {{ add_header X-Own 1; include {folder}/www/live/*.headers; }}"
    with empty_nginx_host(folder, live=own) as host:
        ship(host, {"a/b.txt": ""}, headers=[HeaderRule("/*", EVERY_PATH, (("X-Rule", "2"),))])
        given = get(host.live_url, "/a/b.txt").headers
        assert (given["X-Own"], given["X-Rule"]) == ("1", "2")


def test_a_rule_gives_one_content_type_but_opens_no_guarded_file(folder):
    own = r"location /private/ { deny all; } location ~* \.secret$ { deny all; }"
    files = {"game.js.gz": "packed" * 10, "private/a": "", "a.SECRET": "", "feed": ""}
    headers = [
        HeaderRule("/*", EVERY_PATH, (("Content-Type", "text/$x; v=1"),)),
        HeaderRule("", ("/game.js.gz",), (("content-type", "text/html"), ("Content-Encoding", "gzip"))),
    ]
    with empty_nginx_host(folder, http="gzip on;", live=own) as host:
        ship(host, files, headers=headers)
        assert types_of(host, ["feed", "game.js.gz"]) == {"feed": "text/$x; v=1", "game.js.gz": "text/html"}
        assert get(host.live_url, "/game.js.gz", {"Accept-Encoding": "gzip"}).body == b"packed" * 10
        assert [get(host.live_url, path).status for path in ("/private/a", "/a.SECRET")] == [403, 403]


def test_a_folder_without_an_index_is_left_to_the_operators_location_for_it(folder):
    with empty_nginx_host(folder, live="location = /tags/ { return 410; }") as host:
        ship(host, {"tags/a.txt": "", "other/a.txt": ""})
        assert [get(host.live_url, path).status for path in ("/tags/", "/other/", "/other")] == [
            410,
            404,
            404,
        ]


def test_fallback_answers_no_missing_asset(folder):
    own = "recursive_error_pages on; location /assets/ { try_files $uri =404; }"
    with empty_nginx_host(folder, live=own) as host:
        ship(host, {"index.html": "app"}, fallback="index.html")
        for path in ("/assets/gone-1a2b3c4d.js", "/gone.CSS?v=1", "/a/gone.png", "/game.js.br"):
            assert get(host.live_url, path).status == 404, path
        for path in ("/people/jo.smith", "/v1.2", "/page.html", "/search?q=a.js"):
            assert get(host.live_url, path)[::2] == (200, b"app"), path


@pytest.mark.parametrize("status", [200, 404])
def test_a_rule_for_every_path_leaves_the_operators_locations_and_error_pages_alone(folder, status):
    own = "location /api/ { return 200 own; } location /down { return 503; }"
    with empty_nginx_host(folder, http="error_page 503 /sorry.html;", live=own) as host:
        rule = Rule("/*", EVERY_PATH, "/index.html", status, force=False)
        ship(host, {"index.html": "app", "sorry.html": "sorry"}, [rule])
        answers = [get(host.live_url, path)[::2] for path in ("/a/b", "/api/x", "/down")]
        assert answers == [(status, b"app"), (200, b"own"), (503, b"sorry")]


def test_a_site_under_a_path_leaves_the_rest_of_the_host_alone(folder):
    rest = write_files(folder / "rest", {"index.html": "rest", "docs.txt": "é", "docsx/index.html": "x"})
    paths = ("/", "/docs.txt", "/docsx", "/missing", "/a.html", MARKER_PATH)

    def others():
        replies = (get(host.live_url, path) for path in paths)
        return [
            (r.status, r.body, [item for item in r.headers.items() if item[0] != "Date"]) for r in replies
        ]

    with empty_nginx_host(folder, live=f"root {rest};") as host:
        before = others()
        headers = [HeaderRule("/*", EVERY_PATH, (("X-Rule", "1"),))]
        ship(
            host, {"index.html": "docs", "a.html": "a"}, headers=headers, base="/docs", fallback="index.html"
        )
        assert others() == before
        assert [get(host.live_url, path).body for path in ("/docs/", "/docs/a.html")] == [b"docs", b"a"]
        assert get(host.live_url, "/docs?v=1").headers["Location"] == "/docs/?v=1"
        assert get(host.live_url, f"/docs{MARKER_PATH}").body.startswith(b'{"release"')


def test_a_folder_under_a_path_is_adopted_unchanged_and_serves_newer_assets_after_a_rollback(folder):
    rest = write_files(
        folder / "rest", {"index.html": "rest", "docs/index.html": "old", "docs/a/index.html": "a"}
    )
    write_files(rest, {"docs/app-5e6f7a8b.js": "old chunk"})

    def answers():
        replies = (
            get(host.live_url, path) for path in ("/", "/docs", "/docs/", "/docs/a", "/docs/a/", "/docs/x")
        )
        return [(r.status, r.body, r.headers["ETag"], r.headers["Location"]) for r in replies]

    with empty_nginx_host(folder, live=f"root {rest};") as host:
        before, target = answers(), target_at(host, "/docs")
        target.switch(adopted := target.disks.copy_served(rest / "docs"), rollback=False)
        assert answers() == before
        ship(host, {"index.html": "new", "new.html": "", "app-1a2b3c4d.js": "chunk"}, base="/docs")
        target.switch(adopted, rollback=True)
        assert answers() == before
        assert get(host.live_url, "/docs/app-1a2b3c4d.js").body == b"chunk"
        assert get(host.live_url, "/docs/new.html").status == 404


def test_three_releases_share_a_host(folder):
    lines = [include_lines(folder / name) for name in ("docs", "blog")]
    http, live = ("".join(f"{own[n]}\n" for own in lines) for n in (0, 1))
    with empty_nginx_host(folder, http=http, live=live) as host:
        everything = Rule("/*", EVERY_PATH, "/top", 302, force=False)
        ship(host, {"index.html": "top"}, [everything], fallback="index.html")
        moved = [Mapping("/docs/old", "/docs/", 301)]
        ship(
            host,
            {"index.html": "docs", "404.html": "no docs"},
            (),
            (),
            moved,
            "docs",
            base="/docs",
            not_found="404.html",
        )
        ship(host, {"index.html": "blog"}, root="blog", base="/blog")
        expected = {"/": 200, "/docs/": 200, "/blog/": 200, "/x": 302, "/docs/old": 301, "/blog/x": 404}
        assert {path: get(host.live_url, path).status for path in expected} == expected
        bodies = [get(host.live_url, path).body for path in ("/", "/docs/", "/blog/", "/docs/x")]
        assert bodies == [b"top", b"docs", b"blog", b"no docs"]


@pytest.mark.parametrize(
    ("text", "is_known"),
    [
        ("http { include sites/*; }", True),
        ("http { map $a $b { '}' \"{\"; ~x\\{ ${c}d; } # {\n include 'sites/a'; }", True),
        ("http { include sites/*; init_by_lua_block { -- {\n } }", False),
        ("http { include nginx.conf; }", False),
        ("http { }", False),
    ],
)
def test_a_configuration_that_cannot_be_followed_is_unknown(tmp_path, text, is_known):
    write_files(
        tmp_path, {"nginx.conf": text, "sites/a": "server { charset off; include /www/live/*.conf; }"}
    )
    found = read_operator_config(
        read_local, [["nginx", "-p", str(tmp_path), "-c", "nginx.conf"]], Path("/www")
    )
    assert {role: around.has("charset") for role, around in found.items()} == (
        {"live": True} if is_known else {}
    )
