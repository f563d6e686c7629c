"""Deletes the bulky kept files of old releases. The events stay, with those files' hashes."""

import hashlib
from pathlib import Path

from runner.stores.records import chain
from runner.stores.records.audit import AuditLog
from runner.system.files import read_if_present


def expire_bulky_files(audit: AuditLog, keep_releases: int) -> None:
    """The `expired` event comes first, so that `audit` can tell these files from ones that went missing."""
    sealed_at: dict[str, int] = {}  # of each release's latest seal, in the order of those seals
    went_live: list[str] = []
    last_named: dict[Path, tuple[int, str]] = {}  # the event's number, and the hash that it records
    for event in audit.events():
        if event["event"] == "seal":
            sealed_at.pop(event["release"], None)
            sealed_at[event["release"]] = event["seq"]
        elif event["event"] == "outcome" and event.get("outcome") == "live":
            went_live.append(event["release"])
        for name, path in chain.kept_paths(audit.folder, event).items():
            if name in chain.BULKY:
                last_named[path] = event["seq"], event["files"][name]
    before = list(sealed_at.values())[-keep_releases:][0] if sealed_at else 0
    # A rollback may go to these, and `rebuild-ledger` takes their lists of files from their seals.
    ways_back = list(dict.fromkeys(reversed(went_live)))[:keep_releases]
    old = [
        path
        for path, (seq, sha256) in last_named.items()
        if seq < before and path.parent.name not in ways_back and _is_as_recorded(path, sha256)
    ]
    if old:
        audit.append("expired", "", before=before)
        for path in old:
            path.unlink(missing_ok=True)


def _is_as_recorded(path: Path, sha256: str) -> bool:
    """An edited file stays, so that `audit` goes on reporting it."""
    data = read_if_present(path)
    return data is not None and hashlib.sha256(data).hexdigest() == sha256
