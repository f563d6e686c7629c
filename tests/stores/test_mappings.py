"""One suite for the mapping store, on SQLite and on PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.release.mapping_rows import Destination, Row, RowWrite
from runner.release.release import Mapping
from runner.system.errors import Mismatch, Refused

USERS_TABLES = [
    "source TEXT, target TEXT, status INTEGER",
    "SOURCE VARCHAR(200) PRIMARY KEY, TARGET VARCHAR(200), STATUS TEXT",
    "source TEXT, note TEXT, target TEXT, status SMALLINT, hits INTEGER NOT NULL DEFAULT 0",
]


def add(source, target, status=308, from_site_path=False):
    return RowWrite(Mapping(source, target, status, from_site_path), None)


def change(source, old, new):
    return RowWrite(Mapping(source, new, 308), Destination(old, 308))


def race(*actions):
    """What each action raised, when all start together."""
    start = threading.Barrier(len(actions))
    with ThreadPoolExecutor(len(actions)) as pool:
        runs = [pool.submit(lambda action=action: (start.wait(), action())) for action in actions]
    return [run.exception() for run in runs]


def test_looking_at_a_new_store_creates_nothing(database):
    assert (database.open().check(), database.open().rows()) == ([], {})
    assert list(database.folder.iterdir()) == []
    database.sql("CREATE TABLE mappings (taken TEXT)")  # would fail if the table existed


def test_rows_are_written_as_text_and_remember_their_release(database):
    sources = ["/Case", "/case", "/it's; DROP TABLE mappings --", "/100% :s0 %s \\", "/旧", "/trailing "]
    database.open().apply(
        [*(add(source, "/new?a=%20") for source in sources), add("/m", "/x", 307, True)], "r1"
    )
    assert database.open().rows() == {
        **dict.fromkeys(sources, Row(Destination("/new?a=%20", 308), "r1")),
        "/m": Row(Destination("/x", 307), "r1", True),
    }
    database.open().apply([change(source, "/new?a=%20", "/newer") for source in sources[1:]], "r2")
    assert [row[0] for row in database.table() if row[1] == "/newer"] == sorted(sources[1:])


def test_applying_twice_changes_nothing(database):
    for release in ("r1", "r2"):
        database.open().apply([add("/a", "/1")], release)
    assert database.open().rows() == {"/a": Row(Destination("/1", 308), "r1")}


def test_one_overtaken_row_stops_every_write_and_all_are_listed(database):
    database.open().apply([add("/a", "/theirs"), add("/b", "/edited")], "r1")
    before = database.table()
    writes = [add("/free", "/1"), add("/a", "/1"), change("/b", "/old", "/1"), change("/gone", "/old", "/1")]
    with pytest.raises(Mismatch) as mismatch:
        database.open().apply(writes, "r2")
    for line in ("/a leads to /theirs (308)", "/b leads to /edited (308)", "/gone leads to nothing"):
        assert line in mismatch.value.cause
    assert database.table() == before


def test_a_failure_at_the_last_row_undoes_the_first(database):
    database.sql("CREATE TABLE mappings (source TEXT, target TEXT, status INTEGER CHECK (status <> 302))")
    with pytest.raises(Refused, match=r"(?i)check constraint"):
        database.open().apply([add("/a", "/1"), add("/b", "/2", 302)], "r1")
    assert database.table() == []


def test_a_row_is_the_runners_only_while_it_is_unedited_and_for_this_site(database):
    database.open().apply([add("/a", "/1"), add("/b", "/2")], "r1")
    database.sql("UPDATE mappings SET target = '/by-hand' WHERE source = '/b'")
    assert [row.written_for for _, row in sorted(database.open().rows().items())] == ["r1", None]
    assert database.open(live_url="http://127.0.0.1:81").rows()["/a"].written_for is None


def test_a_claim_hands_a_row_to_another_release(database):
    database.open().apply([add("/a", "/1", from_site_path=True)], "draft")
    database.open().apply([change("/a", "/1", "/1")], "r2")
    assert database.open().rows() == {"/a": Row(Destination("/1", 308), "r2", False)}


@pytest.mark.parametrize("columns", USERS_TABLES)
def test_a_table_that_a_user_made_is_used_as_it_is(database, columns):
    database.sql(f"CREATE TABLE mappings ({columns})")
    database.sql("INSERT INTO mappings (source, target, status) VALUES ('/a', '/1', 308), ('/b', '/2', 301)")
    width = len(database.sql("SELECT * FROM mappings")[0])
    store = database.open()
    assert store.check() == []
    assert store.rows() == {"/a": Row(Destination("/1", 308)), "/b": Row(Destination("/2", 301))}
    store.apply([change("/a", "/1", "/9"), add("/c", "/3")], "r1")
    assert database.table() == [("/a", "/9", 308), ("/b", "/2", 301), ("/c", "/3", 308)]
    assert store.rows()["/c"].written_for == "r1"
    assert len(database.sql("SELECT * FROM mappings")[0]) == width


def test_rows_that_disagree_or_are_blank_match_no_mapping(database):
    database.sql(f"CREATE TABLE mappings ({USERS_TABLES[0]})")
    database.sql(
        """INSERT INTO mappings VALUES ('/two', '/1', 308), ('/two', '/2', 308), ('/same', '/1', 308),
        ('/same', '/1', 308), ('/blank', NULL, NULL), (NULL, '/1', 308)"""
    )
    destinations = {source: str(row.destination) for source, row in database.open().rows().items()}
    assert destinations == {"/two": "/1 (308) or /2 (308)", "/same": "/1 (308)", "/blank": "NULL (0)"}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("source TEXT, destination TEXT", "has no column target, status"),
        ("source TEXT, target TEXT, status INTEGER, owner TEXT NOT NULL", "needs a value for owner"),
    ],
)
def test_a_table_that_cannot_take_rows_is_found_beforehand(database, columns, cause):
    database.sql(f"CREATE TABLE mappings ({columns})")
    [error] = database.open().check()
    assert cause in error.cause


def test_a_newer_format_is_refused(database):
    database.open().apply([add("/a", "/1")], "r1")
    database.sql("UPDATE release_runner_format SET version = 2")
    with pytest.raises(Refused, match="upgrade release-runner"):
        database.open().rows()


def test_more_changes_than_one_statement_holds(database):
    sources = [f"/{n}" for n in range(5100)]
    database.open().apply([add(source, "/1") for source in sources], "r1")
    database.open().apply([change(source, "/1", "/2") for source in sources], "r2")
    assert database.sql("SELECT target, count(*) FROM mappings GROUP BY target") == [("/2", 5100)]


@pytest.mark.parametrize("columns", [None, USERS_TABLES[0]], ids=["no table yet", "no primary key"])
def test_of_two_racing_writers_one_wins_whole(database, columns):
    if columns:
        database.sql(f"CREATE TABLE mappings ({columns})")
    for round in range(5):
        sources = [f"/{round}/{n}" for n in range(200)]
        writes = {"/x": [add(s, "/x") for s in sources], "/y": [add(s, "/y") for s in reversed(sources)]}
        errors = race(*(lambda rows=rows: database.open().apply(rows, "r") for rows in writes.values()))
        assert {type(error) for error in errors} == {type(None), Mismatch}
        winner = list(writes)[errors.index(None)]
        assert [row[1] for row in database.table() if row[0] in sources] == [winner] * 200


def test_two_racing_writers_that_agree_write_each_row_once(database):
    database.sql(f"CREATE TABLE mappings ({USERS_TABLES[0]})")
    writes = [add(f"/{n}", "/x") for n in range(500)]
    assert race(*[lambda: database.open().apply(writes, "r")] * 2) == [None, None]
    assert len(database.table()) == 500


def test_a_file_that_is_no_database_is_refused_and_kept(sqlite):
    (sqlite.folder / "mappings.db").write_text("source,target\n" * 100)
    [error] = sqlite.open().check()
    assert "sqlite:///mappings.db: file is not a database" in error.cause
    assert (sqlite.folder / "mappings.db").read_text() == "source,target\n" * 100


def test_rows_are_taken_back_unless_somebody_has_changed_them_since(database):
    store, first = database.open(), Destination("/1", 308)
    store.apply([add(source, "/2") for source in ("/new", "/live", "/theirs", "/edited")], "r2")
    database.sql("UPDATE mappings SET target = '/3' WHERE source = '/edited'")
    store.take_back(
        "r2", {"/new": None, "/live": Row(first, "r1", True), "/theirs": Row(first), "/edited": None}
    )
    assert store.rows() == {
        "/live": Row(first, "r1", True),
        "/theirs": Row(first),
        "/edited": Row(Destination("/3", 308)),
    }
