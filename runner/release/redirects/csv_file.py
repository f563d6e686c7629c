"""Redirects in a CSV file."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from runner.release.notes import brief
from runner.release.redirects.addresses import BadRule, CannotHonour, trimmed
from runner.release.redirects.rules import RuleCollector, is_status, status_of

# The names that people give to the columns of a list of redirects.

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


# source,target[,status], as spreadsheets save it. No row that could be a rule is passed over.

DEFAULT_STATUS = 308
DELIMITERS = ",;\t|"

_ROWS_EXAMINED = 50
_HEADER_REMEDY = "put a header above the rules that names the columns source, target and status"
_TRUE, _FALSE = {"true", "yes", "1"}, {"false", "no", "0"}

# A line number and the cells that start on it.
CsvRow = tuple[int, list[str]]


class _Unreadable(Exception):
    """Its argument is the line from which the rows cannot be told apart."""


def parse(lines: list[str], rules: RuleCollector) -> None:
    delimiter = max(DELIMITERS, key=lambda one: _fit(_first_rows(lines, one)))
    start, columns = _find_start(_first_rows(lines, delimiter), rules)
    try:
        for number, cells in _rows(lines, delimiter):
            if number >= start and not _is_aside(cells, columns):
                with rules.reading(number, _cell(cells, columns.source), _cell(cells, columns.target)):
                    _add(cells, columns, rules)
    except _Unreadable as error:
        rules.refuse(
            error.args[0], "a quote opens here and is not closed", 'close it; write a literal " as ""'
        )


def _rows(lines: list[str], delimiter: str) -> Iterator[CsvRow]:
    reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for row in reader:
            if reader.line_num > number:
                # A cell may hold line breaks, but a stray quote must not swallow the rows below it.
                list(csv.reader(lines[number - 1 : reader.line_num], reader.dialect, strict=True))
            cells = [trimmed(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise _Unreadable(number) from None


def _first_rows(lines: list[str], delimiter: str) -> list[CsvRow]:
    rows: list[CsvRow] = []
    with suppress(_Unreadable):
        rows.extend(islice(_rows(lines, delimiter), _ROWS_EXAMINED))
    return rows


def _is_address(cell: str) -> bool:
    return cell[:8].lower().startswith(("/", "http://", "https://"))


def _fit(rows: list[CsvRow]) -> tuple[bool, int, int, int]:
    """How well a delimiter splits the rows. Addresses may hold commas and semicolons, so counting fails."""
    filled = [list(filter(None, cells)) for _, cells in rows]
    return (
        any(columns_named(cells) for _, cells in rows),
        sum(_is_address(cell) for cells in filled if len(cells) > 1 for cell in cells[:2]),
        sum(is_status(_cell(cells, 2)) for cells in filled),
        sum(len(cells) > 1 for cells in filled),
    )


def _find_start(rows: list[CsvRow], rules: RuleCollector) -> tuple[int, Columns]:
    """The first line of rules, and their columns. Whatever stands above a header is a title."""
    for number, cells in rows:
        if columns := columns_named(cells):
            if columns.doubt:
                raise rules.error(number, columns.doubt, "rename or remove one of those columns")
            return number + 1, columns
        first, *others = filter(None, cells)
        if first[0] != "#" and (
            any(cell.startswith("/") for cell in cells) or (others and _is_address(first))
        ):
            break

    for number, cells in rows:
        first, *others = filter(None, cells)
        if any(map(_is_address, cells)) and not first.startswith("#"):
            # A table may start in any column, but a first rule may lack its source.
            indent = min(_indent(row) for line, row in rows if line >= number)
            return number, Columns(indent, indent + 1)
        if not first.startswith("#") and (others or "/" in first.split()[0] or len(rows) == 1):
            cause = f"{brief(', '.join([first, *others]))} is neither a rule nor a header that is known"
            raise rules.error(number, cause, _HEADER_REMEDY)
    return 1, Columns(0, 1)


def _indent(cells: list[str]) -> int:
    return next(index for index, cell in enumerate(cells) if cell)


def _is_aside(cells: list[str], columns: Columns) -> bool:
    """A comment, or the header again where two files were joined."""
    if _is_address(_cell(cells, columns.source)):
        return False
    named = columns_named(cells)
    # Where the source has a later column, "#12" may be the row's number.
    is_comment = cells[0].startswith("#") and (columns.source == 0 or not _cell(cells, columns.target))
    return is_comment or (named is not None and named[:2] == columns[:2])


def _cell(cells: list[str], index: int | None) -> str:
    return cells[index] if index is not None and index < len(cells) else ""


def _add(cells: list[str], columns: Columns, rules: RuleCollector) -> None:
    source, target = _cell(cells, columns.source), _cell(cells, columns.target)
    if not target and any(map(_is_address, source.split()[1:])):
        raise BadRule(
            "source and target are separated by a space",
            "separate them with a comma, or name the file _redirects if it has that format",
        )
    for index, name in columns.conditions:
        if _cell(cells, index).lower() not in ("", *_FALSE):
            raise CannotHonour(f"the column {brief(name)} cannot be honoured", "clear it")
    rules.add_row(source, target, _status(cells, columns))


def _status(cells: list[str], columns: Columns) -> int:
    if columns.width is None or (columns.status is None and columns.width == columns.target + 1):
        unnamed = _cell(cells, columns.target + 1)
        if unnamed and not is_status(unnamed):
            raise BadRule(
                f"{brief(unnamed)} follows the target and is not a status",
                f"put an address that holds the separator in quotes, or {_HEADER_REMEDY}",
            )
        return status_of(unnamed) if unnamed else DEFAULT_STATUS
    if len(cells) > columns.width:
        raise BadRule(
            "the row has more cells than the header", "put a value that holds the separator in quotes"
        )
    if typed := _cell(cells, columns.status):
        return status_of(typed)
    if is_status(typed := _cell(cells, columns.kind)):
        return status_of(typed)
    permanent = _cell(cells, columns.permanent).lower() or ("no" if typed.lower() == "temporary" else "yes")
    if permanent not in _TRUE | _FALSE:
        raise BadRule(f"permanent is {brief(permanent)}", "write true or false")
    return DEFAULT_STATUS if permanent in _TRUE else 307
