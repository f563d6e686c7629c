"""Findings in files, in their names and in redirects."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from runner.checks.guard import reading
from runner.checks.guard.findings import CHANGED, ENV_FILE, GIT_FOLDER, UNOPENED_ARCHIVE, UNREADABLE, Finding
from runner.checks.guard.rules import Rule
from runner.checks.guard.search import Search
from runner.release.release import Mapping
from runner.system.errors import Refused
from runner.system.parallel import map_batches
from runner.system.secrets import MASK

_SHORTEST_IN_BINARY = 8  # anything shorter turns up by chance
_MOST_LOCATED = 50  # each costs a pass over the mappings file
_GIT = re.compile(r"(?:^|/)\.git(?=/|$)", re.IGNORECASE)
_ENV = re.compile(r"(?:^|/)\.env(?:rc|~|[._-][^/]*)?$", re.IGNORECASE)
_ENV_TEMPLATE = re.compile(r"[._-](?:example|sample|template|dist)$", re.IGNORECASE)


class Source(NamedTuple):
    folder: str  # on disk, ending in a slash
    name: str  # in that folder; exceptions match it
    label: str = ""  # stands for the folder in messages
    sha256: str | None = None
    read: bool = True


class Scanner:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._search = Search(rules)

    def files(self, sources: Sequence[Source], *, few: int) -> list[Finding]:
        batches = map_batches(self._batch, sources, label="scanning", few=few)
        return [finding for batch in batches for finding in batch]

    def redirects(self, mappings: Sequence[Mapping], file: str, lines: Iterable[str]) -> Iterator[Finding]:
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
            yield Finding(rule.kind, row.source, place, line, rule.masked(value) + detail, rule.blocks)

    def _batch(self, sources: list[Source]) -> list[Finding]:
        found: list[Finding] = []
        for source in sources:
            rules = self._search.candidates(os.fsencode(source.name))
            if rules or "/." in source.name or source.name[0] == ".":
                found += self._in_name(source, rules)
            if source.read:
                found += self._in_content(source)
        return found

    def _in_name(self, source: Source, rules: list[Rule]) -> Iterator[Finding]:
        for rule, value in _matches(rules, source.name):
            yield self._finding(source, rule.kind, 0, f"{rule.masked(value)} in its name", rule.blocks)
        if git := _GIT.search(source.name):
            yield self._finding(source._replace(name=source.name[: git.end()]), GIT_FOLDER)
        if _ENV.search(source.name) and not _ENV_TEMPLATE.search(source.name):
            yield self._finding(source, ENV_FILE)

    def _in_content(self, source: Source) -> list[Finding]:
        try:
            binary, chunks = reading.open_content(source.folder + source.name, source.sha256)
            hits = self._search.hits(chunks, shortest=_SHORTEST_IN_BINARY if binary else 0)
        except Refused:
            return [self._finding(source, CHANGED)]
        except OSError as error:
            return [self.unreadable(source, error.strerror or "it cannot be read")]
        except reading.Unreadable as problem:
            return [self.unreadable(source, str(problem))]
        return [
            self._finding(source, rule.kind, line, rule.masked(value), rule.blocks)
            for rule, line, value in hits
        ]

    def unreadable(self, source: Source, cause: str) -> Finding:
        return self._finding(source, UNREADABLE, 0, cause)

    def closed_archives(self, sources: Sequence[Source]) -> Iterator[Finding]:
        """Those that are not the precompressed copy of a file that was read."""
        archives = [source for source in sources if reading.is_closed_archive(source.name)]
        paths = {source.folder + source.name for source in sources} if archives else set()
        for source in archives:
            original, _, extension = (source.folder + source.name).rpartition(".")
            if extension not in ("br", "zst") or original not in paths:
                yield self._finding(source, UNOPENED_ARCHIVE, blocks=False)

    def _finding(
        self, source: Source, kind: str, line: int = 0, detail: str = "", blocks: bool = True
    ) -> Finding:
        return Finding(kind, source.name, source.label + self._masked(source.name), line, detail, blocks)

    def _masked(self, name: str) -> str:
        """A name can hold a secret too."""
        for rule, value in _matches(self._search.candidates(os.fsencode(name)), name):
            if rule.blocks and rule.is_secret:
                name = name.replace(os.fsdecode(value), MASK)
        return name


def _line_of(row: Mapping, value: bytes, lines: list[str]) -> int:
    """A release keeps no line numbers. In JSON, the source stands on a line before the target."""
    text, source = unquote(os.fsdecode(value)), re.compile(re.escape(row.source.rstrip("*")) + r"(?![\w/.-])")
    numbers = [number for number, line in enumerate(lines, 1) if text in line]
    near = (n for back in (1, 2) for n in numbers if n >= back and source.search(lines[n - back]))
    return next(near, numbers[0] if len(numbers) == 1 else 0)


def _matches(rules: list[Rule], text: str) -> Iterator[tuple[Rule, bytes]]:
    return ((rule, value) for rule in rules for value in rule.values_in(os.fsencode(text)))
