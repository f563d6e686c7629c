"""What is particular to PostgreSQL."""

import hashlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from secrets import token_hex
from typing import TYPE_CHECKING, Any

from runner.stores.database import Database, Transaction
from runner.stores.protocols import SiteLock
from runner.system import locks, secrets, text
from runner.system.errors import Refused, RunnerError
from runner.system.retry import retrying

if TYPE_CHECKING:
    from psycopg import Connection

# The first halves of the advisory lock keys. Every version of the runner must agree on them.
_WRITERS, _SITES = 0x72727772, 0x72727369
# Either side finds out within about a minute that the other is gone. The URL may override the client's.
_CLIENT_SETTINGS: dict[str, Any] = {
    "connect_timeout": 15,
    "keepalives": 1,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
    "client_encoding": "UTF8",
    "fallback_application_name": "release-runner",
}
# Joined with pg_settings, since an older server lacks some of them.
_SERVER_SETTINGS = """
    SELECT set_config(name, wanted, {local}) FROM pg_settings JOIN (VALUES
        ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3'),
        ('tcp_user_timeout', '60000'), ('idle_session_timeout', '0'), ('lock_timeout', '10000')
    ) AS settings (name, wanted) USING (name)"""
# Connection lost, deadlock, too many connections, lock timeout, server going down or coming up.
_PASSING_STATES = (
    "08000",
    "08003",
    "08006",
    "40001",
    "40P01",
    "53300",
    "55P03",
    "57P01",
    "57P02",
    "57P03",
    "57P05",
)
# libpq gives no SQLSTATE when a connection fails.
_PASSING_WORDS = re.compile(
    "connection refused|connection reset|timeout expired|timed out|closed the connection|eof detected"
    "|connection is (closed|lost)|closed unexpectedly|terminating connection|broken pipe|no route to host"
    "|is unreachable|temporary failure|database system is|too many (clients|connections)|connection slots"
    "|is the server running",
    re.IGNORECASE,
)
_GRACE_SECONDS = 1


class Postgresql(Database):
    excludes_other_hosts = True
    binary_type = "BYTEA"
    begin_reading = ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "SET LOCAL lock_timeout = 10000")
    begin_writing = (
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        _SERVER_SETTINGS.format(local="true"),
        f"SELECT pg_advisory_xact_lock({_WRITERS}, 0)",
    )
    columns_of_table = """SELECT attname, attnotnull AND NOT atthasdef AND attidentity = ''
        FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
        WHERE relname = :table AND pg_table_is_visible(attrelid) AND attnum > 0 AND NOT attisdropped"""
    remedy = "check store under [mappings], the password (PGPASSWORD), and the role's rights on the tables"

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._idle: list[Connection[Any]] = []

    def __del__(self) -> None:
        for connection in self._idle:
            connection.close()

    @contextmanager
    def connection(self) -> Iterator["Connection[Any]"]:
        """It is kept for the next transaction, since the ledger is read before every step."""
        connection = self._still_open() or self.connect()
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)

    def _still_open(self) -> "Connection[Any] | None":
        """Hours may have passed at a gate, so a lost connection is no fault, and costs no retry."""
        with suppress(IndexError, self.driver_error()):
            return self._idle.pop().execute("").connection
        return None

    def driver_error(self) -> type[Exception]:
        try:
            import psycopg
        except ImportError:
            raise Refused(
                f"{self.describe()} needs psycopg, which is not installed",
                "install release-runner with its extra: pip install 'release-runner[postgresql]'",
            ) from None
        return psycopg.Error

    def for_driver(self, statement: str) -> str:
        return re.sub(r"(?<!:):(\w+)", r"%(\1)s", statement.replace("%", "%%"))

    def connect(self, **settings: Any) -> "Connection[Any]":
        import psycopg.conninfo

        settings = _CLIENT_SETTINGS | psycopg.conninfo.conninfo_to_dict(self.url) | settings
        if password := secrets.credential("PGPASSWORD"):
            settings["password"] = password
        # A pooler in front of the server may not keep prepared statements.
        return psycopg.connect(autocommit=True, prepare_threshold=None, **settings)

    def is_passing(self, error: BaseException) -> bool:
        state = getattr(error, "sqlstate", None)
        return state in _PASSING_STATES if state else bool(_PASSING_WORDS.search(str(error)))

    def check_writable(self, tables: Sequence[str]) -> list[RunnerError]:
        def lacking(transaction: Transaction) -> list[str]:
            (is_read_only, may_create), *_ = transaction.run(
                "SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool,"
                " has_schema_privilege(current_schema(), 'CREATE')"
            )
            faults = ["the database is read-only"] if is_read_only else []
            for table in tables:
                if transaction.has(table):
                    faults += [
                        f"the role lacks {right} on {table}"
                        for right in ("SELECT", "INSERT", "UPDATE")
                        if not transaction.run("SELECT has_table_privilege(:t, :r)", t=table, r=right)[0][0]
                    ]
                elif not may_create:
                    faults.append(f"the role may not create the table {table}")
            return faults

        faults: list[str] = self.read(lacking, when_absent=[])
        remedy = "connect to the primary, as a role that has those rights"
        return [Refused(f"{self.describe()}: {'; '.join(faults)}", remedy)] if faults else []

    def keep_out_writers(self, transaction: Transaction, table: str) -> None:
        # Row locks would not stop a second row for a source, in a table without a primary key.
        transaction.run(f"LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE")

    def site_lock(self, site: str) -> SiteLock:
        return AdvisoryLock(self, site)


class AdvisoryLock:
    """A session's advisory lock, on a connection that does nothing else."""

    def __init__(self, database: Postgresql, site: str) -> None:
        self._database = database
        self._key = (_SITES, int.from_bytes(hashlib.sha256(site.encode()).digest()[:4]) >> 1)
        # Tells this holder's sessions from all others. The server keeps 63 ASCII characters.
        name = f"release-runner {token_hex(4)} pid {os.getpid()} on {os.uname().nodename}"
        self._name = re.sub(r"[^ -~]", "?", name)[:63]
        self._connection: Connection[Any] | None = None
        self._descriptor = -1

    def take(self) -> None:
        if not self._is_held():
            retrying(self._take_anew)

    def is_held_by_another(self) -> bool:
        def look() -> bool:
            with self._database.classifying_errors(), self._database.connect() as connection:
                return any(name != self._name for _, name in self._holders(connection))

        return retrying(look)

    def release(self) -> None:
        if self._connection is not None:
            # The server frees a closed connection's locks only some time later.
            with suppress(RunnerError), self._database.classifying_errors():
                self._connection.execute("SELECT pg_advisory_unlock_all()")
            locks.forget(self._descriptor)
            self._connection.close()
            self._connection = None

    def _is_held(self) -> bool:
        with suppress(RunnerError), self._database.classifying_errors():
            if self._connection is not None:
                ((pid,),) = self._connection.execute("SELECT pg_backend_pid()")
                return (pid, self._name) in self._holders(self._connection)
        return False

    def _take_anew(self) -> None:
        self.release()
        try:
            with self._database.classifying_errors():
                connection = self._connection = self._database.connect(application_name=self._name)
                self._descriptor = connection.fileno()
                locks.keep_from_children(self._descriptor)
                connection.execute(_SERVER_SETTINGS.format(local="false"))
                self._wait_for_the_dead(connection)
        except BaseException:
            self.release()
            raise

    def _wait_for_the_dead(self, connection: "Connection[Any]") -> None:
        """The server needs a moment to notice that a holder has died."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while connection.execute("SELECT pg_try_advisory_lock(%s, %s)", self._key).fetchone() != (True,):
            for pid, name in self._holders(connection):
                if name == self._name:  # this holder's own session, whose loss the server has not noticed yet
                    connection.execute("SELECT pg_terminate_backend(%s)", [pid])
                elif time.monotonic() > deadline:
                    holder = text.one_line(name or f"session {pid}")
                    raise locks.held_by_another(f"{holder} holds its lock in {self._database.describe()}")
            time.sleep(0.05)

    def _holders(self, connection: "Connection[Any]") -> list[tuple[int, str | None]]:
        return connection.execute(
            """SELECT pid, application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE locktype = 'advisory' AND granted AND classid = %s AND objid = %s AND objsubid = 2
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())""",
            self._key,
        ).fetchall()
