"""What the ledger says of live, for the commands that only look."""

from contextlib import suppress
from typing import NamedTuple

from runner.errors import RunnerError
from runner.inputs.locations import Locations
from runner.inputs.rollback_config import load_config_for_rollback
from runner.records.witness import newest_witness
from runner.stores.opening import open_ledger
from runner.stores.site_ledger import SiteLedger


class Health(NamedTuple):
    live: str | None = None  # its release
    broken: str = ""
    astray: tuple[str, ...] = ()


def read_health(paths: Locations) -> Health:
    """With no network: from the ledger if that is on this machine, or else from what this host last wrote."""
    witness = newest_witness((paths.evidence, paths.state))
    with suppress(RunnerError, OSError):
        store = open_ledger(load_config_for_rollback(paths.file, warn=lambda _: None))
        if store.is_on_this_machine and not (ledger := SiteLedger(store, "").read()).is_behind(witness):
            return Health(ledger.live.release if ledger.live else None, ledger.broken, ledger.astray)
    return Health(witness.live or None, witness.broken, witness.astray) if witness else Health()
