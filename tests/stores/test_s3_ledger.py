"""The ledger in a bucket, on SeaweedFS."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from runner.stores import s3_ledger
from runner.stores.opening import open_ledger
from runner.system.errors import Refused
from tests.stores.places import config
from tests.support.faulty_proxy import FaultyProxy, answer, on
from tests.support.vercel_wire import Reply, serving


@pytest.fixture
def machine(s3, tmp_path, monkeypatch):
    """Opens the ledger as another machine would."""
    monkeypatch.setattr(s3_ledger, "RENEWAL_SECONDS", 0.2)
    store = f"s3://{s3.bucket}/{s3.new_prefix()}"
    with ExitStack() as stack:

        def opened(live_url="http://127.0.0.1", **ledger):
            settings = config(tmp_path, live_url, ledger={"store": store, "endpoint": s3.url, **ledger})
            return stack.enter_context(closing(open_ledger(settings)))

        yield opened


def test_documents_are_found_by_any_machine_and_by_no_other_site(machine):
    first, second = machine(), machine()
    first.write("kept", bytes(range(256)))
    first.write("dropped", b"x")
    second.delete("dropped")
    assert (second.read("kept"), first.read("dropped")) == (bytes(range(256)), None)
    assert machine("http://127.0.0.1/docs").read("kept") is None


def test_a_missing_bucket_is_no_empty_ledger(machine):
    with pytest.raises(Refused, match="NoSuchBucket"):
        machine(store="s3://no-such-bucket").read("site")


def test_racing_updates_lose_nothing(machine):
    ledgers = [machine() for _ in range(3)]
    ledgers[0].write("count", b"")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda ledger: ledger.update("count", lambda old: old + b"x"), ledgers * 5))
    assert ledgers[0].read("count") == b"x" * 15


def test_of_racing_runners_one_gets_the_lock(machine):
    ledgers, holders = [machine() for _ in range(3)], []
    ledgers[0].lock()
    ledgers[0].unlock()

    def race(ledger):
        with suppress(Refused):
            ledger.lock()
            holders.append(ledger)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(race, ledgers))
    [holder] = holders
    assert [one.is_locked_by_another() for one in ledgers] == [one is not holder for one in ledgers]
    holder.close()
    assert not any(one.is_locked_by_another() for one in ledgers)


def test_a_silent_holder_loses_the_lock_when_its_lease_ends_and_finds_that_out(machine, monkeypatch):
    first, second = machine(), machine()
    with monkeypatch.context() as patch:
        patch.setattr(s3_ledger._Lease, "_keep_renewing", lambda *_: None)
        patch.setattr(s3_ledger, "LEASE_SECONDS", 2)
        began = time.monotonic()
        first.lock()
    with monkeypatch.context() as patch:
        patch.setattr(s3_ledger, "LEASE_SECONDS", 2)
        second.lock()
    assert time.monotonic() - began >= 2
    with pytest.raises(Refused, match="another runner is releasing this site"):
        first.lock()
    first.close()
    assert first.is_locked_by_another()


def test_a_service_that_matches_no_etag_is_refused_and_not_asked_for_ever(machine, s3):
    with FaultyProxy(s3.port) as proxy:
        ledger = machine(endpoint=proxy.url)
        ledger.write("count", b"")
        proxy.before = on(answer(412, "PreconditionFailed"), "PUT", "count", times=20)
        with pytest.raises(Refused, match="whose condition holds"):
            ledger.update("count", lambda old: old + b"x")


def test_a_service_that_ignores_conditions_is_refused(machine):
    absent = Reply(404, b"<Error><Code>NoSuchKey</Code></Error>")
    with (
        serving(lambda request: absent if request.method == "GET" else Reply(200)) as host,
        pytest.raises(Refused, match="ignores conditional writes"),
    ):
        machine(endpoint=f"http://{host}").lock()
