"""What governs a start before the machine does: RESUME_AT, the bound on restarts, and how it ended."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.approval.gates.files import stop_request
from runner.machine.facts import CommandLine
from runner.release.locations import Locations
from runner.run.release_file import load_config_for_rollback
from runner.stores.records.audit import AuditLog
from runner.system import systemd
from runner.system.errors import Refused, RunnerError, Transient
from runner.system.files import write_atomic

MOST_FRUITLESS_STARTS = 8
_FAILED_START = "start-unfinished"


def take_resume_at(paths: Locations, flag: str | None) -> str | None:
    """The flag, else resume.env, else the environment. The file serves one start that STOP lets through."""
    file, from_file = paths.state / "resume.env", None
    if file.is_file() and not stop_request(paths.stop_file):
        from dotenv import dotenv_values  # slow to import, and seldom needed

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


@contextmanager
def presumed_to_fail(file: Path) -> Iterator[None]:
    """Wraps all of `run`, so that `run || rollback` also knows of a start that a typo has ended."""
    paths = None
    with suppress(RunnerError, OSError):  # then no rollback can read the file either
        config = load_config_for_rollback(file, warn=lambda _: None)
        paths = config.locations
        presume_failure(paths)
    yield
    if paths:
        clear_failure(paths)


def presume_failure(paths: Locations) -> None:
    """A start counts as failed until it moves live or ends well, since it may be killed at any moment."""
    with suppress(OSError):
        write_atomic(paths.state / _FAILED_START, b"")


def clear_failure(paths: Locations) -> None:
    with suppress(OSError):
        (paths.state / _FAILED_START).unlink()


def has_failed_without_a_move(paths: Locations) -> bool:
    return os.path.lexists(paths.state / _FAILED_START)
