"""A release's routing as the `_redirects` and `_headers` that mean the same on Cloudflare. No I/O.

Cloudflare drops in silence a line that it cannot read or has no room for, so each such line is refused here.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple
from urllib.parse import quote, unquote

from runner.release.release import MARKER_PATH, Release
from runner.release.routing.router import Request, Router, Why, as_rule, encode_path, spelled_out
from runner.release.routing.rule_examples import invented_paths
from runner.release.routing.rule_index import RuleIndex
from runner.release.routing.rules import GROUP, OPTIONAL_REST, OPTIONAL_SLASH, REST, SEGMENT, HeaderRule, Rule
from runner.system.errors import BadInput
from runner.system.text import listed
from runner.targets.cloudflare.assets import Assets, canonical_spelling

_MOST_EXACT, _MOST_PATTERNS, _MOST_HEADER_RULES, _LONGEST_LINE = 2000, 100, 100, 2000
_WILDCARD = re.compile(r"\*|:[A-Za-z]")
# Each way to write an expression, with what then stands for its group. None: it has no group.
_WAYS: dict[str, list[tuple[str, str | None]]] = {
    SEGMENT: [(":NAME", ":NAME")],
    REST: [("*", ":splat")],
    OPTIONAL_SLASH: [("", None), ("/", None)],
    OPTIONAL_REST: [("", ""), ("/*", ":splat")],
    OPTIONAL_SLASH + REST: [("/*", ":splat"), ("*", ":splat")],
}
_ELSEWHERE = "remove them, or make them Redirect Rules of the zone"


class _Obstacle(NamedTuple):
    what: str
    remedy: str


_CONDITION = _Obstacle("redirect by host or query", _ELSEWHERE)
_HOST = _Obstacle(
    "show at a preview URL what these header rules for another host do",
    "remove them, or make them Transform Rules of the zone",
)
_STATUS = _Obstacle("answer a rule with 404 or 410", "remove them: a missing path gets the not_found page")
_PATTERN = _Obstacle("match these sources", "use :name and one *, and no other : or * in a path")
_SCHEME = _Obstacle("redirect to anything but a path or an https:// URL", "change their targets")
_INDEX = _Obstacle("lead from a folder to an index page", "end their targets with / instead")
_QUERY = _Obstacle(
    "add a request's query to a target that has one",
    'to let it be dropped, put them in a _redirects file, and do not set old_host = "netlify"',
)
_LENGTH = _Obstacle(f"read a line of over {_LONGEST_LINE:,} characters", "shorten them")
_ORDER = _Obstacle(
    "let the later of these header rules win, since it sorts them by path",
    "give the header in only one of the two",
)


class RuleFiles:
    def __init__(self, release: Release, assets: Assets) -> None:
        self._release, self._assets, self._router = release, assets, Router(release)
        self._refused: dict[_Obstacle, list[str]] = defaultdict(list)
        # Lines by source. Exact ones go first, or they would count as patterns.
        self._exact: dict[str, str] = {}
        self._patterns: dict[str, str] = {}
        self._add_redirects()
        self._blocks = self._header_blocks()
        self._check_header_order()
        self.redirects = "".join(f"{line}\n" for line in (*self._exact.values(), *self._patterns.values()))
        self.headers = "".join(f"{line}\n" for block in self._blocks for line in block)

    def faults(self) -> Iterator[BadInput]:
        for obstacle, names in self._refused.items():
            yield BadInput(f"Cloudflare cannot {obstacle.what}:{listed(sorted(set(names)))}", obstacle.remedy)
        for what, sources, most, remedy in (
            ("exact redirects", list(self._exact), _MOST_EXACT, "join them with *, or use Bulk Redirects"),
            ("redirects with a pattern", list(self._patterns), _MOST_PATTERNS, _ELSEWHERE),
            ("header rules", [block[0] for block in self._blocks], _MOST_HEADER_RULES, "join them with *"),
        ):
            if len(sources) > most:
                cause = (
                    f"the site needs {len(sources):,} {what}, and Cloudflare would drop all after {most:,}"
                )
                yield BadInput(f"{cause}:{listed(sources[most:])}", remedy)

    def _add_redirects(self) -> None:
        rules = self._release.rules
        rows = sorted(spelled_out(self._release.mappings), key=lambda row: -len(row.source))
        early, late = ([rule for rule in rules if rule.early is is_early] for is_early in (True, False))
        for rule in (*early, *map(as_rule, rows), *late):
            if obstacle := _obstacle_to(rule):
                self._refused[obstacle].append(rule.name)
                continue
            for source, groups in self._sources(rule):
                if not _WILDCARD.search(source):
                    self._add_exact(unquote(source))
                    continue
                target = GROUP.sub(lambda number: groups[int(number[1]) - 1], rule.target)  # noqa: B023
                if rule.status == 200 and (page := self._router.page_for(target)):
                    target = self._assets.url_of(page)
                self._add_line(self._patterns, source, target, rule.status)
        # There every rule wins over a file, so a file that must win gets a rule of its own.
        yielding = RuleIndex([rule for rule in rules if not rule.force])
        for path, name in self._release.page_paths.items() if yielding.rules else ():
            for spelling in dict.fromkeys((path, f"/{name}", path.removesuffix("/") or "/")):
                if any(yielding.matches(Request(spelling))):
                    self._add_exact(spelling)
        if self._patterns:
            self._add_line(self._exact, MARKER_PATH, MARKER_PATH, 200)

    def _add_exact(self, path: str) -> None:
        """The router says which rule or file wins at this path, so these lines need no order."""
        answer = self._router.answer(path)
        is_served = answer.status == 200 and answer.why is not Why.FALLBACK
        target = self._assets.url_of(answer.file) if is_served and answer.file else answer.location
        if target and _WILDCARD.search(path):
            self._refused[_PATTERN].append(path)
        elif target:
            # Cloudflare compares the path as it is sent, and clients differ in what they encode.
            as_browsers_do = quote(path, safe="/!$&'()+,:;=@[]|")
            for source in dict.fromkeys((encode_path(path), as_browsers_do, canonical_spelling(path))):
                self._add_line(self._exact, source, target, answer.status)

    def _add_line(self, lines: dict[str, str], source: str, target: str, status: int) -> None:
        line = lines.setdefault(source, f"{source} {target} {status}")
        if len(line) > _LONGEST_LINE:
            self._refused[_LENGTH].append(source)
        if source.endswith(("/", "/*")) and re.fullmatch(r"(/.*)?/index(.html)?", target):
            self._refused[_INDEX].append(source)

    def _sources(self, rule: Rule | HeaderRule) -> list[tuple[str, list[str]]]:
        """The sources that together match what the rule does, each with what stands for the rule's groups."""
        choices = [
            [
                (text.replace("NAME", f"p{at}_"), group and group.replace("NAME", f"p{at}_"))
                for text, group in ways
            ]
            if (ways := _WAYS.get(part, []) if at % 2 else [])
            else [(encode_path(part), None)]
            for at, part in enumerate(rule.pattern)
        ]
        sources = [
            ("".join(text for text, _ in parts), [group for _, group in parts if group is not None])
            for parts in product(*choices)
        ]
        texts, expressions = rule.pattern[::2], rule.pattern[1::2]
        if (
            any(map(_WILDCARD.search, texts))
            or not set(expressions) <= set(_WAYS)
            or any(source.count("*") > 1 or re.search(r":p\d+_\w", source) for source, _ in sources)
        ):
            self._refused[_PATTERN].append(rule.name)
            return []
        return [(source, groups) for source, groups in sources if source]

    def _header_blocks(self) -> list[list[str]]:
        """Cloudflare joins the values of all rules that match, so one that replaces first takes back."""
        blocks: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for rule in self._release.headers:
            if rule.host:
                self._refused[_HOST].append(rule.name)
            for (source, _), (name, value) in product(self._sources(rule), rule.headers):
                lines = blocks[source][name.lower()]
                if not (rule.adds and value):
                    lines[:] = [f"  ! {name}"]
                if value:
                    lines.append(f"  {name}: {value}")
                if len(lines[-1]) > _LONGEST_LINE:
                    self._refused[_LENGTH].append(f"{rule.name}: {name}")
        return [
            [source, *(line for lines in blocks[source].values() for line in lines)]
            for source in sorted(blocks)
        ]

    def _check_header_order(self) -> None:
        rules = self._release.headers
        index, places = RuleIndex(rules), {rule: self._sources(rule)[:1] for rule in rules}
        requests = [Request(path) for rule in rules for path in invented_paths(rule.pattern)]
        requests += map(Request, self._release.page_paths if rules else ())
        for together in {tuple(rule for rule, _ in index.matches(request)) for request in requests}:
            for first, second in combinations(together, 2):
                if places[second] < places[first] and _depends_on_order(first, second):
                    self._refused[_ORDER].append(f"{first.name} and {second.name}")


def _obstacle_to(rule: Rule) -> _Obstacle | None:
    if rule.is_conditional:
        return _CONDITION
    if rule.status >= 400:
        return _STATUS
    if not rule.target.startswith(("/", "https://")):
        return _SCHEME
    if rule.is_redirect and not rule.replaces_query and re.match(r"[^#?]*\?[^#]", rule.target):
        return _QUERY
    return None


def _depends_on_order(first: HeaderRule, second: HeaderRule) -> bool:
    return any(
        name.lower() == other.lower()
        and value != later
        and not (first.adds and second.adds and value and later)
        for (name, value), (other, later) in product(first.headers, second.headers)
    )
