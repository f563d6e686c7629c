"""What only a database server can suffer."""

import select
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from runner.release.mapping_rows import Destination, Row, RowWrite
from runner.release.release import Mapping
from runner.system.errors import Mismatch, Refused, Transient
from tests.stores.places import Database
from tests.support.servers import free_port, wait_until

WRITE = RowWrite(Mapping("/a", "/1", 308), None)


@contextmanager
def losing_first_commit(port, *, it_lands):
    """A relay to the server. Yields its port and the commits that it lost."""
    lost = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                while True:
                    sender = select.select([self.request, server], [], [])[0][0]
                    if not (data := sender.recv(65536)):
                        return
                    if b"COMMIT\0" in data and not lost:
                        lost.append(data)
                        if it_lands:
                            server.sendall(data)
                            server.recv(65536)
                        return
                    (server if sender is self.request else self.request).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield relay.server_address[1], lost
        finally:
            relay.shutdown()


@pytest.mark.parametrize("it_lands", [True, False])
def test_a_lost_commit_is_settled_by_reading(postgresql, postgres, it_lands):
    postgresql.sql("CREATE TABLE mappings (source TEXT, target TEXT, status INTEGER)")
    with losing_first_commit(postgres.port, it_lands=it_lands) as (port, lost):
        url = postgresql.url.replace(f":{postgres.port}/", f":{port}/")
        Database(postgresql.folder, url).open().apply([WRITE], "r1")
    assert lost
    assert postgresql.table() == [("/a", "/1", 308)]
    assert postgresql.open().rows() == {"/a": Row(Destination("/1", 308), "r1")}


def test_one_connection_serves_many_transactions_and_is_replaced_in_silence(postgresql, capsys):
    ours = "FROM pg_stat_activity WHERE application_name = 'release-runner' AND datname = current_database()"
    store = postgresql.open()
    store.apply([WRITE], "r1")
    [first] = postgresql.sql(f"SELECT pid, state {ours}")
    postgresql.sql("UPDATE mappings SET target = '/2'")
    assert store.rows()["/a"].destination.target == "/2"
    assert postgresql.sql(f"SELECT pid, state {ours}") == [first] == [(first[0], "idle")]

    postgresql.sql(f"SELECT pg_terminate_backend(pid, 30000) {ours}")
    assert list(store.rows()) == ["/a"]
    assert not capsys.readouterr().err


def test_another_programs_open_transaction_is_waited_for(postgresql):
    postgresql.sql("CREATE TABLE mappings (source TEXT, target TEXT, status INTEGER)")
    with ThreadPoolExecutor() as pool, postgresql.connect() as other:
        other.execute("BEGIN; INSERT INTO mappings VALUES ('/a', '/theirs', 308)")
        ours = pool.submit(postgresql.open().apply, [WRITE], "r1")
        wait_until(
            lambda: ours.done() or postgresql.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "a wait"
        )
        other.execute("COMMIT")
    assert isinstance(ours.exception(), Mismatch)
    assert postgresql.table() == [("/a", "/theirs", 308)]


def test_missing_rights_are_found_beforehand_and_the_named_ones_suffice(postgresql):
    role = postgresql.url.rpartition("/")[2]
    postgresql.sql(f"CREATE ROLE {role} LOGIN; CREATE TABLE mappings (source TEXT, target TEXT, status INT)")
    postgresql.sql(f"REVOKE CREATE ON SCHEMA public FROM PUBLIC; GRANT SELECT, INSERT ON mappings TO {role}")
    store = Database(postgresql.folder, postgresql.url.replace("runner@", f"{role}@")).open()
    [error] = store.check()
    assert "lacks UPDATE on mappings; the role may not create the table" in error.cause
    postgresql.sql(f"GRANT UPDATE ON mappings TO {role}; GRANT CREATE ON SCHEMA public TO {role}")
    assert store.check() == []
    store.apply([WRITE], "r1")
    assert postgresql.table() == [("/a", "/1", 308)]


def test_a_mistyped_database_is_refused_and_a_server_that_is_down_is_passing(tmp_path, postgres):
    with pytest.raises(Refused, match="does not exist"):
        Database(tmp_path, postgres.url("mistyped")).open().rows()
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", port := free_port()))
        with pytest.raises(Transient):
            Database(tmp_path, f"postgresql://runner@127.0.0.1:{port}/x").open().rows()
