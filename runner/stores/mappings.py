"""The table `mappings`, which other people read and edit too, and the runner's record of what it wrote."""

from collections.abc import Sequence
from typing import Any

from runner.release.mapping_rows import Destination, Row, RowWrite, destination_of
from runner.release.release import Mapping
from runner.stores.database import FORMAT_TABLE, Database, Transaction
from runner.system import text
from runner.system.errors import Mismatch, Refused, RunnerError, collect

TABLE = "mappings"
WRITTEN_TABLE = "release_runner_written"
_SHARED = ("source", "target", "status")
_COLUMNS = "source TEXT NOT NULL PRIMARY KEY, target TEXT NOT NULL, status INTEGER NOT NULL DEFAULT 308"
_WRITTEN_COLUMNS = """source TEXT NOT NULL PRIMARY KEY, target TEXT NOT NULL, status INTEGER NOT NULL,
    site TEXT NOT NULL, release_id TEXT NOT NULL, from_site_path BOOLEAN NOT NULL"""
_UPDATES_A_STATEMENT = 5000


class MappingTable:
    def __init__(self, database: Database, site: str) -> None:
        self._database = database
        self._site = site

    def describe(self) -> str:
        return self._database.describe()

    def check(self) -> list[RunnerError]:
        errors: list[RunnerError] = []
        with collect(errors):
            self._database.read(self._require_room_for_rows, when_absent=None)
            errors += self._database.check_writable([TABLE, WRITTEN_TABLE, FORMAT_TABLE])
        return errors

    def rows(self) -> dict[str, Row]:
        return self._database.read(self._rows, when_absent={})

    def apply(self, writes: Sequence[RowWrite], release_id: str) -> None:
        if writes:
            self._database.write(lambda transaction: self._apply(transaction, writes, release_id))

    def take_back(self, release_id: str, earlier: dict[str, Row | None]) -> None:
        self._database.write(lambda transaction: self._take_back(transaction, release_id, earlier))

    def _take_back(self, transaction: Transaction, release_id: str, earlier: dict[str, Row | None]) -> None:
        self._database.keep_out_writers(transaction, TABLE)
        own = {source for source, row in self._rows(transaction).items() if row.written_for == release_id}
        gone = [{"source": source} for source, row in earlier.items() if source in own and row is None]
        restored = [
            {
                "source": source,
                **row.destination._asdict(),
                "owner": row.written_for,
                "path": row.from_site_path,
            }
            for source, row in earlier.items()
            if source in own and row
        ]
        disowned = [{"source": row["source"]} for row in restored if row["owner"] is None]
        values, where = "target = :target, status = :status", "WHERE source = :source"
        transaction.run_for_each(f"DELETE FROM {TABLE} {where}", gone)
        transaction.run_for_each(f"DELETE FROM {WRITTEN_TABLE} {where}", [*gone, *disowned])
        transaction.run_for_each(f"UPDATE {TABLE} SET {values} {where}", restored)
        transaction.run_for_each(
            f"UPDATE {WRITTEN_TABLE} SET {values}, release_id = :owner, from_site_path = :path {where}",
            restored,
        )

    def _require_room_for_rows(self, transaction: Transaction) -> None:
        if not transaction.has(TABLE):
            return
        columns = self._columns(transaction)
        if demanding := [
            name for name, needs_value in columns.items() if needs_value and name not in _SHARED
        ]:
            raise Refused(
                f"{self.describe()}: a new row of {TABLE} needs a value for {text.some(demanding)}",
                "give each such column a default, or allow NULL in it",
            )

    def _columns(self, transaction: Transaction) -> dict[str, bool]:
        columns = transaction.columns(TABLE)
        if lacking := [name for name in _SHARED if name not in columns]:
            raise Refused(
                f"{self.describe()}: the table {TABLE} has no column {', '.join(lacking)}",
                "add what it lacks, or name another store under [mappings]",
            )
        return columns

    def _destinations(self, transaction: Transaction) -> dict[str, Destination]:
        self._columns(transaction)
        destinations: dict[str, Destination] = {}
        disputed: dict[str, set[Destination]] = {}
        for source, target, status in transaction.run(f"SELECT source, target, status FROM {TABLE}"):
            destination = Destination("NULL" if target is None else str(target), _status(status))
            if isinstance(source, str) and destinations.setdefault(source, destination) != destination:
                disputed.setdefault(source, {destinations[source]}).add(destination)
        return destinations | {source: _either(rivals) for source, rivals in disputed.items()}

    def _rows(self, transaction: Transaction) -> dict[str, Row]:
        if not transaction.has(TABLE):
            return {}
        rows = {source: Row(destination) for source, destination in self._destinations(transaction).items()}
        if transaction.has(WRITTEN_TABLE):
            for source, target, status, release_id, from_site_path in transaction.run(
                f"SELECT source, target, status, release_id, from_site_path FROM {WRITTEN_TABLE}"
                " WHERE site = :site",
                site=self._site,
            ):
                if source in rows and rows[source].destination == (target, status):
                    rows[source] = Row(rows[source].destination, release_id, bool(from_site_path))
        return rows

    def _apply(self, transaction: Transaction, writes: Sequence[RowWrite], release_id: str) -> None:
        transaction.ensure(TABLE, _COLUMNS)
        transaction.ensure(WRITTEN_TABLE, _WRITTEN_COLUMNS)
        self._database.keep_out_writers(transaction, TABLE)
        held = self._destinations(transaction)
        if overtaken := [
            w for w in writes if held.get(w.mapping.source) not in (w.old, destination_of(w.mapping))
        ]:
            raise self._mismatch(overtaken, held)
        # A row that somebody else gave the new value meanwhile stays theirs.
        due = [write.mapping for write in writes if held.get(write.mapping.source) == write.old]
        transaction.run_for_each(
            f"""INSERT INTO {WRITTEN_TABLE} (source, target, status, site, release_id, from_site_path)
            VALUES (:source, :target, :status, :site, :release_id, :from_site_path)
            ON CONFLICT (source) DO UPDATE SET target = excluded.target, status = excluded.status,
                site = excluded.site, release_id = excluded.release_id,
                from_site_path = excluded.from_site_path""",
            [{**mapping._asdict(), "site": self._site, "release_id": release_id} for mapping in due],
        )
        transaction.run_for_each(
            f"INSERT INTO {TABLE} (source, target, status) VALUES (:source, :target, :status)",
            [mapping._asdict() for mapping in due if mapping.source not in held],
        )
        _update(transaction, [new for new in due if held.get(new.source) not in (None, destination_of(new))])

    def _mismatch(self, overtaken: Sequence[RowWrite], held: dict[str, Destination]) -> Mismatch:
        lines = (
            f"{new.source} leads to {held.get(new.source, 'nothing')}, and the release says "
            f"{destination_of(new)}"
            for new, _ in overtaken
        )
        return Mismatch(
            f"{self.describe()}: somebody changed {text.count(len(overtaken), 'row')} meanwhile,"
            " so nothing was written:" + "".join(f"\n  {text.one_line(line)}" for line in lines),
            "find out who did, correct the store or the redirect file, then seal again",
        )


def _update(transaction: Transaction, changed: Sequence[Mapping]) -> None:
    """Copy the values just recorded, many at once: the table may have no index."""
    for start in range(0, len(changed), _UPDATES_A_STATEMENT):
        sources = {f"s{n}": new.source for n, new in enumerate(changed[start : start + _UPDATES_A_STATEMENT])}
        transaction.run(
            f"""UPDATE {TABLE} SET target = written.target, status = written.status
            FROM {WRITTEN_TABLE} AS written
            WHERE written.source = {TABLE}.source AND {TABLE}.source IN (:{", :".join(sources)})""",
            **sources,
        )


def _status(value: Any) -> int:
    """0, which no mapping has, for what is not a number."""
    try:
        return int(value)
    except (TypeError, ValueError, OverflowError):
        return 0


def _either(rivals: set[Destination]) -> Destination:
    """Rows of one source that disagree, as one value that reads "A (301) or B (308)" and equals none."""
    *others, last = sorted(rivals)
    return Destination(" or ".join([*map(str, others), last.target]), last.status)
