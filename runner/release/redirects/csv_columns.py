"""The names that people give to the columns of a list of redirects."""

import re
from typing import NamedTuple

_PLACE = "(url|uri|path|page|address|link|location)s?"


def _either_order(words: str) -> str:
    return f"(redirect(ed|s)?)?({words})({_PLACE})?|{_PLACE}({words})"


# Each column's names, in lower-case letters alone. A name counts only where no earlier one is present.
_SOURCE = (
    _either_order("source|src|from|old|original|origin|legacy|previous"),
    f"(current|request)?{_PLACE}",
)
_TARGET = (_either_order("target|destination|dest|to|new"), f"redirect({_PLACE})?|final{_PLACE}")
_STATUS = ("(http|redirect|response)?(status)?code|httpstatus|http", "(redirect)?status")
_KIND = ("redirecttype", "type")
_CONDITION = re.compile("regex|conditions?")


class Columns(NamedTuple):
    source: int
    target: int
    width: int | None = None  # None: there is no header
    status: int | None = None
    kind: int | None = None  # some tools keep the status in a column named Type
    permanent: int | None = None
    conditions: tuple[tuple[int, str], ...] = ()
    doubt: str = ""


def columns_named(cells: list[str]) -> Columns | None:
    """What `cells` say, if they are a header."""
    names = [
        "" if cell.startswith("/") else re.sub(r"\(.*\)|[^a-z]", "", cell[:100].lower()) for cell in cells
    ]
    sources, targets, statuses = (_matching(names, patterns) for patterns in (_SOURCE, _TARGET, _STATUS))
    if not sources or not targets:
        return None
    doubts = (
        f"the columns {' and '.join(names[index] for index in found)} could each be the {role}"
        for role, found in (("source", sources), ("target", targets), ("status", statuses))
        if len(found) > 1
    )
    return Columns(
        sources[0],
        targets[0],
        width=len(cells),
        status=next(iter(statuses), None),
        kind=next(iter(_matching(names, _KIND)), None),
        permanent=next(iter(_matching(names, ("permanent",))), None),
        conditions=tuple((index, name) for index, name in enumerate(names) if _CONDITION.fullmatch(name)),
        doubt=next(doubts, ""),
    )


def _matching(names: list[str], patterns: tuple[str, ...]) -> list[int]:
    for pattern in patterns:
        if found := [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return found
    return []
