"""The work that is spread over the cores, and the tally of the edits that it finds."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.approval.review.edits import by_words, passages
from runner.approval.review.pages import Outline, SiteAddress, read_outline, read_parts, spelled
from runner.approval.review.reading import Text
from runner.release.changes import comparison as kinds
from runner.release.changes.comparison import (
    CODE,
    CRITICAL,
    REDIRECT,
    SETTING,
    STYLE,
    TEXT,
    WITHHELD,
    Blocks,
    Change,
    Edit,
)

# Counts the pages that share each edit, within a fixed amount of memory.

PLACES_NAMED = 20
LONGEST_EDIT = 20_000  # characters, of what was removed and of what was added
# Code, styles and each critical kind have as much again for themselves, so that none can crowd out another.
_ROOM = 6_000_000
_ROOM_OF_AN_EDIT = 150
# "2024" to "2025" in a sentence is another edit than the same in the footer, so the next words count too.
_SHORT_EDIT, _MOST_SURROUNDINGS = 12, 10

_Words = tuple[str, str, str]
_Surroundings = tuple[str, ...]


@dataclass(slots=True)
class _Count:
    edit: Edit
    pages: int = 0
    places: list[str] = field(default_factory=list)
    last_place: str = ""

    def add(self, place: str) -> None:
        if place and place != self.last_place:
            self.pages, self.last_place = self.pages + 1, place
            if len(self.places) < PLACES_NAMED:
                self.places.append(place)


class Tally:
    def __init__(self) -> None:
        self._counts: dict[_Words, dict[_Surroundings, _Count]] = {}
        self._room = {**dict.fromkeys((TEXT, CODE, STYLE, *CRITICAL), _ROOM), REDIRECT: math.inf}
        self.left_out: dict[str, dict[str, None]] = {}  # the places whose edits found no room, by their kind

    def add(self, place: str, edits: Iterable[Edit]) -> None:
        """Add all the edits of one page. With no place, they are rules of the whole site."""
        for edit in edits:
            if count := self._count_for(edit):
                count.add(place)
            else:
                self.left_out.setdefault(edit.kind, {})[place or edit.kind] = None

    def changes(self) -> tuple[Change, ...]:
        """The rarest first, and those of the same pages together."""
        counts = [count for variants in self._counts.values() for count in variants.values()]
        counts.sort(key=lambda count: (count.pages, count.places))
        return tuple(Change(count.edit, count.pages, tuple(count.places)) for count in counts)

    def _count_for(self, edit: Edit) -> _Count | None:
        variants, surroundings = self._counts.get(edit[:3], {}), _surroundings(edit)
        if count := variants.get(surroundings):
            return count
        if edit.kind == TEXT and () not in variants and len(variants) >= _MOST_SURROUNDINGS:
            _merge_the_rare(variants, edit)
        if edit.kind == TEXT and () in variants:
            return variants[()]
        pool = edit.kind if edit.kind in self._room else TEXT
        if self._room[pool] <= 0:
            return None
        self._room[pool] -= _ROOM_OF_AN_EDIT + sum(map(len, edit))
        count = self._counts.setdefault(edit[:3], variants)[surroundings] = _Count(edit)
        return count


def _merge_the_rare(variants: dict[_Surroundings, _Count], edit: Edit) -> None:
    """The words around this edit differ from page to page, so it is told once, without them."""
    rare = [variants.pop(key) for key, count in list(variants.items()) if count.pages == 1]
    merged = variants[()] = _Count(edit._replace(before="… ", after=" …"))
    for count in rare:
        merged.add(count.last_place)


def _surroundings(edit: Edit) -> _Surroundings:
    if edit.kind == TEXT and len(edit.removed) + len(edit.added) < _SHORT_EDIT:
        return edit.before.rstrip().rpartition(" ")[2], edit.after.lstrip().partition(" ")[0]
    return (edit.before, edit.after) if edit.kind in (*CRITICAL, REDIRECT, SETTING, CODE, STYLE) else ()


def bounded(text: str) -> str:
    """A text that is cut still differs from every other, by its hash."""
    if len(text) <= LONGEST_EDIT:
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
    return f"{text[:LONGEST_EDIT]}… ({len(text) - LONGEST_EDIT:,} more characters, SHA-256 {digest})"


# The work that is spread over the cores. No text leaves here that the content guard objects to.


_LONGEST_TITLE, _LONGEST_MENU_ENTRY = 300, 100
_UNDECODED = "some of its bytes are no text in its charset, and may differ"
_UNREADABLE_EDIT = "its text changed, and could not be decoded. Name its charset in a <meta> tag"
_PROSE = (TEXT, kinds.TITLE, kinds.DESCRIPTION, kinds.LINK_PREVIEW)
_ESCAPE = r"\\x[89a-f][0-9a-f]"
_ESCAPED_WORD = re.compile(rf"(?<!\S)(?=\S*?{_ESCAPE})\S++")


class Workers(NamedTuple):
    site: SiteAddress
    blocks: Blocks  # the content guard. The base is judged too: this release may be what removes a secret
    renamed: Callable[[str], str]  # gives a text of the base with the new names of its bundles

    def outlines(self, longest_text: int, batch: Iterable[tuple[Text, ...]]) -> list[Outline]:
        outlines = [read_outline(page.data, self.site, page.path) for (page,) in batch]
        blocked = self._blocked(
            text for page in outlines for text in (page.title, page.heading, page.text, page.forwards_to)
        )

        def kept(text: str, longest: int = _LONGEST_TITLE) -> str:
            return WITHHELD if text in blocked else text if len(text) <= longest else text[:longest] + "…"

        additions = self.edits([page.additions for page in outlines])
        return [
            page._replace(
                title=kept(page.title),
                heading=kept(page.heading),
                text=kept(page.text, longest_text),
                forwards_to=kept(page.forwards_to),
                additions=edits,
            )
            for page, edits in zip(outlines, additions, strict=True)
        ]

    def page_edits(
        self, titles: Mapping[str, set[str]], batch: Iterable[tuple[Text, ...]]
    ) -> list[list[Edit]]:
        """`titles` has what each new page is called, by its path."""
        found, has_own_escapes = [], []
        for old, new in batch:
            has_own_escapes.append(any(re.search(_ESCAPE.encode(), one.data) for one in (old, new)))
            parts = read_parts(old.data, self.site), read_parts(new.data, self.site)
            edits = [self._marked(one) for one in passages(*parts, self.site, old.path, new.path)]
            if not edits and any("\ufffd" in piece for piece in parts[1][kinds.TEXT]):
                edits = [Edit(kinds.UNDECODED, "", "", _UNDECODED)]
            found.append(_with_menu_entries(edits, titles))
        pages = zip(self.edits(found), has_own_escapes, strict=True)
        return [edits if is_meant else list(_without_escapes(edits)) for edits, is_meant in pages]

    def code_edits(self, batch: Iterable[tuple[Text, ...]]) -> list[list[Edit]]:
        found = []
        for pair in batch:
            kind = kinds.STYLE if pair[1].path.lower().endswith(".css") else kinds.CODE
            old, new = (
                spelled(kind, one.data.decode(errors="backslashreplace"), self.site, "") for one in pair
            )
            old = self.renamed(old)
            found.append([Edit(kind, old, new)] if old != new else [])
        return self.edits(found)

    def edits(self, pages: list[list[Edit]]) -> list[list[Edit]]:
        """Passages are judged whole and only then cut into words, since half a secret would pass."""
        distinct = dict.fromkeys(passage for page in pages for passage in page)
        blocked = self._blocked(text for passage in distinct for text in passage[1:])
        narrowed = {}
        for passage in distinct:
            screened = Edit(passage.kind, *(WITHHELD if text in blocked else text for text in passage[1:]))
            narrowed[passage] = [Edit(*map(bounded, edit)) for edit in by_words(screened)]
        return [[edit for passage in page for edit in narrowed[passage]] for page in pages]

    def _marked(self, edit: Edit) -> Edit:
        is_file = edit.kind in (kinds.SCRIPT, kinds.STYLESHEET, kinds.IMAGE)
        return (
            edit._replace(kind=kinds.BUNDLE) if is_file and self.renamed(edit.removed) == edit.added else edit
        )

    def _blocked(self, texts: Iterable[str]) -> set[str]:
        """Nearly always none is, and then one question does for all."""
        distinct = dict.fromkeys(texts)
        return {text for text in distinct if self.blocks(text)} if self.blocks("\n".join(distinct)) else set()


def _without_escapes(edits: list[Edit]) -> Iterator[Edit]:
    """Nobody can read a word of escaped bytes, so one sign stands for it. Code and addresses keep them."""
    for edit in edits:
        if edit.kind not in _PROSE or "\\x" not in "".join(edit):
            yield edit
            continue
        shown = Edit(*(_ESCAPED_WORD.sub("\ufffd", text) for text in edit))
        if (shown.removed, shown.added) != (edit.removed, edit.added):
            yield Edit(kinds.UNDECODED, "", "", _UNREADABLE_EDIT)
        if re.search(r"\w", shown.removed + shown.added) or shown[1:3] == edit[1:3]:
            yield shown


def _with_menu_entries(edits: list[Edit], titles: Mapping[str, set[str]]) -> list[Edit]:
    """Marks the text that is just the title of a new page, to which this page now links."""
    links = [edit for edit in edits if edit.kind == kinds.LINK and edit.added in titles]
    entries = {title for link in links for title in titles[link.added]}
    # Where the link takes another's place, as under "Next", so does its title.
    longest_removed = _LONGEST_MENU_ENTRY if any(link.removed for link in links) else 0
    return [
        Edit(kinds.MENU_ENTRY, edit.removed, edit.added)
        if edit.kind == kinds.TEXT and edit.added in entries and len(edit.removed) <= longest_removed
        else edit
        for edit in edits
    ]
