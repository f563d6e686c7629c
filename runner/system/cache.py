"""Keeps results between runs. It is safe to lose, and whatever is doubtful in it counts as lost."""

import hashlib
import os
import re
import secrets
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

_OWN_NAME = re.compile(r"[0-9a-f]{64}|\.partial-[0-9a-f]+")
_DIGEST_BYTES = 32
_LARGEST_ENTRY = 256 << 20


class Cache:
    """Each entry is a file named by its key. With no `folder`, nothing is kept."""

    def __init__(self, folder: Path | None, *, writable: bool = True) -> None:
        self._folder = folder
        self._writable = writable

    def get(self, key: str) -> bytes | None:
        """The entry, if it is whole and this account wrote it for this key. A forgery could hide a fault."""
        if self._folder is None:
            return None
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(OSError), open(os.open(self._folder / key, flags), "rb") as file:
            status = os.fstat(file.fileno())
            is_ours = status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            if is_ours and stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_ENTRY:
                digest, data = file.read(_DIGEST_BYTES), file.read()
                return data if digest == _digest(key, data) else None
        return None

    def put(self, key: str, data: bytes) -> None:
        """Not synced, since a torn entry fails its digest. A full disk only costs time."""
        if self._folder is None or not self._writable:
            return
        partial = self._folder / f".partial-{secrets.token_hex(8)}"
        with suppress(OSError):
            self._folder.mkdir(mode=0o755, parents=True, exist_ok=True)
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(_digest(key, data) + data)
            partial.replace(self._folder / key)

    def keep_only(self, keys: Collection[str]) -> None:
        """For a cache whose keys are SHA-256 digests. A file with another name is somebody else's."""
        if self._folder is None or not self._writable or self._folder.is_symlink():
            return
        with suppress(OSError):
            for entry in self._folder.iterdir():
                if entry.name not in keys and _OWN_NAME.fullmatch(entry.name):
                    entry.unlink()


def digest_of_code(sources: Iterable[Path]) -> bytes:
    """For a key, so that no result of other code is ever believed."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).digest()


def _digest(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()
