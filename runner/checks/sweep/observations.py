"""Every reply of a sweep, kept so that it can be judged again offline.

The file is gzipped JSON lines: a heading, then lists of rows. A row is a request's URL, purpose and
range, followed by the fields of its reply. The last row for a request stands. Since format 2, header
lines that the request sent follow its purpose, a reply has an encoding and headers, and a plain success that
had the sealed bytes is only a URL, a type and a size.
"""

import base64
import gzip
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from runner.checks.sweep.exchange import HEADERS, WHOLE, Conversation, HttpRequest, Reply, converse
from runner.system import console, formats, stopping
from runner.system.errors import BadInput, Mismatch

T = TypeVar("T")
_BATCH = 500
_UNOBSERVED = Reply(fault="was not asked in the recorded sweep", unknown=True)


@contextmanager
def recording(path: Path, heading: dict[str, Any]) -> Iterator[Callable[[HttpRequest, Reply], None]]:
    """Yield `observe`. The file appears whole, and only if the block ends well.

    A file that cannot be written costs only the replay, so it never ends the sweep.
    """
    recorder = _Recorder(path)
    try:
        recorder.write(formats.SWEEP_RECORDING.stamp(heading))
        yield recorder.observe
        recorder.finish()
    finally:
        with suppress(OSError):
            recorder.partial.unlink()


class _Recorder:
    def __init__(self, path: Path) -> None:
        self.partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
        self._path = path
        self._rows: list[tuple[Any, ...]] = []
        self._mode = "wb"
        self._error: OSError | None = None

    def observe(self, request: HttpRequest, reply: Reply) -> None:
        if reply.is_as_expected and not request.sends:
            self._rows.append((request.url, reply.type, reply.size))
        else:
            self._rows.append((*_key(request), *reply))
        if len(self._rows) == _BATCH or reply.body:
            self.write(self._rows)
            self._rows.clear()

    def write(self, value: object) -> None:
        if self._error:
            return
        line = json.dumps(value, separators=(",", ":"), check_circular=False, default=_as_text)
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with gzip.GzipFile(self.partial, self._mode, compresslevel=1) as file:
                file.write(f"{line}\n".encode())
        except OSError as error:
            self._error = error
        self._mode = "ab"

    def finish(self) -> None:
        self.write(self._rows)
        try:
            if self._error:
                raise self._error
            self.partial.replace(self._path)
        except OSError as error:
            console.warn(f"{self._path}: {error.strerror}, so this sweep cannot be replayed")
            with suppress(OSError):
                self._path.unlink()  # an earlier sweep must not be taken for this one


def _as_text(body: bytes) -> str:
    return base64.b64encode(body).decode()


class Recording:
    """Answers conversations from a file, as the client does from the network."""

    def __init__(self, path: Path) -> None:
        try:
            with gzip.open(path, "rb") as file:
                self.heading = formats.SWEEP_RECORDING.parse(file.readline(), path)
                self._replies = dict(_exchange(row) for line in file for row in json.loads(line))
        except FileNotFoundError:
            raise BadInput(
                f"{path}: no sweep is recorded there", "run `release-runner verify` first"
            ) from None
        except (OSError, EOFError, zlib.error, ValueError, TypeError, Mismatch):
            raise BadInput(
                f"{path}: it is not a complete recording of a sweep", "run `release-runner verify` again"
            ) from None

    def run(self, conversations: Iterable[Conversation[T]], at_once: int | None = None) -> Iterator[T]:
        for number, conversation in enumerate(conversations):
            if number % _BATCH == 0:
                stopping.safe_point()
            yield converse(conversation, self._answer)

    def _answer(self, request: HttpRequest) -> Reply:
        reply = self._replies.get(_key(request))
        if reply is None and request.purpose == WHOLE:
            reply = self._replies.get(_key(request._replace(purpose=HEADERS)))
        if reply and reply.is_as_expected and not reply.sha256:
            reply = reply._replace(sha256=request.expects) if request.expects else None
        return reply or _UNOBSERVED


def _key(request: HttpRequest) -> tuple[str, str, str]:
    purpose = "\n".join([request.purpose, *request.sends]) if request.sends else request.purpose
    return request.url, purpose, request.range


def _exchange(row: list[Any]) -> tuple[tuple[str, ...], Reply]:
    if len(row) == 3:
        url, kind, size = row
        return (url, WHOLE, ""), Reply(200, kind, size=size, is_as_expected=True)
    reply = Reply(*row[3:])
    headers = tuple((name, value) for name, value in reply.headers)
    return tuple(row[:3]), reply._replace(body=base64.b64decode(reply.body), headers=headers)
