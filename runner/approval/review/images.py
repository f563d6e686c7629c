"""The new and changed images of a release, as far as they fit into review.html."""

from collections.abc import Iterator
from itertools import islice

from runner.approval.review.files import renamed_bundles
from runner.approval.review.workers import Blocks
from runner.release.changes.comparison import WITHHELD
from runner.release.changes.pictures import Pair, Picture
from runner.release.difference import Difference
from runner.release.files.content_types import content_type
from runner.release.files.file_reader import FileReader
from runner.release.release import Tree
from runner.system.text import size

_MOST_IMAGES = 12
_LARGEST_IMAGE, _ROOM = 1_000_000, 3_000_000


def changed_images(
    difference: Difference, old: Tree, read_old: FileReader, new: Tree, read_new: FileReader, blocks: Blocks
) -> list[Pair]:
    room = _ROOM

    def picture(name: str, tree: Tree, read: FileReader) -> Picture | str:
        nonlocal room
        if name not in tree:
            return "none"
        if tree[name].size > min(room, _LARGEST_IMAGE):
            return f"{size(tree[name].size)}: too large for this page"
        if (data := dict(read([name])).get(name)) is None:
            return "could not be read"
        if blocks(data.decode("latin-1")):
            return WITHHELD
        room -= len(data)
        return Picture.of(content_type(name), data)

    return [
        Pair(now or was, picture(was, old, read_old), picture(now, new, read_new))
        for was, now in islice(_images(difference), _MOST_IMAGES)
    ]


def _images(difference: Difference) -> Iterator[tuple[str, str]]:
    """The old and the new name of each, the replaced ones first."""
    renamed = renamed_bundles(difference)
    arrived = set(renamed.values())
    pairs = [
        *((name, name) for name in difference.changed),
        *renamed.items(),
        *(("", name) for name in difference.new if name not in arrived),
    ]
    return (pair for pair in pairs if content_type(pair[1]).startswith("image/"))
