"""What a sweep found: as evidence to approve, as an explanation to act on, and in full."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from runner.checks.findings import Finding, digest_of, url_section
from runner.checks.sweep.access import Keys
from runner.checks.sweep.findings import UrlFinding, UrlKind, UrlOutcome
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.profiles import ProfiledReply
from runner.checks.sweep.remedies import remedy_for
from runner.release.release import digest
from runner.release.settings.verify import VerifyConfig
from runner.release.urls import Patterns
from runner.system import formats
from runner.system.text import count, one_line, some

_EXAMPLES = 3
_MOST_GROUPS = 20
_LONGEST_EXAMPLE = 300
_NOT_BLOCKING = {
    UrlOutcome.ALREADY_BROKEN: "Already broken on live, not blocking",
    UrlOutcome.UNPROVEN: "Not proved to the end",
    UrlOutcome.PROTECTED: "Closed as `protected` declares, so not read",
    UrlOutcome.NOTED: "Wrong in the server's own setup, not blocking",
}


@dataclass
class Report:
    settings: VerifyConfig
    keys: Keys
    counts: Counter[UrlKind] = field(default_factory=Counter)
    findings: list[UrlFinding] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)  # the keep and sitemap URLs, sorted
    keep_covered: int = 0  # keep URLs that were checked as files or mappings
    rewritten: Counter[str] = field(default_factory=Counter)  # files, by pattern
    unchecked_routes: list[str] = field(default_factory=list)
    ended_early: bool = False
    scope: list[str] = field(default_factory=list)  # lines that say what `scope = "changed"` left out
    seen: dict[str, ProfiledReply] = field(default_factory=dict)  # by target, for the comparison with live
    job: Sweep | None = None  # what was swept, with the tables that it has built
    may_allow: bool = True  # whether a new `allow` entry would count when the sweep is run again

    @property
    def checked(self) -> int:
        return self.counts.total() - self.counts[UrlKind.SELF_TEST]

    @property
    def failures(self) -> list[UrlFinding]:
        return self._with(UrlOutcome.FAILED)

    @property
    def unknown(self) -> list[UrlFinding]:
        return self._with(UrlOutcome.UNKNOWN, UrlOutcome.STALE)

    @property
    def down(self) -> bool:
        """Whether the site's server went on answering with a gateway's error, or refusing connections.

        Throttling and bot challenges do not count: they say nothing of what visitors get.
        """
        return any(finding.shows_site_down for finding in self.findings)

    @property
    def excused(self) -> list[str]:
        return [finding.key for finding in self._with(UrlOutcome.ALREADY_BROKEN)]

    def _with(self, *outcomes: UrlOutcome) -> list[UrlFinding]:
        return sorted((one for one in self.findings if one.outcome in outcomes), key=lambda one: one[1:])

    def evidence(self) -> list[str]:
        """Names no server and no time, so the same facts give the same lines."""
        kinds = [
            count(self.counts[kind], kind)
            for kind in UrlKind
            if self.counts[kind] and kind != UrlKind.SELF_TEST
        ]
        lines = [
            f"Checked: {', '.join(kinds)}",
            f"Failed: {len(self.failures):,}; unknown: {len(self.unknown):,}",
            *self.scope,
        ]
        if self.keep_covered:
            lines.append(f"Keep URLs that were checked as site files or redirects: {self.keep_covered:,}")
        if self.listed:
            lines.append(f"Digest of the other keep and sitemap URLs: {digest(self.listed)[:16]}")
        for outcome, title in _NOT_BLOCKING.items():
            lines += url_section(title, _told(self._with(outcome)))
        lines += self._allowance_lines()
        for pattern in sorted(set(self.settings.rewritten)):
            lines.append(
                f"Checked for status and content type only: {pattern} "
                f"({count(self.rewritten[pattern], 'file')})"
            )
        if routes := self.unchecked_routes:
            lines.append(
                f"Routes that nothing checked: {len(routes):,} (digest {digest(routes)[:16]}): {some(routes)}"
            )
        return [one_line(line) for line in lines]

    def _allowances(self) -> list[tuple[str, str, list[UrlFinding]]]:
        allowed = self._with(UrlOutcome.ALLOWED)
        return [
            (path, reason, [one for one in allowed if pattern.matching(one.target)])
            for path, reason in sorted({(entry.path, entry.reason) for entry in self.settings.allow})
            for pattern in [Patterns([path])]
        ]

    def _allowance_lines(self) -> list[str]:
        lines = []
        for path, reason, used in self._allowances():
            if used:
                examples = f"{digest_of(_told(used))}: {some([one.target for one in used])}"
                lines.append(f"Allowed: {path} ({reason}): {count(len(used), 'URL')}, {examples}")
            else:
                lines.append(f"Allowance unused: {path} ({reason})")
        return lines

    def explain(self) -> list[str]:
        failed, unknown = _groups(self.failures), _groups(self.unknown)
        lines = [
            f"Live fails in the same way for {count(len(group), 'URL')} ({cause}), so the cause is more"
            " likely in the server's setup or in release.toml than in this release."
            for cause, group in failed[:_MOST_GROUPS]
            if all(one.same_on_live for one in group)
        ]
        for label, groups in (("failed", failed), ("unknown", unknown)):
            for cause, group in groups[:_MOST_GROUPS]:
                lines.append(f"{len(group):,} {label}: {cause}")
                lines += [f"  {_example(one)}" for one in group[:_EXAMPLES]]
                lines.append(f"  See one: {self._curl(group[0])}")
            if len(groups) > _MOST_GROUPS:
                lines.append(f"and {count(len(groups) - _MOST_GROUPS, 'more cause')}")
        if served := [one.target for one in self._with(UrlOutcome.NOTED) if one.kind is UrlKind.DROPPED]:
            lines.append(
                f"WARNING: live still serves {count(len(served), 'dropped file')}: {some(served)}."
                " If that is not meant, look at the server's own configuration, and purge any cache."
            )
        if self.ended_early:
            lines.append("The sweep ended at the first confirmed failures; there may be more.")
        return [one_line(line) for line in lines]

    def remedy(self, correct: str = "correct the site") -> str:
        """What to do next. `correct` says how to mend a fault that lies in the release itself."""
        return remedy_for(self.failures + self.unknown, self.keys, correct, may_allow=self.may_allow)

    def reason(self) -> str:
        """Why the sweep did not pass, in one line that names a URL. Like the evidence, it names no server."""
        groups = _groups(self.failures) + _groups(self.unknown)
        if not groups:
            return "" if self.checked else "no URL gave the same answer twice, so nothing could be compared"
        first, others = groups[0][1][0], sum(len(group) for _, group in groups) - 1
        detail = f" ({first.detail[:_LONGEST_EXAMPLE]})" if first.detail else ""
        rest = f", and {count(others, 'more URL')} did not pass" if others else ""
        return one_line(f"{first.target[:_LONGEST_EXAMPLE]} {first.cause}{detail}{rest}")

    def _curl(self, finding: UrlFinding) -> str:
        secrets = self.keys.curl_options(finding.url)
        # curl would carry a custom header along to another host.
        extra = "" if secrets and finding.curl == "-L" else finding.curl
        shown = ["| sha256sum"] if "SHA-256" in finding.detail else ["-o /dev/null -D -"]
        words = [
            "curl -sS -g --path-as-is --compressed",
            extra,
            *secrets,
            *self.keys.curl_address(finding.url),
            *shown,
        ]
        return " ".join(filter(None, words))

    def causes(self) -> list[dict[str, Any]]:
        return [
            {"cause": cause, "count": len(group), "examples": [one.url for one in group[:_EXAMPLES]]}
            for cause, group in _groups(self.failures) + _groups(self.unknown)
        ]

    def to_json(self) -> dict[str, Any]:
        failures = self.failures
        return {
            "format": formats.SWEEP_REPORT.version,
            "checked": self.checked,
            "failed": len(failures),
            "failures": _rows(failures),
            "unknown": _rows(self.unknown),
            "causes": self.causes(),
            "counts": {kind.value: self.counts[kind] for kind in UrlKind if self.counts[kind]},
            "already_broken": _rows(self._with(UrlOutcome.ALREADY_BROKEN)),
            "unproven": _rows(self._with(UrlOutcome.UNPROVEN)),
            "protected": _rows(self._with(UrlOutcome.PROTECTED)),
            "noted": _rows(self._with(UrlOutcome.NOTED)),
            "scope": self.scope,
            "allowances": [
                {"path": path, "reason": reason, "used": _rows(used)}
                for path, reason, used in self._allowances()
            ],
            "rewritten": {pattern: self.rewritten[pattern] for pattern in sorted(self.settings.rewritten)},
            "unchecked_routes": self.unchecked_routes,
            "ended_early": self.ended_early,
        }


def _cause(finding: UrlFinding) -> str:
    return f"{finding.kind} {finding.cause}"


def _groups(findings: Iterable[UrlFinding]) -> list[tuple[str, list[UrlFinding]]]:
    """What explains all the rest comes first, then the largest group."""
    groups: dict[str, list[UrlFinding]] = {}
    for finding in findings:
        groups.setdefault(_cause(finding), []).append(finding)
    basic = (UrlKind.MARKER, UrlKind.SELF_TEST)
    return sorted(groups.items(), key=lambda item: (item[1][0].kind not in basic, -len(item[1]), item[0]))


def _told(findings: Iterable[UrlFinding]) -> list[Finding]:
    # Without details, which may hold the hash of a page that differs at every reading.
    return [Finding(one.kind, "note", one.target, _cause(one)) for one in findings]


def _example(finding: UrlFinding) -> str:
    return f"{finding.url} ({finding.detail[:_LONGEST_EXAMPLE]})" if finding.detail else finding.url


def _rows(findings: Iterable[UrlFinding]) -> list[dict[str, Any]]:
    return [
        {"url": one.url, "cause": _cause(one), "detail": one.detail, "same_on_live": one.same_on_live}
        for one in findings
    ]
