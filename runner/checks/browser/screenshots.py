"""Screenshots of live and of the candidate. They are for people, and are no part of the hashed evidence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from runner.system.files import write_atomic
from runner.system.formats import Record

_FOLDER, _INDEX = "screenshots", "index.json"


@dataclass
class _Index:
    release: str
    pages: list[str]


_RECORD = Record(_Index)


class Screenshots(NamedTuple):
    path: str  # of the page, percent-encoded
    live: bytes | None  # JPEG; None if live has no such page
    candidate: bytes | None


def keep_screenshots(state: Path, release_id: str, pages: Sequence[Screenshots]) -> None:
    folder = state / _FOLDER
    if folder.is_symlink():  # approvers can write to the state folder
        folder.unlink()
    for old in folder.glob("*.jpg"):
        if re.fullmatch(r"\d+-(live|candidate)", old.stem):
            old.unlink()
    for number, page in enumerate(pages, 1):
        for side, image in (("live", page.live), ("candidate", page.candidate)):
            if image:
                write_atomic(folder / f"{number}-{side}.jpg", image)
    index = _Index(release_id, [page.path for page in pages])
    write_atomic(folder / _INDEX, _RECORD.to_bytes(index))


def read_screenshots(state: Path, release_id: str) -> list[Screenshots]:
    """Those of this release, or none."""
    folder = state / _FOLDER

    def image(name: str) -> bytes | None:
        return (folder / name).read_bytes() if (folder / name).exists() else None

    index = _RECORD.read_or_none(folder / _INDEX)
    if index is None or index.release != release_id:
        return []
    try:
        return [
            Screenshots(path, image(f"{number}-live.jpg"), image(f"{number}-candidate.jpg"))
            for number, path in enumerate(index.pages, 1)
        ]
    except OSError:
        return []
