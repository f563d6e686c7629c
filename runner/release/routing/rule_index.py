"""Finds the rules that match a request, in a time that hardly grows with the number of rules.

Each rule is filed under one thing that every request for it has: the path, its start, a whole segment
of it, or a query parameter. Of these it takes the one that the fewest other rules have.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import quote

from runner.release.routing.rules import OPTIONAL_REST, OPTIONAL_SLASH, HeaderRule, Pattern, Rule, is_exact

AnyRule = TypeVar("AnyRule", Rule, HeaderRule)
_Key = tuple[str, str]
_PATH, _START, _SEGMENT, _PARAMETER = "path", "start", "segment", "parameter"


class Request(NamedTuple):
    path: str  # decoded
    query: str = ""  # as it is sent, with no `?`
    host: str = ""  # lower case, with no port. Any that is not an alias stands for the live host


def encode_path(path: str) -> str:
    return quote(path, safe="/!$&'()*+,:;=@", errors="surrogateescape")


class RuleIndex(Generic[AnyRule]):
    def __init__(self, rules: Sequence[AnyRule]) -> None:
        self.rules: Sequence[AnyRule] = rules
        choices = [_keys(rule) for rule in rules]
        uses = Counter(key for keys in choices for key in keys)
        self._filed: dict[str, dict[str, list[int]]] = {_PATH: {}, _START: {}, _SEGMENT: {}, _PARAMETER: {}}
        for number, keys in enumerate(choices):
            kind, text = min(keys, key=uses.__getitem__)
            self._filed[kind].setdefault(text, []).append(number)
        self._lengths = sorted({len(start) for start in self._filed[_START]})

    def matches(self, request: Request) -> Iterator[tuple[AnyRule, list[str]]]:
        """In the rules' order, each with the text of its groups, percent-encoded."""
        for number in self.candidates(request) if self.rules else ():
            if (groups := groups_of(self.rules[number], request)) is not None:
                yield self.rules[number], groups

    def candidates(self, request: Request) -> list[int]:
        """The numbers of the rules that might match, in order."""
        numbers = [*self._filed[_PATH].get(request.path.rstrip("/"), ())]
        for length in self._lengths:
            numbers += self._filed[_START].get(request.path[:length], ())
        for segment in request.path.split("/") if self._filed[_SEGMENT] else ():
            numbers += self._filed[_SEGMENT].get(segment, ())
        for parameter in request.query.split("&") if self._filed[_PARAMETER] else ():
            numbers += self._filed[_PARAMETER].get(parameter, ())
        return sorted(set(numbers)) if numbers else numbers


def groups_of(rule: Rule | HeaderRule, request: Request) -> list[str] | None:
    """None unless the rule matches."""
    if rule.host not in ("", request.host):
        return None
    groups = path_groups(rule.pattern, request.path)
    if groups is not None and isinstance(rule, Rule) and rule.query:
        given = dict(pair.split("=", 1) for pair in request.query.split("&") if "=" in pair)
        for name, value in rule.query:
            if name not in given or value not in (None, given[name]):
                return None
            groups += [given[name]] if value is None else []
    return groups


def path_groups(pattern: Pattern, path: str) -> list[str] | None:
    if not path.startswith(pattern[0]):
        return None
    found = _after_start(pattern[1:]).fullmatch(encode_path(path[len(pattern[0]) :]))
    return list(found.groups("")) if found else None


@lru_cache(maxsize=4096)
def _after_start(parts: Pattern) -> re.Pattern[str]:
    """The start is left out of the expression, so that thousands of splats share one."""
    return re.compile("".join(re.escape(encode_path(p)) if n % 2 else p for n, p in enumerate(parts)))


def _keys(rule: Rule | HeaderRule) -> list[_Key]:
    pattern = rule.pattern
    keys = [(_PATH, pattern[0].rstrip("/")) if is_exact(pattern) else (_START, pattern[0])]
    for at in range(2, len(pattern), 2):
        ends_segment = pattern[at + 1 :] in ((), (OPTIONAL_SLASH,), (OPTIONAL_REST,))
        segments = pattern[at].split("/")[1 : None if ends_segment else -1]
        keys += [(_SEGMENT, segment) for segment in segments]
    if isinstance(rule, Rule):
        keys += [(_PARAMETER, f"{name}={value}") for name, value in rule.query if value is not None]
    return keys
