"""What `status` says: local, and light enough to poll."""

import os
import shlex
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from runner.cli.common import AsJson, ReleaseFile, locate
from runner.release.locations import Locations
from runner.run.phases.health import read_health
from runner.stores.records.status import read_status, read_status_file
from runner.system import console
from runner.system.accounts import require_access
from runner.system.errors import Refused, Stopped
from runner.system.locks import ReleaseLock

_POLL_SECONDS = 0.1
# A runner that was started just before may not have taken its lock yet, and one that has a GO reads it soon.
_GRACE_SECONDS = 2


def status(
    file: ReleaseFile,
    wait: Annotated[bool, typer.Option("--wait", help="Block until a HOLD is open or the run ends.")] = False,
    after: Annotated[
        str | None, typer.Option(metavar="HASH", help="With --wait: wait on past the HOLD with this hash.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say where the release stands, and what to run next.

    It asks no server, so only `releases` and `doctor` see a change made by hand.
    """
    show_status(file, as_json=as_json, wait=wait, after=after)


def show_status(file: Path, *, as_json: bool, wait: bool = False, after: str | None = None) -> None:
    paths = locate(file)
    found = _awaited(paths, after) if wait or after else current_status(paths)
    hold, scheduled = found["hold"], found["scheduled"]
    del found["signers"]
    manager = found.pop("manager")
    is_known = manager in ("systemctl", "systemctl --user")  # others can write that file, and `next` gets run
    commands = paths._replace(manager=manager if is_known else None)
    found["next"], found["next_for_person"] = _next_commands(commands, found, as_json=as_json)
    is_running = found["state"] in ("running", "holding")
    health = read_health(paths, is_running=is_running)
    found.update(live=health.live, broken=health.broken or None, servers_astray=list(health.out_of_sync))
    if health.broken and not is_running:
        found.update(next=paths.command("doctor"), next_for_person=None)
        if found["state"] in ("live", "idle"):
            found.update(state="stopped", cause=f"live is broken: {health.broken}")
    if as_json:
        console.set_json({"name": paths.name, **found})
        return
    lines = {
        "State": found["state"],
        "Live": health.live,
        "Live is broken": health.broken,
        "Servers that missed a move": ", ".join(health.out_of_sync),
        "Phase": found["phase"],
        "Rolled back from" if found["state"] == "rolled_back" else "Release": found["release"],
        "Hold": hold and f"{hold['path']}, SHA-256 {hold['sha256']}",
        "Review": hold and paths.command("review"),
        "Waits for window_starts": scheduled and scheduled["starts"],
        "To call it off": scheduled and paths.command("reject", "--sha", scheduled["sha256"]),
        "Cause": found["cause"],
        "Exit code": found["exit_code"],
        "Next": found["next_for_person"] or found["next"],
    }
    console.say("\n".join(f"{label}: {value}" for label, value in lines.items() if value))


def current_status(paths: Locations) -> dict[str, Any]:
    require_access(paths.state)
    lock = ReleaseLock(paths.evidence, paths.name)
    # A runner that starts or ends between the two readings must not look killed.
    while True:
        holder = _runner(lock, paths)
        found = read_status(paths.state, holder)
        if _runner(lock, paths) == holder:
            return found


def _runner(lock: ReleaseLock, paths: Locations) -> int | None:
    try:
        return lock.holder()
    except Refused:  # a reviewer who may enter only the state folder goes by what the runner wrote there
        said = read_status_file(paths.state)
        is_active = said["state"] in ("running", "holding") and _exists(said["pid"] or 0)
        return said["pid"] if is_active else None


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)  # it is another account's
    return pid > 0


def _awaited(paths: Locations, after: str | None) -> dict[str, Any]:
    grace_ends, has_seen_runner = time.monotonic() + _GRACE_SECONDS, False
    while True:
        found = current_status(paths)
        is_early = time.monotonic() < grace_ends
        if hold := found["hold"]:
            if hold["sha256"] != after and not (is_early and _is_answered(hold)):
                return found
        elif found["state"] != "running" and (has_seen_runner or not is_early):
            return found
        has_seen_runner |= found["state"] in ("running", "holding")
        time.sleep(_POLL_SECONDS)


def _is_answered(hold: dict[str, Any]) -> bool:
    return any(
        os.path.lexists(Path(hold["path"]).with_name(f"{kind}-{hold['number']}")) for kind in ("GO", "REJECT")
    )


def _next_commands(
    paths: Locations, found: dict[str, Any], *, as_json: bool
) -> tuple[str | None, str | None]:
    """What anyone may run next, an agent too; and what only a person may decide to run."""
    start, wait = paths.command("run"), ["--wait", *["--json"] * as_json]
    if hold := found["hold"]:
        key = ["--key", "KEY"] if found["needs_signature"] else []
        approve = paths.command("approve", "--sha", hold["sha256"], *key)
        return paths.command("status", *wait, "--after", hold["sha256"]), approve
    if found["state"] == "running":
        return paths.command("status", *wait), None
    if os.path.lexists(paths.stop_file):
        return None, f"rm {shlex.quote(str(paths.stop_file))} && {start}"
    if found["state"] == "rolled_back" or found["exit_code"] == Stopped.exit_code:
        return None, start
    # `doctor` does not build, so after a failed build or check only a start sees the corrected sources.
    is_for_the_doctor = found["exit_code"] in (2, 3, 4) and found["phase"] != "build"
    return paths.command("doctor") if is_for_the_doctor else start, None
