"""All output: masked, with progress bars on a terminal and plain lines in the journal."""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from runner.system import streams
from runner.system.secrets import mask, masked

_PLAIN_PROGRESS_SECONDS = 5
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

_json: dict[str, object] | None = None  # under --json, the one object that stdout gets at the end


def say(text: str, paint: Callable[[str], str] | None = None) -> None:
    if is_for_json():
        warn(text)
    else:
        _write(sys.stdout, for_output(text, paint))


def warn(text: str) -> None:
    _write(sys.stderr, for_output(text))


def keep_stdout_for_json() -> None:
    """From now on, what is said to people goes to stderr."""
    set_json({})


def is_for_json() -> bool:
    return _json is not None


def set_json(result: dict[str, object]) -> None:
    """It is written when the command has ended, so that an error can still join it."""
    global _json
    _json = result


def write_json(ending: dict[str, object]) -> None:
    if _json is not None and (_json or ending):
        print(json.dumps(masked({**_json, **ending}), indent=2))
        streams.require_written()


def for_output(text: str, paint: Callable[[str], str] | None = None) -> str:
    """Masked, with no control character of its own. `paint` adds colours, where stdout is to show any."""
    shown = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], mask(text))
    if paint and sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        return paint(shown)
    return shown


def _write(stream: TextIO, shown: str) -> None:
    with suppress(OSError):  # also for a caller that has not been through streams.py
        stream.write(shown + "\n")
        stream.flush()


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield `advance(amount)`, which any thread may call. Batch the calls in a hot loop."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
            task = bars.add_task(label, total=total)
            yield lambda amount: bars.advance(task, amount)
        return

    done, reported_at, lock = 0, time.monotonic(), threading.Lock()

    def advance(amount: int) -> None:
        nonlocal done, reported_at
        with lock:
            done += amount
            if time.monotonic() - reported_at >= _PLAIN_PROGRESS_SECONDS:
                reported_at = time.monotonic()
                warn(f"{label}: {done:,} of {total:,}")

    yield advance
