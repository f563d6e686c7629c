"""Objects in S3, R2 or a service like them.

A write is create-only. Whenever its outcome is unknown, or it meets an object, reading settles it.

A listing shows no headers, and asking for each object's would cost twenty times as much. But headers change
only when an object is written anew, so a later survey finds that by the listing's modification time.
"""

import os
import unicodedata
from collections import Counter, deque
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from runner.release.release import MediaObject
from runner.release.settings.stores import S3, MediaConfig
from runner.stores.objects import (
    RESERVED_FOLDER,
    FirstSight,
    KeyContent,
    check_keys,
    conflict,
    in_threads,
    refuse_keys,
    survey_of,
)
from runner.stores.protocols import ObjectSurvey, Put
from runner.system import stopping, text
from runner.system.errors import RunnerError, Transient, collect
from runner.system.retry import retrying

if TYPE_CHECKING:
    from runner.stores.s3_bucket import Bucket, Stored

PROBE_KEY = f"{RESERVED_FOLDER}/create-only-probe"
# A page of a listing costs about as much as asking for this many keys one by one.
KEYS_WORTH_A_PAGE = 100
# A listing's times can be whole seconds, so the headers of the latest writes are read and compared instead.
LATEST_WRITES = 32
_LONGEST_KEY = 1024
_nfc = partial(unicodedata.normalize, "NFC")


def is_r2(endpoint: str | None) -> bool:
    return (urlsplit(endpoint or "").hostname or "").endswith(".r2.cloudflarestorage.com")


def beyond_limits(keys: Sequence[str], prefix: str, on_r2: bool) -> list[RunnerError]:
    long = [key for key in keys if len(os.fsencode(prefix + key)) > _LONGEST_KEY]
    spellings = Counter(map(_nfc, set(keys)))
    twins = [ascii(key) for key in keys if on_r2 and spellings[_nfc(key)] > 1]
    return [
        *refuse_keys(long, "keys exceed 1,024 bytes, the prefix included"),
        *refuse_keys(twins, "keys differ only in Unicode normalisation, so R2 sees one key"),
    ]


class S3Store:
    def __init__(self, media: MediaConfig) -> None:
        self._media = media
        self._name, _, prefix = media.store.removeprefix(S3).partition("/")
        self._prefix = prefix and prefix + "/"
        self._is_r2 = is_r2(media.endpoint)
        self._opening = Lock()
        self._opened: Bucket | None = None
        self._create_only: bool | None = None
        # ETags that are no MD5, but that this process has seen to stand for the item's bytes.
        self._proven: dict[MediaObject, str] = {}
        self._first_times, self._first_headers = FirstSight(), FirstSight()
        self._latest_writes: deque[MediaObject] = deque(maxlen=LATEST_WRITES)

    def describe(self) -> str:
        endpoint = self._media.endpoint
        return text.one_line(f"{self._media.store} at {endpoint}" if endpoint else self._media.store)

    def check(self, objects: Sequence[MediaObject]) -> list[RunnerError]:
        errors = check_keys(objects) + beyond_limits(
            [item.key for item in objects], self._prefix, self._is_r2
        )
        with collect(errors):
            self._bucket()
        return errors

    def survey(self, objects: Sequence[MediaObject]) -> ObjectSurvey:
        listed, is_complete = self._list({self._prefix + item.key for item in objects})
        # R2 lists one spelling of a key, and answers to every other.
        spellings = {_nfc(key) for key in listed}
        holds: dict[MediaObject, KeyContent] = {}
        changes: dict[MediaObject, str] = {}
        latest = set(self._latest_writes)
        for item in objects:
            key = self._prefix + item.key
            if key not in listed:
                if is_complete and _nfc(key) not in spellings:
                    holds[item] = None
            elif item not in latest and item not in self._first_headers:
                changes[item] = self._first_times.change(item, {"the time of writing": listed[key].modified})
                if (verdict := self._judge(item, listed[key])) is not None:
                    holds[item] = verdict

        def read(item: MediaObject) -> None:
            holds[item], stored = retrying(partial(self._read, item))
            if holds[item] and stored and not changes.get(item):
                changes[item] = self._first_headers.change(item, stored.headers or {})

        in_threads(read, [item for item in objects if item not in holds], self._media.concurrency)
        return survey_of(objects, holds, changes)

    def put(self, item: MediaObject, source: Path) -> Put:
        bucket, key = self._bucket(), self._prefix + item.key
        in_parts = bucket.needs_parts(item)
        may_have_landed = False
        self._first_times.forget(item)
        self._first_headers.forget(item)
        self._latest_writes.append(item)

        def attempt() -> Put:
            nonlocal may_have_landed
            must_look = may_have_landed or in_parts or not self._create_only
            if must_look and (found := self._settle(item, may_have_landed)):
                return found
            was_sent_before, may_have_landed = may_have_landed, True
            if self._create(item, source):
                return Put.CREATED
            may_have_landed = was_sent_before
            if found := self._settle(item, was_sent_before):
                return found
            raise Transient(f"{self.describe()}: {text.one_line(item.key)} was taken, and then was gone")

        if not in_parts:
            return retrying(attempt)
        bucket.abort_uploads(key)  # what a crash left
        outcome = retrying(attempt)
        bucket.abort_uploads(key)  # what a lost reply left
        return outcome

    def is_own(self, item: MediaObject) -> bool:
        holds, stored = retrying(partial(self._read, item))
        return bool(holds and stored and stored.reservation == item.reservation)

    def remove(self, item: MediaObject) -> None:
        retrying(partial(self._bucket().delete, self._prefix + item.key))

    def honours_create_only(self) -> bool:
        """Until this has answered True, `put` looks at each key before it writes."""
        if self._create_only is None:
            self._create_only = self._probe()
        return self._create_only

    def _probe(self) -> bool:
        write = partial(self._bucket().create_probe, self._prefix + PROBE_KEY)
        # The first write may be the one that creates the key.
        return not (retrying(write) and retrying(write))

    def _bucket(self) -> "Bucket":
        with self._opening:
            if self._opened is None:
                from runner.stores.s3_bucket import Bucket  # botocore is slow to import

                region = self._media.region or ("auto" if self._is_r2 else None)
                self._opened = Bucket(self._media, self._name, region)
            return self._opened

    def _list(self, keys: set[str]) -> tuple[dict[str, "Stored"], bool]:
        """List the folder of these keys for as long as that pays; also whether it came to the end."""
        if not keys:
            return {}, True
        # Only as far as the name has one spelling.
        shared = takewhile(str.isascii, os.path.commonpath([os.path.dirname(key) for key in keys]).split("/"))
        folder = max("".join(f"{name}/" for name in shared if name), self._prefix, key=len)
        listed: dict[str, Stored] = {}
        token = None
        for _ in range(1 + len(keys) // KEYS_WORTH_A_PAGE):
            stopping.safe_point()
            page, token = retrying(partial(self._bucket().page, folder, token))
            listed.update((key, found) for key, found in page.items() if key in keys or not key.isascii())
            if token is None or keys <= listed.keys():
                return listed, True
        return listed, False

    def _judge(self, item: MediaObject, stored: "Stored") -> bool | None:
        """Whether these are the item's bytes, or None if only reading them can tell."""
        if stored.size not in (item.size, None):
            return False
        return True if stored.etag and stored.etag in (item.md5, self._proven.get(item)) else None

    def _read(self, item: MediaObject) -> tuple[KeyContent, "Stored | None"]:
        bucket, key = self._bucket(), self._prefix + item.key
        if (stored := bucket.head(key)) is None:
            return None, None
        if (verdict := self._judge(item, stored)) is not None:
            return verdict, stored
        if (compared := bucket.compare(key, item)) is None:
            return None, None
        is_same, etag = compared
        if is_same:
            self._proven[item] = etag
        return is_same, stored

    def _settle(self, item: MediaObject, was_sent: bool) -> Put | None:
        """Whose write the key holds, or None if it is free."""
        holds, stored = self._read(item)
        if stored is None:
            return None
        if not holds:
            raise conflict(item, self.describe())
        if stored.reservation != item.reservation:
            return Put.FOUND_FOREIGN
        return Put.RECOVERED if was_sent else Put.FOUND_OWN

    def _create(self, item: MediaObject, source: Path) -> bool:
        etag = self._bucket().create(self._prefix + item.key, item, source)
        if etag is not None and etag != item.md5:
            self._proven[item] = etag
        return etag is not None
