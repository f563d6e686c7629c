"""A reviewer's commands. They only read and write files; the runner judges them."""

import hashlib
import os
import re
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from runner.approval.gates.asking import printable
from runner.approval.gates.files import GateFiles
from runner.approval.gates.signatures import names_key, sign
from runner.cli.common import AsJson, ReleaseFile, locate
from runner.cli.status import current_status, show_status
from runner.machine.gate import Subject, gate_and_name, reviewed_line
from runner.release.locations import Locations
from runner.stores.records.status import read_status_file
from runner.system import console
from runner.system.accounts import require_access, starting_accounts
from runner.system.errors import BadInput, Refused
from runner.system.files import write_atomic
from runner.system.text import some

_REJECTION_SECONDS, _POLL_SECONDS = 15, 0.05

Sha = Annotated[str, typer.Option(metavar="HASH", help="The SHA-256 of the HOLD that you read.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Kept in the audit log.")]
Key = Annotated[Path | None, typer.Option("--key", metavar="KEY", help="Sign with this SSH key.")]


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


def approve(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The release file, or a HOLD file or its copy.")
    ],
    sha: Sha = "",
    note: Note = "",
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
