"""What the ledger says of live, for the commands that only look."""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from runner.machine.ledger import Ledger
from runner.release.deployment import Deployment
from runner.release.locations import Locations
from runner.stores.records.checkpoint import newest_checkpoint, read_checkpoint
from runner.system.errors import Mismatch, RunnerError, VerificationFailed, collect

if TYPE_CHECKING:
    from runner.stores.site_ledger import SiteLedger


class Health(NamedTuple):
    live: str | None = None  # its release
    broken: str = ""
    out_of_sync: tuple[str, ...] = ()


def read_health(paths: Locations, *, is_running: bool) -> Health:
    """With no network: from the ledger if that is on this machine, or else from what this host last wrote.

    While a runner is at work, scripts poll this and nothing is called sound yet, so the quicker source does.
    """
    checkpoint = newest_checkpoint((paths.evidence, paths.state))
    ledger = None if is_running else _ledger_on_this_machine(paths)
    if ledger and not ledger.is_behind(checkpoint):
        return Health(ledger.live.release if ledger.live else None, ledger.broken, ledger.out_of_sync)
    return (
        Health(checkpoint.live or None, checkpoint.broken, checkpoint.out_of_sync) if checkpoint else Health()
    )


def ledger_findings(documents: "SiteLedger", paths: Locations, live: Deployment | None) -> list[RunnerError]:
    """For `doctor`. What a lost or damaged ledger knew of live is taken from this host's checkpoint."""
    findings: list[RunnerError] = []
    ledger, command = Ledger(), paths.command
    with collect(findings):
        ledger = documents.read()
    checkpoint = read_checkpoint((paths.evidence, paths.state), ledger)
    is_lost = ledger.is_behind(checkpoint) or (live and live.release and not ledger.changes)
    if is_lost and not findings:
        cause = "the ledger was lost or restored, so it may not know what was live or rolled back"
        findings.append(Mismatch(cause, f"get its history back: {command('rebuild-ledger')}"))
    known = checkpoint if checkpoint and is_lost else ledger
    if known.broken:
        last = ledger.last
        has_just_rolled_back = last is not None and last.kind == "rollback" and last.to == ledger.live
        back = (
            f"choose from {command('releases')} and go there with {command('rollback', '--to', 'ID')}"
            if has_just_rolled_back
            else f"go back with {command('rollback', '--to', 'previous')}"
        )
        remedy = f"{back}; or correct the inputs or the server, and {command('run')}"
        findings.append(VerificationFailed(f"live is broken: {known.broken}", remedy))
    return findings + [
        Mismatch(
            f"server {name} missed a switch or a rollback, and may serve another release",
            f"once it is up, {command('run')} gives it the release that is live",
        )
        for name in known.out_of_sync
    ]


def _ledger_on_this_machine(paths: Locations) -> Ledger | None:
    from runner.run.release_file import load_config_for_rollback
    from runner.stores.opening import open_ledger
    from runner.stores.site_ledger import SiteLedger

    with suppress(RunnerError, OSError):
        store = open_ledger(load_config_for_rollback(paths.file, warn=lambda _: None))
        return SiteLedger(store, "").read() if store.is_on_this_machine else None
    return None
