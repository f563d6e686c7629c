"""The judge's cases. Each is a correct site but for what it names, and lists every finding."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.checks.sweep.chains import ELSEWHERE, IMPOSSIBLE, INVENTED, LOOP, ON_FALLBACK
from runner.checks.sweep.comparing import Comparer, is_acceptable
from runner.checks.sweep.exchange import Reply
from runner.checks.sweep.judge import QUERY, Judge
from runner.checks.sweep.sweep import sweep_with
from runner.release.deployment import Behaviour
from runner.release.release import MARKER_PATH, Serving, marker_bytes
from tests.checks.sweep.world import (
    FILES,
    LIVE,
    MEDIA,
    PREVIEW,
    SONG,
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

OLD = [("/old", "/a/", 308)]
TO_GONE = {"rows": [("/old", "/gone", 308)], "served": redirect("/old", "/gone")}
SPLAT = [("/blog/*", "/:splat", 301)]
MADE_UP = "release-runner/Splat%20test-%C3%A9.html"
SPLAT_SERVED = redirect(f"/blog/{MADE_UP}", f"/{MADE_UP}", 301) | redirect("/blog/", "/", 301)
BUSY = Reply(429, fault="answers 429", unknown=True)
OTHER_BYTES = "has other bytes than the sealed file"
CLEAN = Behaviour(clean_url_redirects=True, reorders_query=True)
APP = {
    "site": {"serving": Serving(fallback="index.html")},
    "served": {"/*": ok(b"home"), f"/{IMPOSSIBLE}.js": Reply(404)},
}


def case(*findings, **world):
    return world, sorted(findings)


def sitemap(*urls, index=False):
    root, entry = ("sitemapindex", "sitemap") if index else ("urlset", "url")
    return f"<{root}>{''.join(f'<{entry}><loc>{url}</loc></{entry}>' for url in urls)}</{root}>".encode()


def leading_to(target, location):
    """A mapping to `target` that the server spells as `location`."""
    served = redirect("/old", location) | {target.removeprefix(LIVE): ok(FILES["a/index.html"])}
    return {"rows": [("/old", target, 308)], "served": served}


def with_query(location):
    return {"rows": OLD, "served": redirect("/old", "/a/") | {f"/old?{QUERY}": moved(location)}}


CAUGHT = {
    "missing page": case("failed /b.html: answers 404, not 200", served={"/b.html": Reply(404)}),
    "right bytes, wrong status": case(
        "failed /b.html: answers 500, not 200", served={"/b.html": ok(b"page b", status=500)}
    ),
    "stale bytes": case(f"failed /b.html: {OTHER_BYTES}", served={"/b.html": ok(b"page B")}),
    "truncated bytes": case(f"failed /b.html: {OTHER_BYTES}", served={"/b.html": ok(b"page")}),
    "swapped bytes": case(
        f"failed /a/: {OTHER_BYTES}",
        f"failed /b.html: {OTHER_BYTES}",
        served={"/a/": ok(b"page b"), "/b.html": ok(b"page a")},
    ),
    "script as text": case(
        "failed /app.js: is served as text/plain, which a browser will not take for text/javascript",
        served={"/app.js": ok(b"script", "text/plain")},
    ),
    "media bytes": case(
        f"failed {MEDIA}/s.mp3: {OTHER_BYTES}", served={f"{MEDIA}/s.mp3": ok(SONG[:-1] + b"x", "audio/mpeg")}
    ),
    "no ranges": case(
        f"failed {MEDIA}/s.mp3: does not serve ranges, which players need",
        served={f"{MEDIA}/s.mp3 5-6": ok(SONG, "audio/mpeg")},
    ),
    "redirect to a 404": case("failed /old: leads to a URL that answers 404", **TO_GONE),
    "loop": case(
        f"failed /old: {LOOP}", rows=TO_GONE["rows"], served=TO_GONE["served"] | {"/gone": moved("/old")}
    ),
    "loop by letter case": case(
        f"failed /Old: {LOOP}",
        rows=[("/Old", "/old", 308)],
        served=redirect("/Old", "/old") | {"/old": moved("/old")},
    ),
    "dropped query": case("failed /old: drops the query", **with_query("/a/")),
    "decoded query": case(
        "failed /old: decodes or changes the query", **with_query("/a/?release-runner=a&b%20c/d&v=1")
    ),
    "undeclared reordering": case(
        "failed /old: decodes or changes the query", **with_query("/a/?v=1&" + QUERY.removesuffix("&v=1"))
    ),
    "wrong status": case("failed /old: answers 302, not 308", rows=OLD, served=redirect("/old", "/a/", 302)),
    "wrong target": case("failed /old: leads elsewhere", **leading_to("/a/", "/b.html")),
    "decoded slash": case("failed /old: leads elsewhere", **leading_to("/x%2Fy", "/x/y")),
    "another port": case("failed /old: leads elsewhere", **leading_to("/a/", PREVIEW + ":8443/a/")),
    "lost fragment": case(
        "failed /old: changes the fragment", rows=[("/old", "/a/#top", 308)], served=redirect("/old", "/a/")
    ),
    "dropped rule": case("failed /old: does not redirect: its source answers 404", rows=OLD),
    "file beats its redirect": case(
        "failed /b.html: does not redirect: its source answers 200", rows=[("/b.html", "/a/", 308)]
    ),
    "no Location": case("failed /old: answers 308 with no Location", rows=OLD, served={"/old": moved("")}),
    "malformed Location": case(
        "failed /old: answers with a malformed Location", rows=OLD, served={"/old": moved("http://[x")}
    ),
    "catch-all": case(
        f"failed /{IMPOSSIBLE}: answers a made-up URL as if it existed, most likely with a login page "
        "or a catch-all page",
        served={"/*": ok(b"anything")},
    ),
    "login page over a folder": case(
        "failed /shop/hat: gets the same page as any URL beside it: a login page or a catch-all",
        keep=["/shop/hat"],
        served={"/shop/hat": ok(b"log in"), f"/shop/{IMPOSSIBLE}": ok(b"log in")},
    ),
    "login page for the marker": case(
        f"failed {MARKER_PATH}: is some other page, such as a login page or a catch-all",
        served={MARKER_PATH: ok(b"log in")},
    ),
    "wrong release, even if all is allowed": case(
        f"failed {MARKER_PATH}: names another release",
        served={MARKER_PATH: ok(marker_bytes("other"))},
        settings=settings_of(allow=[{"path": "*", "reason": "none"}]),
    ),
    "error page with 200": case(
        "failed /x: ends at the error page, served with 200",
        files=FILES | {"404.html": b"sorry"},
        keep=["/x"],
        served={"/x": ok(b"sorry")},
    ),
    "lost keep URL": case("failed /x: answers 404", keep=["/x"], live={"/x": ok(b"x")}),
    "sitemap lists a lost page": case(
        "failed /x: answers 404", files=FILES | {"sitemap.xml": sitemap(f"{LIVE}/x")}
    ),
    "robots.txt, index and gzip lead to a lost page": case(
        "failed /x: answers 404",
        files=FILES
        | {
            "robots.txt": f"Sitemap: {LIVE}/maps/all.xml".encode(),
            "maps/all.xml": sitemap(f"{LIVE}/maps/1.xml.gz", index=True),
            "maps/1.xml.gz": gzip.compress(sitemap("http://site.test/x")),
        },
    ),
    "index names a lost sitemap": case(
        "failed /1.xml: answers 404 where a sitemap should be",
        files=FILES | {"sitemap.xml": sitemap(f"{LIVE}/1.xml", index=True)},
    ),
    "indexes nest too deep": case(
        "failed /5.xml: lies deeper than the limit of 4 sitemaps",
        files={f"{n or 'sitemap'}.xml": sitemap(f"/{n + 1}.xml", index=True) for n in range(9)},
    ),
    "cut-off sitemap": case(
        "failed /sitemap.xml: is no readable sitemap", files=FILES | {"sitemap.xml": sitemap("/a/")[:-3]}
    ),
    "splat loses the rest": case(
        f"failed /blog/{MADE_UP}: leads elsewhere",
        rows=SPLAT,
        served=SPLAT_SERVED | redirect(f"/blog/{MADE_UP}", "/", 301),
    ),
    "splat to one lost page": case(
        f"failed /blog/{MADE_UP}: leads to a URL that answers 404",
        rows=[("/blog/*", "/gone", 301)],
        served=redirect(f"/blog/{MADE_UP}", "/gone", 301),
    ),
    "fallback for a missing script": case(
        "failed /app.js: is missing: the fallback answers in its place",
        site=APP["site"],
        served=APP["served"] | {"/app.js": ok(b"home")},
    ),
    "fallback for a kept picture": case(
        "failed /x.png: ends at a missing file, for which the fallback answers", keep=["/x.png"], **APP
    ),
    "fallback for a page that live has": case(
        "failed /x: is a page on live, but now gets the fallback", keep=["/x"], live={"/x": ok(b"x")}, **APP
    ),
}

ACCEPTED = {
    "a correct site": case(rows=OLD, served=redirect("/old", "/a/"), keep=["/a/", "/old"]),
    "relative Location": case(**leading_to("/a/", "a/")),
    "absolute Location": case(**leading_to("/a/", f"{PREVIEW}/a/")),
    "absolute target on live": case(**leading_to(f"{LIVE}/new", f"{LIVE}/new")),
    "case of escapes": case(**leading_to("/x%2Fy", "/x%2fy")),
    "raw UTF-8": case(**leading_to("/caf%C3%A9", "/café")),
    "default port": case(**leading_to("/a/", "HTTPS://Preview.test:443/a/")),
    "two slashes in the target": case(**leading_to("/x//y", "/x//y")),
    "semicolon ends the target": case(**leading_to("/x;", "/x;")),
    "target on another domain of the site": case(
        aliases=["https://site.test"],
        rows=[("/old", "https://site.test/a/", 308)],
        served=redirect("/old", "https://site.test/a/"),
    ),
    "redirect to media": case(rows=[("/s", f"{MEDIA}/s.mp3", 308)], served=redirect("/s", f"{MEDIA}/s.mp3")),
    "redirect hides a file": case(rows=[("/b.html", "/a/", 308)], served=redirect("/b.html", "/a/")),
    "declared clean URLs": case(behaviour=CLEAN, served={"/b.html": moved("/b"), "/b": ok(b"page b")}),
    "declared reordering": case(behaviour=CLEAN, **with_query("/a/?v=1&" + QUERY.removesuffix("&v=1"))),
    "splat": case(rows=SPLAT, served=SPLAT_SERVED),
    "error page under its own name": case(
        files=FILES | {"404.html": b"sorry"}, served={"/404.html": ok(b"sorry", status=404)}
    ),
    "fallback": case(**APP),
    "a function's page in the sitemap": case(
        files=FILES | {"sitemap.xml": sitemap(f"{LIVE}/x", f"{LIVE}/a/")}, served={"/x": ok(b"x")}
    ),
    "robots.txt names a feed": case(
        files=FILES | {"robots.txt": b"Sitemap: /feed.xml\nSitemap: /none.xml", "feed.xml": b"<rss/>"}
    ),
    "rewritten by a CDN": case(settings=settings_of(rewritten=["*.html"]), served={"/b.html": ok(b"other")}),
}

BESIDE_LIVE = {
    "keep URL broken alike": case("already broken /x: answers 404", keep=["/x"]),
    "keep URL broken otherwise": case("failed /x: answers 404", keep=["/x"], live={"/x": Reply(500)}),
    "live gives no verdict": case(
        "unknown /x: answers 404, and live could not be checked for comparison",
        keep=["/x"],
        live={"/x": BUSY},
    ),
    "far end broken alike": case(
        "already broken /old: leads to a URL that answers 404", live={"/old": moved("/gone", 301)}, **TO_GONE
    ),
    "live leads to another broken end": case(
        "failed /old: leads to a URL that answers 404", live={"/old": moved("/other")}, **TO_GONE
    ),
    "bytes are never excused": case(
        f"failed /b.html: {OTHER_BYTES}", served={"/b.html": ok(b"x")}, live={"/b.html": ok(b"x")}
    ),
    "Location is never excused": case(
        "failed /old: answers 308 with no Location",
        rows=OLD,
        served={"/old": moved("")},
        live={"/old": moved("")},
    ),
    "status is never excused": case(
        "failed /old: answers 301, not 308",
        rows=TO_GONE["rows"],
        served=redirect("/old", "/gone", 301),
        live=redirect("/old", "/gone", 301),
    ),
}

NEITHER = {
    "busy page": case("unknown /b.html: answers 429", served={"/b.html": BUSY}),
    "busy far end": case(
        "unknown /old: leads to a URL that answers 429",
        rows=TO_GONE["rows"],
        served=TO_GONE["served"] | {"/gone": BUSY},
    ),
    "busy self-test": case(f"unknown /{IMPOSSIBLE}: answers 429", served={"/*": BUSY}),
    "allowed": case(
        "allowed /legacy/x/y: answers 404",
        keep=["/legacy/x/y"],
        live={"/legacy/x/y": ok(b"y")},
        settings=settings_of(allow=[{"path": "/legacy/*", "reason": "retired"}]),
    ),
    "external target": case(
        f"unproven /old: {ELSEWHERE}", **leading_to("https://x.test/", "https://x.test/")
    ),
    "sitemap of another host": case(
        f"unproven https://x.test/a: {ELSEWHERE}", files=FILES | {"sitemap.xml": sitemap("https://x.test/a")}
    ),
    "route of an app": case(f"unproven /x: {ON_FALLBACK}", keep=["/x"], live={"/*": ok(b"old app")}, **APP),
    "splat with no file behind it": case(
        f"unproven /blog/*: {INVENTED}",
        rows=[("/blog/*", "/news/:splat", 301)],
        served=redirect(f"/blog/{MADE_UP}", f"/news/{MADE_UP}", 301),
    ),
}

SWITCHED = {"after_switch": True, "base": release_with(FILES | {"b.html": b"old b"}, [("/old", "/", 307)])}
STALE = "still answers as the previous release"
AFTER_THE_SWITCH = {
    "confirmed": case("failed /a/: answers 500, not 200", served={"/a/": Reply(500)}, **SWITCHED),
    "seen once": case(served={"/a/": [Reply(500), ok(b"page a")]}, **SWITCHED),
    "cached page": case(f"stale /b.html: {STALE}", served={"/b.html": ok(b"old b")}, **SWITCHED),
    "cached redirect": case(f"stale /old: {STALE}", rows=OLD, served=redirect("/old", "/", 307), **SWITCHED),
    "cached 404 of a new redirect": case(
        f"stale /new: {STALE}",
        rows=[("/new", "/", 307)],
        served={"/new": Reply(404, cached=True)},
        **SWITCHED,
    ),
    "404 that the sweep itself cached": case(
        "failed /new: does not redirect: its source answers 404",
        rows=[("/new", "/", 307)],
        served={"/new": [Reply(404), Reply(404, cached=True)]},
        **SWITCHED,
    ),
    "cached 404 of a page that the base had": case(
        "failed /a/: answers 404, not 200", served={"/a/": Reply(404, cached=True)}, **SWITCHED
    ),
    "cache expires": case(
        served={"/b.html": [ok(b"old b"), ok(b"page b")]}, settings=settings_of(patience=60), **SWITCHED
    ),
    "broken, but not listed": case("failed /x: answers 404", keep=["/x"], **SWITCHED),
}

CASES = CAUGHT | ACCEPTED | BESIDE_LIVE | NEITHER | AFTER_THE_SWITCH


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    world, expected = CASES[name]
    report, asked = judged(**world)
    assert verdicts(report) == expected
    assert all(url.startswith((PREVIEW + "/", LIVE + "/", MEDIA + "/")) for url in asked)


def test_after_the_switch_only_what_was_listed_is_excused():
    excused = judged(keep=["/x", "/y"])[0].excused
    report, _ = judged(keep=["/x", "/y"], served={"/y": Reply(500)}, excused=excused, **SWITCHED)
    assert verdicts(report) == ["already broken /x: answers 404", "failed /y: answers 500"]


def test_after_the_switch_changed_pages_come_first():
    _, asked = judged(**SWITCHED)
    assert next(url for url in asked if "release-runner" not in url) == f"{LIVE}/b.html"


@pytest.mark.parametrize("comparison", [(Comparer, "require_bytes"), (Judge, "is_plainly_right")])
def test_the_self_test_notices_a_judge_that_accepts_any_hash(monkeypatch, comparison):
    monkeypatch.setattr(*comparison, lambda *_, **__: True)
    assert verdicts(judged()[0]) == [f"failed {MARKER_PATH}: passes a wrong hash"]


def test_a_silent_live_site_is_not_asked_about_every_failure():
    files = {f"{n}.html": b"x" for n in range(200)}
    report, asked = judged({f"/{name}": Reply(404) for name in files}, {"/*": BUSY}, files)
    assert len(report.failures) == 200
    assert sum(url.startswith(LIVE) for url in asked) == 20


def test_the_sitemap_of_a_site_on_localhost_may_name_its_address_to_be():
    release = release_with(files := FILES | {"sitemap.xml": sitemap("https://x.test/a/", "https://x.test/c")})
    job = job_of(release, live="http://127.0.0.1:8080")
    report = sweep_with(job, Tables(serving(release, files), {}), seed=1)
    assert verdicts(report) == [f"unproven https://x.test/c: {ELSEWHERE}"]


def test_a_sample_checks_that_many_and_the_marker():
    assert judged(files={f"{n}.html": b"x" for n in range(50)}, sample=7)[0].checked == 8


@given(st.text() | st.from_regex(r"(https?:)?/{0,3}[\[\]:@%a-c0-9./\\?#é ]{0,12}", fullmatch=True))
def test_no_location_ends_the_sweep_or_leads_to_another_host(location):
    _, asked = judged({"/x": moved(location), "/old": moved(location)}, rows=OLD, keep=["/x"])
    assert all(url.startswith((PREVIEW + "/", LIVE + "/", MEDIA + "/")) for url in asked)


@pytest.mark.parametrize(
    ("expected", "served", "is_taken"),
    [
        ("text/html", "Text/HTML; charset=utf-8", True),
        ("text/html", "application/octet-stream", False),
        ("text/css", "text/plain", False),
        ("text/javascript", "application/x-javascript", True),
        ("image/svg+xml", "image/png", False),
        ("image/webp", "application/octet-stream", True),
        ("image/png", "text/html", False),
        ("application/xml", "text/xml", True),
        ("application/json", "text/html", False),
        ("application/octet-stream", "text/html", True),
    ],
)
def test_content_types(expected, served, is_taken):
    assert is_acceptable(expected, served) == is_taken
