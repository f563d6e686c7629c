"""What a check has to tell, and the one place where that becomes an error or a line of a HOLD.

Each check keeps what it needs for its own judgement, such as a URL's reply, and ends with `Finding`s.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from runner.machine.concerns import Concerns
from runner.release.release import digest
from runner.system.errors import RunnerError, VerificationFailed
from runner.system.text import count, one_line, some

# With "person_first", a person must see it at HOLD-1, before any write.
Level = Literal["block", "person_first", "person", "warning", "note"]

MOST_SHOWN = 20  # of one kind that blocks
_MOST_WARNINGS, _MOST_NOTES = 5, 3
_MOST_CAUSES = 8
_LONGEST_PLACE = 300


class Finding(NamedTuple):
    kind: str
    level: Level
    place: str  # a file and its line, or a URL; empty if it is about the whole release
    cause: str
    remedy: str = ""


# The error for a kind that blocks, given its findings and their lines. It decides the exit code.
Refusal = Callable[[list[Finding], list[str]], RunnerError]


def _failed(group: list[Finding], lines: list[str]) -> RunnerError:
    return VerificationFailed("\n".join(lines), group[0].remedy)


def concerns_of(
    findings: Iterable[Finding], refusal: Refusal = _failed, most_blocking: int = MOST_SHOWN
) -> Concerns:
    """The first few of each kind, in the order given, and their remedy once."""
    groups: dict[tuple[Level, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.level, finding.kind].append(finding)
    blocks = []
    told: dict[Level, tuple[str, ...]] = defaultdict(tuple)
    for (level, _), group in groups.items():
        if level == "block":
            blocks.append(refusal(group, _lines(group, most_blocking)))
        elif level == "note":
            told[level] += tuple(f"Note: {line}" for line in _lines(group, _MOST_NOTES))
        else:
            first, *others = _lines(group, _MOST_WARNINGS)
            told[level] += (one_line(f"{first}; {group[0].remedy}") if group[0].remedy else first, *others)
    return Concerns(
        tuple(blocks), told["person"], told["warning"], told["note"], needs_person_first=told["person_first"]
    )


def warning_lines(concerns: Concerns) -> list[str]:
    """For the commands after which no gate would show that a person is needed."""
    return [
        f"WARNING: {line}" if line in concerns.warnings else f"WARNING, needs a person: {line}"
        for line in concerns.shown
    ]


def _lines(group: list[Finding], most: int) -> list[str]:
    lines = [one_line(f"{one.place}: {one.cause}" if one.place else one.cause) for one in group[:most]]
    if rest := group[most:]:
        lines.append(f"and {len(rest):,} more of this kind ({digest_of(rest)})")
    return lines


def digest_of(findings: Iterable[Finding]) -> str:
    """With it, an approval covers the findings that are not shown too."""
    return "digest " + digest(sorted((one.place, one.cause) for one in findings))[:16]


def places_by_cause(findings: Iterable[Finding]) -> list[tuple[str, list[str]]]:
    """The most common cause first."""
    places: dict[str, list[str]] = defaultdict(list)
    for finding in sorted(findings, key=lambda one: one.place):
        places[finding.cause].append(finding.place[:_LONGEST_PLACE])
    return sorted(places.items(), key=lambda group: (-len(group[1]), group[0]))


def url_section(title: str, findings: Sequence[Finding]) -> list[str]:
    """For evidence, where thousands of URLs may share a few causes."""
    if not findings:
        return []
    groups = places_by_cause(findings)
    lines = [f"{title}: {count(len({one.place for one in findings}), 'URL')}, {digest_of(findings)}"]
    # A cause speaks of one URL, so the number stands apart from it.
    lines += [f"  {cause} ({count(len(urls), 'URL')}): {some(urls)}" for cause, urls in groups[:_MOST_CAUSES]]
    if len(groups) > _MOST_CAUSES:
        lines.append(f"  and {count(len(groups) - _MOST_CAUSES, 'more cause')}")
    return list(map(one_line, lines))
