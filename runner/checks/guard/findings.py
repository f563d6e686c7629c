"""From findings to a verdict: exceptions applied, and the rest grouped by kind to fit one screen."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from runner.checks.findings import MOST_SHOWN, Finding, concerns_of
from runner.checks.guard.secret_values import KIND_PREFIX
from runner.machine.concerns import Concerns
from runner.release.release import digest
from runner.release.settings.guard import GuardException
from runner.system.errors import LeakFound, Refused, RunnerError
from runner.system.globs import glob_matcher
from runner.system.text import count, one_line

UNREADABLE = "unreadable"
CHANGED = "changed since the seal"  # no exception can name it


class Leak(NamedTuple):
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
class GuardVerdict:
    errors: list[RunnerError] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # a person must see these before any write
    warnings: list[str] = field(default_factory=list)  # of the operator's own patterns and commands
    notes: list[str] = field(default_factory=list)  # canonical lines for HOLD-1
    findings: list[Leak] = field(default_factory=list)  # those that no exception covers

    def concerns(self) -> Concerns:
        # Each line sums up a kind already.
        return concerns_of(
            [Finding(line, "person_first", "", f"should this be public? {line}") for line in self.doubts]
            + [Finding(line, "warning", "", f"content guard: {line}") for line in self.warnings]
        )

    def lines(self) -> list[str]:
        return [*self.notes, *(f"Guard warning: {line}" for line in (*self.doubts, *self.warnings))]


def judge(
    findings: Iterable[Leak],
    exceptions: Sequence[GuardException],
    own_kinds: Collection[str],
    new_among: Callable[[list[Leak]], list[Leak]],
) -> GuardVerdict:
    """A pattern in `own_kinds` that does not block is meant only to warn. Other such findings ask, if new."""
    by_kind: dict[str, list[Leak]] = defaultdict(list)
    for finding in sorted(set(findings)):
        by_kind[finding.kind].append(finding)

    verdict = GuardVerdict()
    for exception in exceptions:
        covers = glob_matcher(exception.path.lstrip("/"))
        same_kind = by_kind[exception.kind]
        covered = [one for one in same_kind if any(covers(n.lstrip("/")) for n in (one.path, one.file))]
        by_kind[exception.kind] = sorted(set(same_kind) - set(covered))
        verdict.notes.append(_exception_note(exception, covered))

    verdict.findings = [finding for kind in sorted(by_kind) for finding in by_kind[kind]]
    blocking = [_told(one) for one in verdict.findings if one.blocks]
    # The kinds share one screen.
    most = max(1, MOST_SHOWN // max(1, len({one.kind for one in blocking})) - 2)
    verdict.errors += concerns_of(blocking, _refusal, most).blocks
    others = [one for one in verdict.findings if not one.blocks]
    doubtful = [one for one in others if one.kind not in own_kinds]
    new = set(new_among(doubtful))
    verdict.warnings += _lines(one for one in others if one.kind in own_kinds)
    verdict.doubts += _lines(one for one in doubtful if one in new)
    verdict.notes += (
        f"Guard, as in the base: {line}" for line in _lines(f for f in doubtful if f not in new)
    )
    return verdict


def _grouped(findings: Iterable[Leak]) -> list[list[Leak]]:
    return [list(group) for _, group in groupby(findings, lambda finding: finding.kind)]


def _lines(findings: Iterable[Leak]) -> list[str]:
    return [f"{one_line(group[0].kind)} in {_summary(group)}" for group in _grouped(findings)]


def _exception_note(exception: GuardException, covered: list[Leak]) -> str:
    if exception.kind.startswith(KIND_PREFIX):
        use = ""  # which secrets a process holds depends on who started it, and evidence must not
    else:
        use = f", used in {_summary(covered)}" if covered else ", unused"
    return one_line(f"Guard exception for {exception.kind} at {exception.path} ({exception.reason}){use}")


def _summary(group: list[Leak]) -> str:
    places = [finding.place for finding in group]
    if len(places) <= 3:
        return ", ".join(places)
    files = count(len({finding.file for finding in group}), "place")
    return f"{files}: {', '.join(places[:2])} and more (list {digest(places)[:12]})"


def _told(leak: Leak) -> Finding:
    return Finding(
        leak.kind, "block", leak.place, f"{leak.kind}: {leak.detail}" if leak.detail else leak.kind
    )


def _refusal(group: list[Finding], lines: list[str]) -> RunnerError:
    kind, cause = group[0].kind, "\n".join(lines)
    if kind == CHANGED:
        return Refused(cause, "restore it, or run `release-runner seal` again")
    fix = "make it readable" if kind == UNREADABLE else "take it out of what ships"
    allow = f'{{ path = "...", kind = "{one_line(kind)}", reason = "..." }}'
    more = ". `release-runner scan --json` lists all those in files" if len(lines) < len(group) else ""
    return LeakFound(cause, f"{fix}; if it is harmless, add {allow} to allow under [guard]{more}")
