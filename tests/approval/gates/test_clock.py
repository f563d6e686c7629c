"""After the clock steps back, files written before the step carry times that lie ahead."""

import os
import time

import pytest

from runner.approval.gates.files import GateFiles

HOUR = 3600


@pytest.fixture
def files(tmp_path):
    made = GateFiles(tmp_path, 1)
    made.show(b"evidence")
    return made


def date(path, seconds_ahead):
    os.utime(path, (time.time() + seconds_ahead,) * 2)


@pytest.mark.parametrize("runner_has_looked", [True, False])
def test_a_go_written_after_the_step_counts(files, runner_has_looked):
    date(files.hold, HOUR)
    if runner_has_looked:
        assert files.read_go() is None
    files.go.write_text("reviewed")
    assert not files.read_go().is_early
    assert files.hold.stat().st_mtime <= time.time(), "or it would be early once the clock has caught up"


def test_a_go_that_counted_before_the_step_still_does(files):
    files.go.write_text("reviewed")
    date(files.hold, HOUR), date(files.go, HOUR + 1)
    assert not files.read_go().is_early


@pytest.mark.parametrize("written", [HOUR - 1, -HOUR])
def test_a_go_that_was_early_before_the_step_never_counts(files, written):
    files.go.write_text("reviewed")
    date(files.hold, HOUR), date(files.go, written)
    assert files.read_go() is None


def test_a_rejection_after_the_step_counts(files):
    date(files.hold, HOUR)
    files.write_rejection("a" * 64, "someone")
    assert files.rejection("a" * 64)
