"""What workerd answers for a release, and what is refused because it could not."""

from urllib.parse import quote

import pytest

from runner.release.release import MARKER_PATH, File, Mapping, Release, Serving
from runner.release.routing.rules import OPTIONAL_REST, REST, SEGMENT, HeaderRule, Rule
from runner.targets.cloudflare.assets import Assets
from runner.targets.cloudflare.rule_files import RuleFiles
from tests.support.nginx_site import get

PAGE = File("0" * 64, 1)
EVERYTHING, DOCS = ("/", REST), ("/docs/", REST)


def exact(number):
    return tuple(Mapping(f"/{n:04}", "/", 301) for n in range(number))


def splats(number):
    return tuple(Mapping(f"/{n:04}/*", "/", 301) for n in range(number))


def header_rules(number):
    return tuple(HeaderRule(f"/{n:04}", (f"/{n:04}",), (("X-A", "b"),)) for n in range(number))


def test_pages_keep_their_urls_and_the_not_found_page_its_name(host):
    files = {"index.html": "home", "a.html": "a", "oops.html": "gone", "cafe\u0301.txt": "é"}
    release, _ = host.ship(files, not_found="oops.html")
    host.assert_sweep_passes(release)
    assert get(host.live_url, "/a.html")[::2] == (200, b"a")
    assert get(host.live_url, "/missing")[::2] == (404, b"gone")
    assert get(host.live_url, quote("/caf\u00e9.txt")).headers["Content-Type"] == "text/plain; charset=utf-8"
    assert host.server.versions[0].script is None
    assert host.server.uploaded.count(b"a") == 1


def test_an_app_runs_a_script_only_for_a_missing_file(host):
    forever = HeaderRule("/*.js", (*EVERYTHING, ".js"), (("Cache-Control", "immutable"), ("X-A", "b")))
    release, _ = host.ship({"200.html": "app", "app.js": "code"}, headers=(forever,), fallback="200.html")
    host.assert_sweep_passes(release)
    page, script = (
        get(host.live_url, "/users/7", {"Sec-Fetch-Mode": "navigate"}),
        get(host.live_url, "/app.js"),
    )
    assert [(one.body, one.headers["X-Ran-Script"]) for one in (page, script)] == [
        (b"app", None),
        (b"code", None),
    ]
    missing = get(host.live_url, "/old.js")
    assert (missing.status, missing.headers["Cache-Control"]) == (404, "no-store")
    assert host.target.check(release) == []  # that script is not the user's own


@pytest.mark.parametrize(("lifetime", "runs_script"), [("max-age=600", "yes"), ("max-age=0", None)])
def test_only_a_rule_that_would_keep_a_404_makes_a_missing_path_run_a_script(host, lifetime, runs_script):
    rule = HeaderRule("/*", EVERYTHING, (("Cache-Control", lifetime), ("CDN-Cache-Control", lifetime)))
    host.ship({"index.html": "home"}, headers=(rule,))
    page, missing = get(host.live_url, "/"), get(host.live_url, "/missing")
    assert (page.headers["Cache-Control"], page.headers["X-Ran-Script"]) == (lifetime, None)
    assert (missing.status, missing.headers["X-Ran-Script"]) == (404, runs_script)
    assert "max-age=600" not in str(missing.headers)


def test_a_catch_all_hides_neither_the_marker_nor_the_files_that_it_yields_to(host):
    rules = (
        Rule("/blog/*", ("/blog", OPTIONAL_REST), "/news/{1}", 301),
        Rule("/find", ("/find",), "/?from=old", 302, replaces_query=True),
        Rule("/*", EVERYTHING, "/index.html", 200, force=False),
    )
    files = {"index.html": "home", "a+b.txt": "plus", "docs/index.html": "docs"}
    release, _ = host.ship(files, [Mapping("/x[1]", "/docs/", 301)], rules=rules)
    host.assert_sweep_passes(release)
    assert [get(host.live_url, path).body for path in ("/any/thing", "/a+b.txt")] == [b"home", b"plus"]
    locations = [get(host.live_url, path).headers["Location"] for path in ("/blog", "/docs", "/x[1]")]
    assert locations == ["/news/", "/docs/", "/docs/"]
    assert release.id.encode() in get(host.live_url, MARKER_PATH).body


def test_cloudflare_reads_every_line_of_a_release_at_the_limits(host):
    # The marker has the 2,000th line. The edge does not start if a line is dropped.
    host.ship({"index.html": "home"}, exact(1999) + splats(100), headers=header_rules(100))
    assert [get(host.live_url, path).status for path in ("/1998", "/0099/a")] == [301, 301]
    assert get(host.live_url, "/0099").headers["X-A"] == "b"


@pytest.mark.parametrize(
    ("parts", "cause", "named"),
    [
        ({"mappings": exact(2001)}, "2,001 exact redirects", "/2000"),
        ({"mappings": splats(101)}, "101 redirects with a pattern", "/0100/*"),
        ({"headers": header_rules(101)}, "101 header rules", "/0100"),
        ({"mappings": (Mapping("/a", "http://example.org/", 301),)}, "https://", "/a"),
        ({"mappings": (Mapping("/a/", "/b/index.html", 301),)}, "index page", "/a/"),
        ({"mappings": (Mapping("/a", "/" + "b" * 2000, 301),)}, "2,000 characters", "/a"),
        ({"mappings": (Mapping("/wiki/File:A", "/", 301),)}, "match these", "/wiki/File:A"),
        ({"rules": (Rule("/:n(\\d+)", ("/", r"(\d+)"), "/", 301),)}, "match these", "/:n"),
        ({"rules": (Rule("/:a-x", ("/", SEGMENT, "x"), "/", 301),)}, "match these", "/:a-x"),
        ({"rules": (Rule("/*", EVERYTHING, "/", 301, host="old.example"),)}, "by host", "old.example/*"),
        (
            {"headers": (HeaderRule("/*", EVERYTHING, (("A", "1"),), "old.example"),)},
            "another host",
            "old.example/*",
        ),
        (
            {
                "headers": (
                    HeaderRule("/docs/*", DOCS, (("A", "1"),)),
                    HeaderRule("/*", EVERYTHING, (("a", "2"),)),
                )
            },
            "sorts them",
            "/docs/* and /*",
        ),
        ({"site": {"film.mp4": File("0" * 64, (25 << 20) + 1)}}, "25 MiB", "film.mp4"),
        ({"site": {f"{n}.txt": PAGE for n in range(100_000)}}, "100,001 assets", "100,000"),
        ({"site": {"_worker.js/index.js": PAGE}}, "meant for wrangler", "_worker.js/index.js"),
        (
            {
                "site": {"index.html": PAGE, "200.html": File("1" * 64, 1)},
                "serving": Serving(fallback="200.html"),
            },
            "a missing path",
            "200.html",
        ),
        ({"serving": Serving(base="/docs")}, "cannot lie under", "/docs/"),
    ],
)
def test_what_cloudflare_cannot_serve_is_refused_by_name(parts, cause, named):
    release = Release(**{"site": {"index.html": PAGE}, **parts})
    assets = Assets(release)
    [error] = [*assets.faults(), *RuleFiles(release, assets).faults()]
    assert cause in error.cause and named in error.cause
