"""Rules and header rules as Vercel routes. No I/O."""

import re
from collections.abc import Iterator
from string import ascii_lowercase
from urllib.parse import unquote

from runner.release.release import Release
from runner.release.routing.rules import GROUP, HeaderRule, Pattern, Rule, group_count, regex
from runner.system.errors import Refused
from runner.system.text import one_line
from runner.targets.vercel.folding import (
    LONGEST_PATTERN,
    Route,
    slashes_before,
    split_at_group,
    staying_on_the_site,
    substituted,
)

_OWN_ROUTES = "put it in the framework's own configuration, or set it aside with mappings.set_aside"
# At the start of a parameter's value, these could turn the target /$name into another host.
_SLASHES = r"[/\\\s]*"


def routes_of(rule: Rule, page: str | None = None) -> list[Route]:
    """An empty group at the start of /{1}/x would leave //x, which is another host. That case goes first."""
    bare: list[Route] = []
    if found := re.match(r"/\{(\d)\}(?=[/{])/*", rule.target):
        shorter = rule._replace(target="/" + rule.target[found.end() :])
        number, in_path = int(found[1]), group_count(rule.pattern)
        if number > in_path:
            name = [name for name, value in rule.query if value is None][number - in_path - 1]
            is_empty = {"type": "query", "key": unquote(name), "value": _SLASHES}
            bare = [{**route, "has": [*route["has"], is_empty]} for route in routes_of(shorter, page)]
        elif emptied := _with_empty_group(rule.pattern, number):
            bare = routes_of(shorter._replace(pattern=emptied), page)
    return [*bare, _route(rule, page)]


def _with_empty_group(pattern: Pattern, number: int) -> Pattern | None:
    """The pattern of just the paths that leave this group empty, if any do."""
    at = next(at for at in range(1, len(pattern), 2) if group_count(pattern[: at + 1]) >= number)
    before, group, after = split_at_group(pattern[at], 1)
    if re.fullmatch(group, ""):
        return (*pattern[:at], f"{before}{slashes_before(group)}(){after}", *pattern[at + 1 :])
    is_optional = re.fullmatch(pattern[at], "")
    return (*pattern[:at], "()", *pattern[at + 1 :]) if is_optional else None


def _route(rule: Rule, page: str | None) -> Route:
    """`page` is where Vercel serves the file of a rule that always gives the same one."""
    route = matching(rule)
    groups = [f"${number}" for number in range(1, group_count(rule.pattern) + 1)]
    groups += [f"${_query_group(at)}" for at, (_, value) in enumerate(rule.query) if value is None]
    first, *rest = GROUP.split(page or rule.target)
    target = substituted(
        first, [(groups[int(n) - 1], text) for n, text in zip(rest[::2], rest[1::2], strict=True)]
    )
    if rule.is_redirect:
        route["src"] = staying_on_the_site(route["src"], target)
        return {**route, "status": rule.status, "headers": {"Location": target}}
    return {**route, "dest": target, **({} if rule.status == 200 else {"status": rule.status})}


def header_route(rule: HeaderRule) -> Route:
    headers = {name: value for name, value in rule.headers if value}
    return {**matching(rule), "headers": headers, "continue": True}


def matching(rule: Rule | HeaderRule) -> Route:
    """A route that only matches. On its own, it sends the request straight on to the files."""
    has = [{"type": "host", "value": re.escape(rule.host)}] if rule.host else []
    if isinstance(rule, Rule):
        skipped = _SLASHES if rule.target.startswith("/{") else ""
        has += [
            {
                "type": "query",
                "key": unquote(name),
                "value": f"{skipped}(?<{_query_group(at)}>.*)"
                if value is None
                else re.escape(unquote(value)),
            }
            for at, (name, value) in enumerate(rule.query)
        ]
    return {"src": regex(rule.pattern), "caseSensitive": True, **({"has": has} if has else {})}


def _query_group(at: int) -> str:
    """Vercel's names may hold only letters."""
    return "query" + "z" * (at // 26) + ascii_lowercase[at % 26]


def may_overlap(one: Pattern, other: Pattern) -> bool:
    """By how they start and end, so it errs towards yes."""
    starts = sorted((one[0], other[0]), key=len)
    ends = sorted((pattern[-1] if len(pattern) % 2 else "" for pattern in (one, other)), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


def inexpressible(rule: Rule | HeaderRule, why: str, remedy: str) -> Refused:
    return Refused(f"Vercel cannot express the rule for {one_line(rule.name[:100])}: {why}", remedy)


def faults(release: Release) -> Iterator[Refused]:
    every: list[Rule | HeaderRule] = [*release.rules, *release.headers]
    for one in every:
        if len(regex(one.pattern)) > LONGEST_PATTERN:
            yield inexpressible(
                one, f"its pattern is over {LONGEST_PATTERN:,} characters", "shorten its source"
            )
    for rule in release.rules if release.serving.prebuilt else ():
        if not rule.force or not rule.is_redirect:
            yield inexpressible(rule, "only a forced redirect can go before prebuilt routes", _OWN_ROUTES)
    for at, headers in enumerate(release.headers):
        for name, value in headers.headers:
            if re.search(r"\$[\w{]", value):
                why = f"it would read the $ in the value of {name} as a variable"
                yield inexpressible(headers, why, "remove the $, or write it as %24 in a URL")
            elif (headers.adds or not value) and any(
                may_overlap(earlier.pattern, headers.pattern) and name.lower() == given.lower()
                for earlier in release.headers[:at]
                for given, _ in earlier.headers
            ):
                why = f"it can only replace {name}, not add to it or take it back"
                yield inexpressible(headers, why, f"give {name} only in rules whose paths do not overlap")
