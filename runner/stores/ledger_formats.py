"""The ledger as a JSON document. Version 2 is written, and versions 1 and 2 are read."""

from dataclasses import asdict, replace
from typing import Any

from runner.machine.gate import Approval
from runner.machine.ledger import Entry, Ledger, Move, key_of
from runner.release.deployment import Deployment

FORMAT = 2
_STORED_AS = {"out_of_sync": "astray"}


def to_json(ledger: Ledger) -> dict[str, Any]:
    # Not `asdict(ledger)`, which would copy every entry deeply at each change.
    entries = [
        {**vars(entry), "deployment": entry.deployment and vars(entry.deployment)} for entry in ledger.entries
    ]
    fields = {_STORED_AS.get(name, name): value for name, value in vars(ledger).items()}
    parts = {name: (part := getattr(ledger, name)) and asdict(part) for name in ("live", "last", "pending")}
    return {"format": FORMAT, **fields, **parts, "entries": entries}


def from_json(document: dict[str, Any]) -> Ledger:
    if document["format"] == 1:
        return _from_version_1(document)
    fields = {name: document[_STORED_AS.get(name, name)] for name in vars(Ledger())}
    for name in ("changes", "arrived", "out_of_sync"):
        fields[name] = tuple(fields[name])
    fields["entries"] = tuple(
        Entry(**{**entry, "deployment": _deployment(entry["deployment"]), "endings": tuple(entry["endings"])})
        for entry in fields["entries"]
    )
    fields.update(
        live=_deployment(fields["live"]), last=_move(fields["last"]), pending=_move(fields["pending"])
    )
    return Ledger(**fields)


def _deployment(data: dict[str, Any] | None) -> Deployment | None:
    return Deployment(**data) if data else None


def _move(data: dict[str, Any] | None) -> Move | None:
    if not data:
        return None
    ends = {"source": _deployment(data["source"]), "to": Deployment(**data["to"])}
    return Move(**{**data, **ends, "approvals": tuple(Approval(**one) for one in data.get("approvals", ()))})


def _from_version_1(document: dict[str, Any]) -> Ledger:
    """It has each release's endings and the last move, but no order, dates, titles or approvals."""
    entries = tuple(
        Entry(release, endings[-1], endings=tuple(endings), arrival=int(_has_been_live(endings)))
        for release, endings in document["endings"].items()
    )
    last, pending = _move(document["last"]), _move(document["pending"])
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
