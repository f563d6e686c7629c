"""The format of the audit log, and where the files that it names are kept."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from runner.release.release import canonical, digest
from runner.system import formats
from runner.system.files import read_if_present

LOG = "audit.jsonl"
HEAD = "audit.head"
PENDING = ".pending-"
# Kept files that grow with the site, and so may expire.
BULKY = ("plan.json", "review.diff", "sweep.json")
KEPT_NAME = re.compile(r"[^.].*\.[0-9a-f]{16}(\.\w+)?")

Event = dict[str, Any]
_SHAPE = {"format": int, "seq": int, "time": str, "event": str, "release": str, "previous": str, "hash": str}
OWN_FIELDS = frozenset({*_SHAPE, "files"})


class Head(NamedTuple):
    seq: int = 0
    hash: str = ""


class Line(NamedTuple):
    number: int
    raw: bytes
    event: Event | None

    @property
    def is_torn(self) -> bool:
        """Only a write that was cut short leaves part of a line at the end."""
        return self.event is None and not self.raw.endswith(b"\n")


def head_of(event: Event | None) -> Head:
    return Head(event["seq"], event["hash"]) if event else Head()


def hash_of(event: Event) -> str:
    return digest({key: value for key, value in event.items() if key != "hash"})


def encode(event: Event) -> bytes:
    return canonical(event) + b"\n"


def decode(raw: bytes, log: Path) -> Event | None:
    """The event on a line, or None if there is none."""
    event = _json_object(raw)
    if formats.AUDIT_LOG.is_newer(event.get("format")) and _is_whole(event):
        formats.AUDIT_LOG.check(event["format"], log)
    files = event.get("files")
    if not isinstance(files, dict) or not all(isinstance(sha256, str) for sha256 in files.values()):
        return None
    return event if all(isinstance(event.get(key), kind) for key, kind in _SHAPE.items()) else None


def _is_whole(event: Event) -> bool:
    # An event of ours whose format number was edited is damage, not a newer format.
    return event.get("hash") != hash_of({**event, "format": formats.AUDIT_LOG.version})


def _json_object(raw: bytes) -> dict[str, Any]:
    try:
        value = json.loads(raw)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def read_lines(folder: Path) -> Iterator[Line]:
    try:
        file = (folder / LOG).open("rb")
    except FileNotFoundError:
        return
    with file:
        for number, raw in enumerate(file, 1):
            yield Line(number, raw, decode(raw, folder / LOG))
            if not raw.endswith(b"\n"):
                return  # a runner may be writing the rest at this moment


def noted_head(folder: Path) -> Head:
    """The head as noted beside the log. It may lag behind the log, and never leads it."""
    noted = _json_object(read_if_present(folder / HEAD) or b"")
    is_sound = isinstance(noted.get("seq"), int) and isinstance(noted.get("hash"), str)
    return head_of(noted if is_sound else None)


def is_cut(last: Head, noted: Head, *, torn: bool) -> bool:
    """Whether the log once went further than it does. A torn line stands for one event."""
    return noted.seq > last.seq + torn or (noted.seq == last.seq and noted != last)


def kept_path(folder: Path, release: str, name: str, sha256: str) -> Path:
    """Always inside `folder`, whatever a log says."""
    plain = Path(re.sub(r"[^\w.-]|^\.|^$", "_", name, flags=re.ASCII)[-100:])
    suffix = plain.suffix if plain.suffix[1:].isalnum() else ""
    file_name = f"{plain.name.removesuffix(suffix)}.{_word(sha256)[:16]}{suffix}"
    return folder / "releases" / (_word(release) or "unsealed") / file_name


def pending_path(kept: Path) -> Path:
    """Where a file waits until its event is written, so that no crash leaves a kept file without one."""
    return kept.parents[2] / f"{PENDING}{kept.name}"


def kept_paths(folder: Path, event: Event) -> dict[str, Path]:
    return {name: kept_path(folder, event["release"], name, sha) for name, sha in event["files"].items()}


def read_kept(kept: Path) -> bytes | None:
    # The third look finds a file that a living runner moved between the first two.
    for path in (kept, pending_path(kept), kept):
        if path.is_file() and (data := read_if_present(path)) is not None:
            return data
    return None


def _word(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text, flags=re.ASCII)[:100]
