"""From findings to a verdict: exceptions applied, and the rest grouped by kind to fit one screen."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.checks.guard.secret_values import KIND_PREFIX
from runner.release.release import digest
from runner.release.settings.guard import GuardException
from runner.system.errors import LeakFound, Refused, RunnerError
from runner.system.text import count, one_line

ENV_FILE = "env-file"
GIT_FOLDER = "git-folder"
UNREADABLE = "unreadable"
UNOPENED_ARCHIVE = "unopened-archive"
CHANGED = "changed since the seal"  # no exception can name it
FILE_KINDS = (ENV_FILE, GIT_FOLDER, UNREADABLE, UNOPENED_ARCHIVE)
_SHOWN_PLACES = 20  # shared among the kinds


class Finding(NamedTuple):
    kind: str
    path: str  # exceptions match this or `file`; never shown, since it is not masked
    file: str
    line: int  # 0: not in the content
    detail: str
    blocks: bool

    @property
    def place(self) -> str:
        return one_line(f"{self.file}:{self.line}" if self.line else self.file)


@dataclass
class Verdict:
    errors: list[RunnerError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # canonical lines for HOLD-1
    findings: list[Finding] = field(default_factory=list)  # those that no exception covers


def judge(findings: Iterable[Finding], exceptions: Sequence[GuardException]) -> Verdict:
    by_kind: dict[str, list[Finding]] = defaultdict(list)
    for finding in sorted(set(findings)):
        by_kind[finding.kind].append(finding)

    verdict = Verdict()
    for exception in exceptions:
        covers = re.compile(".*".join(map(re.escape, exception.path.lstrip("/").split("*"))), re.DOTALL)
        same_kind = by_kind[exception.kind]
        covered = [
            one for one in same_kind if any(covers.fullmatch(n.lstrip("/")) for n in (one.path, one.file))
        ]
        by_kind[exception.kind] = sorted(set(same_kind) - set(covered))
        verdict.notes.append(_exception_note(exception, covered))

    verdict.findings = [finding for kind in sorted(by_kind) for finding in by_kind[kind]]
    blocking = [group for kind in sorted(by_kind) if (group := [f for f in by_kind[kind] if f.blocks])]
    doubtful = [group for kind in sorted(by_kind) if (group := [f for f in by_kind[kind] if not f.blocks])]
    verdict.errors += (_error(group, max(1, _SHOWN_PLACES // len(blocking) - 2)) for group in blocking)
    verdict.notes += (f"Guard warning: {group[0].kind} in {_summary(group)}" for group in doubtful)
    return verdict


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
