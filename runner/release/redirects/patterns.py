"""Builds the pattern of a rule, and keeps a user's regular expression to what every server reads alike."""

import re
import warnings

from runner.release.notes import brief
from runner.release.redirects.addresses import CannotHonour, Unused, decoded
from runner.release.routing.rules import MOST_GROUPS, REST, SEGMENT, Pattern, spellings

WILDCARD = re.compile(r"(\*|:[A-Za-z]\w*)", re.ASCII)
# Each multiplies the ways in which a server tries a path that does not match.
MOST_SPLATS = 3
_MOST_REPEATS = 8
_MOST_CHOICES = 16  # optional parts and groups, each of which can double those ways
_SPLAT = re.compile(r"(?<!\\)\.[*+]|\(\?:/[^()]*\)\*|\(\?:/\(\?:")
_ESCAPE = r"\\[dDwWsS]|\\[!-/:-@\[-`{-~]"
_TOKEN = re.compile(
    rf"""(?P<open>\((?:\?[:=!])?)(?!\?)|(?P<close>\))|(?P<either>\|)
    |(?P<repeat>(?:[*+?]|\{{\d{{1,3}}(?:,\d{{0,3}})?\}})\??)(?![*+?{{])
    |{_ESCAPE}|\[\^?(?>(?:{_ESCAPE}|[^\[\]\\])+)\]|[^\\\[\](){{}}*+?^]""",
    re.VERBOSE,
)


class PatternBuilder:
    def __init__(self) -> None:
        self.groups: dict[str, int] = {}  # the number of each name
        self.group_count = 0
        self._parts = [""]

    def text(self, decoded: str) -> None:
        self._parts[-1] += decoded

    def expression(self, expression: str) -> None:
        self._parts += [expression, ""]

    def group(self, expression: str, name: str = "") -> None:
        """An expression that holds one group."""
        self.expression(expression)
        self.name_next_group(name)

    def name_next_group(self, name: str = "") -> None:
        self.group_count += 1
        self.groups.setdefault(name or str(self.group_count), self.group_count)

    def except_below(self, start: str) -> None:
        """Leave out the paths that begin with `start`, which begins with the pattern's first text."""
        self._parts[1:1] = [f"(?!{spellings(start.removeprefix(self._parts[0]))})", ""]

    def pattern(self) -> Pattern:
        if re.search(r"/\.\.?(/|\Z)", "\0".join(self._parts[::2])):
            raise Unused("browsers resolve . and .. before they ask")
        splats = sum(len(_SPLAT.findall(expression)) for expression in self._parts[1::2])
        if self.group_count > MOST_GROUPS or splats > MOST_SPLATS:
            raise CannotHonour(
                f"the source is over the limit of {MOST_GROUPS} placeholders, {MOST_SPLATS} of them splats",
                "split the rule",
            )
        if len(self._parts) // 2 > _MOST_CHOICES:
            raise CannotHonour(
                f"the source is over the limit of {_MOST_CHOICES} variable parts", "split the rule"
            )
        return tuple(self._parts if self._parts[-1] or len(self._parts) == 1 else self._parts[:-1])


def wildcard_pattern(path: str) -> PatternBuilder:
    """With * and :name anywhere, as in every source of Cloudflare's and in Netlify's `_headers`."""
    built = PatternBuilder()
    for number, part in enumerate(WILDCARD.split(path)):
        if number % 2:
            built.group(*((REST, "splat") if part == "*" else (SEGMENT, part[1:])))
        else:
            built.text(decoded(part))
    return built


def checked(expression: str) -> str:
    """Refuses what Python, PCRE and JavaScript read differently, and what can take them hours to match."""
    # For each open group: whether it only looks ahead, and whether it has more than one way to match.
    looks, varies = [False], [False]
    at, repeats, choices, closed_varies = 0, 0, 0, False
    while at < len(expression):
        token = _TOKEN.match(expression, at)
        if not token or not token[0].isascii() or not token[0].isprintable():
            raise _refusal(
                expression, f"has {brief(expression[at : at + 4])}, which servers read differently"
            )
        if token["repeat"] and token[0][0] != "?":
            repeats += 1
            if closed_varies or repeats > _MOST_REPEATS:
                raise _refusal(expression, "has nested or very many repeats, which a visitor could keep busy")
        choices += bool(token["open"]) or token[0][0] == "?"
        if choices > _MOST_CHOICES:
            raise _refusal(expression, f"is over the limit of {_MOST_CHOICES} groups and optional parts")
        closed_varies = False
        if token["open"]:
            looks.append(token[0] in ("(?=", "(?!"))
            varies.append(False)
        elif token["close"] and len(looks) > 1:
            closed_varies = varies.pop() & (not looks.pop())
        varies[-1] |= bool(token["repeat"] or token["either"] or closed_varies)
        at = token.end()
    try:
        with warnings.catch_warnings(action="error"):
            re.compile(expression)
    except (re.error, FutureWarning, RecursionError):
        raise _refusal(expression, "is not valid") from None
    return expression


def _refusal(expression: str, why: str) -> CannotHonour:
    return CannotHonour(f"the regular expression {brief(expression)} {why}", "write it more simply")
