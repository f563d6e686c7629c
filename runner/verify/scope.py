"""`scope = "changed"`: which checks a sweep may leave out, and the evidence that says so."""

import hashlib
import heapq
from collections.abc import Iterable, Iterator

from runner.model.hashed_names import is_hashed_asset
from runner.model.release import Release, digest
from runner.model.routing import encode_path
from runner.model.text import count
from runner.verify.expectations import Expectations
from runner.verify.findings import Check, Kind

SAMPLE_FILES = 200
_PREBUILT_ROUTES = "config.json"


def why_whole(base: Release | None, release: Release) -> str:
    """Why the files that did not change might still answer otherwise; empty if nothing says so."""
    if base is None:
        return "this is the first release, or release-runner did not release the base"
    if base.headers != release.headers:
        return "the header rules changed"
    old_routes, routes = (
        (one.mappings, one.rules, one.serving, one.serving.prebuilt and one.site.get(_PREBUILT_ROUTES))
        for one in (base, release)
    )
    return "the routing changed" if old_routes != routes else ""


class ChangedScope:
    """Every file that changed or that a changed page loads, and a sample that the release ID picks."""

    def __init__(self, base: Expectations, expectations: Expectations, loaded: Iterable[str]) -> None:
        """`loaded` names site files, and media by their URLs."""
        self._base, self._expectations = base, expectations
        release, loaded = expectations.release, set(loaded)
        old_media = set(base.release.media)
        pages = [
            name
            for path, name in expectations.pages.items()
            if base.file_at(path) == release.site[name] and name not in loaded
        ]
        media = [item.path for item in release.media if item in old_media and item.url not in loaded]
        self.left_out = {Kind.PAGE: _unsampled(pages, release.id), Kind.MEDIA: _unsampled(media, release.id)}

    def takes(self, check: Check) -> bool:
        return check.name not in self.left_out.get(check.kind, ())

    def dropped(self) -> Iterator[Check]:
        """Assets with hashed names may be kept on purpose, and a URL may give the same bytes another way."""
        for path, name in self._base.pages.items():
            if path not in self._expectations.pages and not is_hashed_asset(name):
                file, target = self._base.release.site[name], encode_path(path)
                now = self._expectations.release.site.get(self._expectations.answer(target).file or "")
                if file != now and file not in self._expectations.files_near(path):
                    yield Check(Kind.DROPPED, target, name, file)

    def evidence(self) -> list[str]:
        lines = [
            "Scope: what changed, what the changed pages load, every redirect, rule and listed URL,"
            f" and up to {SAMPLE_FILES} other files of each kind that the release ID picks"
        ]
        lines += [
            f"Left out, since the base has the same bytes at the same URL: {count(len(names), kind)},"
            f" digest {digest(sorted(names))[:16]}"
            for kind, names in self.left_out.items()
            if names
        ]
        return lines if len(lines) > 1 else [*lines, "Left out: nothing"]


def _unsampled(names: list[str], release_id: str) -> set[str]:
    """Sorted by a hash, since Python may change how `random` draws from a seed."""

    def rank(name: str) -> bytes:
        return hashlib.sha256(f"{release_id}{name}".encode(errors="replace")).digest()

    return set(names) - set(heapq.nsmallest(SAMPLE_FILES, names, key=rank))
