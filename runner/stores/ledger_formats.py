"""The stored forms of the ledger and of its checkpoints, and the migration from each earlier form."""

from dataclasses import replace
from typing import Any

from runner.machine.ledger import Entry, Ledger, LedgerCheckpoint, Move, key_of
from runner.system import formats
from runner.system.formats import Record, checked


def _from_version_1(document: dict[str, Any]) -> Ledger:
    """It has each release's endings and the last move, but no order, dates, titles or approvals."""
    entries = tuple(
        Entry(release, endings[-1], endings=tuple(endings), arrival=int(_has_been_live(endings)))
        for release, endings in document["endings"].items()
    )
    last, pending = (
        checked(Move, move) if move else None for move in (document["last"], document["pending"])
    )
    ledger = Ledger(
        changes=(document["change"],),
        entries=entries,
        last=last,
        switches=document["switches"],
        rollbacks=document["rollbacks"],
        rejected_pages=dict(document["rejected_pages"]),
    )
    for live in (*((last.source, last.to) if last else ()), pending and pending.source):
        ledger = ledger.with_live(live, None) if live else ledger
    if pending and pending.failure and pending.source:
        ledger = ledger.failed(pending.source, pending.failure, None)
    elif ledger.live and ledger.endings(key_of(ledger.live))[-1:] == ("failed",):
        ledger = replace(ledger, broken="it failed its sweep")
    return replace(ledger, pending=pending and replace(pending, id=document["change"]))


def _has_been_live(endings: list[str]) -> bool:
    return any(ending not in ("rejected", "cancelled") for ending in endings)


_STORED_AS = {"out_of_sync": "astray"}
LEDGER = Record(
    Ledger, formats.LEDGER, earlier={1: _from_version_1}, stored_as=_STORED_AS, added_later=("undone",)
)
CHECKPOINT = Record(LedgerCheckpoint, formats.LEDGER_CHECKPOINT, stored_as=_STORED_AS)
