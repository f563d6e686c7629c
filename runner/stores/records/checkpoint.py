"""This host's note of what it last wrote to the ledger. It keeps two copies, in case one is lost."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from runner.machine.ledger import Ledger, LedgerCheckpoint
from runner.stores.ledger_formats import CHECKPOINT
from runner.system.files import write_atomic

_FILE = "ledger-seen.json"
_UNSAVED = "ledger-unsaved.json"
_LARGEST = 1 << 20


def read_checkpoint(folders: Sequence[Path], ledger: Ledger) -> LedgerCheckpoint | None:
    """A copy that the ledger is behind, if there is one; otherwise the newer."""
    copies = [
        *_copies(folders, _FILE),
        *(replace(one, identity="unsaved") for one in _copies(folders, _UNSAVED)),
    ]
    return max(copies, key=lambda one: (ledger.is_behind(one), one.serial), default=None)


def newest_checkpoint(folders: Sequence[Path]) -> LedgerCheckpoint | None:
    return max(_copies(folders, _FILE), key=lambda one: one.serial, default=None)


def write_checkpoint(folders: Sequence[Path], checkpoint: LedgerCheckpoint) -> None:
    for folder in folders:
        write_atomic(folder / _FILE, CHECKPOINT.to_bytes(checkpoint), mode=0o644)
        (folder / _UNSAVED).unlink(missing_ok=True)


def mark_unsaved(folders: Sequence[Path]) -> None:
    """Say that neither the ledger nor this note could be written. A rename works on a full disk."""
    for folder in folders:
        with suppress(OSError):
            (folder / _FILE).rename(folder / _UNSAVED)


def _copies(folders: Sequence[Path], name: str) -> Iterator[LedgerCheckpoint]:
    """Others can write to the state folder.

    At worst, a forged copy makes the runner ask for an approval again.
    """
    for path in (folder / name for folder in folders):
        with suppress(OSError):
            is_plain = path.is_file() and not path.is_symlink() and path.stat().st_size < _LARGEST
            if is_plain and (copy := CHECKPOINT.read_or_none(path)):
                yield copy
