"""From findings to what they mean for the release, and to the words that say so."""

import html
import json
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, get_args

from runner.checks.site.findings import WORDING, Finding, Question
from runner.checks.site.inspection import Inspection
from runner.machine.concerns import Concerns
from runner.release.release import digest
from runner.release.settings.inspect import Excuse, InspectConfig, Kind, Level
from runner.system.errors import VerificationFailed
from runner.system.globs import glob_matcher
from runner.system.text import count, listed, one_line, some

_KINDS: tuple[Kind, ...] = get_args(Kind)
_MOST_SHOWN: dict[Level, int] = {"block": 20, "person": 5, "warning": 5, "note": 3}
_UNLESS: dict[Level, str] = {
    "block": "; unless the candidate answers it, this will block",
    "person": "; unless the candidate answers it, this will need a person",
}
_LONGEST_CAUSE = 300
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_IN_AN_ADDRESS = re.compile(r"[\w./-]")


class Judged(NamedTuple):
    finding: Finding
    level: Level
    awaits_candidate: bool  # until the candidate has been asked, it is a warning at most


class Verdict:
    """`answered` are the questions that a server has answered. Until `is_final`, another may yet do so."""

    def __init__(
        self,
        inspection: Inspection,
        settings: InspectConfig,
        answered: Collection[Question] = (),
        *,
        is_final: bool = True,
    ) -> None:
        self._inspection, self._settings = inspection, settings
        self._text_of = lru_cache(maxsize=1)(self._read)
        self._excused: Counter[Excuse] = Counter()
        self.judged: list[Judged] = []
        for finding in sorted(inspection.findings, key=lambda one: _KINDS.index(one.kind)):
            level = settings.level_of(finding.kind)
            if level == "off" or finding.question in answered or not (left := self._unexcused(finding)):
                continue
            if level in ("block", "person") and (finding.may_be_old or not inspection.has_base):
                level = "warning"
            self.judged.append(Judged(left, level, finding.question is not None and not is_final))

    def _unexcused(self, finding: Finding) -> Finding | None:
        for excuse in self._settings.allow:
            if excuse.kind == finding.kind:
                matches = glob_matcher(excuse.path)
                paths = self._inspection.paths
                left = {name: words for name, words in finding.places.items() if not matches(paths[name])}
                if matches(finding.subject) or (finding.places and not left):
                    self._excused[excuse] += 1
                    return None
                self._excused[excuse] += left != finding.places
                finding = replace(finding, places=left)
        return finding

    def concerns(self) -> Concerns:
        lines: dict[Level, list[str]] = defaultdict(list)
        blocks = []
        for group in self._groups():
            finding, level, awaits_candidate = group[0]
            if awaits_candidate:
                lines["note" if level == "note" else "warning"] += self._lines(group)
            elif level == "block":
                heading = count(len(group), WORDING[finding.kind].one, WORDING[finding.kind].many)
                remedy = _remedy(finding, is_alone=len(group) == 1)
                blocks.append(VerificationFailed(f"{heading}:{listed(self._lines(group))}", remedy))
            else:
                lines[level] += self._lines(group)
        evidence = (*self._counts(), *(f"Note: {line}" for line in (*lines["note"], *self._unparsed())))
        return Concerns(tuple(blocks), tuple(lines["person"]), tuple(lines["warning"]), evidence)

    def provisional_lines(self) -> tuple[str, ...]:
        return tuple(
            line for group in self._groups() if group[0].awaits_candidate for line in self._lines(group)
        )

    def _groups(self) -> list[list[Judged]]:
        groups = defaultdict(list)
        for one in self.judged:
            groups[one.level, one.finding.kind, one.awaits_candidate].append(one)
        return list(groups.values())

    def to_json(self) -> list[dict[str, object]]:
        by_file = sorted((one.finding for one in self.judged), key=lambda one: min(one.places, default=""))
        places = {id(finding): self._place(finding) for finding in by_file}
        return [
            {
                "kind": finding.kind,
                "level": level,
                "awaits_candidate": awaits_candidate,
                "path": finding.subject,
                "file": places[id(finding)][0],
                "line": places[id(finding)][1],
                "files": len(finding.places),
                "cause": finding.cause,
                "remedy": finding.hint or WORDING[finding.kind].remedy,
            }
            for finding, level, awaits_candidate in self.judged
        ]

    def _lines(self, group: list[Judged]) -> list[str]:
        most, wording = _MOST_SHOWN[group[0].level], WORDING[group[0].finding.kind]
        lines = [self._line(one) for one in group[:most]]
        first = group[0]
        if first.level in ("person", "warning") and not (first.finding.hint or first.awaits_candidate):
            lines[0] += f"; {wording.remedy}"
        if rest := [one.finding for one in group[most:]]:
            # With the digest, an approval covers the findings that are not shown too.
            unshown = digest([(one.cause, sorted(one.places)) for one in rest])[:12]
            lines.append(
                f"and {count(len(rest), 'more ' + wording.one, 'more ' + wording.many)} (digest {unshown})"
            )
        return lines

    def _line(self, judged: Judged) -> str:
        finding = judged.finding
        name, line = self._place(finding)
        others = len(finding.places) - 1
        cause = (
            finding.cause if len(finding.cause) < _LONGEST_CAUSE else finding.cause[:_LONGEST_CAUSE] + "..."
        )
        parts = [
            f"{name}{f':{line}' if line else ''}: " if name else "",
            cause,
            f" (also in {count(others, 'other file')})"
            if others > 0 and finding.kind != "noindex_site"
            else "",
            f"; {finding.hint}" if finding.hint else "",
            _UNLESS.get(judged.level, "") if judged.awaits_candidate else "",
        ]
        return one_line("".join(parts))

    def _place(self, finding: Finding) -> tuple[str | None, int | None]:
        """The file nearest to the top of the site, and the line. The parser keeps none, so it is sought."""
        if not finding.places:
            return None, None
        name = min(finding.places, key=lambda name: (name.count("/"), name != "index.html", name))
        words = finding.places[name]
        if not words:
            return name, None
        return name, _line_of(words, self._text_of(name))

    def _read(self, name: str) -> str:
        text = (self._inspection.files.on_disk(name) or b"").decode(errors="replace")
        return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)

    def _counts(self) -> Iterator[str]:
        inspection = self._inspection
        against = (
            "against the base"
            if inspection.has_base
            else "with no base to compare with, so findings are only warnings"
        )
        pages, findings = count(inspection.pages, "page"), count(len(self.judged), "finding")
        yield f"Site checks: {pages}, {findings}, {against}"
        if inspection.unread_in_base:
            unread = count(inspection.unread_in_base, "file")
            yield (
                f"  {unread} of the base could not be read, so faults that the base may have had too are "
                "only warnings"
            )
        if old := [
            count(inspection.inherited[kind], *WORDING[kind][:2])
            for kind in _KINDS
            if inspection.inherited[kind]
        ]:
            yield f"  not counted, since the base has them too: {', '.join(old)}"
        for excuse in self._settings.allow:
            if self._excused[excuse]:
                yield one_line(
                    f"  {self._excused[excuse]:,} excused, {excuse.kind} at {excuse.path}: {excuse.reason}"
                )

    def _unparsed(self) -> Iterator[str]:
        unparsed = [f"{name} ({cause})" for name, cause in sorted(self._inspection.unparsed.items())]
        if unparsed:
            yield f"not checked: {some(unparsed)}"


def _line_of(words: str, text: str) -> int:
    """The first line that has `words`, and not as part of a longer address. 1 if there is none."""
    if words.startswith("<"):  # a tag, in any letter case
        words, text = words.lower(), text.lower()
    starts = []
    for spelled in {words, html.escape(words)}:
        start = -1
        while (start := text.find(spelled, start + 1)) >= 0:
            begins_earlier = words[0] not in "#<" and start > 0 and _IN_AN_ADDRESS.match(text, start - 1)
            if not (begins_earlier or _IN_AN_ADDRESS.match(text, start + len(spelled))):
                starts.append(start)
                break
    return bisect_left(_line_ends(text), min(starts, default=0)) + 1


@lru_cache(maxsize=1)  # an index page may have thousands of findings
def _line_ends(text: str) -> list[int]:
    return [found.start() for found in re.finditer("\n", text)]


def _remedy(finding: Finding, *, is_alone: bool) -> str:
    excuse = f'kind = "{finding.kind}", path = {json.dumps(finding.subject, ensure_ascii=False)} and a reason'
    which = (
        "it is intended, add to release.toml"
        if is_alone
        else "they are intended, add an entry like this one for each"
    )
    return one_line(f"{WORDING[finding.kind].remedy}. If {which}: [[inspect.allow]] with {excuse}")
