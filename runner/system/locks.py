"""Locks, all on flock, so that each ends with its holder and there is never one to clear."""

import fcntl
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.system import console, files, linux
from runner.system.errors import Refused, Stopped, Transient

_ONLOOKER_SECONDS = 30
_QUIET_SECONDS = 2
_EXIT_SECONDS = 10
_PID_DIGITS = 10
_UNKNOWN_PID = -1
_private_descriptors: set[int] = set()


class Displaced(Stopped):
    pass


def held_by_another(holder: str) -> Refused:
    return Refused(
        f"another runner is releasing this site: {holder}",
        "wait for it to end, or stop it with `release-runner stop`; then start again",
    )


@contextmanager
def exclusively(descriptor: int) -> Iterator[None]:
    """Wait for this file or folder, for a short write."""
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would leave it with a worker forked meanwhile


def share(descriptor: int) -> None:
    """Hold it beside others until it is closed. A `try_lock` that succeeds then shows that all have ended."""
    fcntl.flock(descriptor, fcntl.LOCK_SH)


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def keep_from_children(descriptor: int) -> None:
    """A forked worker that shared the descriptor would keep the lock after the runner's death."""
    _private_descriptors.add(descriptor)


def forget(descriptor: int) -> None:
    """Call before the descriptor is closed, since its number will be used again."""
    _private_descriptors.discard(descriptor)


def _let_go_in_child() -> None:
    while _private_descriptors:
        # Replaced and not closed: the objects that own these numbers live on in the child.
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, _private_descriptors.pop(), inheritable=False)
        os.close(null)


os.register_at_fork(after_in_child=_let_go_in_child)


class FileLock:
    """A holder has the file exclusively; whoever only looks shares it for an instant."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def take(self) -> None:
        with files.refusing_os_errors(self.path):
            files.make_public_folder(self.path.parent)
            if not self.try_take():
                raise held_by_another(f"it holds {self.path}")

    def try_take(self) -> bool:
        # A lock on a file that was deleted or replaced keeps nobody out.
        while not self.is_mine():
            self.release()
            self._descriptor = self._open()
            keep_from_children(self._descriptor)
            is_taken = False
            try:
                is_taken = self._wait_for_onlookers(self._descriptor)
            finally:
                if not is_taken:
                    self.release()
            if not is_taken:
                return False
        return True

    def is_mine(self) -> bool:
        with suppress(FileNotFoundError):
            if self._descriptor is not None:
                return os.path.samestat(os.fstat(self._descriptor), self.path.stat())
        return False

    def is_held_by_another(self) -> bool:
        with files.refusing_os_errors(self.path), suppress(FileNotFoundError, NotADirectoryError):
            if not self.is_mine():
                with self.path.open("rb") as file:
                    return _has_holder(file.fileno())
        return False

    def write(self, note: bytes) -> None:
        """In place, so that a note of the same length needs no free space."""
        assert self._descriptor is not None
        os.pwrite(self._descriptor, note, 0)

    def release(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            forget(descriptor)
            os.close(descriptor)

    def _open(self) -> int:
        try:
            return os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        except PermissionError:
            # Another account made the file. Only NFS needs write access to lock it.
            if not self.path.exists():
                raise
            return os.open(self.path, os.O_RDONLY)

    def _wait_for_onlookers(self, descriptor: int) -> bool:
        deadline = time.monotonic() + _ONLOOKER_SECONDS
        while not try_lock(descriptor):
            if _has_holder(descriptor):
                return False
            if time.monotonic() > deadline:
                raise Transient(f"another program keeps a shared lock on {self.path}")
            time.sleep(0.002)
        return True


def _has_holder(descriptor: int) -> bool:
    if not try_lock(descriptor, fcntl.LOCK_SH):
        return True
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return False


class ReleaseLock:
    """One command at a time for one release on this host. Its file names the holder, for `status`.

    `folder` is the evidence's, since reviewers and agents can delete what is in the state folder.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._name = name
        self._lock = FileLock(folder / ".lock")
        self._request = FileLock(folder / ".lock-wanted")  # held by whoever asks the holder to stop
        self._taking = threading.Lock()

    def is_mine(self) -> bool:
        with suppress(OSError):
            return self._lock.is_mine()
        return False

    def holder(self) -> int | None:
        """A process ID, or -1 for a holder that could not write its own."""
        if self.is_mine():
            return os.getpid()
        if not self._lock.is_held_by_another():
            return None
        with suppress(OSError, ValueError):
            return int(self._lock.path.read_bytes())
        return _UNKNOWN_PID

    def require_free(self) -> None:
        if self.holder():
            raise self._busy()

    @contextmanager
    def held(self) -> Iterator[None]:
        if self._is_kept_out():
            raise self._busy()
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def taken_over(self, patience: float = 120) -> Iterator[None]:
        """Ask the holder to stop, and take its place. Unlike a signal, asking works across accounts.

        A holder that is suspended, or that does not stop within `patience`, is killed. Left alone it could
        wake in the middle of a switch, whereas every start is safe after a kill.
        """
        started, has_spoken = time.monotonic(), False
        try:
            while self._is_kept_out():
                with suppress(OSError):
                    self._request.try_take()
                holder, waited = self.holder(), time.monotonic() - started
                if holder and linux.is_suspended(holder):
                    self._kill(holder, "is suspended")
                elif holder and waited > patience:
                    self._kill(holder, f"did not stop within {patience:g} s")
                elif waited > _QUIET_SECONDS and not has_spoken:
                    console.warn(f"waiting up to {patience:g} s for the runner, process {holder}, to stop")
                    has_spoken = True
                time.sleep(0.05)
            self._request.release()
            yield
        finally:
            self._request.release()
            self._lock.release()

    def displacement(self) -> Stopped | None:
        """For the holder's safe points. It also takes the lock anew if somebody has deleted its file."""
        with suppress(Refused, Transient):
            self._is_kept_out()
            if self._request.is_held_by_another():
                return Displaced("stopped to make way for another command")
        return None

    def _is_kept_out(self) -> bool:
        """Take the lock, unless another process has it.

        A folder that cannot be written must not keep a broken release live, so that keeps nobody out. The
        audit log, which is in the same folder, then stops every other command.
        """
        with self._taking, suppress(OSError):
            if not self._lock.is_mine():
                self._lock.path.parent.mkdir(parents=True, exist_ok=True)
                if not self._lock.try_take():
                    return True
                self._sign()
        return False

    def _sign(self) -> None:
        if not os.access(self._lock.path, os.W_OK):  # root made it, and it would go on naming root's process
            self._lock.path.unlink()
            if not self._lock.try_take():
                raise self._busy()
        self._lock.write(b"%*d\n" % (_PID_DIGITS, os.getpid()))
        if not self._request.path.exists():  # so that asking needs no right to write, and no free space
            self._request.path.touch()

    def _kill(self, holder: int, why: str) -> None:
        # IDs differ between containers, so the process itself must be seen to have the lock's file open.
        with suppress(OSError):
            if linux.has_open(holder, self._lock.path):
                os.kill(holder, signal.SIGKILL)
                console.warn(f"the runner, process {holder}, {why}, so it was killed")
                deadline = time.monotonic() + _EXIT_SECONDS
                while self.holder() == holder and time.monotonic() < deadline:
                    time.sleep(0.01)
        if self.holder() == holder:
            how = "kill it" if holder == _UNKNOWN_PID else f"run `kill -KILL {holder}`"
            raise Refused(
                f"the runner of {self._name}, process {holder}, {why}, and cannot be ended from here",
                f"{how} as its account or as root, where it runs; then roll back again",
            )

    def _busy(self) -> Refused:
        holder = self.holder()
        who = "another process" if holder in (None, _UNKNOWN_PID) else f"process {holder}"
        return Refused(
            f"{who} holds the lock on release {self._name}",
            "wait for it or stop it; the lock ends with that process, and there is no file to remove",
        )
