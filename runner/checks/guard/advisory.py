"""The operator's own checks, which warn and never block."""

from runner.release.settings import Config
from runner.release.settings.guard import Advisory
from runner.release.untrusted import run_untrusted
from runner.system import console
from runner.system.errors import Refused


def run_advisory(advisory: Advisory, config: Config) -> str:
    """A line for HOLD-1. What the command printed goes to the log only, since it may differ each time."""
    try:
        finished = run_untrusted(config, advisory.command, advisory.credentials, timeout=advisory.timeout)
    except Refused as error:
        console.warn(f"advisory {advisory.name}: {error.cause}")
        return f"Guard warning: advisory {advisory.name} did not run to its end; the log says why"
    if finished.exit_code == 0:
        return f"Guard advisory {advisory.name} passed"
    console.warn(f"advisory {advisory.name}: {finished.describe()}")
    return f"Guard warning: advisory {advisory.name} exited {finished.exit_code}; the log has its output"
