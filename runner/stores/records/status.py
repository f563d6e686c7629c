"""What the runner last said of itself. It informs people and agents; no decision of a run reads it."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.system import formats
from runner.system.files import write_atomic

FILE = "status.json"
_TYPES = {
    **dict.fromkeys(("state", "phase", "release"), str),
    "hold": dict,
    "scheduled": dict,  # the approved HOLD-4, while the switch waits for `window_starts`
    "started_by": str,
    "cause": str,
    "exit_code": int,
    "needs_signature": bool,
    "signers": dict,  # the public keys that the open gate takes, by name
    **dict.fromkeys(("audit_head", "manager"), str),
}
_HOLD_TYPES = {"number": int, "sha256": str, "path": str}


def write_status(state_folder: Path, status: dict[str, Any]) -> None:
    document = formats.STATUS.stamp({"pid": os.getpid(), **status})
    with suppress(OSError):  # a full disk must not hide the error that it causes elsewhere
        write_atomic(state_folder / FILE, json.dumps(document).encode() + b"\n", mode=0o644)


def read_status_file(state_folder: Path) -> dict[str, Any]:
    """What the runner last wrote, with None for each field that is absent or of the wrong type."""
    said: dict[str, Any] = {}
    with formats.if_readable():
        if (path := state_folder / FILE).is_file():
            said = formats.STATUS.parse(path.read_bytes(), path)
    status = _well_typed(said, {**_TYPES, "pid": int})
    for key, types in (("hold", _HOLD_TYPES), ("scheduled", {**_HOLD_TYPES, "starts": str})):
        if status[key] and not all(_well_typed(status[key], types).values()):
            status[key] = None
    return status


def read_status(state_folder: Path, lock_holder: int | None) -> dict[str, Any]:
    """What the runner last wrote, corrected for whether it still lives."""
    status = read_status_file(state_folder)
    author = status.pop("pid")
    is_active = status["state"] in ("running", "holding")
    if author != lock_holder:
        status["scheduled"] = None
    if lock_holder is None and is_active:
        return {**status, "state": "stopped", "hold": None, "cause": "the runner was killed"}
    if lock_holder is not None and not (is_active and author == lock_holder):
        starting = {"state": "running", "phase": "checks", "hold": None, "cause": None, "exit_code": None}
        return {**status, **starting}
    return {**status, "state": status["state"] or "idle"}


def _well_typed(said: dict[str, Any], types: Mapping[str, type]) -> dict[str, Any]:
    """Others can write the file, and a rollback copies from it into the audit log."""
    return {key: said[key] if isinstance(said.get(key), kind) else None for key, kind in types.items()}
