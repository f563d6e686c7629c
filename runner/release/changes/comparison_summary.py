"""A comparison in a few lines, for a HOLD or a chat message. The same comparison gives the same lines."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from runner.release.changes import comparison as kinds
from runner.release.changes.comparison import CRITICAL, Change, Comparison, NewPage, PageMove
from runner.release.changes.edit_text import FEW_PAGES, label, marked, path_shown, places, shown, some_paths
from runner.release.files.hashed_names import is_hashed_asset
from runner.system.text import count

MOST_LINES = 20
_MANY_NEW_PAGES, _FEW_EXAMPLES, _FEW_STYLES, _FEW_SHARED_SCRIPTS = 10, 4, 5, 2
_LONGEST_WORDS, _LONGEST_RULE = 160, 400
_HOST = re.compile(
    r"(?:[/\\]{2}|\b(?:https?|wss?):)[/\\]*+(?:[^\s/\\@\"'<>]{0,200}@)?([\w-]++(?>(?:[.:][\w-]++)*))",
    re.IGNORECASE,
)
_RULES = (kinds.PAGE_HEADER, kinds.ROBOTS_FILE, kinds.HEADER_RULE)
_SITE_WIDE, _CODE = (kinds.REDIRECT, kinds.SETTING), (kinds.CODE, kinds.DATA)
_READ_FIRST = (kinds.ROBOTS_TAG, kinds.TEXT, kinds.TITLE, kinds.CANONICAL)


class Topic(NamedTuple):
    """Lines on one topic. If they do not all fit, a count of the rest ends the section."""

    lines: list[str]
    noun: str
    most: int = MOST_LINES  # however much room there is

    def within(self, room: int) -> list[str]:
        if len(self.lines) <= room:
            return self.lines
        rest = len(self.lines) - max(room - 1, 1)
        if room == 1:
            return [f"{self.lines[0]}  (and {count(rest, 'more ' + self.noun)})"]
        return [*self.lines[: room - 1], f"And {count(rest, 'more ' + self.noun)}"]


def summary(found: Comparison, room: int = MOST_LINES) -> list[str]:
    """At most `room` lines, unless that would leave out a critical kind of edit or a whole section.

    The lines that start with `!` come first. Each line starts with the runner's words, never the site's.
    """
    sections = [section for section in _sections(found) if section.lines]
    start, end = [headline(found), *_not_compared(found)], _the_rest(found)
    room -= len(start) + len(end)
    critical = alerts(found, room - sum(min(len(section.lines), 2) for section in sections))
    shares = _shared_out(
        [min(len(section.lines), section.most) for section in sections], room - len(critical)
    )
    rest = [line for section, share in zip(sections, shares, strict=True) for line in section.within(share)]
    return [*start, *critical, *rest, *end]


def alerts(found: Comparison, room: int) -> list[str]:
    """The critical edits. However little room there is, each new host and each changed rule is named."""
    by_kind = [[change for change in found.changes if change.edit.kind == kind] for kind in CRITICAL]
    by_kind = [changes for changes in by_kind if changes]
    shares = _shared_out([len(changes) for changes in by_kind], room)
    return [line for changes, share in zip(by_kind, shares, strict=True) for line in _alerts(changes, share)]


def headline(found: Comparison) -> str:
    numbers = {
        "changed": found.changed_pages,
        "new": len(found.new_pages) + found.unread_new_pages,
        "moved": len(found.moves),
        "gone": len(found.gone_pages),
    }
    pages = ", ".join(f"{number:,} {how}" for how, number in numbers.items() if number)
    return f"Pages: {pages or 'as in the base'}"


def _shared_out(wanted: Sequence[int], room: int) -> list[int]:
    """Divide `room` lines among the sections: one each at least, then one more each in turn."""
    shares = [1] * len(wanted)
    while sum(shares) < min(room, sum(wanted)):
        shares[min((n for n, most in enumerate(wanted) if shares[n] < most), key=shares.__getitem__)] += 1
    return shares


def _not_compared(found: Comparison) -> list[str]:
    reasons = [
        f"{count(len(paths), 'file')} ({why}): {some_paths(paths, 2)}"
        for why, paths in found.not_compared.items()
    ]
    reasons[:0] = found.gaps
    return [f"! NOT COMPARED: {'; '.join(reasons)}"] if reasons else []


def _alerts(changes: list[Change], room: int) -> list[str]:
    """Edits of one critical kind. Those that get no line of their own share the last one."""
    changes = sorted(changes, key=lambda change: not change.edit.added)
    # A theme brings many scripts that all pages share. They are not read in a HOLD, unless they name a host.
    of_theme = [change for change in changes if _is_themes_script(change)]
    own = [
        change for change in changes if len(of_theme) <= _FEW_SHARED_SCRIPTS or not _is_themes_script(change)
    ]
    own = own if len(own) + (len(own) < len(changes)) <= room else own[: room - 1]
    lines = [f"! {_line(change, _LONGEST_RULE)}{_hosts_cut_off(change)}" for change in own]
    if rest := [change for change in changes if change not in own]:
        kind = rest[0].edit.kind
        if kind not in _RULES:
            hosts = _hosts([change.edit.added for change in rest])
            pages = list(dict.fromkeys(place for change in rest for place in change.places))
            widest = max(rest, key=lambda change: change.pages)
            where = places(widest) if widest.pages >= len(pages) else some_paths(pages)
            told = f"on {where}, naming {hosts or 'no host'}"
        else:
            told = "; ".join(marked(change.edit) for change in rest)
        edits = count(len(rest), f"more {kind} edit" if own else f"{kind} edit")
        lines.append(f"! {edits}, to read in the full diff: {told}")
    return lines


def _is_themes_script(change: Change) -> bool:
    return (
        change.edit.kind == kinds.INLINE_SCRIPT and change.pages > 1 and not _HOST.search(change.edit.added)
    )


def _hosts_cut_off(change: Change) -> str:
    hosts = len(change.edit.added) > _LONGEST_RULE and _hosts([change.edit.added])
    return f", naming {hosts}" if hosts else ""


def _hosts(texts: list[str]) -> str:
    return ", ".join(sorted({shown(host.lower()) for text in texts for host in _HOST.findall(text)}))


def _line(change: Change, longest: int = _LONGEST_WORDS) -> str:
    where = (
        f" {'in' if change.edit.kind in (kinds.CODE, kinds.STYLE) else 'on'} {places(change)}"
        if change.pages
        else ""
    )
    return f"{label(change.edit)}{where}: {marked(change.edit, longest)}"


def _sections(found: Comparison) -> list[Topic]:
    changes, _ = worth_telling(found)
    styles = [change for change in changes if change.edit.kind == kinds.STYLE]
    # A new version of a theme may rename hundreds of selectors, and change how a few of them look.
    renamed = [change for change in styles if change.edit.after == kinds.SAME_DECLARATIONS]
    styles = [change for change in styles if change.edit.after != kinds.SAME_DECLARATIONS]
    rules = [change for change in changes if change.edit.kind in _SITE_WIDE]
    code = [change for change in changes if change.edit.kind in _CODE]
    on_pages = fairly(
        [change for change in changes if change.edit.kind not in (*_SITE_WIDE, *_CODE, kinds.STYLE)]
    )
    most_new = _FEW_EXAMPLES if len(found.new_pages) > _MANY_NEW_PAGES else MOST_LINES
    return [
        Topic([_new_page(page) for page in found.new_pages], "new page", most_new),
        Topic(_moves(found.moves), "move"),
        Topic([_gone(page) for page in found.gone_pages], "dropped page"),
        Topic([_line(change) for change in on_pages if change.pages <= FEW_PAGES], "edit"),
        Topic([_line(change) for change in on_pages if change.pages > FEW_PAGES], "shared edit"),
        Topic([_line(change) for change in rules], "changed rule"),
        Topic([_line(change, _LONGEST_WORDS // 2) for change in styles], "style rule", _FEW_STYLES),
        Topic([_line(change, _LONGEST_WORDS // 2) for change in renamed], "changed selector", 1),
        Topic([_line(change, _LONGEST_WORDS // 2) for change in code], "code edit", _FEW_EXAMPLES),
    ]


def worth_telling(found: Comparison) -> tuple[list[Change], list[str]]:
    """The edits that are not critical, without those that only follow from a new, moved or rebuilt file.

    Also gives pages that now link to a new or moved page.
    """
    came_from = {move.new: move.old for move in found.moves}
    new, old = {*came_from, *(page.path for page in found.new_pages)}, set(came_from.values())
    answers = {(f"{move.old} ", move.old_answers) for move in (*found.moves, *found.gone_pages)}
    entries = [change for change in found.changes if change.edit.kind == kinds.MENU_ENTRY]
    with_new_entry = {place for change in entries if change.edit.removed for place in change.places}
    changes, linking = [], set[str]()
    for change in found.changes:
        kind, removed, added, before, _ = change.edit
        page = change.places[0] if change.pages == 1 else ""
        is_way_on = added in new and (not removed or page in with_new_entry)
        if kind == kinds.LINK and (
            is_way_on or came_from.get(added) == removed or (not added and removed in old)
        ):
            linking.update(change.places)
        elif kind == kinds.REDIRECT and not removed and (before, added) in answers:
            continue
        elif kind == kinds.CANONICAL and page in came_from:
            changes += [] if added == removed.removesuffix(came_from[page]) + page else [change]
        elif kind not in (*CRITICAL, kinds.BUNDLE, kinds.MENU_ENTRY):
            changes.append(change)
    return changes, sorted(linking)


def fairly(changes: list[Change]) -> list[Change]:
    """Each page's first edit comes before any page's second, so one rewritten page hides no other."""
    turns: Counter[tuple[str, ...]] = Counter()
    ranked = []
    for change in sorted(changes, key=lambda change: change.edit.kind not in _READ_FIRST):
        turns[change.places] += 1
        ranked.append((turns[change.places], change))
    return [change for _, change in sorted(ranked, key=lambda pair: pair[0])]


def _new_page(page: NewPage) -> str:
    title, text = shown(page.title, 100), shown(page.text.replace("\n", " "), _LONGEST_WORDS)
    return (
        f"New page {path_shown(page.path)} ({title or 'no title'}, {count(page.words, 'word')}): {{+{text}+}}"
    )


def _moves(moves: Sequence[PageMove]) -> list[str]:
    """Those that leave a 404 behind come first."""
    return [move_line(move) for move in sorted(moves, key=lambda move: bool(move.old_answers))]


def move_line(move: PageMove) -> str:
    return f"Moved {path_shown(move.old)} to {path_shown(move.new)}; {_old_path(move)}"


def _gone(page: PageMove) -> str:
    return f"Dropped page {path_shown(page.old)}; {_old_path(page)}"


def _old_path(move: PageMove) -> str:
    return f"the old path gives {shown(move.old_answers, 200) or '404, with no redirect'}"


@cache  # a comparison is told at several lengths
def _is_made(name: str) -> bool:
    """By a tool, so it is named after the files that a person has put there."""
    return is_hashed_asset(name) or bool(kinds.GENERATED.fullmatch(name))


def _the_rest(found: Comparison) -> list[str]:
    """The other files, and last what the generator did because pages changed."""
    has_pages = found.changed_pages or found.new_pages or found.moves or found.gone_pages
    lists: dict[str, list[str]] = {"Other files": [], "Media": []}
    generated: set[str] = set()
    for how, names in found.files.items():
        is_media, others = how.endswith("media"), []
        for name in names:
            if has_pages and not is_media and (match := kinds.GENERATED.fullmatch(name)):
                generated.add(match["folder"] or name)
            else:
                others.append(name)
        if others:
            listed = f"{len(others):,} {how.split()[0].lower()} ({some_paths(sorted(others, key=_is_made))})"
            lists["Media" if is_media else "Other files"].append(listed)
    lines = [f"{heading}: {'; '.join(listed)}" for heading, listed in lists.items() if listed]
    if pages := found.markup_only:
        lines.append(f"Only the markup differs on {count(len(pages), 'page')}: {some_paths(pages)}")
    linking = worth_telling(found)[1]
    following = [f"links on {some_paths(linking[:2])}{' and others' * (len(linking) > 2)}"] if linking else []
    following += [some_paths(sorted(generated))] if generated else []
    return [*lines, f"Updated to match: {'; '.join(following)}"] if following else lines
