"""What is particular to SQLite."""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from runner.stores.database import Database, Transaction
from runner.stores.protocols import SiteLock
from runner.system import files
from runner.system.errors import RunnerError
from runner.system.locks import FileLock

_BUSY_SECONDS = 5


class Sqlite(Database):
    excludes_other_hosts = False
    binary_type = "BLOB"
    begin_reading = ("BEGIN",)
    begin_writing = ("BEGIN IMMEDIATE",)
    columns_of_table = """SELECT lower(name), "notnull" AND dflt_value IS NULL AND NOT pk AND NOT hidden
        FROM pragma_table_xinfo(:table)"""
    remedy = "check that the file is a SQLite database that this account may write, and the free space"

    def __init__(self, url: str, path: Path) -> None:
        super().__init__(url)
        self._path = path

    def reserve_file(self) -> Path:
        return Path(f"{self._path}.reserve")

    def prepare(self, *, create: bool) -> bool:
        with files.refusing_os_errors(self._path):
            if create and not self._path.exists():
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch()
            return self._path.exists()

    def connect(self) -> sqlite3.Connection:
        # Not read-only even to read: after a crash, the first reader rolls the journal back.
        return sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw", uri=True, timeout=_BUSY_SECONDS, isolation_level=None
        )

    def driver_error(self) -> type[Exception]:
        return sqlite3.Error

    def is_passing(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))

    def check_writable(self, tables: Sequence[str]) -> list[RunnerError]:
        if os.path.exists(self._path) and not os.access(self._path, os.W_OK):
            return [files.not_writable(self._path)]
        return files.check_writable(self._path.parent)  # the journal goes there

    def keep_out_writers(self, transaction: Transaction, table: str) -> None:
        """BEGIN IMMEDIATE has done so."""

    def site_lock(self, site: str) -> SiteLock:
        return FileLock(Path(f"{self._path}.{quote(site, safe='')}.lock"))
