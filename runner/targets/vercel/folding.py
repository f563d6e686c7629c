"""Fits mappings into a limited number of Vercel routes, and leaves the rest to bulk redirects. No I/O.

A folded route lists every source that it stands for, so it matches no path that no mapping names.
Vercel matches `src` against the path as the client spelled it, and ignores case unless told not to.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from runner.release.release import MARKER_PATH, Mapping
from runner.release.routing.router import SPLAT, encode_path
from runner.release.routing.rules import PLAIN_CHARACTERS, filled, spellings
from runner.system.errors import Refused
from runner.system.text import count, some

Route = dict[str, Any]
LONGEST_PATTERN = 4096
LONGEST_BULK_FIELD = 2048
# In a header, `$` and a name stand for a group of the pattern. There is no escape, but a URL means
# the same with a letter or a digit percent-encoded.
_AFTER_DOLLAR = re.compile(r"(?<=\$)[A-Za-z0-9_{]")
_NAME_START = re.compile(r"^[A-Za-z0-9_]")
# In an expression: an escape, a class, or a bracket that is in neither.
_BRACKET = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|(?P<bracket>\(\??|\))")
_URL_PATH = re.compile(r"(?:[^/]*//[^/?#]*)?(?P<path>[^?#]*)")


class Redirects(NamedTuple):
    routes: list[Route]  # the first that matches wins
    bulk: list[dict[str, Any]]  # Vercel tries these before any route


class _Shape(NamedTuple):
    """What mappings must share to fold: each source is head, a middle of its own, tail."""

    status: int
    head: str
    tail: str
    location: str  # `$1` is the middle


class _Fold(NamedTuple):
    route: Route
    members: list[Mapping]


def fit(mappings: Iterable[Mapping], room: int) -> Redirects:
    """Redirects that use at most `room` routes. Nothing is folded unless it has to be."""
    rows = sorted(row for row in mappings if row.source != MARKER_PATH)
    longest_first = sorted((row for row in rows if row.is_splat), key=lambda row: -len(row.source))
    splats = [fold for row in longest_first for fold in _of_splat(row)]
    exact = [row for row in rows if not row.is_splat]
    _refuse_long([fold.members[0] for fold in splats if not _is_short(fold)])
    if len(splats) > room:
        raise Refused(
            f"{count(len(splats), 'splat')} need a Vercel route each, and the site leaves room for {room:,}",
            "replace some splats with exact redirects, or with one shorter splat",
        )
    room -= len(splats)
    folds = list(_folded(exact) if len(exact) > room else map(_alone, exact))
    # A bulk redirect knows one spelling of its source, so those that have others go to routes first.
    folds.sort(key=lambda fold: (-len(fold.members), PLAIN_CHARACTERS.issuperset(fold.members[0].source)))
    routed = [fold for fold in folds if _is_short(fold)][:room]
    rest = sorted(set(exact).difference(*(fold.members for fold in routed)))
    _refuse_long([r for r in rest if max(len(encode_path(r.source)), len(r.target)) > LONGEST_BULK_FIELD])
    return Redirects([fold.route for fold in routed + splats], [_bulk(row) for row in rest])


def literal(text: str) -> str:
    """A URL in which Vercel finds nothing to substitute."""
    return _AFTER_DOLLAR.sub(_escaped, text)


def substituted(first: str, rest: Iterable[tuple[str, str]]) -> str:
    """A URL from its first text, and from each group's `$name` with the text that follows it."""
    # A letter after `$1` would read as part of the group's name.
    return literal(first) + "".join(group + _NAME_START.sub(_escaped, literal(text)) for group, text in rest)


def staying_on_the_site(source: str, location: str) -> str:
    """If `location` starts with a group, `source` keeps slashes off its start: //name is another host."""
    if not (number := re.match(r"/\$(\d)", location)):
        return source
    before, group, after = split_at_group(source, int(number[1]))
    or_nothing = "|" if re.fullmatch(group, "") else ""
    return f"{before}{slashes_before(group)}((?!/)(?:{group}){or_nothing}){after}"


def slashes_before(group: str) -> str:
    """An expression for the slashes that this group could start with."""
    return "/*" if re.fullmatch(group, "/x") else ""


def split_at_group(expression: str, number: int) -> tuple[str, str, str]:
    """What stands before that group, inside its brackets, and after it."""
    brackets = [found for found in _BRACKET.finditer(expression) if found["bracket"]]
    first = [at for at, found in enumerate(brackets) if found[0] == "("][number - 1]
    depths = accumulate(-1 if found[0] == ")" else 1 for found in brackets[first:])
    start, end = brackets[first].start(), brackets[first + list(depths).index(0)].start()
    return expression[:start], expression[start + 1 : end], expression[end + 1 :]


def _escaped(found: re.Match[str]) -> str:
    return f"%{ord(found[0]):02X}"


def _alone(row: Mapping) -> _Fold:
    return _Fold(_route(spellings(row.source), literal(row.target), row.status), [row])


def _of_splat(row: Mapping) -> Iterator[_Fold]:
    start, (first, *others) = spellings(row.source[:-1]), row.target.split(SPLAT)
    if row.target.startswith(f"/{SPLAT}/"):  # an empty splat would leave //name
        emptied = filled(row.target.replace(SPLAT, ""), [])
        yield _Fold(_route(start + "/*", literal(emptied), row.status), [row])
    location = substituted(first, [("$1", text) for text in others])
    yield _Fold(_route(staying_on_the_site(start + "(.*)", location), location, row.status), [row])


def _folded(rows: Sequence[Mapping]) -> Iterator[_Fold]:
    """Fold those whose target repeats part of the source, then those that share a target."""
    moved: dict[_Shape, list[Mapping]] = defaultdict(list)
    merged: dict[_Shape, list[Mapping]] = defaultdict(list)
    for row in rows:
        moved[_moved(row) or _merged(row)].append(row)
    for shape, members in moved.items():
        if len(members) > 1 and shape != _merged(members[0]):
            yield from _packed(shape, members)
        else:
            merged[_merged(members[0])] += members
    for shape, members in merged.items():
        yield from _packed(shape, members)


def _merged(row: Mapping) -> _Shape:
    return _Shape(row.status, "/", "", literal(row.target))


def _moved(row: Mapping) -> _Shape | None:
    """Find the source's last name in the target's path, and widen that match both ways."""
    source, target = row.source, row.target
    folder, _, name = source.rstrip("/").rpartition("/")
    stem = name.rpartition(".")[0] or name
    address = _URL_PATH.match(target)
    assert address is not None
    floor, ceiling = address.start("path") + 1, address.end("path")
    left = target.rfind(encode_path(stem), floor, ceiling)
    if left < 0 or not stem:
        return None
    start, right = len(folder) + 1, left + len(encode_path(stem))
    end = start + len(stem)
    while start > 1 and target.endswith(step := _encode(source[start - 1]), floor, left):
        start, left = start - 1, left - len(step)
    while end < len(source) and target.startswith(step := _encode(source[end]), right, ceiling):
        end, right = end + 1, right + len(step)
    before, after = target[:left], target[right:]
    if _NAME_START.match(after) or "%" in before[-2:] or before.endswith("$"):
        return None
    return _Shape(row.status, source[:start], source[end:], f"{literal(before)}$1{literal(after)}")


_encode = cache(encode_path)


def _packed(shape: _Shape, members: list[Mapping]) -> Iterator[_Fold]:
    """As few routes as hold the members' middles."""
    head, tail = spellings(shape.head), spellings(shape.tail)
    room = LONGEST_PATTERN - len(f"^{head}(){tail}$") + 1
    batches: list[dict[Mapping, str]] = []
    used = room
    for row in members:
        middle = spellings(row.source[len(shape.head) : len(row.source) - len(shape.tail)])
        used += len(middle) + 1
        if used > room:
            batches.append({})
            used = len(middle) + 1
        batches[-1][row] = middle
    for batch in batches:
        route = _route(f"{head}({'|'.join(batch.values())}){tail}", shape.location, shape.status)
        yield _Fold(route, list(batch)) if len(batch) > 1 else _alone(*batch)


def _route(pattern: str, location: str, status: int) -> Route:
    return {"src": f"^{pattern}$", "caseSensitive": True, "status": status, "headers": {"Location": location}}


def _bulk(row: Mapping) -> dict[str, Any]:
    return {
        "source": encode_path(row.source),
        "destination": row.target,
        "statusCode": row.status,
        "caseSensitive": True,
        "preserveQueryParams": True,
    }


def _is_short(fold: _Fold) -> bool:
    return len(fold.route["src"]) <= LONGEST_PATTERN


def _refuse_long(rows: Sequence[Mapping]) -> None:
    if rows:
        raise Refused(
            f"too long for Vercel: the redirect from {some([row.source[:100] for row in rows])}",
            f"keep source and target within {LONGEST_BULK_FIELD:,} characters each, percent-encoded",
        )
