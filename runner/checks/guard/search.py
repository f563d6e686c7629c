"""Many rules in one pass. Hyperscan says which rules may match; only those are then run, by `re`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import hyperscan

from runner.checks.guard.rules import Rule
from runner.system import linux

LONGEST_MATCH = 1 << 14  # a longer one is found only if no border between two chunks cuts it
MOST_HITS = 20  # of one rule in one file
_MOST_DOUBTFUL_HITS = 500  # past MOST_HITS only different values count, since any may be new against the base
_LOOK_BEHIND = 256
# Valid in both dialects, with different meanings: such a rule is run on everything.
_DIALECT = re.compile(rb"\{,\d*\}|\[:|\\v")
_NEEDED_INSTRUCTIONS = {"ssse3", "sse4_2", "popcnt"}
_FLAGS = hyperscan.HS_FLAG_PREFILTER | hyperscan.HS_FLAG_SINGLEMATCH


class Hit(NamedTuple):
    rule: Rule
    line: int
    value: bytes


class Search:
    """For one thread at a time."""

    def __init__(self, rules: Sequence[Rule], *, is_little: bool = False) -> None:
        """`is_little`: there is so little to search that `re` is done before Hyperscan has compiled."""
        self.rules = rules
        hints = {number: rule.hint or rule.regex for number, rule in enumerate(rules)}
        usable = {number: hint for number, hint in hints.items() if not _DIALECT.search(hint)}
        self._database = None
        try:
            if not is_little and _processor_runs_hyperscan():
                self._database = _compile(usable)
            else:
                usable = {}
        except hyperscan.error:
            usable = {number: hint for number, hint in usable.items() if _compiles(hint)}
            self._database = _compile(usable)
        self._unhinted = [number for number in hints if number not in usable]

    def candidates(self, data: bytes) -> list[Rule]:
        """Every rule that matches `data`, and perhaps some that do not."""
        numbers = self._unhinted.copy()
        if self._database:
            self._database.scan(data, _note, context=numbers)
        return [self.rules[number] for number in sorted(numbers)] if numbers else []

    def hits(self, chunks: Iterable[bytes], *, shortest: int = 0) -> list[Hit]:
        found: dict[Rule, list[Hit]] = {}
        for window, start, end, first_line in _windows(chunks):
            for rule in self.candidates(window):
                hits = found.setdefault(rule, [])
                for match in rule.pattern.finditer(window, start):
                    if match.start() >= end or len(hits) >= (
                        MOST_HITS if rule.blocks else _MOST_DOUBTFUL_HITS
                    ):
                        break
                    if len(hits) >= MOST_HITS and any(hit.value == match[0] for hit in hits):
                        continue
                    if len(match[0]) >= shortest and rule.confirm(match[0]):
                        hits.append(Hit(rule, first_line + window.count(b"\n", 0, match.start()), match[0]))
        return [hit for hits in found.values() for hit in hits]


@cache
def _processor_runs_hyperscan() -> bool:
    """On a plain x86-64, such as QEMU's default, it dies of SIGILL. There `re` runs every rule, slowly."""
    flags = linux.processor_flags()
    return flags is None or _NEEDED_INSTRUCTIONS.issubset(flags)


def _windows(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, int, int, int]]:
    """Overlapping windows, each with the range where its matches start and the number of its first line."""
    window, start, line = b"", 0, 1
    for chunk in chunks:
        if (end := len(window) - LONGEST_MATCH) > _LOOK_BEHIND:
            yield window, start, end, line
            line += window.count(b"\n", 0, end - _LOOK_BEHIND)
            window, start = window[end - _LOOK_BEHIND :], _LOOK_BEHIND
        window += chunk
    yield window, start, len(window), line


def _note(number: int, _start: int, _end: int, _flags: int, numbers: object) -> None:
    numbers.append(number)  # type: ignore[attr-defined]


def _compile(hints: dict[int, bytes]) -> hyperscan.Database:
    database = hyperscan.Database()
    # It takes C strings.
    expressions = [hint.replace(b"\0", rb"\x00") for hint in hints.values()]
    database.compile(expressions, ids=list(hints), flags=_FLAGS)
    return database


def _compiles(hint: bytes) -> bool:
    try:
        _compile({0: hint})
    except hyperscan.error:
        return False
    return True
