"""Rules that need more than a row of the mapping table: patterns, conditions, rewrites and headers.

A *pattern* is a tuple in which text and regular expressions alternate, text first:

    ("/docs/", "([^/]+)", "/setup.html", "/?")

The text is decoded. The expressions use only what Python, PCRE and JavaScript read alike, and their groups
are numbered. `regex` joins them into one expression for the path as a client sends it.
"""

import re
import string
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

Pattern = tuple[str, ...]

REDIRECT_STATUSES = (301, 302, 303, 307, 308)
MAX_HOPS = 20  # of redirects: browsers give up here
PAGE_STATUSES = (200, 404, 410)
MOST_GROUPS = 9
# `{1}` in a target. Braces of the address itself are always percent-encoded.
GROUP = re.compile(r"\{([1-9])\}")

SEGMENT = "([^/]+)"
REST = "(.*)"
OPTIONAL_SLASH = "/?"
OPTIONAL_REST = "(?:/(.*))?"

PLAIN_CHARACTERS = frozenset(string.ascii_letters + string.digits + "-_./")
_RUNS = re.compile(r"[A-Za-z0-9_/-]+|[^\x00-\x7f]+|.", re.DOTALL)


class Rule(NamedTuple):
    """A redirect, or with status 200, 404 or 410 the page that answers in place of the path."""

    source: str  # as its file has it; for people only
    pattern: Pattern
    target: str  # percent-encoded; `{N}` is group N, or nothing if that took no part. "" for no page
    status: int
    force: bool = True  # False: a file at the path answers instead, and no later rule is tried
    # Parameters that the query must have, spelled as they are sent. None takes any value, as the next group
    # after the pattern's. Of a repeated parameter the last counts. Such a redirect drops the query.
    query: tuple[tuple[str, str | None], ...] = ()
    host: str = ""  # one of `Serving.aliases`; "" is every host
    early: bool = False  # tried before the mappings. Early rules stand first in `Release.rules`
    replaces_query: bool = False  # as on Cloudflare: the target's query stands in place of the request's

    @property
    def is_redirect(self) -> bool:
        return self.status in REDIRECT_STATUSES

    @property
    def drops_query(self) -> bool:
        return (bool(self.query) or self.replaces_query) and self.is_redirect

    @property
    def is_conditional(self) -> bool:
        return bool(self.host or self.query)

    @property
    def name(self) -> str:
        """What tells this rule from the others, such as `old.example/shop?id=*`."""
        query = "&".join(f"{name}={'*' if value is None else value}" for name, value in self.query)
        return f"{self.host}{self.source}{'?' if query else ''}{query}"

    def to_json(self) -> tuple[object, ...]:
        """`replaces_query` is left out while it is False, so that earlier release IDs stay."""
        return self if self.replaces_query else self[:-1]

    @classmethod
    def from_json(cls, row: list[Any]) -> Self:
        rule = cls(*row)
        return rule._replace(pattern=tuple(rule.pattern), query=tuple((a, b) for a, b in rule.query))


class HeaderRule(NamedTuple):
    """Headers for every answer to these paths, except redirects. All rules that match apply, in order."""

    source: str
    pattern: Pattern
    headers: tuple[tuple[str, str], ...]  # plain text; "" takes back what earlier rules gave
    host: str = ""
    adds: bool = False  # True: joined to an earlier rule's value with ", ". False: replaces it

    @property
    def name(self) -> str:
        return self.host + self.source

    @classmethod
    def from_json(cls, row: list[Any]) -> Self:
        rule = cls(*row)
        return rule._replace(pattern=tuple(rule.pattern), headers=tuple((a, b) for a, b in rule.headers))


def spellings(path: str) -> str:
    """An expression for a decoded path, however a client encodes the characters that clients differ on."""
    runs = _RUNS.findall(path)
    return "".join(run if run[0] in PLAIN_CHARACTERS and run != "." else _either(run) for run in runs)


@cache
def _either(run: str) -> str:
    if run == ".":
        return r"\."
    octets = "".join(f"%{octet:02X}" for octet in run.encode())
    encoded = re.sub("[A-F]", lambda digit: f"[{digit[0]}{digit[0].lower()}]", octets)
    if run in "%?#" or not run.isprintable():
        return encoded
    escape = "\\" if run in "$()*+[\\]^{|}" else ""
    return f"(?:{escape}{run}|{encoded})"


def regex(pattern: Pattern, text: Callable[[str], str] = spellings) -> str:
    """An anchored expression for the path as it is sent, with no query. Letter case matters."""
    return "^" + "".join(part if index % 2 else text(part) for index, part in enumerate(pattern)) + "$"


def is_exact(pattern: Pattern) -> bool:
    """Whether it matches one path, with or without a final /."""
    return pattern[1:] in ((), (OPTIONAL_SLASH,))


def group_count(pattern: Pattern) -> int:
    return sum(re.compile(expression).groups for expression in pattern[1::2])


def filled(target: str, groups: Sequence[str]) -> str:
    """Leading slashes are merged, since a browser would read //name as another host."""
    address = GROUP.sub(lambda number: groups[int(number[1]) - 1], target) if "{" in target else target
    return "/" + address.lstrip("/\\") if address.startswith("/") else address
