"""The benchmark at a size that shows only that it runs. Its own checks say that each command did its work."""

import subprocess
import sys

import pytest

from bench.measuring import Race
from bench.rows import Target
from tests.support.generators import Source
from tests.support.servers import REPOSITORY


def test_every_row_runs_and_is_in_the_docs():
    command = [sys.executable, "-m", "bench", "--pages", "30", "--media-files", "5", "--runs", "1"]
    command += ["--manual", Source("mkdocs").built()]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [block.splitlines() for block in done.stdout.split("\n\n")[1:]]
    docs = (REPOSITORY / "docs/performance.md").read_text()
    assert len(rows) == 13
    for name, *lines in rows:
        assert f"`{name}`" in docs
        assert any(line.endswith(("met)", "MISSED)")) for line in lines)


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
