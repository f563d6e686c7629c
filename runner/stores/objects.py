"""What the object stores share, and the upload of many objects into any of them."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock, Thread
from typing import TypeVar

from runner.release.release import MediaObject
from runner.stores.protocols import ObjectStore, ObjectSurvey, Put
from runner.system import console, files, stopping, text
from runner.system.errors import BadInput, Mismatch, RunnerError, Stopped

T = TypeVar("T")
RESERVED_FOLDER = ".release-runner"

# What a key holds: the item's bytes (True), something else (False) or nothing (None).
KeyContent = bool | None


def in_threads(work: Callable[[T], None], items: Iterable[T], threads: int) -> None:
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
    objects: Sequence[MediaObject], holds: dict[MediaObject, KeyContent], changes: dict[MediaObject, str]
) -> ObjectSurvey:
    survey = ObjectSurvey(changed={item.key: how for item, how in changes.items() if how and holds[item]})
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


@dataclass
class Uploaded:
    """Objects that a stop or an error kept from finishing or starting are in no count."""

    uploaded: int = 0
    skipped: int = 0
    failed: int = 0
    errors: list[RunnerError] = field(default_factory=list)
    # The keys whose write had to be settled by reading, and whether each held the runner's own write.
    settled: dict[str, bool] = field(default_factory=dict, compare=False)


def upload(store: ObjectStore, objects: Sequence[MediaObject], media_dir: Path, concurrency: int) -> Uploaded:
    """Put each object. After an error or a stop, those under way end and no more start."""
    result, counting = Uploaded(), Lock()

    def put(item: MediaObject) -> None:
        try:
            outcome = store.put(item, media_dir / item.path)
        except Stopped:
            raise
        except RunnerError as error:
            with counting:
                result.failed += 1
                result.errors.append(error)
            raise
        created = outcome in (Put.CREATED, Put.RECOVERED)
        with counting:
            if outcome != Put.CREATED:
                result.settled[item.key] = outcome != Put.FOUND_FOREIGN
            result.uploaded += created
            result.skipped += not created
        advance(1)

    with console.progress("upload", len(objects)) as advance:
        try:
            if objects:
                store.honours_create_only()  # if it does, no key needs a look before its write
            in_threads(put, objects, concurrency)
        except RunnerError as error:
            if error not in result.errors:
                result.errors.append(error)
    return result
