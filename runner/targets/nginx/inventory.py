"""What a deployment must know of each file beyond its bytes: its time, and whether it is UTF-8.

nginx makes ETag and Last-Modified from a file's time, in whole seconds, and its size. So other bytes at a
path must get another time, and the same bytes must keep theirs. Each time is the real moment at which
those bytes were first deployed at that path. A time made up from the hash would need no history, but
browsers cache a page for a tenth of its apparent age.

The inventory is taken once and kept with the deployment, so that every server gets the same times.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from runner.release.files.content_types import needs_charset
from runner.release.release import File, Release, Tree, canonical, differing
from runner.release.routing.router import Router
from runner.release.routing.rules import GROUP
from runner.system import formats
from runner.system.parallel import map_batches
from runner.system.text import is_utf_8

# A time further ahead than this was not given by the runner, and must not push new files after it.
_LONGEST_LEAD_SECONDS = 3600


class InventoryEntry(NamedTuple):
    sha256: str
    size: int
    time: int
    is_utf_8: bool | None = None  # None: it is not text, or nobody has looked


Inventory: TypeAlias = dict[str, InventoryEntry]


def take_inventory(
    tree: Tree, read: Callable[[str], Iterable[bytes]], earlier: Sequence[Inventory], now: float
) -> Inventory:
    """`earlier` has that of live, then the newest one. `read` gives a file's bytes."""
    used = {entry.time for inventory in earlier for entry in inventory.values()}
    fresh = max([int(now), *(time + 1 for time in used if time < now + _LONGEST_LEAD_SECONDS)])
    while fresh in used:
        fresh += 1

    def entry_of(path: str, file: File) -> InventoryEntry:
        before = [inventory[path] for inventory in earlier if path in inventory]
        # Never reuse a time that other bytes had at this path, as in an adopted or an older deployment.
        of_other_bytes = {entry.time for entry in before if entry.sha256 != file.sha256}
        return next(
            (entry for entry in before if entry.time not in of_other_bytes), InventoryEntry(*file, fresh)
        )

    # Nearly every file has the same entry in each of them, and keeps it.
    settled = dict(earlier[0]) if earlier else {}
    for path in chain.from_iterable(differing(earlier[0], other) for other in earlier[1:]):
        settled.pop(path, None)
    inventory = {
        path: entry if (entry := settled.get(path)) and entry.sha256 == file.sha256 else entry_of(path, file)
        for path, file in tree.items()
    }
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
    return zlib.compress(canonical(formats.NGINX_INVENTORY.stamp({"files": inventory})), 1)


def unpacked(data: bytes) -> Inventory | None:
    """None if it is damaged or newer. The files themselves can then be read."""
    with formats.if_readable():
        document = formats.NGINX_INVENTORY.parse(zlib.decompress(data), "a deployment's inventory")
        return {path: InventoryEntry(*entry) for path, entry in document["files"].items()}
    return None


def without_etag_collisions(
    release: Release, earlier: Sequence[tuple[Release | None, Inventory]]
) -> list[Inventory]:
    """The earlier inventories, less each file that could be taken for the one whose URL it takes over.

    When `/latest/* /v1/:splat 200` becomes `/v2/:splat`, a URL passes from one file to another. If both were
    deployed together and have one size, nginx gives them one ETag, and visitors would keep the old page.
    """
    replaced: dict[tuple[int, int], set[str]] = defaultdict(set)
    rewrite_targets = _rewrite_targets(release)
    for before, inventory in earlier if rewrite_targets else ():
        has_moved = before is None or _rewriting(before) != _rewriting(release)
        for name, entry in inventory.items():
            if has_moved or name not in release.site:
                replaced[entry.size, entry.time].add(entry.sha256)
    return [
        {
            name: entry
            for name, entry in inventory.items()
            if not (
                name in rewrite_targets and replaced.get((entry.size, entry.time), set()) - {entry.sha256}
            )
        }
        for _, inventory in earlier
    ]


def _rewriting(release: Release) -> object:
    return release.serving.fallback, [rule for rule in release.rules if rule.status == 200]


def _rewrite_targets(release: Release) -> set[str]:
    """The files that may answer with status 200 for a path other than their own."""
    router, base = Router(release), release.serving.base
    targets = {rule.target for rule in release.rules if rule.status == 200}
    starts = tuple(
        unquote(GROUP.split(each)[0])[len(base) :].lstrip("/") for each in targets if GROUP.search(each)
    )
    named = {release.serving.fallback, *map(router.page_for, targets)}
    return {name for name in release.site if name in named or name.startswith(starts)}
