"""The files other than pages: what is new, changed, dropped, or only renamed by a bundler."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable

from runner.release.difference import Difference
from runner.release.files.content_types import is_page
from runner.release.files.hashed_names import is_hashed_asset, without_hash

_CODE = (".js", ".mjs", ".cjs", ".css")
_FILE_NAME = re.compile(r"[\w.~-]++")


def is_code(name: str) -> bool:
    return name.lower().endswith(_CODE)


def renamed_bundles(site: Difference) -> dict[str, str]:
    """The new name of each dropped file whose name differs from a new one's only by its hash."""
    found: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate((site.dropped, site.new)):
        for name in filter(is_hashed_asset, names):
            found[without_hash(name)][side].append(name)
    return {olds[0]: news[0] for olds, news in found.values() if len(olds) == len(news) == 1}


def renaming(bundles: dict[str, str]) -> Callable[[str], str]:
    """Puts the bundles' new names into an old text, so that only its other edits remain."""
    names = {posixpath.basename(old): posixpath.basename(new) for old, new in bundles.items()}
    return lambda text: _FILE_NAME.sub(lambda found: names.get(found[0], found[0]), text) if names else text


def listing(site: Difference, media: Difference, bundles: dict[str, str]) -> dict[str, list[str]]:
    renamed = {*bundles, *bundles.values()}
    lists = {"Rebuilt bundles": sorted(bundles.values())}
    for noun, difference in (("files", site), ("media", media)):
        for how, names in difference._asdict().items():
            lists[f"{how.capitalize()} {noun}"] = [
                name for name in names if noun == "media" or not (is_page(name) or name in renamed)
            ]
    return {label: names for label, names in lists.items() if names}
