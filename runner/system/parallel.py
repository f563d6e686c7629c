"""Work on many files, spread over all cores.

Threads would queue for the interpreter at every small file, so the workers are forks. They see the function
and its items without a copy; only results are pickled. A fork has none of the parent's other threads, so the
function must keep to files that it opens itself: no printing, no network, no commands, no safe points.
"""

import copyreg
import gc
import hashlib
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from runner.system import console, linux, stopping, tether
from runner.system.errors import Refused, SeveralErrors, Stopped

T = TypeVar("T")
R = TypeVar("R")

FEW_ITEMS = 256
_BATCHES_A_CORE = 32
# Tells a worker to drop its batch. Killing it halfway through sending a result would hang the pool.
_GIVE_UP = signal.SIGUSR1
_PARENTS_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}

_work: Callable[[int], Any]  # set in workers only
copyreg.pickle(SeveralErrors, lambda findings: (SeveralErrors, (findings.errors,)))


def map_batches(
    function: Callable[[list[T]], R], items: Sequence[T], *, label: str, few: int = FEW_ITEMS
) -> Iterator[R]:
    """Yield `function(batch)` for consecutive batches of `items`, in order.

    Up to `few` items are not worth a fork. Pass 0 where one item alone may take long.
    """
    if len(items) <= few:
        stopping.safe_point()
        if items:
            yield function(list(items))
        return

    cores = linux.usable_cores()
    size = -(-len(items) // (cores * _BATCHES_A_CORE))
    batches = [list(items[start : start + size]) for start in range(0, len(items), size)]
    with (
        _started(lambda number: function(batches[number]), len(batches), cores, label) as futures,
        console.progress(label, len(items)) as advance,
    ):
        for batch in batches:
            future = futures.pop(0)
            stopping.safe_point()
            while not wait([future], stopping.POLL_SECONDS).done:
                stopping.safe_point()
            advance(len(batch))
            yield future.result()


@contextmanager
def _started(work: Callable[[int], R], count: int, cores: int, label: str) -> Iterator[list[Future[R]]]:
    # OpenSSL looks a digest up once, under a lock that a thread doing TLS may hold as we fork.
    hashlib.sha256(), hashlib.md5(usedforsecurity=False)
    pool = ProcessPoolExecutor(min(cores, count), multiprocessing.get_context("fork"), _prepare, (work,))
    ending = _GIVE_UP
    workers: set[multiprocessing.process.BaseProcess] = set()
    try:
        # The workers inherit the mask, so the parent alone decides when to stop.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PARENTS_SIGNALS, _GIVE_UP})
        # The lock also keeps a thread from taking the workers of another for its own, and ending them.
        with tether.STARTING, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            others = set(multiprocessing.active_children())
            try:
                futures = [pool.submit(_do, number) for number in range(count)]
            finally:
                workers = set(multiprocessing.active_children()) - others
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield futures
    except BrokenProcessPool:
        ending = signal.SIGKILL
        raise Refused(
            f"{label}: a worker process ended early", "check the free memory, then start again"
        ) from None
    finally:
        for worker in workers:
            if worker.pid and worker.is_alive():
                with suppress(ProcessLookupError):
                    os.kill(worker.pid, ending)
        pool.shutdown(cancel_futures=True)


def _prepare(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.freeze()  # the parent's garbage may own connections, which must not be finalised here
    signal.signal(_GIVE_UP, _give_up)


def _end_with_parent() -> None:
    """Exit when the runner does. Otherwise a worker could go on writing beside a restarted one."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()  # waits on a pipe, which closes however the parent ends
    os._exit(1)


def _do(number: int) -> Any:
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {_GIVE_UP})
        return _work(number)
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, {_GIVE_UP})


def _give_up(*_: object) -> None:
    global _work
    _work = _give_up  # for the batches that are already on their way here
    raise Stopped("the parent has stopped")
