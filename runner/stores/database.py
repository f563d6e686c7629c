"""Transactions on SQLite or PostgreSQL, tried again whole after a passing fault."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from runner.stores.locks import SiteLock
from runner.system import text
from runner.system.errors import Refused, RunnerError, Transient
from runner.system.formats import newer_format
from runner.system.retry import retrying

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

T = TypeVar("T")
FORMAT = 1
FORMAT_TABLE = "release_runner_format"


class Transaction:
    """Values travel only as parameters. Names of tables are the runner's own constants."""

    def __init__(self, connection: "Connection") -> None:
        import sqlalchemy

        self._connection = connection
        self._text = sqlalchemy.text
        self._inspect = sqlalchemy.inspect

    def run(self, statement: str, **values: object) -> Sequence[Any]:
        result = self._connection.execute(self._text(statement), values)
        return result.all() if result.returns_rows else []

    def run_for_each(self, statement: str, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            self._connection.execute(self._text(statement), rows)

    def has(self, table: str) -> bool:
        return self._inspect(self._connection).has_table(table)

    def columns(self, table: str) -> dict[str, bool]:
        """For each column, whether a new row must give it a value."""
        is_sqlite = self._connection.dialect.name == "sqlite"
        return {
            column["name"].lower() if is_sqlite else column["name"]: not (
                column["nullable"]
                or any(column.get(source) for source in ("default", "identity", "computed"))
                or (is_sqlite and column.get("primary_key"))
            )
            for column in self._inspect(self._connection).get_columns(table)
        }

    def ensure(self, table: str, columns: str) -> None:
        # IF NOT EXISTS would need the right to create tables even when the table is there.
        if not self.has(table):
            self.run(f"CREATE TABLE {table} ({columns})")


class Database(ABC):
    dialect: str
    binary_type: str
    begin_reading: Sequence[str]
    begin_writing: Sequence[str]  # one runner at a time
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
        from sqlalchemy.exc import DBAPIError

        try:
            with self._engine.connect() as connection:
                transaction = Transaction(connection)
                for statement in self.begin_writing if writes else self.begin_reading:
                    transaction.run(statement)
                self._agree_on_format(transaction, writes)
                result = work(transaction)
                transaction.run("COMMIT")
                return result
        except DBAPIError as error:
            # The driver's own error, since SQLAlchemy's quotes the parameters.
            raise self.classify(error.orig or error) from None

    def _agree_on_format(self, transaction: Transaction, writes: bool) -> None:
        if transaction.has(FORMAT_TABLE):
            for (version,) in transaction.run(f"SELECT version FROM {FORMAT_TABLE}"):
                if version != FORMAT:
                    raise newer_format(self.describe(), version, FORMAT)
        elif writes:
            transaction.ensure(FORMAT_TABLE, "version INTEGER NOT NULL")
            transaction.run(f"INSERT INTO {FORMAT_TABLE} VALUES (:version)", version=FORMAT)

    @cached_property
    def _engine(self) -> "Engine":
        import sqlalchemy

        # No pool: hours may pass between two transactions. BEGIN and COMMIT are spelled out above.
        return sqlalchemy.create_engine(
            f"{self.dialect}://",
            creator=self.connect,
            poolclass=sqlalchemy.NullPool,
            isolation_level="AUTOCOMMIT",
        )

    def classify(self, error: BaseException) -> RunnerError:
        cause = f"{self.describe()}: {text.one_line(' '.join(str(error).split()))[:400]}"
        if self.is_passing(error):
            return Transient(cause, "see that the database is up and not kept locked, then start again")
        return Refused(cause, self.remedy)

    @abstractmethod
    def connect(self) -> Any: ...

    @abstractmethod
    def is_passing(self, error: BaseException) -> bool: ...

    @abstractmethod
    def prepare(self, *, create: bool) -> bool:
        """Make ready to connect. False if there is no database yet."""

    @abstractmethod
    def check_writable(self, tables: Sequence[str]) -> list[RunnerError]: ...

    @abstractmethod
    def keep_out_writers(self, transaction: Transaction, table: str) -> None:
        """Make other programs' writes to the table wait for this transaction. They may still read."""

    @abstractmethod
    def site_lock(self, site: str) -> SiteLock: ...
