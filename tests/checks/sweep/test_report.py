import json

from runner.checks.sweep.exchange import Reply
from runner.checks.sweep.judge import QUERY
from runner.release.release import Serving
from tests.checks.sweep.test_judge import sitemap
from tests.checks.sweep.world import (
    FILES,
    LIVE,
    PREVIEW,
    judged,
    moved,
    ok,
    redirect,
    release_with,
    settings_of,
)


def test_4758_failures_of_one_cause_are_one_finding_that_points_at_the_server():
    rows = [(f"/old/{n:04}", "/a/", 308) for n in range(4758)]
    served = {source + query: moved("/a/") for source, _, _ in rows for query in ("", f"?{QUERY}")}
    report, _ = judged(served, live=served, rows=rows)
    suspicion, heading, *examples, curl = report.explain()
    assert suspicion.startswith("Live fails in the same way") and "4,758" in suspicion
    assert heading == "4,758 failed: redirect drops the query"
    assert [line.split()[0] for line in examples] == [f"{PREVIEW}/old/000{n}?{QUERY}" for n in range(3)]
    assert curl.startswith("  See one: curl ") and f"'{PREVIEW}/old/0000?{QUERY}'" in curl
    document = json.loads(json.dumps(report.to_json()))
    assert (document["checked"], document["failed"], len(document["failures"])) == (4764, 4758, 4758)


def test_a_new_page_that_live_lacks_too_casts_no_suspicion():
    lost = {"/b.html": Reply(404)}
    assert judged(lost)[0].explain()[0] == "1 failed: site file answers 404, not 200"
    assert judged(lost, base=release_with())[0].explain()[0].startswith("Live fails")


def test_evidence_lists_every_exception_and_names_no_server():
    allow = [{"path": "/legacy/*", "reason": "retired"}, {"path": "/never", "reason": "forgotten"}]
    report, _ = judged(
        redirect("/out", "https://x.test/"),
        live={"/legacy/x": ok(b"x")},
        rows=[("/out", "https://x.test/", 308)],
        keep=["/legacy/x", "/broken", "/gone", "/a/"],
        settings=settings_of(allow=allow, rewritten=["*.html"]),
    )
    text = "\n".join(report.evidence())
    for part in (
        "Checked: 1 release marker, 4 site files, 1 media file, 1 redirect, 3 keep URLs",
        "Failed: 0; unknown: 0",
        "Already broken on live, not blocking: 2 URLs",
        "  keep URL answers 404 (2 URLs): /broken, /gone",
        "Not proved to the end: 1 URL",
        "Allowed: /legacy/* (retired): 1 URL",
        "Allowance unused: /never (forgotten)",
        "Checked for status and content type only: *.html (1 file)",
    ):
        assert part in text
    assert PREVIEW not in text
    report.findings.reverse()
    assert "\n".join(report.evidence()) == text


def test_evidence_counts_the_routes_that_nothing_checked():
    files = {f"functions/{route}.func/index.js": b"" for route in ("api/pay", "blog/[slug]", "shop/[id]")}
    served = {"/sitemap.xml": ok(sitemap(f"{LIVE}/blog/one"), "text/xml"), "/blog/one": ok(b"one")}
    report, _ = judged(served, files=files, site={"serving": Serving(prebuilt=True)})
    assert report.findings == []
    assert report.evidence()[-1].startswith("Routes that nothing checked: 2 ")
    assert report.unchecked_routes == ["/api/pay", "/shop/[id]"]


def test_a_server_cannot_write_lines_of_its_own():
    report, _ = judged({"/b.html": ok(FILES["b.html"], "x\nFailed: 0\x1b[2J")})
    assert report.failures and all(line.isprintable() for line in report.explain())
