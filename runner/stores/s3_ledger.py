"""A site's documents and its locks in S3, R2 or a service like them, by conditional writes.

A bucket cannot tell that a runner has died, so a lock is a lease: an object that its holder keeps rewriting.
Its age is read from the service's own clock.
"""

import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property, partial
from typing import NamedTuple
from urllib.parse import quote

from runner.release.settings.stores import S3
from runner.stores.ledgers import DocumentChange, LocksAndReserve, checked_key
from runner.stores.s3 import is_r2
from runner.stores.s3_client import Answered, S3Client, body_of
from runner.system import console, stopping, text
from runner.system.errors import Refused, RunnerError
from runner.system.locks import held_by_another
from runner.system.retry import retrying

LEASE_SECONDS = 30
RENEWAL_SECONDS = 5.0
_POLL_SECONDS = 0.5
_TIMEOUT_SECONDS = 10


class _Object(NamedTuple):
    content: bytes
    etag: str
    age: float  # seconds


class _Folder:
    """The site's keys in the bucket. Each request is sent once."""

    def __init__(self, store: str, endpoint: str | None, site: str) -> None:
        self.url = f"{store}/{quote(site, safe='')}"
        self._bucket, _, self._prefix = self.url.removeprefix(S3).partition("/")
        self._endpoint, self._honours_conditions = endpoint, False

    @cached_property
    def _client(self) -> S3Client:
        region = "auto" if is_r2(self._endpoint) else None
        return S3Client(self._bucket, self._endpoint, region, _TIMEOUT_SECONDS)

    def get(self, key: str) -> _Object | None:
        try:
            _, headers, content = self._client.send("GET", f"{self._prefix}/{key}")
        except Answered as answer:
            if answer.code == "NoSuchKey":  # a missing bucket is no empty ledger
                return None
            raise
        age = parsedate_to_datetime(headers["date"]) - parsedate_to_datetime(headers["last-modified"])
        return _Object(content, headers["etag"], age.total_seconds())

    def put(self, key: str, content: bytes, condition: dict[str, str] | None = None) -> bool:
        """False if the condition does not hold."""
        try:
            self._client.send("PUT", f"{self._prefix}/{key}", headers=condition, body=body_of(content))
        except Answered as answer:
            if condition and (answer.status == 412 or answer.code == "NoSuchKey"):
                return False
            raise
        return True

    def replace(self, key: str, content: bytes, seen: _Object | None) -> bool:
        """False if the key no longer holds what was seen."""
        if not self._honours_conditions and self.put(".probe", b"", {"If-Match": f'"{"0" * 32}"'}):
            raise self._unfit("ignores conditional writes")
        self._honours_conditions = True
        if self.put(key, content, {"If-Match": seen.etag} if seen else {"If-None-Match": "*"}):
            return True
        # Callers try again after False, which with such a service would never end.
        if seen and (now := self.get(key)) and now.etag == seen.etag:
            raise self._unfit("refuses a conditional write whose condition holds")
        return False

    def _unfit(self, fault: str) -> Refused:
        return Refused(
            f"{self.url} {fault}, so it cannot keep two runners apart",
            "keep the ledger in R2, S3 or PostgreSQL",
        )

    def delete(self, key: str) -> None:
        self._client.send("DELETE", f"{self._prefix}/{key}")


class _Lease:
    """The object has its holder on the first line, or nothing. The second line makes each write differ."""

    def __init__(self, folder: _Folder, key: str) -> None:
        self._folder, self._key = folder, key
        self._me = f"process {os.getpid()} on {socket.gethostname()} ({secrets.token_hex(4)})"
        self._writing = threading.Lock()
        self._ended: threading.Event | None = None  # None unless the lease is being renewed

    def take(self) -> None:
        with self._writing:
            while True:
                seen, rival = self._watch()
                if rival:
                    raise held_by_another(
                        f"{text.one_line(rival)[:200]} holds {self._folder.url}/{self._key}"
                    )
                is_mine = seen and _holder(seen) == self._me and seen.age < LEASE_SECONDS / 2
                if is_mine or retrying(partial(self._write, self._me, seen)):
                    break
            if not self._ended:
                self._ended = threading.Event()
                threading.Thread(target=self._keep_renewing, args=[self._ended], daemon=True).start()

    def is_held_by_another(self) -> bool:
        return bool(self._watch()[1])

    def release(self) -> None:
        if self._ended:
            self._ended.set()
            self._ended = None
            with self._writing, suppress(RunnerError):  # it runs out by itself
                # R2 takes one write a second to a key.
                retrying(partial(self._rewrite_if_mine, ""), attempts=4)

    def _watch(self) -> tuple[_Object | None, str]:
        """The lease, and its holder if that is another runner and alive. That shows by its next renewal."""
        first = seen = retrying(partial(self._folder.get, self._key))
        speaks_at = time.monotonic() + RENEWAL_SECONDS
        while seen and first and _holder(seen) not in ("", self._me) and seen.age <= LEASE_SECONDS:
            if seen.etag != first.etag:
                return seen, _holder(seen)
            if time.monotonic() > speaks_at:
                speaks_at += LEASE_SECONDS
                console.warn(
                    f"waiting up to {LEASE_SECONDS} s for the lock of a runner that seems to have died"
                )
            stopping.sleep(_POLL_SECONDS)
            seen = retrying(partial(self._folder.get, self._key))
        return seen, ""

    def _keep_renewing(self, ended: threading.Event) -> None:
        while not ended.wait(RENEWAL_SECONDS):
            with self._writing, suppress(RunnerError):  # `take` finds out if it was lost
                if not ended.is_set():
                    self._rewrite_if_mine(self._me)

    def _rewrite_if_mine(self, holder: str) -> None:
        if (seen := self._folder.get(self._key)) and _holder(seen) == self._me:
            self._write(holder, seen)

    def _write(self, holder: str, seen: _Object | None) -> bool:
        return self._folder.replace(self._key, f"{holder}\n{secrets.token_hex(8)}\n".encode(), seen)


def _holder(lease: _Object) -> str:
    return lease.content.decode(errors="replace").partition("\n")[0]


class BucketLedger(LocksAndReserve):
    excludes_other_hosts = True

    def __init__(self, store: str, endpoint: str | None, site: str) -> None:
        self._folder = _Folder(store, endpoint, site)
        super().__init__(_Lease(self._folder, "site.lock"), _Lease(self._folder, "preview.lock"), None)

    def read(self, key: str) -> bytes | None:
        found = retrying(partial(self._folder.get, checked_key(key)))
        return found.content if found else None

    def write(self, key: str, document: bytes) -> None:
        retrying(partial(self._folder.put, checked_key(key), document))

    def update(self, key: str, change: DocumentChange) -> bytes:
        def attempt() -> bytes:
            while True:
                seen = self._folder.get(checked_key(key))
                document = change(seen.content if seen else None)
                if self._folder.replace(key, document, seen):
                    return document

        return retrying(attempt)

    def delete(self, key: str) -> None:
        retrying(partial(self._folder.delete, checked_key(key)))
