"""review.html: the open HOLD as one file for a phone. It loads nothing, and runs no script."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import jinja2

from runner.machine.gate import warnings_in
from runner.release.changes import comparison as kinds
from runner.release.changes.comparison import CRITICAL, Change, Comparison
from runner.release.changes.comparison_summary import alerts, fairly, headline, worth_telling
from runner.release.changes.edit_text import label
from runner.release.routing.router import encode_path
from runner.system.text import count, one_line

_MOST_CHANGES, _MOST_CRITICAL, _MOST_LISTED, _MOST_NEW_PAGES = 120, 40, 30, 20
_LONGEST_WORDS, _LONGEST_NEW_TEXT = 1500, 6000


class Picture(NamedTuple):
    type: str
    data: bytes

    @property
    def uri(self) -> str:
        return f"data:{self.type};base64,{base64.b64encode(self.data).decode()}"


class Pair(NamedTuple):
    """Two pictures side by side. In the place of one, words may say why there is none."""

    name: str
    old: Picture | str
    new: Picture | str


class Review(NamedTuple):
    name: str
    gate: int
    title: str
    hold: bytes
    command: str  # approves that HOLD
    comparison: Comparison
    live_url: str
    preview_url: str = ""  # none before the deploy
    base_path: str = ""  # where the site lies on both hosts, such as "/docs"
    commit: Sequence[str] = ()
    images: Sequence[Pair] = ()
    screenshots: Sequence[Pair] = ()


@cache
def _template() -> jinja2.Template:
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
    found, hold = review.comparison, review.hold.decode(errors="replace")
    critical = [change for kind in CRITICAL for change in found.changes if change.edit.kind == kind]
    is_few = len(critical) <= _MOST_CRITICAL and all(_is_shown_whole(change) for change in critical)
    others, links = worth_telling(found)
    shown = fairly(others)[:_MOST_CHANGES]
    page = _template().render(
        review=review,
        found=found,
        hold=hold,
        sha256=hashlib.sha256(review.hold).hexdigest(),
        headline=headline(found),
        warnings=warnings_in(review.hold),
        critical=critical if is_few else [],
        # In short they all fit, with every host and rule named.
        alerts=[] if is_few else [line.removeprefix("! ") for line in alerts(found, _MOST_CRITICAL)],
        groups=_by_places(shown),
        more_changes=len(others) - len(shown),
        links=links,
        most_listed=_MOST_LISTED,
        most_new_pages=_MOST_NEW_PAGES,
        longest_new_text=_LONGEST_NEW_TEXT,
    )
    return page.encode()


def _is_shown_whole(change: Change) -> bool:
    return len(change.edit.added) <= _LONGEST_WORDS


def _by_places(changes: list[Change]) -> list[list[Change]]:
    """The rarest first, with code after the words that visitors read."""

    def places(change: Change) -> tuple[bool, bool, int, tuple[str, ...]]:
        return change.edit.kind == kinds.CODE, not change.pages, change.pages, change.places

    return [list(group) for _, group in groupby(sorted(changes, key=places), key=places)]


def _text(text: str, longest: int = _LONGEST_WORDS) -> str:
    rest = f"… ({count(len(text) - longest, 'more character')})" if len(text) > longest else ""
    # Persian words and some emoji are written with the two joiners.
    return "".join(char if char in "\u200c\u200d" else one_line(char) for char in text[:longest]) + rest
