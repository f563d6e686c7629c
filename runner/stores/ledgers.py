"""A site's documents and its locks: in a folder of the target, or in a database."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.stores.database import Database, Transaction
from runner.stores.protocols import SiteLock
from runner.system import files, formats, text
from runner.system.errors import BadInput
from runner.system.locks import FileLock, exclusively

TABLE = "release_runner_ledger"
_RESERVE_BYTES = 1 << 20
DocumentChange = Callable[[bytes | None], bytes]


def checked_key(key: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,200}", key):
        raise BadInput(f"`{text.one_line(key)}` cannot name a record", "use letters, digits, - and _")
    return key


class LocksAndReserve:
    def __init__(self, lock: SiteLock, preview_lock: SiteLock, reserve: Path | None) -> None:
        self._lock, self._preview_lock, self._reserve = lock, preview_lock, reserve

    @property
    def is_on_this_machine(self) -> bool:
        return self._reserve is not None

    def lock(self) -> None:
        self._lock.take()

    def unlock(self) -> None:
        self._lock.release()

    def lock_preview(self) -> None:
        self._preview_lock.take()

    def is_locked_by_another(self) -> bool:
        return self._lock.is_held_by_another() or self._preview_lock.is_held_by_another()

    def close(self) -> None:
        self._lock.release()
        self._preview_lock.release()

    def free_reserve(self) -> None:
        if self._reserve:
            with suppress(OSError):
                self._reserve.unlink()

    def _keep_reserve(self) -> None:
        if self._reserve and not self._reserve.exists():
            try:
                # Random, since a file system may compress zeros away.
                self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))
            except OSError:
                self.free_reserve()


class FileLedger(LocksAndReserve):
    excludes_other_hosts = True  # whoever can reach this target goes through its folder

    def __init__(self, root: Path) -> None:
        self._folder = root / "records"
        super().__init__(FileLock(root / "lock"), FileLock(root / "preview.lock"), self._folder / ".reserve")
        self._format = self._folder / ".format"

    def read(self, key: str) -> bytes | None:
        with files.refusing_os_errors(self._folder):
            self._has_format()
            return files.read_if_present(self._folder / checked_key(key))

    def write(self, key: str, document: bytes) -> None:
        with self._writing():
            files.write_atomic(self._folder / checked_key(key), document)

    def update(self, key: str, change: DocumentChange) -> bytes:
        with self._writing():
            document = change(self.read(key))
            files.write_atomic(self._folder / key, document)
            self._keep_reserve()
            return document

    def delete(self, key: str) -> None:
        path = self._folder / checked_key(key)
        with files.refusing_os_errors(path):
            if path.exists():
                with self._writing():
                    path.unlink(missing_ok=True)
                    files.sync_folder(self._folder)

    def _has_format(self) -> bool:
        """A power cut can leave the file empty or full of zeros. The next write puts that right."""
        found = (files.read_if_present(self._format) or b"").strip(b"\0 \t\r\n")
        if found:
            remedy = "delete it; the next write makes it again"
            formats.LEDGER_FOLDER.check(int(found[:20]) if found.isdigit() else found, self._format, remedy)
        return bool(found)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """One writer at a time, so any partial file is a dead writer's."""
        with files.refusing_os_errors(self._folder):
            files.make_public_folder(self._folder)
            with files.opened_folder(self._folder) as descriptor, exclusively(descriptor):
                if not self._has_format():
                    files.write_atomic(self._format, b"%d\n" % formats.LEDGER_FOLDER.version)
                for litter in self._folder.glob(".partial-*"):
                    litter.unlink()
                yield


class TableLedger(LocksAndReserve):
    def __init__(self, database: Database, site: str) -> None:
        super().__init__(
            database.site_lock(site), database.site_lock(f"{site} preview"), database.reserve_file()
        )
        self.excludes_other_hosts = database.excludes_other_hosts
        self._database = database
        self._site = site

    def read(self, key: str) -> bytes | None:
        checked_key(key)
        return self._database.read(lambda transaction: self._read(transaction, key), when_absent=None)

    def write(self, key: str, document: bytes) -> None:
        checked_key(key)
        self._database.write(lambda transaction: self._write(transaction, key, document))

    def update(self, key: str, change: DocumentChange) -> bytes:
        checked_key(key)
        document = self._database.write(
            lambda transaction: self._write(transaction, key, change(self._read(transaction, key)))
        )
        self._keep_reserve()
        return document

    def delete(self, key: str) -> None:
        checked_key(key)
        statement = f"DELETE FROM {TABLE} WHERE site = :site AND name = :name"
        if self._database.read(lambda transaction: transaction.has(TABLE), when_absent=False):
            self._database.write(lambda transaction: transaction.run(statement, site=self._site, name=key))

    def _read(self, transaction: Transaction, key: str) -> bytes | None:
        if not transaction.has(TABLE):
            return None
        statement = f"SELECT document FROM {TABLE} WHERE site = :site AND name = :name"
        rows = transaction.run(statement, site=self._site, name=key)
        return bytes(rows[0][0]) if rows else None

    def _write(self, transaction: Transaction, key: str, document: bytes) -> bytes:
        transaction.ensure(
            TABLE,
            f"site TEXT NOT NULL, name TEXT NOT NULL, document {self._database.binary_type} NOT NULL,"
            " PRIMARY KEY (site, name)",
        )
        transaction.run(
            f"""INSERT INTO {TABLE} (site, name, document) VALUES (:site, :name, :document)
            ON CONFLICT (site, name) DO UPDATE SET document = excluded.document""",
            site=self._site,
            name=key,
            document=document,
        )
        return document
