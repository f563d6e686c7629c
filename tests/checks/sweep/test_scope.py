"""What `scope = "changed"` asks for, and what it says that it left out."""

import pytest

from runner.checks.sweep.exchange import Reply
from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.findings import UrlKind
from runner.checks.sweep.job import SweepScope
from runner.checks.sweep.scope import SAMPLE_FILES, ChangedScope, why_whole
from runner.release.release import Serving
from runner.release.routing.rules import HeaderRule
from runner.release.settings.verify import VerifyConfig
from tests.checks.sweep.world import PREVIEW, judged, ok, redirect, release_with, verdicts

OLD = {f"{number}.html": b"%d" % number for number in range(1000)} | {"app.js": b"script"}
NEW = {name: body for name, body in OLD.items() if name != "8.html"} | {"7.html": b"edited"}
ROWS = [("/old", "/1.html", 308)]


def scoped(served=(), files=NEW, **job):
    base = job.setdefault("base", release_with(OLD, ROWS))
    job.setdefault("scope", SweepScope(base.id if base else "", ["app.js"]))
    report, asked = judged(redirect("/old", "/1.html") | dict(served), files=files, rows=ROWS, **job)
    return report, {url.removeprefix(PREVIEW) for url in asked}


def test_it_asks_for_what_changed_and_says_what_it_left_out():
    report, asked = scoped()
    assert {"/7.html", "/8.html", "/app.js", "/old"} <= asked and len(asked) < SAMPLE_FILES + 20
    assert report.findings == [] and f"{SAMPLE_FILES + 2} site files" in report.evidence()[0]
    assert f"the same URL: {len(NEW) - SAMPLE_FILES - 2} site files, digest" in "\n".join(report.evidence())


def test_the_release_id_picks_the_sample():
    (first, asked), (again, asked_again) = scoped(), scoped()
    assert (first.evidence(), asked) == (again.evidence(), asked_again)
    assert len(scoped(files=NEW | {"7.html": b"edited again"})[1] - asked) > SAMPLE_FILES / 2


def test_it_finds_a_lost_script_and_a_page_that_should_be_gone():
    report, _ = scoped({"/app.js": Reply(404), "/8.html": ok(b"8")})
    assert verdicts(report) == ["failed /8.html: is still served", "failed /app.js: answers 404, not 200"]


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"base": None}, "first release"),
        ({"scope": SweepScope("another base", [])}, "first release"),
        ({"base_is_foreign": True}, "did not release the base"),
        ({"base": release_with(OLD)}, "routing changed"),
        ({"base": release_with(OLD, ROWS, serving=Serving(clean_urls=True))}, "routing changed"),
        (
            {"base": release_with(OLD, ROWS, headers=(HeaderRule("/", ("/",), (("A", "1"),)),))},
            "header rules",
        ),
    ],
)
def test_it_asks_for_everything_when_any_answer_may_have_changed(job, reason):
    report, asked = scoped(**job)
    assert {f"/{name}" for name in NEW} <= asked
    assert report.evidence()[2].startswith("Scope: every URL, since") and reason in report.evidence()[2]


@pytest.mark.parametrize("name", [".htaccess", "docs/.htaccess", "web.config", "_worker.js"])
def test_a_file_that_the_host_routes_by_has_everything_swept(name):
    without, one, another = (release_with(OLD | files) for files in ({}, {name: b"1"}, {name: b"2"}))
    for base, release in ((without, one), (one, another), (one, without)):
        assert name in why_whole(base, release)
    assert why_whole(one, release_with(NEW | {name: b"1"})) == ""


def test_a_changed_function_has_everything_swept_since_it_may_be_middleware():
    def built(page, function):
        files = {"config.json": b"{}", "static/a.html": page, "functions/gate.func/index.js": function}
        return release_with(files, serving=Serving(prebuilt=True))

    assert "functions/gate.func/index.js" in why_whole(built(b"1", b"1"), built(b"1", b"2"))
    assert why_whole(built(b"1", b"1"), built(b"2", b"1")) == ""


@pytest.mark.parametrize("rival", ["a.html.gz", "a.html.br", "a/index.html", "a/deep/x.png", "a"])
def test_a_file_is_swept_if_one_that_may_answer_in_its_place_comes_or_goes(rival, monkeypatch):
    monkeypatch.setattr("runner.checks.sweep.scope.SAMPLE_FILES", 0)
    files = {"a.html": b"a", "b.html": b"b"}
    sides = [Expectations(release_with(one)) for one in (files, files | {rival: b"other"})]
    for base, new in (sides, sides[::-1]):
        assert ChangedScope(base, new, ()).left_out[UrlKind.PAGE] == {"b.html"}


def test_every_keep_url_that_the_evidence_calls_checked_was_asked():
    keep = [f"/{number}.html" for number in range(100, 150)]
    report, asked = scoped(keep=keep)
    evidence = "\n".join(report.evidence())
    assert "Keep URLs that were checked as site files or redirects: 50" in evidence and set(keep) <= asked
    assert f"the same URL: {len(NEW) - SAMPLE_FILES - 52} site files" in evidence


def test_a_sweep_that_a_new_redirect_made_whole_still_asks_for_dropped_files():
    report, _ = scoped({"/8.html": ok(b"8")}, base=release_with(OLD))
    assert "Scope: every URL" in report.evidence()[2]
    assert verdicts(report) == ["failed /8.html: is still served"]


@pytest.mark.parametrize(("cached", "outcome"), [(True, "stale"), (False, "noted")])
def test_after_the_switch_a_dropped_file_is_waited_for_only_if_a_cache_gives_it(cached, outcome):
    served = {"/8.html": ok(b"8")._replace(cached=cached)}
    report, _ = scoped(served, after_switch=True, settings=VerifyConfig(patience=0))
    assert [(one.outcome, one.target) for one in report.findings] == [(outcome, "/8.html")]
