"""What the stores on a file system share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.system import files
from runner.system.errors import Refused, RunnerError, from_os_error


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
    files.sync_folder(folder.parent)


def open_to_all(folder: Path) -> None:
    folder.chmod(folder.stat().st_mode | 0o755)


def check_writable(folder: Path) -> list[RunnerError]:
    """Whether this account could make files in `folder`, making the folder first if need be."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not os.path.isdir(existing):
        return [Refused(f"{existing} is not a folder", "move it away, or name another path in release.toml")]
    if not os.access(existing, os.W_OK | os.X_OK):
        return [not_writable(existing)]
    return []


def not_writable(path: Path) -> Refused:
    return Refused(
        f"this account may not write to {path}",
        "grant it that; under systemd, also see that the unit's ReadWritePaths= covers the path",
    )
