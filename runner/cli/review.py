"""`review`: read the open HOLD and answer it. It needs nothing but the state folder."""

import hashlib
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from runner.approval.gates.asking import Question, printable
from runner.approval.gates.files import GateFiles
from runner.cli.common import locate
from runner.cli.reviewing import Key, Note, send_rejection, signed_go
from runner.cli.status import current_status
from runner.machine.gate import Subject, gate_and_name
from runner.release.changes.comparison_text import PAGE_FILE, without_digests
from runner.release.changes.edit_text import painted
from runner.stores.records.status import read_status_file
from runner.system import console, stopping
from runner.system.accounts import require_access
from runner.system.errors import Refused, Stopped


def review(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The release file, or its folder state/NAME.")],
    key: Key = None,
    note: Note = "",
) -> None:
    """Read the open HOLD, and approve or reject it.

    FILE may be `state/NAME`. Exits 5 if you leave it open, and 3 if none is open.
    """
    require_access(file)
    paths = None if file.is_dir() else locate(file)
    folder = paths.state if paths else file
    require_access(folder, to_write=True)  # before anyone spends time on reading

    def read_status() -> dict[str, Any]:
        return current_status(paths) if paths else read_status_file(folder)

    status = read_status()
    if not (hold := status["hold"]):
        if not (paths or status["state"]):
            raise Refused(f"{folder} has no status.json", "give the release file, or the folder state/NAME")
        remedy = paths.command("status", "--wait") if paths else "try again once the runner waits at a gate"
        raise Refused(f"no HOLD is open: the release is {status['state']}", remedy)
    files = GateFiles(folder, hold["number"])
    shown = files.read_beside(files.hold.name) or b""
    if hashlib.sha256(shown).hexdigest() != hold["sha256"] or not (heading := gate_and_name(shown)):
        raise Refused(
            f"{files.hold} cannot be read, or is not what the runner wrote",
            "check that this account may read it, and try again once the runner has restored it",
        )
    subject = Subject(heading[1], hold["number"], hold["sha256"])
    if status["needs_signature"] and key is None:
        signed_go(subject, status, note, key)

    def require_still_open() -> None:
        if read_status()["hold"] != hold or files.sha256() != subject.sha256:
            raise Refused(
                f"HOLD-{subject.gate} was answered or has changed while you read it, so nothing was written",
                "run `release-runner review` again to see where the release stands",
            )

    console.say(without_digests(printable(shown)), painted)
    console.say(f"\nWith pictures, in a browser: {folder / PAGE_FILE}" * (folder / PAGE_FILE).is_file())
    with stopping.stop_on_signals(), closing(Question(files, shown)) as question:
        while (reply := question.poll()) is None:
            stopping.sleep(stopping.POLL_SECONDS)
    if reply == "later":
        raise Stopped(f"HOLD-{subject.gate} was not approved, and is still open", "review it again later")
    require_still_open()
    if reply == "reject":
        send_rejection(files, subject, question.reason or note)
        return
    go = signed_go(subject, status, note, key)
    require_still_open()  # a key's passphrase takes time too
    files.add_to_go(go, subject.sha256)
    console.say(f"Approved HOLD-{subject.gate} of {subject.name}: wrote {files.go}")
