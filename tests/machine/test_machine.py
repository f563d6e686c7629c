"""The real `decide`, in every state that a small world can reach."""

import shutil
import subprocess
import sys

import pytest

from tests.machine.explore import SCENARIOS, explore
from tests.machine.safeguards import SAFEGUARDS
from tests.support.servers import REPOSITORY


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_reachable_state_keeps_the_invariants(request, name):
    scenario = SCENARIOS[name]
    if request.config.getoption("--soak"):
        scenario = scenario._replace(most=scenario.most + 1)
    states = explore(scenario)
    print(f"{name}: {states:,} states")
    assert states > 100


@pytest.mark.parametrize("name", SAFEGUARDS)
def test_an_invariant_breaks_without_the_safeguard(tmp_path, name):
    safeguard = SAFEGUARDS[name]
    for part in ("runner", "tests/machine"):
        shutil.copytree(REPOSITORY / part, tmp_path / part)
    shutil.copy(REPOSITORY / "tests/__init__.py", tmp_path / "tests")
    (file,) = (one for one in tmp_path.glob("runner/machine/*.py") if safeguard.text in one.read_text())
    assert file.read_text().count(safeguard.text) == 1
    file.write_text(file.read_text().replace(safeguard.text, safeguard.without))
    command = [sys.executable, "-m", "tests.machine.explore", safeguard.scenario]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    verdict, *trace = said.splitlines() or ["no invariant broke"]
    assert verdict.startswith(f"{safeguard.scenario}: invariant {safeguard.invariant}: "), verdict
    assert any(line.startswith("  host 0: `") for line in trace)
