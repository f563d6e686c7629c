"""One change as one line: what, where, and the words, marked as `git diff --word-diff` marks them."""

import re

from runner.release.changes import comparison as kinds
from runner.release.changes.comparison import Change, Edit
from runner.system.text import count, one_line

# The marks themselves, and blanks that would pass for a run of spaces where a terminal wraps the line.
_ESCAPED = re.compile(r"\\(?=[-+\]}])|(?<=\[)-|(?<=-)\]|(?<=\{)\+|(?<=\+)\}")
_BLANKS = re.compile("[\u115f\u1160\u2800\u3164\uffa0]|(?<= ) ")
MARKED = re.compile(r"\[-(?P<removed>.*?)-\]|\{\+(?P<added>.*?)\+\}")
_WARNING = re.compile(r"^(?:WARNING:|! [^:\n\x1b]*)", re.MULTILINE)
FEW_PAGES = 3  # an edit on more pages than this is a shared one
_LONGEST_PATH = 100
_EDITED_IN_PART = (
    *(kinds.INLINE_SCRIPT, kinds.CODE, kinds.STYLE, kinds.DATA),
    *(kinds.TITLE, kinds.DESCRIPTION, kinds.LINK_PREVIEW),
)


def shown(text: str, longest: int | None = None) -> str:
    """A site's text, unable to pose as a line or as a mark, or to steer a terminal."""
    if longest is not None and len(text) > longest:
        text = text[: longest - 1].rstrip() + "…"
    text = _BLANKS.sub(lambda blank: f"\\u{ord(blank[0]):04x}", one_line(text))
    return _ESCAPED.sub(lambda mark: "\\" + mark[0], text)


def path_shown(path: str) -> str:
    return shown(path, _LONGEST_PATH)


def marked(edit: Edit, longest: int | None = None) -> str:
    removed = edit.removed and f"[-{_inside(edit.removed, longest)}-]"
    added = edit.added and f"{{+{_inside(edit.added, longest)}+}}"
    return f"{shown(edit.before)}{removed}{added}{shown(edit.after)}".strip()


def _inside(text: str, longest: int | None) -> str:
    if longest is None or len(text) <= longest + 30:
        return shown(text)
    return f"{shown(text, longest)} ({count(len(text) - longest, 'more character')})"


def painted(text: str) -> str:
    """For a terminal: removed words in red, added ones in green, and the start of each warning in yellow."""
    text = MARKED.sub(lambda mark: f"\x1b[{32 if mark.lastgroup == 'added' else 31}m{mark[0]}\x1b[0m", text)
    return _WARNING.sub("\x1b[1;33m\\g<0>\x1b[0m", text)


def places(change: Change) -> str:
    if change.pages > FEW_PAGES:
        return f"{count(change.pages, 'page')}, such as {path_shown(change.places[0])}"
    return some_paths(change.places, FEW_PAGES)


def some_paths(paths: tuple[str, ...] | list[str], most: int = 3) -> str:
    rest = f" and {len(paths) - most:,} more" if len(paths) > most else ""
    return ", ".join(map(path_shown, paths[:most])) + rest


def label(edit: Edit) -> str:
    """Such as "New third-party script". Words added to a text or a script change it."""
    is_whole = edit.kind not in (kinds.TEXT, kinds.UNDECODED) and not (
        edit.kind in _EDITED_IN_PART and edit.before + edit.after
    )
    if is_whole and not edit.removed:
        return f"New {edit.kind}"
    return f"Removed {edit.kind}" if is_whole and not edit.added else f"Changed {edit.kind}"
