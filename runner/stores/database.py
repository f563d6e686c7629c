"""Transactions on SQLite or PostgreSQL, tried again whole after a passing fault."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from runner.stores.protocols import SiteLock
from runner.system import formats, text
from runner.system.errors import Refused, RunnerError, Transient
from runner.system.retry import retrying

T = TypeVar("T")
FORMAT_TABLE = "release_runner_format"


class Transaction:
    """Values travel only as parameters, written `:name`. Names of tables are the runner's own constants."""

    def __init__(self, database: "Database", cursor: Any) -> None:
        self._database, self._cursor = database, cursor

    def run(self, statement: str, **values: object) -> Sequence[Any]:
        self._cursor.execute(self._database.for_driver(statement), values)
        return self._cursor.fetchall() if self._cursor.description else []

    def run_for_each(self, statement: str, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            self._cursor.executemany(self._database.for_driver(statement), rows)

    def has(self, table: str) -> bool:
        return bool(self.columns(table))

    def columns(self, table: str) -> dict[str, bool]:
        """For each column, whether a new row must give it a value."""
        return {name: bool(needed) for name, needed in self.run(self._database.columns_of_table, table=table)}

    def ensure(self, table: str, columns: str) -> None:
        # IF NOT EXISTS would need the right to create tables even when the table is there.
        if not self.has(table):
            self.run(f"CREATE TABLE {table} ({columns})")


class Database(ABC):
    excludes_other_hosts: bool  # whether its locks do
    binary_type: str
    begin_reading: Sequence[str]
    begin_writing: Sequence[str]  # one runner at a time
    columns_of_table: str  # a query: each name, and whether a new row must give it a value
    remedy: str

    def __init__(self, url: str) -> None:
        self.url = url

    def reserve_file(self) -> Path | None:
        """Where space can be set aside on the database's disk, if that is this machine's."""
        return None

    def describe(self) -> str:
        return text.one_line(self.url)

    def read(self, work: Callable[[Transaction], T], *, when_absent: T) -> T:
        """Creates nothing."""
        if not self.prepare(create=False):
            return when_absent
        return retrying(lambda: self._transact(work, writes=False))

    def write(self, work: Callable[[Transaction], T]) -> T:
        """`work` may be called again, also after its commit if the reply was lost."""
        self.prepare(create=True)
        return retrying(lambda: self._transact(work, writes=True))

    def _transact(self, work: Callable[[Transaction], T], *, writes: bool) -> T:
        with self.classifying_errors(), self.connection() as connection:
            transaction = Transaction(self, connection.cursor())
            for statement in self.begin_writing if writes else self.begin_reading:
                transaction.run(statement)
            self._agree_on_format(transaction, writes)
            result = work(transaction)
            transaction.run("COMMIT")
            return result

    def _agree_on_format(self, transaction: Transaction, writes: bool) -> None:
        if transaction.has(FORMAT_TABLE):
            for (version,) in transaction.run(f"SELECT version FROM {FORMAT_TABLE}"):
                formats.DATABASE.check(version, self.describe(), f"drop its table {FORMAT_TABLE}")
        elif writes:
            transaction.ensure(FORMAT_TABLE, "version INTEGER NOT NULL")
            transaction.run(f"INSERT INTO {FORMAT_TABLE} VALUES (:version)", version=formats.DATABASE.version)

    @contextmanager
    def classifying_errors(self) -> Iterator[None]:
        driver_error = self.driver_error()
        try:
            yield
        except driver_error as error:
            cause = f"{self.describe()}: {text.one_line(' '.join(str(error).split()))[:400]}"
            if self.is_passing(error):
                raise Transient(
                    cause, "see that the database is up and not kept locked, then start again"
                ) from None
            raise Refused(cause, self.remedy) from None

    def connection(self) -> AbstractContextManager[Any]:
        """For one transaction. An error closes it, which rolls back."""
        return closing(self.connect())

    def for_driver(self, statement: str) -> str:
        return statement

    def prepare(self, *, create: bool) -> bool:
        """Make ready to connect. False if there is no database yet."""
        return True

    @abstractmethod
    def connect(self) -> Any:
        """A DB-API connection that begins no transaction by itself."""

    @abstractmethod
    def driver_error(self) -> type[Exception]: ...

    @abstractmethod
    def is_passing(self, error: BaseException) -> bool: ...

    @abstractmethod
    def check_writable(self, tables: Sequence[str]) -> list[RunnerError]: ...

    @abstractmethod
    def keep_out_writers(self, transaction: Transaction, table: str) -> None:
        """Make other programs' writes to the table wait for this transaction. They may still read."""

    @abstractmethod
    def site_lock(self, site: str) -> SiteLock: ...
