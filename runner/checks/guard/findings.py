"""From findings to a verdict: exceptions applied, and the rest grouped by kind to fit one screen."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from runner.checks.guard.secret_values import KIND_PREFIX
from runner.machine.concerns import Concerns
from runner.release.release import digest
from runner.release.settings.guard import GuardException
from runner.system.errors import LeakFound, Refused, RunnerError
from runner.system.globs import glob_matcher
from runner.system.text import count, one_line

UNREADABLE = "unreadable"
CHANGED = "changed since the seal"  # no exception can name it
_SHOWN_PLACES = 20  # shared among the kinds


class Finding(NamedTuple):
    kind: str
    path: str  # exceptions match this or `file`; never shown, since it is not masked
    file: str
    line: int  # 0: not in the content
    detail: str
    blocks: bool
    member: str = ""  # of an archive
    identity: str = ""  # equal for the same thing in another release, even in a file of another name

    @property
    def place(self) -> str:
        file = f"{self.file}({self.member})" if self.member else self.file
        return one_line(f"{file}:{self.line}" if self.line else file)


@dataclass
class Verdict:
    errors: list[RunnerError] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # a person must see these before any write
    warnings: list[str] = field(default_factory=list)  # of the operator's own patterns and commands
    notes: list[str] = field(default_factory=list)  # canonical lines for HOLD-1
    findings: list[Finding] = field(default_factory=list)  # those that no exception covers

    def concerns(self) -> Concerns:
        return Concerns(
            needs_person_first=tuple(f"should this be public? {line}" for line in self.doubts),
            warnings=tuple(f"content guard: {line}" for line in self.warnings),
        )

    def lines(self) -> list[str]:
        return [*self.notes, *(f"Guard warning: {line}" for line in (*self.doubts, *self.warnings))]


def judge(
    findings: Iterable[Finding],
    exceptions: Sequence[GuardException],
    own_kinds: Collection[str],
    new_among: Callable[[list[Finding]], list[Finding]],
) -> Verdict:
    """A pattern in `own_kinds` that does not block is meant only to warn. Other such findings ask, if new."""
    by_kind: dict[str, list[Finding]] = defaultdict(list)
    for finding in sorted(set(findings)):
        by_kind[finding.kind].append(finding)

    verdict = Verdict()
    for exception in exceptions:
        covers = glob_matcher(exception.path.lstrip("/"))
        same_kind = by_kind[exception.kind]
        covered = [one for one in same_kind if any(covers(n.lstrip("/")) for n in (one.path, one.file))]
        by_kind[exception.kind] = sorted(set(same_kind) - set(covered))
        verdict.notes.append(_exception_note(exception, covered))

    verdict.findings = [finding for kind in sorted(by_kind) for finding in by_kind[kind]]
    blocking = _grouped(one for one in verdict.findings if one.blocks)
    verdict.errors += (_error(group, max(1, _SHOWN_PLACES // len(blocking) - 2)) for group in blocking)
    others = [one for one in verdict.findings if not one.blocks]
    doubtful = [one for one in others if one.kind not in own_kinds]
    new = set(new_among(doubtful))
    verdict.warnings += _lines(one for one in others if one.kind in own_kinds)
    verdict.doubts += _lines(one for one in doubtful if one in new)
    verdict.notes += (
        f"Guard, as in the base: {line}" for line in _lines(f for f in doubtful if f not in new)
    )
    return verdict


def _grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    return [list(group) for _, group in groupby(findings, lambda finding: finding.kind)]


def _lines(findings: Iterable[Finding]) -> list[str]:
    return [f"{one_line(group[0].kind)} in {_summary(group)}" for group in _grouped(findings)]


def _exception_note(exception: GuardException, covered: list[Finding]) -> str:
    if exception.kind.startswith(KIND_PREFIX):
        use = ""  # which secrets a process holds depends on who started it, and evidence must not
    else:
        use = f", used in {_summary(covered)}" if covered else ", unused"
    return one_line(f"Guard exception for {exception.kind} at {exception.path} ({exception.reason}){use}")


def _summary(group: list[Finding]) -> str:
    places = [finding.place for finding in group]
    if len(places) <= 3:
        return ", ".join(places)
    return f"{_files(group)}: {', '.join(places[:2])} and more (list {digest(places)[:12]})"


def _files(group: list[Finding]) -> str:
    return count(len({finding.file for finding in group}), "place")


def _error(group: list[Finding], most: int) -> RunnerError:
    kind = group[0].kind
    lines = [
        f"{one.place}: {one_line(kind)}{one.detail and ': '}{one_line(one.detail)}" for one in group[:most]
    ]
    if len(group) > most:
        lines.append(
            f"and more, in {_files(group)} in all; `release-runner scan --json` lists those in files"
        )
    cause = "\n".join(lines)
    if kind == CHANGED:
        return Refused(cause, "restore it, or run `release-runner seal` again")
    fix = "make it readable" if kind == UNREADABLE else "take it out of what ships, and seal again"
    allow = f'{{ path = "...", kind = "{one_line(kind)}", reason = "..." }}'
    return LeakFound(cause, f"{fix}; if it is harmless, add {allow} to allow under [guard]")
