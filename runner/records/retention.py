"""Deletes the bulky kept files of old releases. The events stay, with those files' hashes."""

from pathlib import Path

from runner.records import chain
from runner.records.audit import AuditLog


def expire_bulky_files(audit: AuditLog, keep_releases: int) -> None:
    """The `expired` event comes first, so that `audit` can tell these files from ones that went missing."""
    sealed_at: dict[str, int] = {}  # of each release's latest seal, in the order of those seals
    last_named: dict[Path, int] = {}
    for event in audit.events():
        if event["event"] == "seal":
            sealed_at.pop(event["release"], None)
            sealed_at[event["release"]] = event["seq"]
        for name, path in chain.kept_paths(audit.folder, event).items():
            if name in chain.BULKY:
                last_named[path] = event["seq"]
    before = list(sealed_at.values())[-keep_releases:][0] if sealed_at else 0
    if old := [path for path, seq in last_named.items() if seq < before and path.exists()]:
        audit.append("expired", "", before=before)
        for path in old:
            path.unlink(missing_ok=True)
