"""The operator's own checks, which warn and never block."""

from pathlib import Path

from runner.release.settings.guard import Advisory
from runner.system import console, processes
from runner.system.errors import Refused


def run_advisory(advisory: Advisory, folder: Path) -> str:
    """A line for HOLD-1. What the command printed goes to the log only, since it may differ each time."""
    try:
        finished = processes.run(advisory.command, cwd=folder, timeout=advisory.timeout)
    except Refused as error:
        console.warn(f"advisory {advisory.name}: {error.cause}")
        return f"Guard warning: advisory {advisory.name} did not run to its end; the log says why"
    if finished.exit_code == 0:
        return f"Guard advisory {advisory.name} passed"
    console.warn(f"advisory {advisory.name}: {finished.describe()}")
    return f"Guard warning: advisory {advisory.name} exited {finished.exit_code}; the log has its output"
