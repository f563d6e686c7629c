"""Invariant 14: which changes of a release that was rejected or rolled back have returned in this one.

A change is followed by what it says and where, so it is known again when the rest of its page has moved on.
"""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runner.machine.ledger import Undone
from runner.release.changes import edit_text
from runner.release.changes.comparison import CODE, GENERATED, LARGEST_CODE, Change, Comparison
from runner.release.difference import Difference, Differences
from runner.release.files.hashed_names import is_hashed_asset, without_hash
from runner.release.release import Release
from runner.system.text import some

_NEW, _CHANGED, _DROPPED = "new file", "changed file", "dropped file"
_PAGE = re.compile(r"\.[sx]?html?$", re.IGNORECASE)
_CODE = re.compile(r"\.(?:[cm]?js|css)$", re.IGNORECASE)
_NAMED, _LONGEST_WORDS = 5, 40


class FollowedChange(NamedTuple):
    kind: str
    places: Sequence[str]  # the first few pages that have it, or a file, or the subject of a rule
    content: str  # the words that it adds or removes, or the SHA-256 of the file
    pages: int  # how many pages have it; 0 if it is no change of a page
    label: str
    replaces: str = ""  # the words in whose place it adds its own
    is_told: bool = False  # of a file: edits of its code, or of pages, say all that has changed in it


def changes_of(release: Release, differences: Differences, comparison: Comparison) -> list[FollowedChange]:
    """The rarest first, since those are what the release is about, and code last."""
    names = release.page_paths
    # No edit describes these pages, so their bytes stand for the change.
    paths = (*comparison.markup_only, *(path for some in comparison.not_compared.values() for path in some))
    undescribed = {names.get(path, path) for path in paths}
    site = differences.site._replace(
        changed=[name for name in differences.site.changed if name in undescribed or not _PAGE.search(name)]
    )
    # A bundle with another hash in its name is still the same file.
    rebuilt = {without_hash(name) for name in site.dropped if is_hashed_asset(name)}
    site = site._replace(
        new=[name for name in site.new if without_hash(name) not in rebuilt],
        changed=[*site.changed, *(name for name in site.new if without_hash(name) in rebuilt)],
    )
    has_pages = any(_PAGE.search(name) for part in differences.site for name in part)
    follows_pages = set(filter(GENERATED.fullmatch, site.changed)) if has_pages else set()
    too_many = (one for one in comparison.changes if not (one.edit.added or one.edit.removed))
    unread = undescribed | {names.get(path, path) for one in too_many for path in one.places}
    told = follows_pages | {
        name
        for name in (*differences.site.changed, *comparison.files.get("Rebuilt bundles", ()))
        if _CODE.search(name) and release.site[name].size <= LARGEST_CODE and name not in unread
    }
    edits = [one for one in comparison.changes if follows_pages.isdisjoint(map(names.get, one.places))]
    sha256 = {name: release.site[name].sha256 for name in (*site.new, *site.changed)}
    found = [
        *map(_edit, _merged(edits)),
        *(one._replace(is_told=one.label in told) for one in _files(site, sha256, len(undescribed))),
        *_files(differences.media, {item.path: item.sha256 for item in release.media}, 0),
    ]
    return sorted(found, key=lambda change: (change.kind.endswith(CODE), change.pages))


def _merged(changes: Sequence[Change]) -> list[Change]:
    """The comparison tells a short edit once for each word beside it. Here it is one change of many pages."""
    merged: dict[object, Change] = {}
    for change in changes:
        key = change.edit[:3] if change.pages else change.edit
        known = merged.get(key, Change(change.edit, 0, ()))
        merged[key] = Change(known.edit, known.pages + change.pages, known.places + change.places)
    return list(merged.values())


def _edit(change: Change) -> FollowedChange:
    edit = change.edit
    kind = edit.kind if edit.added else f"removed {edit.kind}"
    where = f" on {edit_text.places(change)}" if change.pages else ""
    label = f"{edit.kind} {edit_text.marked(edit, _LONGEST_WORDS)}{where}"
    places, removed = [*map(without_hash, change.places)] or [edit.before], edit.removed.strip()
    replaces = removed if edit.added else ""
    return FollowedChange(kind, places, edit.added or removed, change.pages, label, replaces)


def _files(difference: Difference, sha256: dict[str, str], changed_pages: int) -> Iterator[FollowedChange]:
    for kind, names in zip((_NEW, _CHANGED, _DROPPED), difference, strict=True):
        for name in names:
            # A sitemap and the drop of a bundle only follow from other changes.
            if posixpath.basename(name).startswith("sitemap") or (kind == _DROPPED and is_hashed_asset(name)):
                continue
            pages = (changed_pages if kind == _CHANGED else 1) if _PAGE.search(name) else 0
            label = f"the drop of {name}" if kind == _DROPPED else name
            yield FollowedChange(kind, (without_hash(name),), sha256.get(name, ""), pages, label)


def returns(
    earlier: Sequence[FollowedChange], now: Sequence[FollowedChange]
) -> Iterator[tuple[FollowedChange, FollowedChange | None]]:
    """Each earlier change, with the one that brings it back, if any. A file counts whatever it holds."""
    by_place: defaultdict[tuple[str, str], dict[str, FollowedChange]] = defaultdict(dict)
    for change in now:
        for place in change.places:
            by_place[change.kind, place][change.content] = change
            if change.replaces:  # a removal and an addition beside it make one edit
                by_place[f"removed {change.kind}", place][change.replaces] = change
    for old in earlier:
        there = [by_place.get((old.kind, place), {}) for place in old.places]
        same = (changes[old.content] for changes in there if old.content in changes)
        wider = (new for changes in there for new in changes.values() if _includes(new, old))
        new = next(same, None) or next(wider, None)
        yield old, None if new and old.is_told and new.is_told else new  # their edits stand for such files


def _includes(new: FollowedChange, old: FollowedChange) -> bool:
    """An edit of the next few words makes one edit of the two."""
    if old.kind in (_NEW, _CHANGED):  # other bytes may still hold the change
        return old.kind == _NEW or not old.pages
    is_prose = old.pages > 0 and old.content in new.content
    return is_prose and re.search(rf"(?<!\w){re.escape(old.content)}(?!\w)", new.content) is not None


def warnings(undone: Undone, earlier: Sequence[FollowedChange], now: Sequence[FollowedChange]) -> list[str]:
    pairs = list(returns(earlier, now))
    files = [(old, new) for old, new in pairs if new and old.kind in (_NEW, _CHANGED)]
    edited = [(old, new) for old, new in files if new.content != old.content]
    reworked = [*(old for old, new in pairs if new is None), *(old for old, _ in edited)]
    # An author who has corrected what a reviewer turned down still has the sidebar that came with it. Of a
    # rollback, nobody has said which change was at fault, and the next release may be unattended.
    corrected = (old.pages for old in reworked if old.pages and undone.ending != "rolled_back")
    most_pages = min(corrected, default=math.inf)
    back = [new for old, new in pairs if new and old.pages <= most_pages]
    has_edited_file = any(old.kind == _NEW for old, _ in edited)
    new_files = [change for change in back if change.kind == _NEW and has_edited_file]
    unclear = [new for old, new in edited if old.kind == _CHANGED]
    doubtful = {change.label for change in (*new_files, *unclear)}
    ending, origin = undone.ending.replace("_", " "), f"release {undone.release}{undone.why}"
    lines = {
        f"{ending} before, and still in the build": [one for one in back if one.label not in doubtful],
        f"new in a release that was {ending}, and changed since": new_files,
        f"changed again, and may still hold what was {ending}": unclear,
    }
    return [
        f"{words}: {some(list(dict.fromkeys(one.label for one in found)), _NAMED)} ({origin})"
        for words, found in lines.items()
        if found
    ]
