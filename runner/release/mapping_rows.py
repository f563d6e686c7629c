"""The rows of the mapping store, and what a release may do to them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.release.release import Mapping


class Destination(NamedTuple):
    """Where a source leads."""

    target: str
    status: int

    def __str__(self) -> str:
        return f"{self.target} ({self.status})"


class Row(NamedTuple):
    destination: Destination
    # None unless the runner wrote this very value for this site.
    written_for: str | None = None
    from_site_path: bool = False


class RowWrite(NamedTuple):
    """Make the row hold `mapping`, on condition that it holds `old`, or is absent if `old` is None."""

    mapping: Mapping
    old: Destination | None


def destination_of(mapping: Mapping) -> Destination:
    return Destination(mapping.target, mapping.status)


def permitted_changes(
    wanted: Iterable[Mapping],
    rows: dict[str, Row],
    *,
    served: Iterable[Mapping],
    standing: Collection[str],
    allow_changes: bool,
) -> dict[str, Destination]:
    """The old value of each differing row that may change.

    `served` are the base's mappings; `standing` are the releases that went live and stayed.
    Without `allow_changes`, the caller must put what `retargeted` finds before a person.
    """
    on_live = {mapping.source: destination_of(mapping) for mapping in served if not mapping.from_site_path}
    changes = {}
    for mapping in wanted:
        row, new = rows.get(mapping.source), destination_of(mapping)
        if row is None or row.destination == new:
            continue
        was_never_live = row.written_for is not None and row.written_for not in standing
        is_ours = row.from_site_path or was_never_live or row.destination == on_live.get(mapping.source)
        if allow_changes or is_ours:
            changes[mapping.source] = row.destination
    return changes


def retargeted(wanted: Iterable[Mapping], served: Iterable[Mapping]) -> dict[str, Destination]:
    """The old value of each redirect of the live site's redirect file that is to lead elsewhere."""
    old = {mapping.source: destination_of(mapping) for mapping in served if not mapping.from_site_path}
    return {
        row.source: old[row.source]
        for row in wanted
        if old.get(row.source) not in (None, destination_of(row))
    }


@dataclass
class Reconciliation:
    writes: list[RowWrite] = field(default_factory=list)
    # Rows that are right already, but were written for a release that did not go live and stay. This release
    # takes them over, since otherwise any later release could change them.
    claims: list[RowWrite] = field(default_factory=list)
    mismatches: list[tuple[Mapping, Destination]] = field(default_factory=list)


def reconcile(
    wanted: Iterable[Mapping], rows: dict[str, Row], changes: dict[str, Destination], owners: Collection[str]
) -> Reconciliation:
    """Classify each mapping against the store. `owners` are the standing releases and this one."""
    result = Reconciliation()
    for mapping in wanted:
        row = rows.get(mapping.source)
        if row is None:
            result.writes.append(RowWrite(mapping, None))
        elif row.destination == destination_of(mapping):
            is_draft = row.written_for is not None and row.written_for not in owners
            if is_draft or (row.from_site_path and not mapping.from_site_path):
                result.claims.append(RowWrite(mapping, row.destination))
        elif changes.get(mapping.source) == row.destination:
            result.writes.append(RowWrite(mapping, row.destination))
        else:
            result.mismatches.append((mapping, row.destination))
    return result
