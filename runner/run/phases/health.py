"""What the ledger says of live, for the commands that only look."""

from contextlib import suppress
from typing import NamedTuple

from runner.machine.ledger import Ledger
from runner.release.locations import Locations
from runner.stores.records.witness import newest_witness
from runner.system.errors import RunnerError


class Health(NamedTuple):
    live: str | None = None  # its release
    broken: str = ""
    astray: tuple[str, ...] = ()


def read_health(paths: Locations, *, is_running: bool) -> Health:
    """With no network: from the ledger if that is on this machine, or else from what this host last wrote.

    While a runner is at work, scripts poll this and nothing is called sound yet, so the quicker source does.
    """
    witness = newest_witness((paths.evidence, paths.state))
    ledger = None if is_running else _ledger_on_this_machine(paths)
    if ledger and not ledger.is_behind(witness):
        return Health(ledger.live.release if ledger.live else None, ledger.broken, ledger.astray)
    return Health(witness.live or None, witness.broken, witness.astray) if witness else Health()


def _ledger_on_this_machine(paths: Locations) -> Ledger | None:
    from runner.run.release_file import load_config_for_rollback
    from runner.stores.opening import open_ledger
    from runner.stores.site_ledger import SiteLedger

    with suppress(RunnerError, OSError):
        store = open_ledger(load_config_for_rollback(paths.file, warn=lambda _: None))
        return SiteLedger(store, "").read() if store.is_on_this_machine else None
    return None
