"""Delivers notices in the background, in order, until they arrive or the run ends."""

import threading
import time
from collections import deque
from collections.abc import Callable

from runner.approval.notify.notice import Notice
from runner.approval.notify.posting import Outage, Undelivered

CLOSING_SECONDS = 5
_TRIES_WHILE_CLOSING = 2

# The notice, and whether this start has brought its release to a gate or a switch.
# Without that, "published" only means that the release was live already.
Deliver = Callable[[Notice, bool], None]


class Courier:
    def __init__(self, deliver: Deliver, outage: Outage, *, latest_only: bool) -> None:
        self._deliver, self._outage, self._latest_only = deliver, outage, latest_only
        self._queue: deque[Notice] = deque()
        self._advanced: set[str] = set()
        self._changed = threading.Condition()
        self._closing = False
        self._deadline = float("inf")
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def send(self, notice: Notice) -> None:
        with self._changed:
            if notice.stage in ("waiting", "countdown", "switching"):
                self._advanced.add(notice.release)
            self._queue.append(notice)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closing, self._deadline = True, time.monotonic() + CLOSING_SECONDS
            self._changed.notify()
        self._thread.join(CLOSING_SECONDS)

    def _work(self) -> None:
        failed_while_closing = 0
        while notice := self._next():
            try:
                self._deliver(notice, notice.release in self._advanced)
            except Exception as error:  # nothing that goes wrong here may reach the release
                failed_while_closing += self._closing
                pause = self._outage.failed(error)
                asked = error.retry_after if isinstance(error, Undelivered) else 0
                if failed_while_closing >= _TRIES_WHILE_CLOSING or not self._wait(pause, asked):
                    return
                if isinstance(error, Undelivered):
                    continue
            else:
                self._outage.over()
            self._queue.popleft()

    def _next(self) -> Notice | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closing)
            queue = self._queue
            while self._latest_only and len(queue) > 1 and queue[0].release == queue[1].release:
                queue.popleft()
            return queue[0] if queue and time.monotonic() < self._deadline else None

    def _wait(self, pause: float, asked: float) -> bool:
        """Closing cuts our own pause short, but never one that the service asked for."""
        allowed_at = time.monotonic() + asked
        with self._changed:
            self._changed.wait_for(lambda: self._closing, pause)
        if allowed_at > self._deadline:
            return False
        time.sleep(max(0, allowed_at - time.monotonic()))
        return True
