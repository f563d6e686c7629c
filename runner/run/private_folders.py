"""Keeps what the runner stores from other accounts, and out of `git add -A`."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from runner.release import git
from runner.release.locations import Locations
from runner.release.settings import Config
from runner.system import console
from runner.system.files import write_atomic


def keep_private(config: Config, paths: Locations) -> None:
    """Never fails, since a rollback must not. Whatever needs these folders says what is wrong with them."""
    for folder in (paths.state, paths.evidence):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                _close(folder)
            except PermissionError:
                console.warn(f"every account can read {folder}: have its owner run `chmod o-rwx` on it")
            _hide_from_git(folder)
    with suppress(OSError):
        git.exclude_databases(config.folder, [config.database_file, config.ledger_file])


def close_again(paths: Locations) -> None:
    """If `git clean` deletes one of these folders during a run, the next write makes it anew, and open."""
    for folder in (paths.state, paths.evidence):
        with suppress(OSError):
            if _close(folder):
                _hide_from_git(folder)


def _hide_from_git(folder: Path) -> None:
    if not os.path.lexists(folder / ".gitignore"):
        write_atomic(folder / ".gitignore", b"*\n")


def _close(folder: Path) -> bool:
    """Whether it was open. What somebody has decided, here or at the folder above, is left as it is."""
    status = folder.stat()
    if not (status.st_mode & stat.S_IRWXO and folder.resolve().parent.stat().st_mode & stat.S_IXOTH):
        return False
    # An account's own group may be everybody's, as `staff` and `users` are. Reviewers have to write.
    is_for_reviewers = status.st_gid != os.getegid() or status.st_mode & stat.S_IWGRP
    closed = stat.S_IRWXO if is_for_reviewers else stat.S_IRWXO | stat.S_IRWXG
    folder.chmod(stat.S_IMODE(status.st_mode) & ~closed)
    return True
