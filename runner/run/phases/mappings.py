"""Redirects go to the mapping table, in one transaction."""

from collections.abc import Sequence

from runner.machine.facts import CommandLine
from runner.machine.ledger import Ledger
from runner.release.mapping_rows import Write, destination_of, reconcile
from runner.release.release import Release
from runner.release.settings.stores import MappingsConfig
from runner.run.phases.progress import Progress
from runner.run.phases.reporting import Reporter
from runner.stores.protocols import MappingStore
from runner.stores.seal import Seal
from runner.system import console
from runner.system.errors import Mismatch
from runner.system.text import count, listed


def survey(
    store: MappingStore, seal: Seal, ledger: Ledger, progress: Progress, command: CommandLine
) -> Sequence[Write]:
    """The rows that are to be written. Raises on a conflict, and writes nothing."""
    owners = {seal.release.id, *ledger.standing()}
    found = reconcile(seal.release.mappings, store.rows(), seal.row_changes, owners)
    if found.mismatches:
        rows = [
            f"{row.source}: holds {held}, release has {destination_of(row)}" for row, held in found.mismatches
        ]
        raise Mismatch(
            f"{store.describe()} disagrees on {count(len(rows), 'mapping')}:{listed(rows)}",
            f"correct the redirect file, or set [mappings] allow_changes = true; then {command('seal')}",
        )
    writes = found.writes + found.claims
    progress.refuse_if_skipped("mappings", writes, f"{count(len(writes), 'row')} to write")
    progress.work["mappings"] = len(found.writes)
    return writes


def visible_to_others(settings: MappingsConfig, writes: Sequence[Write]) -> list[Write]:
    """Whoever names a store other than the default one does so because something else reads it."""
    is_shared = settings.store != MappingsConfig.model_fields["store"].default
    return [write for write in writes if is_shared and write.old != destination_of(write.mapping)]


def apply(store: MappingStore, release: Release, writes: Sequence[Write], reporter: Reporter) -> None:
    added = sum(write.old is None for write in writes)
    changed = sum(write.old not in (None, destination_of(write.mapping)) for write in writes)
    summary = f"{added} added, {changed} changed, {len(release.mappings) - added - changed} applied already"
    if writes:
        store.apply(writes, release.id)
        reporter.record("write", what="mappings", summary=summary, added=added, changed=changed)
    console.say(f"mappings: {summary}")
