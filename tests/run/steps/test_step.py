import json
import sys

import pytest

from runner.release.settings.steps import StepConfig
from runner.run.steps.step import apply_step, capture_plan, is_done
from runner.system.errors import Refused, Transient
from tests.run.steps.tools import PLAN, SHOW, answers, tool
from tests.support import step_tool

INDEX = [sys.executable, "-S", step_tool.__file__]
TIMEOUT = {"exit_code": 75, "must_print": ["TLS handshake timeout"], "must_not_print": ["added"]}


def step(**settings):
    return StepConfig(
        **{"name": "index", "command": [*INDEX, "apply"], "check": [*INDEX, "check"], **settings}
    )


def seal_and_apply(folder, config, *faults):
    (folder / "faults.txt").write_text("\n".join(faults))
    kept = []
    apply_step(config, folder, capture_plan(config, folder), kept.append)
    return kept


def test_capturing_changes_nothing_and_applying_does_the_plan_once(tmp_path):
    plan, kept = capture_plan(step(), tmp_path), []
    assert plan == '{"add": ["a", "b", "c"], "count": 3, "index": "search"}'
    assert not is_done(step(), tmp_path)
    for _ in range(2):
        apply_step(step(), tmp_path, plan, kept.append)
    assert (tmp_path / "index.txt").read_text() == "a\nb\nc\n"
    [transcript] = kept
    assert transcript.endswith("Proceed? [y/N] y\nadded a\nadded b\nadded c\n")


def test_a_half_finished_step_is_not_guessed_at_and_a_reseal_finishes_it(tmp_path):
    sealed, kept = capture_plan(step(), tmp_path), []
    with pytest.raises(Refused, match="it had been answered y"):
        seal_and_apply(tmp_path, step(retry=[TIMEOUT]), "halfway")
    with pytest.raises(Refused, match=r"\$.count: expected 3, got 2") as refusal:
        apply_step(step(), tmp_path, sealed, kept.append)
    assert "release-runner seal" in refusal.value.remedy
    assert kept[0].endswith("Proceed? [y/N] n\nNothing was changed\n")
    assert (tmp_path / "index.txt").read_text() == "a\n"
    seal_and_apply(tmp_path, step())
    assert (tmp_path / "index.txt").read_text() == "a\nb\nc\n"


def test_a_declared_failure_is_retried_and_each_attempt_is_kept(tmp_path):
    first, second = seal_and_apply(tmp_path, step(retry=[TIMEOUT]), "before")
    assert first.endswith("TLS handshake timeout\n")
    assert second.endswith("added c\n")


def test_a_retry_is_authorised_afresh(tmp_path):
    with pytest.raises(Refused, match="was answered n"):
        seal_and_apply(tmp_path, step(retry=[{"exit_code": 75}]), "halfway")
    assert (tmp_path / "index.txt").read_text() == "a\n"


def test_a_declared_failure_that_lasts_is_exit_75(tmp_path):
    with pytest.raises(Transient, match="TLS handshake timeout"):
        seal_and_apply(tmp_path, step(retry=[TIMEOUT], attempts=2), "before", "before", "before")
    assert (tmp_path / "faults.txt").read_text() == "before\n"


@pytest.mark.parametrize(
    "retry",
    [
        [],
        [{**TIMEOUT, "exit_code": 1}],
        [{**TIMEOUT, "must_print": ["TLS", "nothing was sent"]}],
        [{**TIMEOUT, "must_not_print": ["added", "Reading the index"]}],
        [{**TIMEOUT, "must_print": ["search"]}],  # only the plan has this word
    ],
)
def test_every_other_failure_stops(tmp_path, retry):
    with pytest.raises(Refused, match=r"(?s)exited 75.*TLS handshake timeout"):
        seal_and_apply(tmp_path, step(retry=retry), "before")
    assert not (tmp_path / "index.txt").exists()


def test_a_failure_after_a_refusal_is_never_retried(tmp_path):
    config = step(command=tool(tmp_path, SHOW, "ask(); ask(); sys.exit(75)"), retry=[{"exit_code": 75}])
    with pytest.raises(Refused, match="second time"):
        apply_step(config, tmp_path, json.dumps(PLAN), [].append)
    assert answers(tmp_path) == ["y", "n"]


def test_check_has_the_last_word(tmp_path):
    with pytest.raises(Refused, match="still says to do"):
        seal_and_apply(tmp_path, step(check=["false"]))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (SHOW, "ended without asking"),
        ("ask('Ok to proceed? (y) ')", r"(?s)other than.*\| Ok to proceed\? \(y\)"),
        ("print('hello'); ask()", r"(?s)plan is missing.*\| hello"),
    ],
)
def test_a_tool_that_gives_no_plan_cannot_be_sealed(tmp_path, line, cause):
    with pytest.raises(Refused, match=cause):
        capture_plan(step(command=tool(tmp_path, line)), tmp_path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"check": ["sh", "-c", "echo no index; exit 2"]}, r"exited 2\n  \| no index"),
        ({"check": [sys.executable, "-c", "import helper_off_the_path"]}, "(?s)crashed.*helper_off_the_path"),
        ({"check": [sys.executable, "-m", "helper_off_the_path"]}, "crashed"),
        ({"check": ["sleep", "60"], "check_timeout": 0.2}, "did not end within"),
        ({"check": ["./absent"]}, "not an executable"),
        ({"command": ["./absent"]}, "not an executable"),
    ],
)
def test_a_broken_step_is_neither_done_nor_to_do(tmp_path, settings, cause):
    with pytest.raises(Refused, match=cause):
        is_done(step(**settings), tmp_path)
