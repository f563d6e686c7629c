"""Findings in files, in their names and in redirects."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

import hyperscan

from runner.checks.guard import private_files, reading
from runner.checks.guard.findings import CHANGED, UNREADABLE, Leak
from runner.checks.guard.private_files import UNOPENED_ARCHIVE
from runner.checks.guard.rules import SOURCE_MAP, GuardRule
from runner.release.release import Mapping, Release
from runner.system import linux
from runner.system.errors import Refused
from runner.system.parallel import map_batches
from runner.system.secrets import MASK

# Many rules in one pass. Hyperscan says which rules may match; only those are then run, by `re`.

LONGEST_MATCH = 1 << 14  # a longer one is found only if no border between two chunks cuts it
MOST_HITS = 20  # of one rule in one file
_MOST_DOUBTFUL_HITS = 500  # past MOST_HITS only different values count, since any may be new against the base
_LOOK_BEHIND = 256
# Valid in both dialects, with different meanings: such a rule is run on everything.
_DIALECT = re.compile(rb"\{,\d*\}|\[:|\\v")
_NEEDED_INSTRUCTIONS = {"ssse3", "sse4_2", "popcnt"}
_FLAGS = hyperscan.HS_FLAG_PREFILTER | hyperscan.HS_FLAG_SINGLEMATCH


class Hit(NamedTuple):
    rule: GuardRule
    line: int
    value: bytes


class Search:
    """For one thread at a time."""

    def __init__(self, rules: Sequence[GuardRule], *, is_little: bool = False) -> None:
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

    def candidates(self, data: bytes) -> list[GuardRule]:
        """Every rule that matches `data`, and perhaps some that do not."""
        numbers = self._unhinted.copy()
        if self._database:
            self._database.scan(data, _note, context=numbers)
        return [self.rules[number] for number in sorted(numbers)] if numbers else []

    def hits(self, chunks: Iterable[bytes], *, shortest: int = 0) -> list[Hit]:
        found: dict[GuardRule, list[Hit]] = {}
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


_SHORTEST_IN_BINARY = 8  # anything shorter turns up by chance
_MOST_LOCATED = 50  # each costs a pass over the mappings file


class ScannedFile(NamedTuple):
    folder: str  # on disk, ending in a slash
    name: str  # in that folder; exceptions match it
    label: str = ""  # stands for the folder in messages
    sha256: str | None = None
    read: bool = True


class Scanner:
    def __init__(self, rules: Sequence[GuardRule], *, is_little: bool = False) -> None:
        self._search = Search(rules, is_little=is_little)

    def files(self, sources: Sequence[ScannedFile], *, few: int) -> list[Leak]:
        batches = map_batches(self._batch, sources, label="scanning", few=few)
        return [finding for batch in batches for finding in batch]

    def redirects(self, mappings: Sequence[Mapping], file: str, lines: Iterable[str]) -> Iterator[Leak]:
        """`lines` are those of the mappings file, which messages call `file`."""
        found = [
            (row, rule, value)
            for row in mappings
            for text in [f"{row.target}\n{unquote(row.target)}" if "%" in row.target else row.target]
            for rule, value in _matches(self._search.candidates(os.fsencode(text)), text)
        ]
        written = [unquote(line) for line in lines] if found else []
        for number, (row, rule, value) in enumerate(found):
            line = _line_of(row, value, written) if number < _MOST_LOCATED and not row.from_site_path else 0
            redirect = f"the redirect from {self._masked(row.source)}"
            place, detail = (file, f" in {redirect}") if line else (redirect, "")
            detail = rule.masked(value) + detail
            yield Leak(rule.kind, row.source, place, line, detail, rule.blocks, "", _identity(rule, value))

    def _batch(self, sources: list[ScannedFile]) -> list[Leak]:
        return [finding for source in sources for finding in self._in_file(source)]

    def _in_file(self, source: ScannedFile) -> list[Leak]:
        found = list(self.in_name(source))
        try:
            if source.read:
                found += self.in_content(
                    source, reading.open_content(source.folder + source.name, source.sha256)
                )
        except Refused:
            return [self._finding(source, CHANGED)]
        except OSError as error:
            return [self.unreadable(source, error.strerror or "it cannot be read")]
        # A file that blocks for what it is needs no second word on that.
        private = {one.member for one in found if one.blocks and one.kind in private_files.KINDS}
        return [one for one in found if one.blocks or one.member not in private]

    def in_name(self, source: ScannedFile, member: str = "") -> Iterator[Leak]:
        name = member or source.name
        for rule, value in _matches(self._search.candidates(os.fsencode(name)), name):
            finding = self._finding(
                source, rule.kind, member, f"{rule.masked(value)} in its name", rule.blocks
            )
            yield finding._replace(identity=_identity(rule, value))
        if found := private_files.by_name(name, is_member=bool(member)):
            kind, blocks, path = found
            place = source if member else source._replace(name=path)
            yield self._finding(place, kind, member and path, blocks=blocks)

    def in_content(self, source: ScannedFile, chunks: Iterator[bytes]) -> Iterator[Leak]:
        unpacker = reading.Unpacker()
        for part in unpacker.parts(source.name, chunks):
            if part.member and part.name:
                yield from self.in_name(source, part.member)
            if found := private_files.by_content(part.name, part.start):
                yield self._finding(source, found.kind, part.member, blocks=found.blocks)
            shortest = _SHORTEST_IN_BINARY if part.is_binary else 0
            for rule, line, value in self._search.hits(part.chunks, shortest=shortest):
                finding = self._finding(source, rule.kind, part.member, rule.masked(value), rule.blocks)
                yield finding._replace(line=line, identity=_identity(rule, value))
        for member, cause in unpacker.unopened.items():
            yield self._finding(source, UNOPENED_ARCHIVE, member, cause, blocks=False)

    def unreadable(self, source: ScannedFile, cause: str) -> Leak:
        return self._finding(source, UNREADABLE, detail=cause)

    def closed_archives(self, sources: Sequence[ScannedFile]) -> Iterator[Leak]:
        """Brotli and Zstandard, unless it is the precompressed copy of a file that was read."""
        archives = [source for source in sources if source.name.lower().endswith((".br", ".zst"))]
        paths = {source.folder + source.name for source in sources} if archives else set()
        for source in archives:
            if (source.folder + source.name).rpartition(".")[0] not in paths:
                yield self._finding(source, UNOPENED_ARCHIVE, blocks=False)

    def _finding(
        self, source: ScannedFile, kind: str, member: str = "", detail: str = "", blocks: bool = True
    ) -> Leak:
        # The folder at the top of an archive often has the version in its name.
        what = "" if kind == SOURCE_MAP else member.partition("/")[2] or member or source.name
        file, member = source.label + self._masked(source.name), member and self._masked(member)
        return Leak(kind, source.name, file, 0, detail, blocks, member, f"{kind} {what}")

    def _masked(self, name: str) -> str:
        """A name can hold a secret too."""
        for rule, value in _matches(self._search.candidates(os.fsencode(name)), name):
            if rule.blocks and rule.is_secret:
                name = name.replace(os.fsdecode(value), MASK)
        return name


def rows_of(release: Release) -> list[Mapping]:
    """Visitors get the targets of rules and the values of headers too."""
    return [
        *release.mappings,
        *(Mapping(rule.name, rule.target, rule.status) for rule in release.rules),
        *(
            Mapping(rule.name, f"{name}: {value}", 200)
            for rule in release.headers
            for name, value in rule.headers
        ),
    ]


def _identity(rule: GuardRule, value: bytes) -> str:
    """All source maps are one: each build names its own anew, and to publish them is one decision."""
    return f"{rule.kind} {'' if rule.kind == SOURCE_MAP else hashlib.sha256(value).hexdigest()}"


def _line_of(row: Mapping, value: bytes, lines: list[str]) -> int:
    """A release keeps no line numbers. In JSON, the source stands on a line before the target."""
    text, source = unquote(os.fsdecode(value)), re.compile(re.escape(row.source.rstrip("*")) + r"(?![\w/.-])")
    numbers = [number for number, line in enumerate(lines, 1) if text in line]
    near = (n for back in (1, 2) for n in numbers if n >= back and source.search(lines[n - back]))
    return next(near, numbers[0] if len(numbers) == 1 else 0)


def _matches(rules: list[GuardRule], text: str) -> Iterator[tuple[GuardRule, bytes]]:
    return ((rule, value) for rule in rules for value in rule.values_in(os.fsencode(text)))
