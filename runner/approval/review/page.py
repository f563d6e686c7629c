"""review.html: a comparison, its findings and its pictures in one file that loads and runs nothing."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, islice
from typing import TYPE_CHECKING, NamedTuple

from runner.approval.review.files import renamed_bundles
from runner.release.changes import comparison as kinds
from runner.release.changes.comparison import CRITICAL, WITHHELD, Blocks, Change, Comparison
from runner.release.changes.comparison_summary import alerts, fairly, headline, worth_telling
from runner.release.changes.comparison_text import DIFF_FILE, full_diff
from runner.release.changes.edit_text import label
from runner.release.changes.pictures import NO_PICTURES, Pair, Picture, Pictures, changes_code
from runner.release.difference import Difference
from runner.release.files.content_types import content_type
from runner.release.files.file_reader import FileReader
from runner.release.release import Tree
from runner.release.routing.router import encode_path
from runner.system.text import count, one_line, size

if TYPE_CHECKING:
    import jinja2

_MOST_CHANGES, _MOST_CRITICAL, _MOST_LISTED, _MOST_NEW_PAGES = 120, 40, 30, 20
_MOST_PICTURED_PAGES = 12
_LONGEST_WORDS = 1500
_LARGEST_DIFF = 100_000  # bytes that the page holds itself, so that they reach a chat with it


class OpenGate(NamedTuple):
    number: int
    hold: bytes
    approve: str  # the commands that answer that HOLD
    reject: str
    has_chat: bool = False


class Review(NamedTuple):
    name: str
    title: str
    comparison: Comparison
    live_url: str
    preview_url: str = ""  # none before the deploy
    base_path: str = ""  # where the site lies on both hosts, such as "/docs"
    commit: Sequence[str] = ()
    warnings: Sequence[str] = ()  # the findings
    results: Sequence[str] = ()  # what was checked
    images: Sequence[Pair] = ()
    pictures: Pictures | None = None
    gate: OpenGate | None = None  # None: nothing waits for an answer


@cache
def _template() -> "jinja2.Template":
    import jinja2  # late, since a release that waits at no gate needs no page

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("runner.approval.review"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(text=_text, label=label, count=count, path=encode_path)
    return templates.get_template("review.html")


def render(review: Review) -> bytes:
    found, diff = review.comparison, full_diff(review.comparison)
    pictured = review.pictures.pages if review.pictures else []
    critical = [change for kind in CRITICAL for change in found.changes if change.edit.kind == kind]
    is_few = len(critical) <= _MOST_CRITICAL and all(_is_shown_whole(change) for change in critical)
    others, links = worth_telling(found)
    shown = fairly(others)[:_MOST_CHANGES]
    page = _template().render(
        review=review,
        found=found,
        sha256=review.gate and hashlib.sha256(review.gate.hold).hexdigest(),
        diff=diff.decode() if len(diff) <= _LARGEST_DIFF else "",
        diff_file=DIFF_FILE,
        headline=headline(found),
        no_pictures=NO_PICTURES if changes_code(found) and not review.pictures else "",
        # The home page is loaded first, whatever was edited.
        different=[page for page in pictured[1:] + pictured[:1] if page.pairs],
        same=[page.path for page in pictured if not page.pairs],
        critical=critical if is_few else [],
        # In short they all fit, with every host and rule named.
        alerts=[] if is_few else [line.removeprefix("! ") for line in alerts(found, _MOST_CRITICAL)],
        groups=_by_places(shown),
        more_changes=len(others) - len(shown),
        links=links,
        most_listed=_MOST_LISTED,
        most_new_pages=_MOST_NEW_PAGES,
        most_pictured=_MOST_PICTURED_PAGES,
    )
    return page.encode()


def _is_shown_whole(change: Change) -> bool:
    return len(change.edit.added) <= _LONGEST_WORDS


def _by_places(changes: list[Change]) -> list[list[Change]]:
    """The rarest first, with code after the words that visitors read."""

    def places(change: Change) -> tuple[bool, bool, int, tuple[str, ...]]:
        return change.edit.kind in (kinds.CODE, kinds.STYLE), not change.pages, change.pages, change.places

    return [list(group) for _, group in groupby(sorted(changes, key=places), key=places)]


def _text(text: str, longest: int = _LONGEST_WORDS) -> str:
    rest = f"… ({count(len(text) - longest, 'more character')})" if len(text) > longest else ""
    # Persian words and some emoji are written with the two joiners.
    return "".join(char if char in "\u200c\u200d" else one_line(char) for char in text[:longest]) + rest


# The new and changed images of a release, as far as they fit into review.html.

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
