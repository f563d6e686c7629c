"""What governs a start before the machine does: RESUME_AT, and the bound on restarts."""

import os

from dotenv import dotenv_values

from runner.approval.gates.files import stop_request
from runner.machine.facts import CommandLine
from runner.release.locations import Locations
from runner.stores.records.audit import AuditLog
from runner.system import systemd
from runner.system.errors import Refused, Transient

MOST_FRUITLESS_STARTS = 8


def take_resume_at(paths: Locations, flag: str | None) -> str | None:
    """The flag, else resume.env, else the environment. The file serves one start that STOP lets through."""
    file, from_file = paths.state / "resume.env", None
    if file.is_file() and not stop_request(paths.stop_file):
        with file.open(encoding="utf-8-sig", errors="replace") as text:
            from_file = dotenv_values(stream=text, interpolate=False).get("RESUME_AT")
        file.unlink()
    return (flag or from_file or os.environ.get("RESUME_AT", "")).strip().lower() or None


def bound_restarts(audit: AuditLog, command: CommandLine) -> None:
    """systemd's start limit counts within a time span, so starts that are slow to fail would escape it."""
    if not systemd.is_supervised():
        return
    fruitless, shown = 0, set()
    for event in audit.events():
        if event["event"] == "start":
            fruitless += 1
        elif event["event"] == "end" and event.get("exit_code") != Transient.exit_code:
            fruitless = 0
        elif event["event"] == "hold" and event.get("sha256") not in shown:
            shown.add(event.get("sha256"))
            fruitless = 0
    if fruitless > MOST_FRUITLESS_STARTS:  # this start is among them
        raise Refused(
            f"{MOST_FRUITLESS_STARTS} starts in a row crashed or exited 75, and none reached a new gate",
            f"see why with {command('history', '--json')}; the next start goes ahead",
        )
