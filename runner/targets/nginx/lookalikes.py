"""Files that need a new time although their bytes are the same.

When `/latest/* /v1/:splat 200` becomes `/v2/:splat`, a URL passes from one file to another. If both were
deployed together and have one size, nginx gives them one ETag, and visitors would keep the old page.
"""

from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import unquote

from runner.release.release import Release
from runner.release.routing.router import Router
from runner.release.routing.rules import GROUP
from runner.targets.nginx.inventory import Inventory


def without_lookalikes(
    release: Release, earlier: Sequence[tuple[Release | None, Inventory]]
) -> list[Inventory]:
    """The earlier inventories, less each file that could be taken for the one whose URL it takes over."""
    replaced: dict[tuple[int, int], set[str]] = defaultdict(set)
    stand_ins = _stand_ins(release)
    for before, inventory in earlier if stand_ins else ():
        has_moved = before is None or _rewriting(before) != _rewriting(release)
        for name, entry in inventory.items():
            if has_moved or name not in release.site:
                replaced[entry.size, entry.time].add(entry.sha256)
    return [
        {
            name: entry
            for name, entry in inventory.items()
            if not (name in stand_ins and replaced.get((entry.size, entry.time), set()) - {entry.sha256})
        }
        for _, inventory in earlier
    ]


def _rewriting(release: Release) -> object:
    return release.serving.fallback, [rule for rule in release.rules if rule.status == 200]


def _stand_ins(release: Release) -> set[str]:
    """The files that may answer with status 200 for a path other than their own."""
    router, base = Router(release), release.serving.base
    targets = {rule.target for rule in release.rules if rule.status == 200}
    starts = tuple(
        unquote(GROUP.split(each)[0])[len(base) :].lstrip("/") for each in targets if GROUP.search(each)
    )
    named = {release.serving.fallback, *map(router.page_for, targets)}
    return {name for name in release.site if name in named or name.startswith(starts)}
