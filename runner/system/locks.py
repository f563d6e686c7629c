"""The lock on one release on this host.

It is a byte-range lock on the folder of release.toml, so no deleted or replaced file releases it,
and it dies with its holder. Each name has a range of its own, and the byte within the range is the
holder's process ID, so `status` learns who holds it without taking it. A folder admits only shared
locks, so a process first marks its byte and then looks for the marks of others. Of two that race, at
least one sees the other, and steps back.
"""

import fcntl
import hashlib
import os
import random
import select
import signal
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from runner.system import console
from runner.system.errors import Refused, Stopped
from runner.system.files import opened_folder

_FLOCK = struct.Struct("hhqqi4x")
_PIDS = 1 << 22
_QUIET_SECONDS = 2
_EXIT_SECONDS = 10


class Displaced(Stopped):
    pass


class ReleaseLock:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._holders = int(hashlib.sha256(name.encode()).hexdigest()[:9], 16) * 2 * _PIDS
        self._displacers = self._holders + _PIDS

    def holder(self) -> int | None:
        with opened_folder(self._folder) as descriptor:
            return _marked_by(descriptor, self._holders)

    def require_free(self) -> None:
        if holder := self.holder():
            raise self._busy(holder)

    @contextmanager
    def held(self) -> Iterator[None]:
        with opened_folder(self._folder) as descriptor:
            if holder := self._take(descriptor):
                raise self._busy(holder)
            yield

    @contextmanager
    def taken_over(self, patience: float = 120) -> Iterator[None]:
        """Ask the holder to stop, and take its place. Unlike a signal, asking works across accounts.

        A holder that is suspended, or that does not stop within `patience`, is killed. Left alone it could
        wake in the middle of a switch, whereas every start is safe after a kill.
        """
        with opened_folder(self._folder) as descriptor:
            started, has_spoken = time.monotonic(), False
            _mark(descriptor, self._displacers, fcntl.F_RDLCK)
            while holder := self._take(descriptor):
                waited = time.monotonic() - started
                if _is_suspended(holder):
                    self._kill(holder, "is suspended")
                elif waited > patience:
                    self._kill(holder, f"did not stop within {patience:g} s")
                elif waited > _QUIET_SECONDS and not has_spoken:
                    console.warn(f"waiting up to {patience:g} s for the runner, process {holder}, to stop")
                    has_spoken = True
                time.sleep(0.05)
            _mark(descriptor, self._displacers, fcntl.F_UNLCK)
            yield

    def displacement(self) -> Stopped | None:
        with opened_folder(self._folder) as descriptor:
            if _marked_by(descriptor, self._displacers):
                return Displaced("stopped to make way for a rollback")
        return None

    def _take(self, descriptor: int) -> int | None:
        """Take the lock, or say who has it."""
        while not (holder := _marked_by(descriptor, self._holders)):
            _mark(descriptor, self._holders, fcntl.F_RDLCK)
            if not _marked_by(descriptor, self._holders):
                return None
            _mark(descriptor, self._holders, fcntl.F_UNLCK)
            time.sleep(random.uniform(0, 0.01))
        return holder

    def _kill(self, holder: int, why: str) -> None:
        # A mark can name any ID, and IDs differ between containers, so the process must show the lock itself.
        with suppress(OSError), ExitStack() as cleanup:
            process = os.pidfd_open(holder)
            cleanup.callback(os.close, process)
            if _shows_lock(holder, self._holders + holder):
                signal.pidfd_send_signal(process, signal.SIGKILL)
                console.warn(f"the runner, process {holder}, {why}, so it was killed")
                select.select([process], [], [], _EXIT_SECONDS)
                # Its forked workers share its lock, and end a moment after it.
                deadline = time.monotonic() + _EXIT_SECONDS
                while self.holder() == holder and time.monotonic() < deadline:
                    time.sleep(0.01)
        if self.holder() == holder:
            raise Refused(
                f"the runner of {self._name}, process {holder}, {why}, and cannot be ended from here",
                f"run `kill -KILL {holder}` as its account or as root, where it runs; then roll back again",
            )

    def _busy(self, holder: int) -> Refused:
        return Refused(
            f"process {holder} holds the lock on release {self._name}",
            "wait for it or stop it; the lock ends with that process, and there is no file to remove",
        )


def _mark(descriptor: int, start: int, kind: int) -> None:
    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(kind, os.SEEK_SET, start + os.getpid(), 1, 0))


def _marked_by(descriptor: int, start: int) -> int | None:
    found = fcntl.fcntl(
        descriptor, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, _PIDS, 0)
    )
    kind, _, byte, _, _ = _FLOCK.unpack(found)
    return None if kind == fcntl.F_UNLCK else int(byte - start)


def _is_suspended(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"T")
    return False


def _shows_lock(pid: int, byte: int) -> bool:
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):  # it has closed that file since
            if f" {byte} {byte}\n" in info.read_text():
                return True
    return False
