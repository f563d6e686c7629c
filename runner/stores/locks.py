"""Locks that die with their holder."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from runner.stores import disk
from runner.system.errors import Refused, Transient

_PATIENCE_SECONDS = 30
_private_descriptors: set[int] = set()


class SiteLock(Protocol):
    @property
    def excludes_other_hosts(self) -> bool: ...

    def take(self) -> None:
        """Take the lock, or prove that it is still held; else raise Refused."""

    def is_held_by_another(self) -> bool: ...

    def release(self) -> None: ...


def held_by_another(holder: str) -> Refused:
    return Refused(
        f"another runner is releasing this site: {holder}",
        "wait for it to end, or stop it with `release-runner stop`; then start again",
    )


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
    """flock on a file. A holder has it exclusively; whoever only looks shares it for an instant."""

    def __init__(self, path: Path, *, excludes_other_hosts: bool) -> None:
        self._path = path
        self._descriptor: int | None = None
        self.excludes_other_hosts = excludes_other_hosts

    def take(self) -> None:
        with disk.refusing_os_errors(self._path):
            # A lock on a file that was deleted or replaced keeps nobody out.
            while not self._is_held():
                self.release()
                self._descriptor = self._open()
                keep_from_children(self._descriptor)
                try:
                    self._wait_for_onlookers(self._descriptor)
                except BaseException:
                    self.release()
                    raise

    def is_held_by_another(self) -> bool:
        with disk.refusing_os_errors(self._path), suppress(FileNotFoundError):
            if not self._is_held():
                with self._path.open("rb") as file:
                    return _has_holder(file.fileno())
        return False

    def release(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            forget(descriptor)
            os.close(descriptor)

    def _is_held(self) -> bool:
        with suppress(FileNotFoundError):
            if self._descriptor is not None:
                return os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        return False

    def _open(self) -> int:
        disk.make_public_folder(self._path.parent)
        try:
            return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        except PermissionError:
            # Another account made the file. Only NFS needs write access to lock it.
            if not self._path.exists():
                raise
            return os.open(self._path, os.O_RDONLY)

    def _wait_for_onlookers(self, descriptor: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _try_lock(descriptor, fcntl.LOCK_EX):
            if _has_holder(descriptor):
                raise held_by_another(f"it holds {self._path}")
            if time.monotonic() > deadline:
                raise Transient(f"another program keeps a shared lock on {self._path}")
            time.sleep(0.002)


def _has_holder(descriptor: int) -> bool:
    if not _try_lock(descriptor, fcntl.LOCK_SH):
        return True
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
