"""The HOLD, GO and REJECT files of one state folder. Others can write there, so nothing in it is trusted."""

import hashlib
import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path

from runner.machine.gate import GoFile
from runner.system.accounts import account_name
from runner.system.errors import Stopped
from runner.system.files import opened_folder, write_atomic
from runner.system.locks import exclusively

_LARGEST_GO = 64 << 10
_WRITING_NANOSECONDS = 2 * 10**9  # from a file's last write to its rename
_TICK_NANOSECONDS = 10**7  # the times of files lag the clock by up to one tick of the kernel
_GATE_FILE = re.compile(r"HOLD-\d+\.txt|GO-\d+|REJECT-\d+")


class GateFiles:
    def __init__(self, folder: Path, number: int) -> None:
        self.folder, self.number = folder, number
        self.hold = folder / f"HOLD-{number}.txt"
        self.go = folder / f"GO-{number}"
        self.reject = folder / f"REJECT-{number}"

    def shows(self, evidence: bytes) -> bool:
        found = _read(self.hold, len(evidence) + 1)
        return found is not None and found[0] == evidence

    def show(self, evidence: bytes) -> None:
        """The answers go first, so that a crash in between cannot pair an old one with the new HOLD."""
        self.void()
        write_atomic(self.hold, evidence)

    def void(self) -> None:
        _archive(self.go)
        _archive(self.reject)

    def sha256(self) -> str | None:
        found = _read(self.hold, -1)
        return found and hashlib.sha256(found[0]).hexdigest()

    def read_beside(self, name: str) -> bytes | None:
        """A file of this folder, if it is a regular one that this account may read."""
        found = _read(self.folder / name, -1)
        return found and found[0]

    def read_go(self) -> GoFile | None:
        return self._read_answer(self.go)

    def has_unreadable_go(self) -> bool:
        return os.path.lexists(self.go) and _read(self.go, 0) is None

    def rejection(self, sha256: str) -> GoFile | None:
        answer = self._read_answer(self.reject)
        return answer if answer and not answer.is_early and sha256 in answer.text.lower() else None

    def add_to_go(self, lines: str, sha256: str) -> None:
        """Keep what others wrote for this hash, since a quorum comes together one person at a time."""
        with opened_folder(self.folder) as descriptor, exclusively(descriptor):
            go = self.read_go()
            counts = go and not go.is_early and sha256 in go.text and not go.text.startswith("auto ")
            kept = go.content.rstrip() + b"\n" if go and counts else b""
            # Only the start of a GO file is read, so junk in it must not push a real approval out of reach.
            content = (kept + lines.encode())[-_LARGEST_GO:]
            write_atomic(self.go, content, mode=0o644)

    def write_rejection(self, sha256: str, by: str, reason: str = "") -> None:
        write_atomic(self.reject, f"rejected {sha256} {by}\n{reason}".encode(errors="replace"), mode=0o644)

    def _read_answer(self, path: Path) -> GoFile | None:
        self._follow_clock()
        answer, hold = _read(path, _LARGEST_GO), _read(self.hold, 0)
        # An empty file is one that `echo` has opened and not yet written.
        if answer is None or hold is None or not answer[0]:
            return None
        content, info = answer
        return GoFile(content, account_name(info.st_uid), is_early=info.st_mtime_ns < hold[1].st_mtime_ns)

    def _follow_clock(self) -> None:
        """After the clock steps back, the HOLD's time lies ahead and every new answer would be older than it.

        So the HOLD is dated anew. Answers that were early before are archived first, or they would now count.
        """
        hold = _read(self.hold, 0)
        if hold is None or hold[1].st_mtime_ns <= time.time_ns():
            return
        with suppress(PermissionError):  # a reviewer's account leaves it to the runner
            dated = time.time_ns() - _TICK_NANOSECONDS
            for path in (self.go, self.reject):
                if (answer := _read(path, 0)) and (written := answer[1].st_mtime_ns) < hold[1].st_mtime_ns:
                    arrived = answer[1].st_ctime_ns
                    if arrived <= time.time_ns() and abs(arrived - written) < _WRITING_NANOSECONDS:
                        dated = min(dated, written)  # it was written since the step
                    else:
                        _archive(path)
            os.utime(self.hold, ns=(dated, dated), follow_symlinks=False)


def stop_request(stop_file: Path) -> Stopped | None:
    if os.path.lexists(stop_file):
        return Stopped(f"stopped by {stop_file}", "remove that file, and start again to resume")
    return None


def has_approval_by_a_person(folder: Path, release_id: str) -> bool:
    """Whether a GO answers a HOLD of that release, also one that no runner has read or judged yet."""
    for path in folder.glob("GO-*"):
        go, hold = _read(path, _LARGEST_GO), _read(path.with_name(f"HOLD{path.name[2:]}.txt"), -1)
        if go and hold and f"\nRelease: {release_id}\n".encode() in hold[0]:
            answers_it = hashlib.sha256(hold[0]).hexdigest().encode() in go[0].lower()
            if answers_it and not go[0].startswith(b"auto "):
                return True
    return False


def archive_other_releases(folder: Path, release_id: str) -> None:
    first = _read(folder / "HOLD-1.txt", -1)
    if folder.is_dir() and not (first and f"\nRelease: {release_id}\n".encode() in first[0]):
        # HOLD-1 is moved last, so that after a crash the next start finds it and finishes the archiving.
        for path in sorted(folder.iterdir(), key=lambda path: path.name == "HOLD-1.txt"):
            if _GATE_FILE.fullmatch(path.name):
                _archive(path)


def _archive(path: Path) -> None:
    with suppress(FileNotFoundError):
        path.lstat()
        archive = path.parent / "archive"
        archive.mkdir(exist_ok=True)
        # Opened without following links, or whoever can write here could aim the move at any folder.
        descriptor = os.open(archive, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            os.rename(path, f"{path.name}.{time.time_ns()}", dst_dir_fd=descriptor)
        finally:
            os.close(descriptor)


def _read(path: Path, limit: int) -> tuple[bytes, os.stat_result] | None:
    """A regular file only: a link could lead to a credential, and a pipe would never end."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        info = os.fstat(descriptor)
        if not stat.S_ISREG(info.st_mode):
            return None
        return os.read(descriptor, info.st_size if limit < 0 else limit), info
    finally:
        os.close(descriptor)
