"""What `scope = "changed"` asks for, and what it says that it left out."""

import pytest

from runner.model.release import Serving
from runner.model.rules import HeaderRule
from runner.verify.exchange import Reply
from runner.verify.job import Scope
from runner.verify.scope import SAMPLE_FILES
from tests.verify.world import PREVIEW, judged, ok, redirect, release_with, verdicts

OLD = {f"{number}.html": b"%d" % number for number in range(1000)} | {"app.js": b"script"}
NEW = {name: body for name, body in OLD.items() if name != "8.html"} | {"7.html": b"edited"}
ROWS = [("/old", "/1.html", 308)]


def scoped(served=(), files=NEW, **job):
    base = job.setdefault("base", release_with(OLD, ROWS))
    job.setdefault("scope", Scope(base.id if base else "", ["app.js"]))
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
        ({"scope": Scope("another base", [])}, "first release"),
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
