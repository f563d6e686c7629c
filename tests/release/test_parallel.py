import multiprocessing
import os
import signal
import subprocess
import sys
import time

import pytest

from runner.system import stopping
from runner.system.errors import BadInput, Refused, SeveralErrors, Stopped, raise_all
from runner.system.locks import ReleaseLock
from runner.system.parallel import map_batches
from tests.support.servers import wait_until


def run(function, count=1000):
    return list(map_batches(function, range(count), label="test", few=0))


@pytest.mark.parametrize("count", [0, 1, 65, 5000])
def test_results_keep_their_order(count):
    assert [item for batch in run(list, count) for item in batch] == list(range(count))


def test_a_workers_error_reaches_the_caller():
    def refuse(batch):
        raise BadInput("cause", "remedy")

    with pytest.raises(BadInput, match="cause\n  Next: remedy"):
        run(refuse)


def test_a_killed_worker_is_a_refusal_and_never_a_shorter_result():
    with pytest.raises(Refused, match="ended early"):
        run(lambda batch: os.kill(os.getpid(), signal.SIGKILL) if 500 in batch else batch)


def test_a_stop_ends_workers_in_the_middle_of_a_batch(tmp_path):
    def endless(batch):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(3600)

    with stopping.watching(lambda: Stopped("stop") if os.listdir(tmp_path) else None), pytest.raises(Stopped):
        run(endless)
    assert not any(os.path.exists(f"/proc/{pid}") for pid in os.listdir(tmp_path))


def test_several_errors_of_one_batch_reach_the_caller():
    with pytest.raises(SeveralErrors, match="one\ntwo"):
        run(lambda batch: raise_all([BadInput("one"), BadInput("two")]))


def test_a_stop_amid_large_results_does_not_hang():
    for _ in range(10):
        results = map_batches(lambda batch: b"x" * 3_000_000, range(1000), label="test", few=0)
        next(results)
        results.close()
    assert multiprocessing.active_children() == []


def test_workers_end_with_a_killed_runner_and_so_free_its_lock(tmp_path):
    program = f"""
import pathlib, time
from runner.system import locks, parallel
with locks.ReleaseLock(pathlib.Path("{tmp_path}"), "site").held():
    list(parallel.map_batches(lambda _: (print(flush=True), time.sleep(100)), range(9), label="test", few=0))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as runner:
        runner.stdout.readline()
        runner.kill()
    wait_until(lambda: ReleaseLock(tmp_path, "site").holder() is None, "the lock to be free", 20)
