"""A release's rules, as nginx matches them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, groupby
from typing import NamedTuple
from urllib.parse import unquote

from runner.release.release import Release
from runner.release.routing.router import as_rule, spelled_out
from runner.release.routing.rules import (
    GROUP,
    OPTIONAL_REST,
    OPTIONAL_SLASH,
    REST,
    HeaderRule,
    Pattern,
    Rule,
    group_count,
    spellings,
)
from runner.targets.nginx import table
from runner.targets.nginx.scope import Scope, on_match
from runner.targets.nginx.syntax import quoted, to_bytes

# A rule's pattern and conditions as one PCRE expression.
#
# nginx can decode a path but cannot encode one. So a redirect that copies part of the path into its target is
# matched against the path as it was sent. Every other rule is matched against the decoded and normalised
# path, where no other spelling of a URL gets past it.
#
# Groups are named, because nginx escapes a numbered one whenever the request held an escape.

# The subjects of rules with conditions. Neither a host nor a query holds a space.
SUBJECTS = ['set $rr_whole_path "$host $args $rr_path";', 'set $rr_whole_sent "$host $args $rr_sent";']
_NORMALISED_AWAY = re.compile(r"//|/\.\.?(/|\Z)")
_GROUP_OR_OTHER = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|(\((?!\?))", re.DOTALL)


class Test(NamedTuple):
    subject: str
    expression: str


def is_normal(pattern: Pattern) -> bool:
    """False if only the path as it was sent can match, since nginx would normalise its text away."""
    return not _NORMALISED_AWAY.search("x".join(pattern[::2]) + "x" * (len(pattern) % 2 == 0))


def target_parts(rule: Rule) -> list[str]:
    """Text and the numbers of groups alternate, text first."""
    has_groups = len(rule.pattern) > 1 or rule.query
    return GROUP.split(rule.target) if has_groups else [rule.target]


def test_of(rule: Rule | HeaderRule) -> Test:
    """A match sets $rr_1, $rr_2 and so on to the rule's groups."""
    numbers = count(1)

    def named(found: re.Match[str]) -> str:
        return f"(?<rr_{next(numbers)}>" if found[1] else found[0]

    as_sent = _needs_path_as_sent(rule)
    text = spellings if as_sent else re.escape
    parts = (_GROUP_OR_OTHER.sub(named, part) if n % 2 else text(part) for n, part in enumerate(rule.pattern))
    path, form = f"(?=/)(?s){''.join(parts)}\\z", "sent" if as_sent else "path"
    query = rule.query if isinstance(rule, Rule) else ()
    if not (rule.host or query):
        return Test(f"$rr_{form}", f"^{path}")
    conditions = (
        last_parameter(name, f"(?<rr_{next(numbers)}>[^& ]*+)" if value is None else re.escape(value))
        for name, value in query
    )
    host = re.escape(rule.host) or "[^ ]*+"
    return Test(f"$rr_whole_{form}", f"^{host} {''.join(conditions)}[^ ]*+ {path}")


def last_parameter(name: str, value: str) -> str:
    """Looks ahead from the start of a query: the last parameter of that name must match `value`."""
    return f"(?=(?:[^ ]*&)?{re.escape(name)}={value}(?![^& ])(?![^ ]*&{re.escape(name)}=))"


def _needs_path_as_sent(rule: Rule | HeaderRule) -> bool:
    if not is_normal(rule.pattern) or any("%" in expression for expression in rule.pattern[1::2]):
        return True
    if isinstance(rule, HeaderRule) or not rule.is_redirect:
        return False
    return any(int(number) <= group_count(rule.pattern) for number in target_parts(rule)[1::2])


# Finds the rule that answers a request, and leaves its verdict in $rr_to.
#
# A verdict is "STATUS TARGET". After the status, `!` says that the rule beats a file, and `?` that the
# redirect drops the query. A redirect's target is percent-encoded, and a page's is decoded.
#
# Most rules name one path or one start of a path. Those are rows of hash tables, one table for each way to
# cut a key from the request, so their number costs nothing. The others are tried one by one. Each rule has a
# rank, in binary digits so that an expression can compare two, and the lowest rank that matches wins.

# Each table takes a variable, and nginx warns when its hash of variables' names gets crowded.
_MOST_TABLES = 24
_LONGEST_START = 200  # PCRE unrolls the repeat that cuts it
# The subject ends with the best rank so far. A lower one has a 0 where that first differs from it.
_BETTER_ROW = (
    table.ROW + r"(?=([01]*)0(?s:.*)\n\g{2}1[01]*\z)(?<rr_rank>[01]+)\t(?<rr_to>[^\t\n]*)\t(?<rr_end>[^\n]*)"
)


class Ranked(NamedTuple):
    rank: str
    rule: Rule


class _Cut(NamedTuple):
    """One way to cut a table's key from a request. With no field set, the key is the whole path."""

    parameter: str = ""  # the whole path, a space, and the value of this query parameter
    slashes: int = 0  # the path up to this many slashes
    length: int = 0  # this many bytes of the path
    rest: str = ""  # whether the target takes the rest of the path, and then "sent" or "decoded"


class _Row(NamedTuple):
    cut: _Cut
    key: str
    value: str


class Sorted(NamedTuple):
    tables: dict[_Cut, list[tuple[str, str]]]
    one_by_one: list[Ranked]
    no_rank: str  # above every rule's


def sort_rules(release: Release) -> Sorted:
    ranked, no_rank = _ranked(release)
    rows = [_rows_of(each) for each in ranked]
    tables: dict[_Cut, list[tuple[str, str]]] = defaultdict(list)
    for own in rows:
        for cut, key, value in own:
            tables[cut].append((key, value))
    largest = {cut: tables[cut] for cut in sorted(tables, key=lambda cut: -len(tables[cut]))[:_MOST_TABLES]}
    others = [
        each
        for each, own in zip(ranked, rows, strict=True)
        if not own or any(r.cut not in largest for r in own)
    ]
    return Sorted(largest, others, no_rank)


def lines(release: Release, scope: Scope) -> list[str]:
    tables, one_by_one, no_rank = sort_rules(release)
    found = ['set $rr_to "";', f"set $rr_rank {no_rank};"]
    for rank, rule in reversed(one_by_one):
        found.append(on_match(*test_of(rule), f"set $rr_rank {rank}; {_setting(rule, scope)}"))
    for cut, rows in tables.items():
        found += _lookup(cut, rows, scope)
    return found


def _ranked(release: Release) -> tuple[list[Ranked], str]:
    # Mappings of one tier never match the same path, so they can share a rank and keep ranks short.
    def tier_of(rule: Rule) -> tuple[int, int]:
        return (0, 0) if len(rule.pattern) == 1 else (1, -len(rule.pattern[0]))

    mappings = sorted(map(as_rule, spelled_out(release.mappings)), key=tier_of)
    tiers = [
        *([rule] for rule in release.rules if rule.early),
        *(list(tier) for _, tier in groupby(mappings, tier_of)),
        *([rule] for rule in release.rules if not rule.early),
    ]
    digits = len(tiers).bit_length()
    ranked = [Ranked(f"{rank:0{digits}b}", rule) for rank, tier in enumerate(tiers) for rule in tier]
    return ranked, "1" * max(digits, 1)


def _verdict_parts(rule: Rule) -> list[str]:
    """As `patterns.target_parts`."""
    parts = target_parts(rule)
    if not rule.is_redirect:
        parts = [unquote(part).replace("\0", "%00") for part in parts]
    return [
        f"{rule.status}{'!' * rule.force}{'?' * rule.drops_query} {parts[0]}",
        *parts[1:],
    ]


def _setting(rule: Rule, scope: Scope) -> str:
    steps = (
        f" set $rr_to $rr_to$rr_{part};" if n % 2 else scope.appending("rr_to", part)
        for n, part in enumerate(_verdict_parts(rule))
    )
    return 'set $rr_to "";' + "".join(steps)


def _rows_of(ranked: Ranked) -> list[_Row]:
    """Empty if tables cannot express the rule."""
    rank, rule = ranked
    start, *others = rule.pattern
    ending, parts = "".join(others), _verdict_parts(rule)
    is_plain = is_normal(rule.pattern) and table.can_hold(start + "".join(parts))
    if rule.host or not is_plain or not start or len(parts) > 3 or others[1:] not in ([], [""]):
        return []
    value = f"{rank}\t{parts[0]}\t{''.join(parts[2:])}"
    paths = {"": [start], OPTIONAL_SLASH: [start, start + "/"]}.get(ending)
    if rule.query:
        name, wanted = rule.query[0]
        if not (paths and name) or wanted is None or len(rule.query) > 1 or not table.can_hold(wanted):
            return []
        return [_Row(_Cut(parameter=name), f"{path} {wanted}", value) for path in paths]
    if paths:
        return [_Row(_Cut(), path, value) for path in paths]
    rows = [_Row(_Cut(), start, value)] if ending == OPTIONAL_REST else []
    start += "/" * len(rows)
    rest = "" if len(parts) == 1 else "sent" if rule.is_redirect else "decoded"
    length = len(to_bytes(start))
    cut = _Cut(slashes=start.count("/"), rest=rest) if start.endswith("/") else _Cut(length=length, rest=rest)
    fits = ending in (REST, OPTIONAL_REST) and length <= _LONGEST_START
    return [*rows, _Row(cut, start, value)] if fits else []


def _lookup(cut: _Cut, rows: list[tuple[str, str]], scope: Scope) -> Iterator[str]:
    asking = f"set $rr_ask {quoted(table.bucket_of('$rr_key', rows, scope) + chr(10) + '$rr_rank')};"
    yield 'set $rr_ask "";'
    if cut.parameter:
        value = last_parameter(cut.parameter, "(?<rr_part>[^& ]*+)")
        whole = rf"^[^ ]*+ {value}[^ ]*+ (?<rr_key>[^\t\n]+)\z"
        yield on_match("$rr_whole_path", whole, f'set $rr_key "$rr_key $rr_part"; {asking}')
    elif cut.slashes or cut.length:
        key = rf"(?:[^/\t\n]*+/){{{cut.slashes}}}" if cut.slashes else rf"[^\t\n]{{{cut.length}}}"
        yield on_match("$rr_path", f"^(?<rr_key>{key})(?<rr_part>(?s:.*))", asking)
    else:
        yield on_match("$rr_path", r"^(?<rr_key>[^\t\n]+)\z", asking)
    if cut.rest == "sent":
        slash, other = "(?:/|%2[Ff])", "(?:(?!%2[Ff])[^/])"
        by_slashes = f"(?:{slash}*+{other}++){{{cut.slashes - 1}}}{slash}"
        skip = by_slashes if cut.slashes else f"(?>%..|/+|.){{{cut.length}}}"
        yield on_match("$rr_sent", f"^(?:{skip}(?<rr_part>.*))?")
    yield on_match("$rr_ask", _BETTER_ROW, f"set $rr_to $rr_to{'$rr_part' * bool(cut.rest)}$rr_end;")
