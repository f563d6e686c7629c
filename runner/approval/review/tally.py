"""Counts the pages that share each edit, within a fixed amount of memory."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from runner.release.changes.comparison import CODE, CRITICAL, REDIRECT, SETTING, STYLE, TEXT, Change, Edit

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
