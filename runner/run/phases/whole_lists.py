"""The lists that a HOLD cuts short, in full."""

from runner.checks.guard.guard import Guard
from runner.machine import evidence
from runner.machine.ledger import Ledger
from runner.release.mapping_rows import destination_of
from runner.release.settings import Config
from runner.stores.seal import Seal


def whole_lists(
    config: Config, seal: Seal, ledger: Ledger, notes: dict[str, list[str]]
) -> dict[str, list[str]]:
    """By the words that start each list's line. An empty list is left out."""
    lists = {
        **notes,
        "Changed rows": [
            f"{row.source}: was {seal.row_changes[row.source]}, becomes {destination_of(row)}"
            for row in seal.release.mappings
            if row.source in seal.row_changes
        ],
        "Live redirects that will lead elsewhere": [
            f"{source} (was {target})" for source, target in sorted(seal.retargeted.items())
        ],
        "Rejected before, and still in the build": evidence.rejected_files(seal.summary(), ledger),
        **_guard_lists(config, seal),
    }
    return {name: cases for name, cases in lists.items() if cases}


def _guard_lists(config: Config, seal: Seal) -> dict[str, list[str]]:
    # With no exceptions, so that what they cover is listed too, and with no commands of the operator's.
    settings = config.guard.model_copy(update={"advisory": [], "allow": []})
    lists: dict[str, list[str]] = {}
    for finding in Guard(config.model_copy(update={"guard": settings})).scan_release(seal.release).findings:
        lists.setdefault(f"Guard: {finding.kind}", []).append(finding.place)
    return lists
