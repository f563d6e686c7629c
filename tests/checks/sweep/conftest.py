import subprocess
import sys

import pytest

from tests.checks.sweep.server import scripted
from tests.checks.sweep.world import FILES, release_with
from tests.support.servers import REPOSITORY


@pytest.fixture
def release():
    return release_with(media=())


@pytest.fixture
def server(release):
    with scripted() as started:
        started.serve(release, FILES)
        yield started


@pytest.fixture
def other():
    with scripted() as started:
        yield started


@pytest.fixture
def capped():
    """Run Python code that may take 400 MB and 30 s of processor time, and return what it prints."""

    def run(code, *arguments):
        command = [
            "prlimit",
            "--data=400000000",
            "--cpu=30",
            sys.executable,
            "-c",
            code,
            *map(str, arguments),
        ]
        done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
