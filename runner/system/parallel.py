"""Work on many files, spread over all cores.

Threads would queue for the interpreter at every small file, so the workers are forks. They see the
function and its items without a copy; only results are pickled. A fork has none of the parent's other
threads and none of its open files, so the function must keep to files that it opens itself: no
printing, no network, no safe points.
"""

import gc
import hashlib
import os
import signal
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from runner.errors import Findings, Refused, RunnerError, raise_all
from runner.system import console, processes, stopping

T = TypeVar("T")
R = TypeVar("R")

FEW_ITEMS = 256
_BATCHES_A_CORE = 32
_TICKET_BYTES = 2
_MOST_BATCHES = 2048  # all tickets fit the smallest pipe
_PARENTS_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class _Job(NamedTuple, Generic[T, R]):
    function: Callable[[list[T]], R]
    batches: list[list[T]]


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

    cores = len(os.sched_getaffinity(0))
    size = -(-len(items) // min(cores * _BATCHES_A_CORE, _MOST_BATCHES))
    batches = [list(items[start : start + size]) for start in range(0, len(items), size)]
    with ExitStack() as cleanup:
        workers = _start_workers(_Job(function, batches), min(cores, len(batches)), cleanup)
        advance = cleanup.enter_context(console.progress(label, len(items)))
        arrived: dict[int, Any] = {}
        for number, batch in enumerate(batches):
            while number not in arrived:
                _receive(workers, arrived, label)
            advance(len(batch))
            yield _unwrap(*arrived.pop(number))


def _start_workers(job: _Job[T, R], count: int, cleanup: ExitStack) -> list[Connection]:
    # Each worker takes the next batch's number from one pipe, so a slow batch holds up no other.
    tickets, dispenser = os.pipe()
    cleanup.callback(os.close, tickets)
    with open(dispenser, "wb") as pipe:
        pipe.write(b"".join(number.to_bytes(_TICKET_BYTES) for number in range(len(job.batches))))

    # OpenSSL looks a digest up once, under a lock that a thread doing TLS may hold as we fork.
    hashlib.sha256(), hashlib.md5(usedforsecurity=False)

    workers = []
    for _ in range(count):
        ours, theirs = Pipe(duplex=False)
        workers.append(cleanup.enter_context(ours))
        with theirs:
            cleanup.callback(_end, _fork(job, tickets, theirs))
    return workers


def _fork(job: _Job[T, R], tickets: int, results: Connection) -> int:
    parent = os.getpid()
    # Blocked from before the fork and for all of the worker's life: the parent decides when to stop.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PARENTS_SIGNALS)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if pid == 0:
            _work(job, tickets, results, parent)
        return pid
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _work(job: _Job[T, R], tickets: int, results: Connection, parent: int) -> NoReturn:
    try:
        processes.die_with_parent()
        gc.freeze()  # the parent's garbage may own connections, which must not be finalised here
        _close_all_but(tickets, results.fileno())
        while os.getppid() == parent and (ticket := os.read(tickets, _TICKET_BYTES)):
            number = int.from_bytes(ticket)
            results.send((number, _attempt(job.function, job.batches[number])))
    except BaseException:
        os.write(2, traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(0)


def _close_all_but(*kept: int) -> None:
    """A lock lasts as long as any copy of its descriptor."""
    first = 3
    for descriptor in (*sorted(kept), os.sysconf("SC_OPEN_MAX")):
        os.closerange(first, descriptor)
        first = max(first, descriptor + 1)


def _attempt(function: Callable[[list[T]], R], batch: list[T]) -> tuple[R | None, Sequence[Exception]]:
    try:
        return function(batch), []
    except Findings as findings:
        return None, findings.errors
    except (RunnerError, OSError) as error:
        return None, [error]
    except Exception:
        return None, [RuntimeError(f"in a worker:\n{traceback.format_exc()}")]


def _unwrap(result: R, errors: list[Any]) -> R:
    raise_all(errors)
    return result


def _receive(workers: list[Connection], arrived: dict[int, Any], label: str) -> None:
    stopping.safe_point()
    if not workers:
        raise Refused(f"{label}: a worker process ended early", "check the free memory, then start again")
    ready = wait(workers, stopping.POLL_SECONDS)
    for worker in [worker for worker in workers if worker in ready]:
        try:
            number, outcome = worker.recv()
            arrived[number] = outcome
        except (EOFError, OSError):
            workers.remove(worker)


def _end(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
