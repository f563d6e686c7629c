"""Atomic writes, and reads that check the bytes against their hash."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.system.errors import Refused

CHUNK = 1 << 20


def write_atomic(path: Path, data: bytes, *, mode: int | None = None) -> None:
    """Replace `path` whole and durably, making its folder if need be. `mode` overrides the umask."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(8)}")
    try:
        with partial.open("xb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error
    sync_folder(path.parent)


@contextmanager
def opened_folder(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_folder(folder: Path) -> None:
    with opened_folder(folder) as descriptor:
        os.fsync(descriptor)


def read_if_present(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def read_sealed(path: Path | str, sha256: str) -> Iterator[bytes]:
    """Yield a file's bytes, then raise if they were not the sealed ones. Publish only after the end."""
    digest = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0) as file:
            while chunk := file.read(CHUNK):
                digest.update(chunk)
                yield chunk
    except FileNotFoundError:
        raise changed_since_seal(path) from None
    if digest.hexdigest() != sha256:
        raise changed_since_seal(path)


def changed_since_seal(path: Path | str) -> Refused:
    return Refused(f"{path} has changed since the seal", "restore it, or run `release-runner seal` again")
