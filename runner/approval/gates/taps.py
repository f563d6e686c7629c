"""A button that was pressed in a chat. It only writes a file, which the gate then judges."""

from collections.abc import Collection
from pathlib import Path

from runner.approval.gates.files import GateFiles
from runner.approval.notify.notice import Tap
from runner.machine.gate import Subject, tap_line


def answer_tap(tap: Tap, state: Path, name: str, bot_token: str | None, listed: Collection[int]) -> str:
    """What to tell the one who pressed. `listed` are the users whom release.toml names at this moment."""
    files = GateFiles(state, tap.gate)
    if files.sha256() != tap.sha256 or bot_token is None:
        return "This button is for an earlier version of the HOLD."
    if tap.user_id not in listed:
        return "You are no longer listed under [telegram] users."
    if tap.action == "approve":
        files.add_to_go(tap_line(Subject(name, tap.gate, tap.sha256), tap.user_id, bot_token), tap.sha256)
        return "Approved."
    files.write_rejection(tap.sha256, f"telegram:{tap.user_id}")
    return "Rejected." if tap.action == "reject" else "Cancelled."
