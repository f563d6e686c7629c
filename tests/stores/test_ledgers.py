"""One suite for the site's records and its lock: in the nginx root, in SQLite and in PostgreSQL."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from runner.system.errors import BadInput, Mismatch, Refused
from tests.stores.places import COMMANDS, NGINX, Database
from tests.support.servers import REPOSITORY, wait_until


class Site:
    def __init__(self, database, deploy):
        self.database, self.deploy, self.opened = database, deploy, []

    def open(self, **settings):
        self.opened.append(self.database.ledger(deploy=self.deploy, **settings))
        return self.opened[-1]

    @contextmanager
    def held_by_a_process(self):
        """The holder has forked a worker, which outlives it."""
        program = f"""
import os, signal
from pathlib import PosixPath
from tests.stores.places import Database
ledger = Database({self.database.folder!r}, {self.database.url!r}).ledger(deploy={self.deploy!r})
ledger.lock()
if os.fork() == 0:
    print("held", flush=True)
signal.pause()"""
        command = [sys.executable, "-c", program]
        with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, process_group=0) as holder:
            try:
                assert holder.stdout.readline() == b"held\n"
                yield holder
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(holder.pid, signal.SIGKILL)


@pytest.fixture(params=["nginx", "sqlite", "postgresql"])
def site(request):
    on_nginx = request.param == "nginx"
    site = Site(
        request.getfixturevalue("sqlite" if on_nginx else request.param), NGINX if on_nginx else COMMANDS
    )
    yield site
    for ledger in site.opened:
        ledger.close()


def test_looking_creates_nothing(site):
    ledger = site.open()
    ledger.delete("absent")
    assert (ledger.read("absent"), ledger.is_locked_by_another()) == (None, False)
    assert list(site.database.folder.iterdir()) == []


def test_documents_outlive_the_runner(site):
    site.open().write("kept", b"old")
    site.open().write("kept", bytes(range(256)))
    site.open().write("dropped", b"x")
    site.open().delete("dropped")
    assert (site.open().read("kept"), site.open().read("dropped")) == (bytes(range(256)), None)


def test_racing_updates_lose_nothing(site):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: site.open().update("count", lambda old: (old or b"") + b"x"), range(20)))
    assert site.open().read("count") == b"x" * 20


def test_a_key_cannot_leave_the_records(site):
    with pytest.raises(BadInput):
        site.open().write("../lock", b"x")


def test_one_holder_at_a_time(site):
    first, second = site.open(), site.open()
    first.lock()
    first.lock()
    assert (first.is_locked_by_another(), second.is_locked_by_another()) == (False, True)
    with pytest.raises(Refused, match="another runner is releasing this site"):
        second.lock()
    first.close()
    second.lock()
    assert first.is_locked_by_another()


def test_the_lock_dies_with_its_holder_even_if_a_worker_lives_on(site):
    ledger = site.open()
    with site.held_by_a_process() as holder:
        with pytest.raises(Refused):
            ledger.lock()
        holder.kill()
        wait_until(lambda: not ledger.is_locked_by_another(), "the lock to die", timeout=30)
        ledger.lock()
        assert site.open().is_locked_by_another()


def test_a_holder_finds_out_that_it_has_lost_the_lock(site):
    first, second = site.open(), site.open()
    first.lock()
    if site.database.url.startswith("sqlite"):
        [lock_file] = site.database.folder.rglob("*lock")
        lock_file.unlink()
    else:
        site.database.sql(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    second.lock()
    with pytest.raises(Refused, match="another runner"):
        first.lock()


def test_two_hosts_share_records_and_lock_through_postgresql_alone(postgresql, tmp_path):
    here, there = (Database(tmp_path / host, postgresql.url).ledger() for host in ("here", "there"))
    with closing(here), closing(there):
        here.lock()
        here.write("site", b"switching")
        assert there.read("site") == b"switching"
        with pytest.raises(Refused, match=f"pid {os.getpid()} on "):
            there.lock()
    assert list(tmp_path.iterdir()) == []


def test_sites_that_share_a_database_share_nothing_else(database):
    with closing(database.ledger()) as one, closing(database.ledger(live_url="http://127.0.0.1:81")) as other:
        one.lock()
        one.write("site", b"x")
        other.lock()
        assert other.read("site") is None


def test_only_sqlite_cannot_keep_other_hosts_out(sqlite, postgresql):
    ledgers = [sqlite.ledger(deploy=NGINX), postgresql.ledger(), sqlite.ledger()]
    assert [ledger.excludes_other_hosts for ledger in ledgers] == [True, True, False]


def test_a_damaged_format_file_is_refused_until_it_is_deleted(sqlite):
    sqlite.ledger(deploy=NGINX).write("site", b"x")
    (sqlite.folder / "www/records/.format").write_text("one\n")
    with pytest.raises(Mismatch, match=r"\.format is damaged.*\n.*delete it"):
        sqlite.ledger(deploy=NGINX).read("site")
    (sqlite.folder / "www/records/.format").unlink()
    assert sqlite.ledger(deploy=NGINX).read("site") == b"x"
