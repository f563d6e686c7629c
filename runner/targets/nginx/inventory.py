"""What a deployment must know of each file beyond its bytes: its time, and whether it is UTF-8.

nginx makes ETag and Last-Modified from a file's time, in whole seconds, and its size. So other bytes at a
path must get another time, and the same bytes must keep theirs. Each time is the real moment at which
those bytes were first deployed at that path. A time made up from the hash would need no history, but
browsers cache a page for a tenth of its apparent age.

The inventory is taken once and kept with the deployment, so that every server gets the same times.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

from runner.release.files.content_types import needs_charset
from runner.release.release import File, Tree, canonical
from runner.system.parallel import map_batches
from runner.system.text import is_utf_8

FORMAT = 1
# A time further ahead than this was not given by the runner, and must not push new files after it.
_LONGEST_LEAD_SECONDS = 3600


class Entry(NamedTuple):
    sha256: str
    size: int
    time: int
    is_utf_8: bool | None = None  # None: it is not text, or nobody has looked


Inventory: TypeAlias = dict[str, Entry]


def take_inventory(
    tree: Tree, read: Callable[[str], Iterable[bytes]], earlier: Sequence[Inventory], now: float
) -> Inventory:
    """`earlier` has that of live, then the newest one. `read` gives a file's bytes."""
    used = {entry.time for inventory in earlier for entry in inventory.values()}
    fresh = max([int(now), *(time + 1 for time in used if time < now + _LONGEST_LEAD_SECONDS)])
    while fresh in used:
        fresh += 1

    def entry_of(path: str, file: File) -> Entry:
        before = [inventory[path] for inventory in earlier if path in inventory]
        # Never reuse a time that other bytes had at this path, as in an adopted or an older deployment.
        of_other_bytes = {entry.time for entry in before if entry.sha256 != file.sha256}
        return next((entry for entry in before if entry.time not in of_other_bytes), Entry(*file, fresh))

    inventory = {path: entry_of(path, file) for path, file in tree.items()}
    unread = [path for path, entry in inventory.items() if entry.is_utf_8 is None and needs_charset(path)]
    verdicts = map_batches(
        lambda paths: [is_utf_8(read(path)) for path in paths], unread, label="Reading text"
    )
    for path, verdict in zip(unread, chain.from_iterable(verdicts), strict=True):
        inventory[path] = inventory[path]._replace(is_utf_8=verdict)
    return inventory


def tree_of(inventory: Inventory) -> Tree:
    return {path: File(entry.sha256, entry.size) for path, entry in inventory.items()}


def packed(inventory: Inventory) -> bytes:
    return zlib.compress(canonical({"format": FORMAT, "files": inventory}), 1)


def unpacked(data: bytes) -> Inventory | None:
    """None if it is damaged or of another format. `Trees.inventory` can then read the files themselves."""
    try:
        document = json.loads(zlib.decompress(data))
        files = document["files"].items()
        return {path: Entry(*entry) for path, entry in files} if document["format"] == FORMAT else None
    except (zlib.error, ValueError, LookupError, TypeError, AttributeError):
        return None
