"""The real `decide`, in every state that a small world can reach.

Each exploration is a process of its own, since it imports an edited copy of the machine.
"""

import subprocess
import sys

import pytest

from tests.machine.safeguards import SAFEGUARDS
from tests.support.servers import REPOSITORY


def explored(*arguments):
    command = [sys.executable, "-m", "tests.machine", *arguments]
    return subprocess.run(command, cwd=REPOSITORY, stderr=subprocess.PIPE, text=True)


@pytest.mark.timeout(1800)  # minutes of CPU, on a core that other tests share
def test_every_reachable_state_keeps_the_invariants(request):
    """And every statement of `decide` is reached, which only all scenarios together can show."""
    result = explored("--more-faults", str(int(request.config.getoption("--soak"))))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", SAFEGUARDS)
def test_an_invariant_breaks_without_the_safeguard(name):
    safeguard = SAFEGUARDS[name]
    said = explored(safeguard.scenario, "--without", name).stderr
    verdict, *trace = said.splitlines() or ["no invariant broke"]
    assert verdict.startswith(f"{safeguard.scenario}: invariant {safeguard.invariant}: "), said
    assert any(line.startswith("  host 0: `") for line in trace)
