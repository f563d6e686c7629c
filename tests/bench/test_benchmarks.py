"""The benchmark at a size that shows only that it runs. Its own checks say that each command did its work."""

import os
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest

from bench import fleet, measuring, rows, uploading
from bench.__main__ import ROWS
from bench.measuring import Race
from bench.rows import Inputs, Target
from tests.support import launcher
from tests.support.generators import Source
from tests.support.servers import REPOSITORY


class OneRound(Race):
    """It is both weighed and timed."""

    def rounds(self):
        yield 0

    def note(self, name, seconds):
        self.seconds[name].append(seconds)


@pytest.fixture
def without_what_makes_times_fair(request, monkeypatch):
    """No real start of Python, no store of the row's own, a fleet of one, and no wait for the disk."""
    with open(os.devnull) as nothing:

        def start(command, stdin, **options):
            return launcher.start(command, env=os.environ, stdin=nothing, **options)

        monkeypatch.setattr(measuring, "subprocess", SimpleNamespace(Popen=start, DEVNULL=None))
        monkeypatch.setattr(rows, "REAL_START", {})
        monkeypatch.setattr(uploading, "seaweedfs", lambda: nullcontext(request.getfixturevalue("s3")))
        monkeypatch.setattr(fleet, "postgresql", lambda: nullcontext(request.getfixturevalue("postgres")))
        monkeypatch.setattr(fleet, "fleet_in", partial(fleet.fleet_in, count=1))
        monkeypatch.setattr(os, "sync", lambda: None)
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        monkeypatch.chdir(REPOSITORY)
        yield


@pytest.mark.usefixtures("without_what_makes_times_fair")
@pytest.mark.parametrize("row", ROWS)
def test_every_row_runs_and_is_in_the_docs(folder, row):
    inputs = Inputs(folder, pages=30, media_files=5, installed_manual=Source("mkdocs").built())
    targets = list(ROWS[row](inputs, OneRound(1)))
    assert any(str(target).endswith(("met)", "MISSED)")) for target in targets)
    assert f"`{row}`" in (REPOSITORY / "docs/performance.md").read_text()


def test_the_command_prints_a_rows_times_memory_and_targets():
    command = [sys.executable, "-m", "bench", "status", "--pages", "30", "--runs", "1"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    name, times, target = done.stdout.partition("\n\n")[2].splitlines()
    assert name == "status" and times.endswith(" MB") and target.endswith(("met)", "MISSED)"))


def test_a_command_that_fails_gets_no_time():
    with pytest.raises(AssertionError, match="exit 1"):
        Race(1).time("false", ["false"])


def test_the_first_round_is_not_timed():
    race = Race(3)
    for number in race.rounds():
        race.note("work", [100, 1, 5, 2][number])
    assert race.median("work") == 2


@pytest.mark.parametrize(
    ("bound", "verdict"),
    [
        ({"at_most": 2}, "met"),
        ({"at_most": 1}, "MISSED"),
        ({"at_least": 2}, "met"),
        ({"at_least": 3}, "MISSED"),
    ],
)
def test_a_miss_is_called_a_miss(bound, verdict):
    assert str(Target("ratio", 2, **bound)).endswith(f"{verdict})")
