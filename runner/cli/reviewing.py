"""A reviewer's commands. They only read and write files; the runner judges them."""

import hashlib
import os
import re
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from runner.approval.gates.asking import Question, printable
from runner.approval.gates.files import GateFiles
from runner.approval.gates.signatures import names_key, sign
from runner.cli.common import AsJson, ReleaseFile, locate
from runner.cli.status import current_status
from runner.machine.gate import Subject, gate_and_name, reviewed_line
from runner.release.changes.comparison_text import PAGE_FILE, without_digests
from runner.release.changes.edit_text import painted
from runner.release.locations import Locations
from runner.stores.records.status import read_status_file
from runner.system import console, stopping
from runner.system.accounts import require_access, starting_accounts
from runner.system.errors import BadInput, Refused, Stopped
from runner.system.files import write_atomic
from runner.system.text import some

_REJECTION_SECONDS, _POLL_SECONDS = 15, 0.05

Sha = Annotated[str, typer.Option(metavar="HASH", help="The SHA-256 of the HOLD that you read.")]
NoteOption = Annotated[str, typer.Option(metavar="TEXT", help="Kept in the audit log.")]
Key = Annotated[Path | None, typer.Option("--key", metavar="KEY", help="Sign with this SSH key.")]


def review(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The release file, or its folder state/NAME.")],
    key: Key = None,
    note: NoteOption = "",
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


def approve(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The release file, or a HOLD file or its copy.")
    ],
    sha: Sha = "",
    note: NoteOption = "",
    key: Key = None,
    write: Annotated[bool, typer.Option("--write", help="For a HOLD file: write the GO beside it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Approve the open HOLD, by its hash.

    Given a HOLD file or its copy, print the GO for it, which needs no runner.
    """
    subject = _subject_of_hold_file(file)
    if subject is None:
        paths = locate(file)
        subject, status = _open_hold(paths, sha)
        folder, write = paths.state, True
    else:
        _require_hash(subject, sha or subject.sha256)
        if write:
            require_access(file.parent, to_write=True)
        folder, status = file.parent, {**read_status_file(file.parent), "audit_head": None}
    go, files = signed_go(subject, status, note, key), GateFiles(folder, subject.gate)
    if write:
        files.add_to_go(go, subject.sha256)
        console.say(f"Approved HOLD-{subject.gate} of {subject.name}: wrote {files.go}")
    else:
        console.say(go.rstrip())
        console.warn(f"Append the text above to GO-{subject.gate} of {subject.name}, on the release's host.")
    if as_json:
        console.set_json({**subject._asdict(), "go": go, "path": str(files.go) if write else None})


def reject(
    file: ReleaseFile,
    sha: Sha,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What the author should correct.")] = "",
    as_json: AsJson = False,
) -> None:
    """End the release that waits, and say what stays of it."""
    paths = locate(file)
    subject, _ = _open_hold(paths, sha)
    cause = send_rejection(GateFiles(paths.state, subject.gate), subject, reason)
    if as_json:
        console.set_json({**subject._asdict(), "cause": cause})


def send_rejection(files: GateFiles, subject: Subject, reason: str) -> str | None:
    """Only the runner knows what stays, so this prints and returns its last words, if it ends in time."""
    files.write_rejection(subject.sha256, starting_accounts()[0], reason)
    console.say(f"Rejected HOLD-{subject.gate} of {subject.name}")
    deadline, release = time.monotonic() + _REJECTION_SECONDS, read_status_file(files.folder)["release"]
    while (status := read_status_file(files.folder))["release"] == release and time.monotonic() < deadline:
        if status["state"] not in ("running", "holding"):
            console.say(cause := printable((status["cause"] or "").encode(errors="replace")))
            return cause
        time.sleep(_POLL_SECONDS)
    console.say("The runner's own output says what stays of the release.")
    return None


def stop(file: ReleaseFile) -> None:
    """End the run, and every start until STOP is removed."""
    path = locate(file).stop_file
    require_access(path.parent, to_write=True)
    write_atomic(path, f"{starting_accounts()[0]}\n".encode(), mode=0o644)
    console.say(f"Wrote {path}. Remove it to let the release start again.")


def signed_go(subject: Subject, status: dict[str, Any], note: str, key: Path | None) -> str:
    """The text of a GO, signed if there is a key. Raises if the runner would ignore it."""
    signature = sign(subject, Path(os.path.expanduser(key))) if key else ""
    if status["hold"] and status["hold"]["sha256"] == subject.sha256:
        _require_accepted(signature, status)
    head = f"audit head {status['audit_head']}\n" if status["audit_head"] else ""
    return reviewed_line(subject, note) + head + signature


def _subject_of_hold_file(file: Path) -> Subject | None:
    if file.suffix == ".toml" or not file.is_file():
        return None
    content = file.read_bytes()
    named = re.fullmatch(r"HOLD-(\d+)\.txt", file.name)
    if not (found := gate_and_name(content) or (named and (int(named[1]), file.resolve().parent.name))):
        return None
    return Subject(found[1], found[0], hashlib.sha256(content).hexdigest())


def _open_hold(paths: Locations, sha: str) -> tuple[Subject, dict[str, Any]]:
    if not sha:
        raise BadInput(
            "--sha is missing", f"read the HOLD, and give its SHA-256; see {paths.command('status')}"
        )
    require_access(paths.state, to_write=True)
    status = current_status(paths)
    if (hold := status["hold"] or status["scheduled"]) is None:
        raise Refused(f"no HOLD is open: the release is {status['state']}", paths.command("status", "--wait"))
    subject = Subject(paths.name, hold["number"], hold["sha256"])
    _require_hash(subject, sha)
    if GateFiles(paths.state, subject.gate).sha256() != subject.sha256:
        raise Refused(
            f"{hold['path']} is not what the runner wrote", "read it again, once the runner has restored it"
        )
    return subject, status


def _require_accepted(signature: str, status: dict[str, Any]) -> None:
    """Spare the reviewer a GO that the runner would ignore."""
    if status["needs_signature"] and not signature:
        raise Refused("this gate opens only for a signed approval", "add --key, with an allowed signer's key")
    signers = status["signers"]
    if signers is not None and not any(names_key(signature, str(key)) for key in signers.values()):
        raise Refused(
            "that key is not one of those that may open this gate, so nothing was approved",
            f"give the key of {some(sorted(signers))}" if signers else "approve it in Telegram",
        )


def _require_hash(subject: Subject, sha: str) -> None:
    if sha.strip().lower() != subject.sha256:
        raise Refused(
            f"that is not the SHA-256 of HOLD-{subject.gate} as it stands",
            f"read HOLD-{subject.gate}.txt again, and give all 64 digits of its hash",
        )
