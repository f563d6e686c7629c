"""From findings to what they mean for the release, and to the words that say so."""

import html
import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from runner.checks.findings import MOST_SHOWN, Finding, concerns_of
from runner.checks.site.findings import WORDING, ServerQuestion, SiteFinding
from runner.checks.site.inspection import Inspection
from runner.machine.concerns import Concerns
from runner.release.changes.comparison import WITHHELD, Blocks
from runner.release.settings.inspect import KINDS, Excuse, InspectConfig, LevelSetting, SiteCheckKind
from runner.system.errors import VerificationFailed
from runner.system.globs import glob_matcher
from runner.system.text import count, listed, one_line, some

_UNLESS: dict[LevelSetting, str] = {
    "block": "; unless the candidate answers it, this will block",
    "person": "; unless the candidate answers it, this will need a person",
}
_LONGEST_CAUSE = 300
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_IN_AN_ADDRESS = re.compile(r"[\w./-]")


class Judged(NamedTuple):
    finding: SiteFinding
    level: LevelSetting
    awaits_candidate: bool  # until the candidate has been asked, it is a warning at most


class SiteVerdict:
    """`answered` are the questions that a server has answered. Until `is_final`, another may yet do so.

    A finding quotes an address, which may hold a secret. What the guard `blocks` is withheld.
    """

    def __init__(
        self,
        inspection: Inspection,
        settings: InspectConfig,
        answered: Collection[ServerQuestion] = (),
        *,
        blocks: Blocks,
        is_final: bool = True,
    ) -> None:
        self._inspection, self._settings = inspection, settings
        self._text_of = lru_cache(maxsize=1)(self._read)
        self._excused: Counter[Excuse] = Counter()
        self.judged: list[Judged] = []
        for finding in sorted(inspection.findings, key=lambda one: KINDS.index(one.kind)):
            level = settings.level_of(finding.kind)
            if level == "off" or finding.question in answered or not (left := self._unexcused(finding)):
                continue
            is_proved_new = not finding.may_be_old and (inspection.has_base or finding.needs_no_base)
            if level in ("block", "person") and not is_proved_new:
                level = "warning"
            self.judged.append(Judged(left, level, finding.question is not None and not is_final))
        # All at once first, since there may be thousands.
        if self.judged and blocks("\n".join(_words_of(one.finding) for one in self.judged)):
            self.judged = [one._replace(finding=self._screened(one.finding, blocks)) for one in self.judged]

    def _unexcused(self, finding: SiteFinding) -> SiteFinding | None:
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

    def _screened(self, finding: SiteFinding, blocks: Blocks) -> SiteFinding:
        if not blocks(_words_of(finding)):
            return finding
        places = {} if blocks("\n".join(finding.places)) else finding.places
        page = self._inspection.paths[min(places)] if places else WITHHELD  # an excuse may name that too
        cause = f"{WORDING[finding.kind].one} {WITHHELD}"
        return replace(finding, subject=page, cause=cause, hint="", places=places)

    def concerns(self) -> Concerns:
        unparsed = [f"{name} ({cause})" for name, cause in sorted(self._inspection.unparsed.items())]
        note = [Finding("unparsed", "note", "", f"not checked: {some(unparsed)}")] if unparsed else []
        return (
            Concerns(evidence=tuple(self._counts()))
            + concerns_of(self._findings(provisional=True))
            + concerns_of([*self._findings(provisional=False), *note], self._refusal)
        )

    def provisional_lines(self) -> tuple[str, ...]:
        return concerns_of(self._findings(provisional=True)).warnings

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

    def _findings(self, *, provisional: bool) -> Iterator[Finding]:
        seen: Counter[tuple[SiteCheckKind, LevelSetting]] = Counter()
        for finding, level, awaits_candidate in self.judged:
            if awaits_candidate != provisional or level == "off":
                continue
            cause, remedy = _cause(finding), "" if finding.hint else WORDING[finding.kind].remedy
            if provisional:
                cause, remedy = cause + _UNLESS.get(level, ""), ""
                level = "note" if level == "note" else "warning"
            seen[finding.kind, level] += 1
            # To find a line costs a reading of the file, which is not worth it for one that is not shown.
            is_shown = seen[finding.kind, level] <= MOST_SHOWN
            name, line = self._place(finding) if is_shown else (min(finding.places, default=""), None)
            yield Finding(finding.kind, level, f"{name}:{line}" if line else name or "", cause, remedy)

    def _refusal(self, group: list[Finding], lines: list[str]) -> VerificationFailed:
        first = next(
            finding
            for finding, level, awaits_candidate in self.judged
            if finding.kind == group[0].kind and level == "block" and not awaits_candidate
        )
        heading = count(len(group), WORDING[first.kind].one, WORDING[first.kind].many)
        return VerificationFailed(f"{heading}:{listed(lines)}", remedy_for(first, is_alone=len(group) == 1))

    def _place(self, finding: SiteFinding) -> tuple[str | None, int | None]:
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
            else "with no base to compare with, so most findings are only warnings"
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
            for kind in KINDS
            if inspection.inherited[kind]
        ]:
            yield f"  not counted, since the base has them too: {', '.join(old)}"
        for excuse in self._settings.allow:
            if self._excused[excuse]:
                yield one_line(
                    f"  {self._excused[excuse]:,} excused, {excuse.kind} at {excuse.path}: {excuse.reason}"
                )


def _words_of(finding: SiteFinding) -> str:
    return "\n".join([finding.subject, finding.cause, finding.hint, *finding.places])


def _cause(finding: SiteFinding) -> str:
    cause = finding.cause if len(finding.cause) < _LONGEST_CAUSE else finding.cause[:_LONGEST_CAUSE] + "..."
    if (others := len(finding.places) - 1) > 0 and finding.kind != "noindex_site":
        cause += f" (also in {count(others, 'other file')})"
    return f"{cause}; {finding.hint}" if finding.hint else cause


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


def remedy_for(finding: SiteFinding, *, is_alone: bool) -> str:
    excuse = f'kind = "{finding.kind}", path = {json.dumps(finding.subject, ensure_ascii=False)} and a reason'
    which = (
        "it is intended, add to release.toml"
        if is_alone
        else "they are intended, add an entry like this one for each"
    )
    return one_line(f"{WORDING[finding.kind].remedy}. If {which}: [[inspect.allow]] with {excuse}")
