"""Appends to the audit log. A crash at any point of an append leaves a folder that passes `audit`.

The order: files wait under a pending name; the event is written; the files move to their
place; the head is noted. The next append finishes whatever a crash left undone.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from types import MappingProxyType
from typing import BinaryIO

from runner.release.release import canonical
from runner.stores.records import chain
from runner.stores.records.chain import Event, Head
from runner.system import formats
from runner.system.files import sync_folder
from runner.system.locks import exclusively
from runner.system.secrets import mask, masked

_BLOCK = 1 << 14
_TORN_TEXT_BYTES = 2000
_ATTEMPTS = 3
# Signatures are checked against these, so a secret that happens to equal one must not blot it out.
_PUBLIC_FIELDS = ("name", "sha256", "signers")
_NO_FILES: Mapping[str, bytes] = MappingProxyType({})


class AuditLog:
    """The log in evidence/NAME/. Any number of threads and processes may share one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / chain.LOG
        self._written = Head()

    def append(
        self, event: str, release: str, files: Mapping[str, bytes] = _NO_FILES, **fields: object
    ) -> str:
        """Record an event durably and return its hash. An OSError, as on a full disk, does no damage."""
        if taken := chain.OWN_FIELDS & fields.keys():
            raise TypeError(f"the log sets {sorted(taken)} itself")
        facts = {key: value if key in _PUBLIC_FIELDS else masked(value) for key, value in fields.items()}
        entry = {**facts, "event": event, "release": release}
        try:
            for _ in range(_ATTEMPTS - 1):
                with suppress(FileNotFoundError):  # the folder was deleted under us
                    return self._append(entry, files)
            return self._append(entry, files)
        except OSError as error:
            raise OSError(error.errno, error.strerror, error.filename or str(self.path)) from error

    def kept_path(self, release: str, name: str, data: bytes) -> Path:
        return chain.kept_path(self.folder, release, name, hashlib.sha256(data).hexdigest())

    def events(self) -> Iterator[Event]:
        """Oldest first, and unchecked. A line that holds no event is passed over."""
        return (line.event for line in chain.read_lines(self.folder) if line.event)

    def _append(self, entry: Event, files: Mapping[str, bytes]) -> str:
        with _locked(self.path) as log:
            head = self._recover(log)
            hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
            event = _following(head, {**entry, "files": hashes})
            self._stage({path: files[name] for name, path in chain.kept_paths(self.folder, event).items()})
            self._written = _write(log, event)
            self.path.stat()  # raises if the event went into a deleted file
            if head.seq == 0:
                sync_folder(self.folder)
                sync_folder(self.folder.parent)
            with suppress(OSError):  # the event stands, and the next append does the rest
                self._settle(event)
                self._note(self._written)
            return self._written.hash

    def _recover(self, log: BinaryIO) -> Head:
        """Record what went wrong since the last append, and leave `log` positioned at its end."""
        last, torn = _read_end(log, self.path)
        head, noted = chain.head_of(last), chain.noted_head(self.folder)
        self._settle(last)
        found: list[Event] = []
        if chain.is_cut(head, noted, torn=bool(torn)):
            found.append({"event": "cut", "lost_seq": noted.seq, "lost_head": noted.hash})
        elif chain.is_cut(head, self._written, torn=bool(torn)):
            found.append({"event": "lost", "lost_seq": self._written.seq, "lost_head": self._written.hash})
        if torn:
            text = mask(torn.decode(errors="replace"))[:_TORN_TEXT_BYTES]
            found.append({"event": "torn", "size": len(torn), "text": text})
        for entry in found:
            # Written over the incomplete line, so that the log always holds either that line or the event
            # about it.
            head = _write(log, _following(head, {**entry, "release": "", "files": {}}))
        if found:
            self._note(head)
        return head

    def _stage(self, files: Mapping[Path, bytes]) -> None:
        new = {chain.pending_path(kept): data for kept, data in files.items() if not kept.exists()}
        try:
            for pending, data in new.items():
                with pending.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
        except OSError:
            for pending in new:
                pending.unlink(missing_ok=True)
            raise
        if new:
            sync_folder(self.folder)

    def _settle(self, last: Event | None) -> None:
        """Move the last event's files to their place. Any other pending file never got its event."""
        for kept in chain.kept_paths(self.folder, last).values() if last else ():
            if chain.pending_path(kept).exists() and not kept.exists():
                kept.parent.mkdir(parents=True, exist_ok=True)
                chain.pending_path(kept).rename(kept)
                for folder in kept.parents[:3]:
                    sync_folder(folder)
        for pending in self.folder.glob(f"{chain.PENDING}*"):
            pending.unlink(missing_ok=True)

    def _note(self, head: Head) -> None:
        # Not synced to disk: a lost or outdated note detects less tampering, but raises no false alarm.
        pending = self.folder / f"{chain.PENDING}{chain.HEAD}"
        pending.write_bytes(canonical(formats.AUDIT_LOG.stamp(head._asdict())) + b"\n")
        pending.replace(self.folder / chain.HEAD)


@contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as log,
        exclusively(log.fileno()),
    ):
        yield log


def _following(head: Head, entry: Event) -> Event:
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    event = formats.AUDIT_LOG.stamp({**entry, "seq": head.seq + 1, "time": now, "previous": head.hash})
    return {**event, "hash": chain.hash_of(event)}


def _write(log: BinaryIO, event: Event) -> Head:
    rest = chain.encode(event)
    while rest:
        rest = rest[log.write(rest) :]
    log.truncate()
    os.fsync(log.fileno())
    return chain.head_of(event)


def _read_end(log: BinaryIO, path: Path) -> tuple[Event | None, bytes]:
    """The last event and the torn line after it, if any. Seeks to where the next event belongs."""
    size, span = log.seek(0, os.SEEK_END), _BLOCK
    while True:
        start = max(0, size - span)
        lines = os.pread(log.fileno(), size - start, start).split(b"\n")[bool(start) :]
        last = next(filter(None, (chain.decode(line, path) for line in reversed(lines))), None)
        if last or not start:
            break
        span *= 4
    torn = lines[-1]
    if torn and chain.decode(torn, path):  # whole, but for its line end
        log.write(b"\n")
        return last, b""
    log.seek(size - len(torn))
    return last, torn
