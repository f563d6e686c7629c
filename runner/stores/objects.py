"""What the object stores share."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from threading import Thread

from runner.release.release import MediaObject
from runner.stores.protocols import Survey
from runner.system import files, stopping, text
from runner.system.errors import BadInput, Mismatch, RunnerError

RESERVED_FOLDER = ".release-runner"

# What a key holds: the item's bytes (True), something else (False) or nothing (None).
Holds = bool | None


def in_threads(work: Callable[[MediaObject], None], items: Iterable[MediaObject], threads: int) -> None:
    """Work through the items until one raises or a stop is asked for; then raise that."""
    waiting = deque(items)
    raised: list[BaseException] = []

    def serve() -> None:
        while not raised:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            try:
                stopping.safe_point()
                work(item)
            except BaseException as error:
                raised.append(error)

    workers = [Thread(target=serve, daemon=True) for _ in range(min(threads, len(waiting)))]
    for worker in workers:
        worker.start()
    try:
        for worker in workers:
            worker.join()
    finally:
        waiting.clear()
    if raised:
        # A bug must not hide behind an ordinary error.
        raise min(raised, key=lambda error: isinstance(error, RunnerError))


class FirstSight:
    """What decided how each object is served, such as its headers, when this start first saw it."""

    def __init__(self) -> None:
        self._seen: dict[MediaObject, dict[str, str]] = {}

    def __contains__(self, item: MediaObject) -> bool:
        return item in self._seen

    def forget(self, item: MediaObject) -> None:
        self._seen.pop(item, None)

    def change(self, item: MediaObject, now: dict[str, str]) -> str:
        """How `now` differs from the first sight, or "" if it does not."""
        first = self._seen.setdefault(item, now)
        return "; ".join(
            f"{name} was {first.get(name, 'not set')}, and is {now.get(name, 'not set')}"
            for name in sorted({*first, *now})
            if first.get(name) != now.get(name)
        )


def survey_of(
    objects: Sequence[MediaObject], holds: dict[MediaObject, Holds], changes: dict[MediaObject, str]
) -> Survey:
    survey = Survey(changed={item.key: how for item, how in changes.items() if how and holds[item]})
    lists = {True: survey.present, None: survey.missing, False: survey.conflicting}
    for item in objects:
        lists[holds[item] and not changes.get(item)].append(item)
    return survey


def sealed_chunks(item: MediaObject, source: Path) -> Iterator[bytes]:
    """The file's bytes. The last chunk comes only after the whole has proved to be what was sealed."""
    held, size = b"", 0
    for chunk in files.read_sealed(source, item.sha256):
        size += len(chunk)
        if size > item.size:
            raise files.changed_since_seal(source)
        if held:
            stopping.safe_point()
            yield held
        held = chunk
    yield held


def are_bytes_of(item: MediaObject, read: Callable[[int], bytes]) -> bool:
    digest = hashlib.sha256()
    while chunk := read(files.CHUNK):
        digest.update(chunk)
        stopping.safe_point()
    return digest.hexdigest() == item.sha256


def conflict(item: MediaObject, store: str) -> Mismatch:
    return Mismatch(
        f"{store} holds something else under {text.one_line(item.key)}, and objects are never replaced",
        'rename the file, or set keys = "content" under [media]; then seal again',
    )


def refuse_keys(keys: Sequence[str], fault: str) -> list[RunnerError]:
    if not keys:
        return []
    return [BadInput(f"media {fault}: {text.some(keys)}", "rename those files, then seal again")]


def check_keys(objects: Sequence[MediaObject]) -> list[RunnerError]:
    reserved = [item.key for item in objects if item.key.split("/")[0] == RESERVED_FOLDER]
    return [
        *refuse_keys(reserved, f"keys lie under {RESERVED_FOLDER}/, which the runner keeps for itself"),
        *refuse_keys([item.key for item in objects if not is_plain(item.key)], "keys are not plain paths"),
    ]


def is_plain(key: str) -> bool:
    return not {"", ".", ".."} & set(key.split("/"))
