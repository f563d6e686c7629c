"""The operator's own checks, which warn and never block."""

from runner.checks.guard.findings import Verdict
from runner.release.settings import Config
from runner.release.settings.guard import Advisory
from runner.release.untrusted import run_untrusted
from runner.system import console
from runner.system.errors import Refused


def run_advisory(advisory: Advisory, config: Config, verdict: Verdict) -> None:
    """What the command printed goes to the log only, not to `verdict`, since it may differ each time."""
    name = f"advisory {advisory.name}"
    try:
        finished = run_untrusted(config, advisory.command, advisory.credentials, timeout=advisory.timeout)
    except Refused as error:
        console.warn(f"{name}: {error.cause}")
        verdict.warnings.append(f"{name} did not run to its end; the log says why")
        return
    if finished.exit_code == 0:
        verdict.notes.append(f"Guard {name} passed")
    else:
        console.warn(f"{name}: {finished.describe()}")
        verdict.warnings.append(f"{name} exited {finished.exit_code}; the log has its output")
