"""Checks, and what can come of one that does not simply pass."""

import shlex
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from runner.checks.sweep.exchange import Headers, Symptom
from runner.release.release import File, Mapping
from runner.release.routing.rules import Rule
from runner.release.urls import ServedSite, origin_of


class UrlKind(StrEnum):
    MARKER = "release marker"
    SELF_TEST = "self-test"
    PAGE = "site file"
    KEPT = "kept asset"
    MEDIA = "media file"
    MAPPING = "redirect"
    RULE = "rewrite"  # a rule that answers with a page, and status 200, 404 or 410
    HEADER_RULE = "header example"
    SPELLING = "second redirect spelling"
    ACCENTS = "accented name"
    MISSING_ASSET = "missing asset"
    REVISIT = "conditional request"
    DROPPED = "dropped URL"
    KEEP = "keep URL"
    SITEMAP = "sitemap URL"
    RECORDED = "recorded response"
    COMPARED = "URL of live"


# What a plain web server gets wrong, unless release-runner configures it. Only a candidate is asked.
EXTRAS = (UrlKind.ACCENTS, UrlKind.MISSING_ASSET, UrlKind.REVISIT)


class UrlCheck(NamedTuple):
    kind: UrlKind
    target: str  # path and query as they are sent; for media, the URL
    name: str = ""  # of the file
    file: File | None = None
    headers: Headers = ()  # that the header rules give it
    rule: Mapping | Rule | None = None
    invented: bool = False  # made up to try a pattern, so nothing need exist where it leads
    host: str = ""  # the alias that it is asked under


class UrlOutcome(StrEnum):
    FAILED = "failed"
    UNKNOWN = "unknown"
    STALE = "stale"  # unknown, because a cache still holds the base
    ALREADY_BROKEN = "already broken"
    ALLOWED = "allowed"
    PROTECTED = "protected"  # it answers 401 or 403, as release.toml declares
    NOTED = "noted"  # one of EXTRAS, which this release does not make worse or cannot mend
    UNPROVEN = "unproven"  # right as far as it could be followed


class UrlFinding(NamedTuple):
    outcome: UrlOutcome
    kind: UrlKind
    target: str  # as in the check: the same on every server
    url: str  # that shows it
    cause: str  # shared by a group, so it names no URL
    detail: str = ""
    far_end: bool = False  # it lies where the URL leads, not in the URL's own answer
    absent: bool = False  # nothing is there, which is no surprise on a site that never had it
    curl: str = ""  # further options that show it
    same_on_live: bool = False
    symptom: Symptom = Symptom.NONE

    @property
    def answering(self) -> str:
        """The target whose reply showed the fault: the check's own, or the one that it leads to."""
        return self.detail if self.far_end and self.symptom and self.detail else self.target

    @property
    def answering_origin(self) -> str:
        return origin_of(self.url if self.answering.startswith("/") else self.answering)

    @property
    def shows_site_down(self) -> bool:
        """Media and the far ends of redirects may lie on other servers, so they do not count."""
        blocks = self.outcome in (UrlOutcome.FAILED, UrlOutcome.UNKNOWN)
        return self.symptom is Symptom.DOWN and blocks and self.answering.startswith("/")

    @property
    def key(self) -> str:
        """The same for the same fault on any server."""
        return f"{self.target} ({self.kind} {self.cause}{': ' if self.detail else ''}{self.detail})"


@dataclass
class Fault(Exception):
    """Ends a check. The fields are a finding's."""

    cause: str
    detail: str = ""
    outcome: UrlOutcome = UrlOutcome.FAILED
    url: str = ""
    far_end: bool = False
    absent: bool = False
    curl: str = ""
    symptom: Symptom = Symptom.NONE

    def finding(self, check: UrlCheck, site: ServedSite) -> UrlFinding:
        fields: dict[str, Any] = vars(self) | {"url": self.url or site.absolute(check.target)}
        if check.host:
            fields["cause"] += f", when asked as {check.host}"
            fields["curl"] = f"-H {shlex.quote('Host: ' + check.host)}"
        return UrlFinding(kind=check.kind, target=check.target, **fields)
