"""Atomic writes, reads that check the bytes against their hash, and who may use a folder."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.system.errors import Refused, RunnerError, from_os_error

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


@contextmanager
def refusing_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        error.filename = error.filename2 or error.filename or path
        raise from_os_error(error) from error


def make_public_folder(folder: Path) -> None:
    """Make a folder, and its missing parents, that a web server can enter under any umask."""
    if folder.is_dir():
        return
    make_public_folder(folder.parent)
    with suppress(FileExistsError):
        folder.mkdir()
        open_to_all(folder)
    sync_folder(folder.parent)


def open_to_all(folder: Path) -> None:
    folder.chmod(folder.stat().st_mode | 0o755)


def obstacle_to_writing(folder: Path) -> Path | None:
    """The nearest path at or above `folder` that exists, if this account cannot make files there."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return None if os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK) else nearest


def check_writable(folder: Path) -> list[RunnerError]:
    """Whether this account could make files in `folder`, making the folder first if need be."""
    obstacle = obstacle_to_writing(folder)
    if obstacle and not os.path.isdir(obstacle):
        return [Refused(f"{obstacle} is not a folder", "move it away, or name another path in release.toml")]
    return [not_writable(obstacle)] if obstacle else []


def not_writable(path: Path) -> Refused:
    return Refused(
        f"this account may not write to {path}",
        "grant it that; under systemd, also see that the unit's ReadWritePaths= covers the path",
    )
