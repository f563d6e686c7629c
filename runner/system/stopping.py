"""Safe points: where a signal, a STOP file or a rollback may end the run."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from runner.system.errors import Stopped

POLL_SECONDS = 0.1

Watcher = Callable[[], Stopped | None]
_watchers: list[Watcher] = []
_graces: list[float] = []


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Ask `watcher` at every safe point of the block."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """Turn SIGTERM, Ctrl-C and a terminal's hangup into a stop at the next safe point."""
    received: list[tuple[str, float]] = []

    def note(number: int, _frame: object) -> None:
        received.append((signal.Signals(number).name, time.monotonic()))

    def watcher() -> Stopped | None:
        grace = max(_graces, default=0)
        for name, when in received:
            # Nobody is left to start it again after a hangup, so that waits for the whole block.
            if time.monotonic() >= when + grace and not (grace and name == "SIGHUP"):
                return Stopped(f"stopped by {name}", "start again to resume")
        return None

    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [signal.SIGTERM, signal.SIGINT, *([] if is_under_nohup else [signal.SIGHUP])]
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        with watching(watcher):
            yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def finishing_first(seconds: float) -> Iterator[None]:
    """Give the block that long to end by itself after a signal, and for ever after a hangup."""
    _graces.append(seconds)
    try:
        yield
    finally:
        _graces.remove(seconds)


def safe_point() -> None:
    """Raise Stopped if a stop was asked for. Costs a few system calls; any thread may call it."""
    for watcher in list(_watchers):
        if stop := watcher():
            raise stop


def sleep(seconds: float) -> None:
    """Wait, as one long safe point."""
    deadline = time.monotonic() + seconds
    safe_point()
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, POLL_SECONDS))
        safe_point()
