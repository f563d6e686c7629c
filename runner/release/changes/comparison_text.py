"""The full diff: all of a comparison, as text. Each HOLD names its SHA-256."""

import hashlib
import re
from collections.abc import Iterator
from itertools import groupby

from runner.release.changes.comparison import CRITICAL, Change, Comparison
from runner.release.changes.comparison_summary import headline, summary
from runner.release.changes.edit_text import label, marked, shown
from runner.system.text import count

DIFF_FILE, PAGE_FILE = "review.diff", "review.html"  # in the state folder
_DIGEST = re.compile(rf"^Full diff: {re.escape(DIFF_FILE)}, SHA-256 ([0-9a-f]{{64}})$".encode(), re.MULTILINE)
_BINDING = re.compile(r"^((?:Full diff|Full lists|Results): \S+), (?:SHA-256|digest) \w{64}$", re.MULTILINE)


def full_diff(found: Comparison) -> bytes:
    return "".join(line + "\n" for line in _lines(found)).encode()


def hold_lines(found: Comparison) -> tuple[str, ...]:
    return *summary(found), f"Full diff: {DIFF_FILE}, SHA-256 {hashlib.sha256(full_diff(found)).hexdigest()}"


def digest_named_in(hold: bytes) -> str | None:
    found = _DIGEST.search(hold)
    return found[1].decode() if found else None


def without_digests(hold: str) -> str:
    """For a terminal. These hashes bind other files to the approval, and no reader can check them."""
    return _BINDING.sub(r"\1", hold)


def lines_after_diff(hold: bytes) -> list[str]:
    """What a HOLD says besides its warnings and the changes: the results of the checks."""
    return hold.decode(errors="replace").partition("\nBase: ")[2].splitlines()[1:]


def _lines(found: Comparison) -> Iterator[str]:
    yield headline(found)
    yield from (f"! NOT COMPARED: {gap}" for gap in found.gaps)
    for why, paths in found.not_compared.items():
        yield from _list(f"! NOT COMPARED ({why})", paths)
    yield from _changes([change for change in found.changes if change.edit.kind in CRITICAL], "! ")
    for page in found.new_pages:
        yield from (
            "",
            f"New page {shown(page.path)} ({shown(page.title) or 'no title'}, {count(page.words, 'word')})",
        )
        yield from (f"  {{+{shown(paragraph)}+}}" for paragraph in page.text.split("\n"))
    answers = {
        move: move.old_answers or "404, with no redirect" for move in (*found.moves, *found.gone_pages)
    }
    yield from _list(
        "Moved pages", [f"{m.old} to {m.new}; the old path gives {answers[m]}" for m in found.moves]
    )
    yield from _list("Dropped pages", [f"{m.old}; it gives {answers[m]}" for m in found.gone_pages])
    yield from _changes([change for change in found.changes if change.edit.kind not in CRITICAL], "")
    for name, paths in found.files.items():
        yield from _list(name, paths)
    yield from _list("Pages on which only the markup differs", list(found.markup_only))


def _changes(changes: list[Change], mark: str) -> Iterator[str]:
    for _, group in groupby(changes, key=lambda change: (change.pages, change.places)):
        first, *others = group
        yield from ("", mark + where(first))
        yield from (f"  {label(change.edit)}: {marked(change.edit)}" for change in (first, *others))


def where(change: Change) -> str:
    if change.pages < 2:
        return f"On {shown(change.places[0])}" if change.pages else "For the whole site"
    such_as = ", such as" if change.pages > len(change.places) else ":"
    return f"On {count(change.pages, 'page')}{such_as} {', '.join(map(shown, change.places))}"


def _list(heading: str, items: list[str]) -> Iterator[str]:
    if items:
        yield from ("", f"{heading}: {len(items):,}")
        yield from (f"  {shown(item)}" for item in items)
