"""Rules in their files' order, to a release's mappings and rules, with the same answer to every request.

A plain redirect becomes a mapping wherever that changes no answer. Mappings are looked up by hash, fold into
few Vercel routes, and are recorded in the mapping table. All else stays a rule, in order.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice, product
from typing import NamedTuple

from runner.release.notes import brief
from runner.release.redirects.rules import Place, PlacedRule, RuleCollector, same_address
from runner.release.release import Mapping, Release
from runner.release.routing.router import (
    Request,
    Router,
    as_rule,
    composed_names,
    is_under,
    spelled_out,
    target_for,
    twin_of,
)
from runner.release.routing.rule_index import RuleIndex, groups_of
from runner.release.routing.rules import OPTIONAL_REST, OPTIONAL_SLASH, REST, SEGMENT, Pattern, Rule, is_exact

_HIDDEN = "an earlier rule always matches first"
_MOST_PATHS = 300
_ANY = "\uffff"  # text that no rule names
_DEEP = "/".join(_ANY * 12)
# For each of these expressions, texts that stand for all that it matches.
_STANDS_FOR = {
    SEGMENT: (_ANY,),
    REST: ("", _ANY, _DEEP, _DEEP + "/"),
    OPTIONAL_SLASH: ("", "/"),
    OPTIONAL_REST: ("", "/", "/" + _ANY, "/" + _DEEP, f"/{_DEEP}/"),
    OPTIONAL_SLASH + REST: ("", "/", _ANY, "/" + _DEEP, f"{_DEEP}/"),
}


class Arranged(NamedTuple):
    release: Release
    places: dict[Mapping | Rule, Place]  # the rows from site_path have none


def arrange(rules: RuleCollector, release: Release, derived: Sequence[Mapping]) -> Arranged:
    entries, headers = rules.kept()
    if release.serving.base or any(entry.ordered or isinstance(entry.item, Rule) for entry in entries):
        entries = _Arranger(_without_repeats(_in_order(entries), rules), rules, release).arranged()
    places = {entry.item: entry.place for entry in entries}
    mappings = {item.source: item for item in places if isinstance(item, Mapping)}
    for new in derived:
        # A row of a file that agrees with site_path keeps its own status.
        old = mappings.setdefault(new.source, new)
        if not same_address(old.target, new.target):
            rules.refuse_at(
                places[old],
                f"{brief(new.source)} has two targets: {brief(old.target)} here, "
                f"and {brief(new.target)} from media.site_path",
                "remove this rule, or the media file",
            )
    release = replace(
        release,
        mappings=tuple(sorted(mappings.values())),
        rules=tuple(item for item in places if isinstance(item, Rule)),
        # The same file may be read twice, as the source and as the build's copy.
        headers=tuple(reversed(dict.fromkeys(reversed(headers)))),
    )
    return Arranged(release, places)


def _in_order(entries: Iterable[PlacedRule]) -> Iterator[PlacedRule]:
    """The rows of tables are put most specific first, so that the first match wins among them too."""

    def rank(entry: PlacedRule) -> tuple[bool, bool, int]:
        rule = _rule_of(entry)
        return not rule.is_conditional, len(rule.pattern) > 1, -len(rule.pattern[0])

    for ordered, run in groupby(entries, key=lambda entry: entry.ordered):
        listed = list(run)
        yield from _aliases_first(listed) if ordered else sorted(listed, key=rank)


def _aliases_first(entries: Iterable[PlacedRule]) -> Iterator[PlacedRule]:
    """A rule that names the live host applies to every host, so its neighbours for aliases go above it."""
    for names_host, run in groupby(entries, key=lambda entry: "://" in entry.place.source[:8]):
        yield from sorted(run, key=lambda entry: names_host and not _rule_of(entry).host)


def _without_repeats(entries: Iterable[PlacedRule], rules: RuleCollector) -> list[PlacedRule]:
    """The first rule of each source. Thousands that share one would each be compared with all the others."""
    firsts: dict[object, PlacedRule] = {}
    for entry in entries:
        rule = _rule_of(entry)
        first = firsts.setdefault((rule.pattern, rule.host, rule.query), entry)
        if first is not entry:
            taken = _rule_of(first)
            if (
                rule.status != taken.status
                or not same_address(rule.target, taken.target)
                or rule.force > taken.force
            ):
                rules.put_aside(entry.place, _HIDDEN)
    return list(firsts.values())


def _rule_of(entry: PlacedRule) -> Rule:
    item = entry.item
    if isinstance(item, Rule):
        return item
    rule, twin = as_rule(item), twin_of(item.source) if item.either_slash else ""
    pattern = rule.pattern
    if twin:
        pattern = (twin, OPTIONAL_REST) if item.is_splat else (min(twin, item.source), OPTIONAL_SLASH)
    return Rule(rule.source, pattern, rule.target, rule.status, entry.force)


def _paths(pattern: Pattern) -> list[str]:
    """Paths that stand for all that the pattern matches, and perhaps for more. At most _MOST_PATHS."""
    choices = (_STANDS_FOR.get(p, _STANDS_FOR[REST]) if n % 2 else (p,) for n, p in enumerate(pattern))
    return ["".join(parts) for parts in islice(product(*choices), _MOST_PATHS)]


def _start(pattern: Pattern) -> str:
    """What all the paths of a pattern start with, apart from one that lacks the final /."""
    return pattern[0] + "/" * (pattern[1:] in ((OPTIONAL_SLASH,), (OPTIONAL_REST,)))


def _covers(earlier: Rule, rule: Rule) -> bool:
    """Whether `earlier` matches every request for `rule`. In doubt the answer is False, which is harmless."""
    if earlier.pattern == rule.pattern:
        return earlier.host in ("", rule.host) and set(earlier.query) <= set(rule.query)
    if not is_exact(rule.pattern) and not all(part in _STANDS_FOR for part in earlier.pattern[1::2]):
        return False
    requests = _requests(rule)
    return len(requests) < _MOST_PATHS and all(groups_of(earlier, one) is not None for one in requests)


def _requests(rule: Rule) -> list[Request]:
    query = "&".join(f"{name}={_ANY if value is None else value}" for name, value in rule.query)
    return [Request(path, query, rule.host) for path in _paths(rule.pattern)]


class _Arranger:
    def __init__(self, entries: list[PlacedRule], rules: RuleCollector, release: Release) -> None:
        self._entries, self._rules, self._release = entries, rules, release
        self._all = [_rule_of(entry) for entry in entries]
        self._index = RuleIndex(self._all)
        self._files = Router(release)
        self._base = release.serving.base

    def arranged(self) -> list[PlacedRule]:
        alive = [number for number in range(len(self._all)) if self._is_alive(number)]
        # A conditional rule must be tried before the plain redirects below it, so it and all above are early.
        last_plain = max((n for n in alive if isinstance(self._entries[n].item, Mapping)), default=-1)
        last_early = max((n for n in alive if n < last_plain and self._all[n].is_conditional), default=-1)
        # A mapping loses to every early rule and beats every other. So among the early ones no rule below
        # it may overlap it, and among the others no rule above it.
        stay = self._staying([n for n in reversed(alive) if n <= last_early])
        stay |= self._staying([n for n in alive if n > last_early])
        for number in stay:
            rule = self._all[number]._replace(early=number <= last_early)
            self._entries[number] = self._entries[number]._replace(item=rule)
        return [self._entries[number] for number in alive]

    def _is_alive(self, number: int) -> bool:
        rule, entry = self._all[number], self._entries[number]
        reaches_in = not is_exact(rule.pattern) and self._base.startswith(_start(rule.pattern))
        if self._base and not is_under(rule.pattern[0], self._base) and not reaches_in:
            self._rules.put_aside(entry.place, f"they are outside {self._base}/")
            return False
        above = sorted({n for one in _requests(rule) for n in self._index.candidates(one) if n < number})
        if (hider := self._hider(rule, above)) is not None:
            self._note_hidden(entry, hider)
            return False
        if not rule.force and is_exact(rule.pattern) and any(map(self._files.by_file, _paths(rule.pattern))):
            if rule.status != 200 or self._files.page_for(rule.target) != self._files.page_for(
                rule.pattern[0]
            ):
                self._rules.put_aside(entry.place, "a file answers at their path, and they are not forced")
            return not all(map(self._files.by_file, _paths(rule.pattern))) or self._shields_its_file(number)
        return not above or self._keep_unhidden_spelling(number, above)

    def _hider(self, rule: Rule, above: list[int]) -> PlacedRule | None:
        return next((self._entries[n] for n in above if _covers(self._all[n], rule)), None)

    def _note_hidden(self, entry: PlacedRule, hider: PlacedRule) -> None:
        row, first = entry.item, hider.item
        is_answered_alike = _rule_of(entry) == _rule_of(hider) or (
            isinstance(row, Mapping)
            and isinstance(first, Mapping)
            and row.status == first.status
            and same_address(target_for(row, row.source), target_for(first, row.source))
        )
        if not is_answered_alike:
            self._rules.put_aside(entry.place, _HIDDEN)

    def _keep_unhidden_spelling(self, number: int, above: list[int]) -> bool:
        """No path may belong to two mappings, so a row gives up the one of /a and /a/ that is taken."""
        entry = self._entries[number]
        if not isinstance(entry.item, Mapping) or not entry.item.either_slash:
            return True
        rows = spelled_out([entry.item])
        free = [row for row in rows if not self._hider(as_rule(row), above)]
        if not free:
            self._rules.put_aside(entry.place, _HIDDEN)
        elif free != rows:
            self._entries[number] = entry._replace(item=free[0])
        return bool(free)

    def _shields_its_file(self, number: int) -> bool:
        """An unforced rule that matches a file keeps the forced rules below it from hiding that file."""
        patterns = self._patterns_matching(self._all[number].pattern)
        return any(n > number and self._all[n].force for one in patterns for n in self._numbers[one])

    def _staying(self, numbers: list[int]) -> set[int]:
        """Those that stay rules: what is not plain, and what overlaps one that stayed before it."""
        stay: set[int] = set()
        patterns: set[Pattern] = set()
        open_starts: set[str] = set()
        beginnings: set[str] = set()  # of every start

        def overlaps(pattern: Pattern) -> bool:
            if not patterns.isdisjoint(self._patterns_matching(pattern)):
                return True
            start = _start(pattern)
            return not is_exact(pattern) and (
                start in beginnings or not open_starts.isdisjoint(_beginnings(start))
            )

        for number in numbers:
            rule = self._all[number]
            is_plain = isinstance(self._entries[number].item, Mapping) and (
                rule.force or not self._has_files(rule)
            )
            if not is_plain or (stay and overlaps(rule.pattern)):
                stay.add(number)
                patterns.add(rule.pattern)
                beginnings.update(_beginnings(_start(rule.pattern)))
                open_starts.update([] if is_exact(rule.pattern) else [_start(rule.pattern)])
        return stay

    def _has_files(self, rule: Rule) -> bool:
        if any(map(self._files.by_file, _paths(rule.pattern))):
            return True
        if is_exact(rule.pattern):
            return False
        start = _start(rule.pattern)
        at = bisect_left(self._file_paths, start)
        return at < len(self._file_paths) and self._file_paths[at].startswith(start)

    def _patterns_matching(self, pattern: Pattern) -> Iterator[Pattern]:
        """Whatever their conditions, those that match one of the paths that stand for `pattern`."""
        return (rule.pattern for path in _paths(pattern) for rule, _ in self._by_path.matches(Request(path)))

    @cached_property
    def _numbers(self) -> dict[Pattern, list[int]]:
        numbers = defaultdict(list)
        for number, rule in enumerate(self._all):
            numbers[rule.pattern].append(number)
        return numbers

    @cached_property
    def _by_path(self) -> RuleIndex[Rule]:
        return RuleIndex([Rule("", pattern, "", 0) for pattern in self._numbers])

    @cached_property
    def _file_paths(self) -> list[str]:
        if self._release.serving.has_own_routes:
            return sorted(self._release.page_paths)
        return sorted(
            f"{self._base}/{name}" for name in (*self._release.site, *composed_names(self._release))
        )


def _beginnings(text: str) -> Iterator[str]:
    return (text[:end] for end in range(len(text) + 1))
