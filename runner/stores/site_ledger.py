"""A site's ledger, and the documents beside it that any host needs to finish or undo a release."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from runner.machine.ledger import Ledger
from runner.machine.undone import FollowedChange
from runner.release.deployment import Deployment
from runner.release.release import MediaObject, Release, canonical, canonical_with, digest
from runner.stores.ledger_formats import LEDGER
from runner.stores.protocols import LedgerStore
from runner.system import console, formats
from runner.system.errors import Mismatch, RunnerError, Transient
from runner.system.formats import reading

_LEDGER_KEY = "site"
NO_TERMS: dict[str, Any] = {"deployment": None, "keep": [], "excused": [], "settings": {}}


class SiteLedger:
    def __init__(self, store: LedgerStore, rebuild_command: str) -> None:
        self.store = store
        self._remedy = f"rebuild it from the target, which opens no gate: {rebuild_command}"
        # By the stored bytes. A run asks for the base's and its own many times.
        self._parsed_manifest = lru_cache(maxsize=2)(_manifest_in)
        self._own_manifest: tuple[bytes, Release] | None = None  # as this process stored it
        # Set while the ledger cannot be read. A move is then checked by the documents that were seen before.
        self.fault: RunnerError | None = None
        self._seen: dict[str, bytes | None] = {}

    @property
    def is_down(self) -> bool:
        """The store has outlasted its retries once, so asking it again would only hold up a rollback."""
        return isinstance(self.fault, Transient)

    def read(self) -> Ledger:
        return self._parsed(self.store.read(_LEDGER_KEY))

    def write(self, ledger: Ledger, *, over: Ledger) -> bool:
        """False if the stored ledger is no longer `over`, and so was left alone."""
        document = LEDGER.to_bytes(ledger)

        def if_unchanged(data: bytes | None) -> bytes:
            # After a lost reply the store offers this very document again, and it stays.
            return document if self._parsed(data).changes == over.changes else data or b""

        if (stored := self.read().changes) != over.changes:
            return stored == ledger.changes  # an earlier attempt has landed, though its reply was lost
        return self.store.update(_LEDGER_KEY, if_unchanged) == document

    def replace_damaged(self, ledger: Ledger) -> None:
        """Whatever was there is kept under another name."""
        if old := self.store.read(_LEDGER_KEY):
            self.store.write(f"damaged-{ledger.identity}", old)
        self.store.update(_LEDGER_KEY, lambda _: LEDGER.to_bytes(ledger))

    def manifest(self, release_id: str) -> Release | None:
        """What the release ships. None if that was never stored, or is damaged."""
        key = f"manifest-{release_id}"
        data = self._fetch(key)
        if self._own_manifest and self._own_manifest[0] == data:
            return self._own_manifest[1]
        return self._parsed_manifest(key, data)

    def keep_manifest(self, release: Release) -> None:
        """`has_states` tells it from one that was stored beside version 1 of the ledger."""
        stored = self._keep(f"manifest-{release.id}", release.to_bytes(), has_states=True)
        self._own_manifest = stored, release

    def was_deployed_before_states(self, release_id: str) -> bool:
        document = self._read(f"manifest-{release_id}")
        return document is not None and "has_states" not in document

    def approved_sweep(self, release_id: str) -> dict[str, Any]:
        """What HOLD-3 showed: the deployment, the evidence, the URLs to keep, and what it excused."""
        return dict((self._read(f"approved-{release_id}") or {"content": NO_TERMS})["content"])

    def keep_approved_sweep(self, release_id: str, approved: dict[str, Any]) -> None:
        self._keep(f"approved-{release_id}", canonical(approved))

    def responses(self, base: Deployment) -> dict[str, Any] | None:
        """Recorded from live, for a base that has no manifest."""
        document = self._read(_responses_key(base))
        return document and dict(document["content"])

    def keep_responses(self, base: Deployment, responses: dict[str, Any]) -> None:
        self._keep(_responses_key(base), canonical(responses))

    def changes(self, release_id: str) -> list[FollowedChange] | None:
        document = self._read(f"changes-{release_id}")
        return None if document is None else [FollowedChange(*one) for one in document["content"]["changes"]]

    def keep_changes(self, release_id: str, changes: Iterable[FollowedChange]) -> None:
        self._keep(f"changes-{release_id}", canonical({"changes": list(changes)}))

    def draft_objects(self) -> dict[str, MediaObject]:
        """By key: the objects that were uploaded for this site, and are not known to have been live."""
        document = self._read("draft-objects") or {"content": {}}
        return {key: MediaObject(*item) for key, item in document["content"].items()}

    def keep_draft_objects(self, drafts: dict[str, MediaObject]) -> None:
        self._keep("draft-objects", canonical(drafts))

    def forget(self, release_id: str) -> None:
        if all(one.release != release_id for one in self.read().undone):
            self.store.delete(f"changes-{release_id}")
        for kind in ("manifest", "approved", "deploying"):  # version 1 wrote the last
            self.store.delete(f"{kind}-{release_id}")

    def _parsed(self, data: bytes | None) -> Ledger:
        if data is None:
            return Ledger()
        place = "the site's ledger"
        with reading(place, self._remedy):
            if not data.strip(b"\0"):
                raise ValueError("it is empty, as after a power cut")
        return LEDGER.from_bytes(data, place, self._remedy)

    def _read(self, key: str) -> dict[str, Any] | None:
        return _document_in(key, self._fetch(key))

    def _fetch(self, key: str) -> bytes | None:
        try:
            if not self.is_down and ((data := self.store.read(key)) or not self.fault):
                self._seen[key] = data
        except RunnerError as error:
            if not (self.fault or (isinstance(error, Transient) and key in self._seen)):
                raise
        return self._seen.get(key)

    def _keep(self, key: str, content: bytes, **more: object) -> bytes:
        data = zlib.compress(canonical_with(formats.LEDGER_DOCUMENT.stamp(more), content=content), level=1)
        if self.store.read(key) != data:
            self.store.write(key, data)
        self._seen[key] = data
        return data


def _document_in(key: str, data: bytes | None) -> dict[str, Any] | None:
    """A damaged document counts as absent: each can be written again, or done without."""
    place = f"the ledger's document {key}"
    with _doing_without(place):
        if data is not None:
            document = formats.LEDGER_DOCUMENT.parse(zlib.decompress(data), place)
            return {**document, "content": dict(document["content"])}
    return None


def _manifest_in(key: str, data: bytes | None) -> Release | None:
    with _doing_without(f"the ledger's document {key}"):
        if document := _document_in(key, data):
            return Release.from_json(document["content"])
    return None


@contextmanager
def _doing_without(place: str) -> Iterator[None]:
    try:
        with reading(place, ""):
            yield
    except Mismatch as error:
        console.warn(f"{error.cause}. The runner goes on without it.")


def _responses_key(base: Deployment) -> str:
    return f"responses-{digest(base.id)[:24]}"
