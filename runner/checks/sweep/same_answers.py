"""Whether the candidate gives the same answers as live, and whether live would pass its sweep."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from pathlib import PurePosixPath
from typing import NamedTuple

from runner.checks.findings import Finding, concerns_of, digest_of, places_by_cause, url_section
from runner.checks.sweep.chains import ELSEWHERE, PEEK_BYTES, Chains
from runner.checks.sweep.client import Client
from runner.checks.sweep.compared_urls import Compared
from runner.checks.sweep.comparing import Comparer, Expected, location_of, usable
from runner.checks.sweep.exchange import (
    HEADERS,
    LOCKED_OUT,
    REDIRECTS,
    Asker,
    Conversation,
    HttpRequest,
    Reply,
    Symptom,
    symptom_of,
)
from runner.checks.sweep.findings import Fault, UrlFinding, UrlKind, UrlOutcome
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.judge import OPEN
from runner.checks.sweep.probes import first_reply
from runner.checks.sweep.profiles import differences, profile_of
from runner.checks.sweep.remedies import for_server
from runner.checks.sweep.report import Report
from runner.machine.concerns import Concerns
from runner.release import urls
from runner.release.files.content_types import content_type
from runner.release.routing.router import Why
from runner.system import console
from runner.system.errors import VerificationFailed
from runner.system.files import write_atomic
from runner.system.secrets import mask
from runner.system.text import count, one_line, some

# This query keeps a cache from storing a 404 under a URL that the release is about to fill.
_UNCACHED = "?release-runner=compare"
_LONGEST_EXAMPLE = 100
_WOULD_ROLL_BACK = "so its sweep after the switch would fail, and the release would be rolled back"


class _Weight(Enum):
    LOST = "lost"
    OTHER = "other"
    UNKNOWN = "unknown"
    PASSWORD = "password"
    FORBIDDEN = "forbidden"
    OPEN = "open"
    ALTERED = "altered"


class _Difference(NamedTuple):
    weight: _Weight
    what: str  # names no URL


_Found = dict[_Weight, list[Finding]]


def compare_with_live(report: Report) -> Concerns:
    """`report` is the candidate's passed sweep. It gains the URLs that an `allow` entry excuses here."""
    job = report.job
    assert job
    marker = first_reply(job.live, job.settings, job.expectations.marker + _UNCACHED)
    symptom = symptom_of(marker)
    if symptom in LOCKED_OUT:
        remedy = for_server(symptom, job.live.url, report.keys)
        return Concerns(blocks=(VerificationFailed(f"live {marker.in_words}, {_WOULD_ROLL_BACK}", remedy),))
    # This release may be the first, or the repair of a site that is down.
    if symptom in (Symptom.DOWN, Symptom.UNREACHABLE):
        return Concerns(evidence=("Not compared with live, which does not answer",))
    client = Client(
        job.settings, [job.live, job.endpoint], site_rate=job.behaviour.max_rate, originals=job.original
    )
    return _LiveComparison(job, report).concerns(client)


class _LiveComparison:
    def __init__(self, job: Sweep, report: Report) -> None:
        self._job, self._report = job, report
        self._live_site = urls.ServedSite(job.live.url, *job.site_urls)
        self._live = Chains(job, self._live_site)
        self._candidate = Chains(job, job.site)
        self._comparer = Comparer(self._live_site, job.settings.rewritten)
        self._allowed = urls.Patterns(entry.path for entry in job.settings.allow)
        self._protected = urls.Patterns(job.settings.protected)
        self._has_password = bool(report.keys.credential_names(urls.origin_of(job.live.url)))
        self._both_use_tls = job.live.url.startswith("https:") and job.endpoint.url.startswith("https:")

    def concerns(self, asker: Asker) -> Concerns:
        found: _Found = defaultdict(list)
        total = 0
        for target, its_differences in asker.run(map(self._compare, self._job.compared)):
            total += 1
            for weight, what in its_differences:
                if weight is not _Weight.OTHER and self._allowed.matching(target):
                    url = self._job.site.url + target
                    self._report.findings.append(
                        UrlFinding(UrlOutcome.ALLOWED, UrlKind.COMPARED, target, url, what)
                    )
                else:
                    found[weight].append(Finding(weight.value, "note", target, what))
        self._list_in_full(found)
        files, pages = self._job.compared.files, len(self._job.expectations.pages)
        extent = "every file" if files == pages else f"{files:,} of {count(pages, 'file')}"
        evidence = [f"Compared with live: {count(total, 'URL')}, for {extent}"]
        evidence += url_section("Other answers than live's, not blocking", found[_Weight.OTHER])
        return Concerns(evidence=tuple(evidence)) + concerns_of(self._findings(found))

    def _list_in_full(self, found: _Found) -> None:
        """The evidence has room for a few examples only."""
        if (path := self._job.differences) is None:
            return
        rows = sorted(
            f"{one.kind}\t{one.place}\t{one_line(one.cause)}\n" for group in found.values() for one in group
        )
        with suppress(OSError):
            if rows:
                write_atomic(path, mask("".join(rows)).encode())
                console.say(f"compared with live: {count(len(rows), 'difference')}, listed in {path}")
            else:
                path.unlink(missing_ok=True)

    def _compare(self, one: Compared) -> Conversation[tuple[str, list[_Difference]]]:
        try:
            url = self._live_site.url + one.target + ("" if one.file else _UNCACHED)
            request = HttpRequest(url, PEEK_BYTES, HEADERS, one.file.sha256 if one.file else "")
            there = usable((yield request))
            if there.status in (401, 403) or self._protected.matching(one.target):
                return one.target, list(self._refusals(one, there))
            if there.status == 200 and (seen := self._report.seen.get(one.target)):
                others = differences(profile_of(there), seen, both_use_tls=self._both_use_tls)
                altered = yield from self._alterations(one, request, there)
                return one.target, [*altered, *(_Difference(_Weight.OTHER, what) for what in others)]
            if not (yield from self._works_on_live(one, there)):
                return one.target, []
            return one.target, (yield from self._on_candidate(one, there))
        except Fault as fault:
            if fault.outcome is not UrlOutcome.UNKNOWN:
                return one.target, []
            weight = _Weight.UNKNOWN if (yield from self._may_be_lost(one)) else _Weight.OTHER
            return one.target, [_Difference(weight, fault.cause)]

    def _may_be_lost(self, one: Compared) -> Conversation[bool]:
        """If the candidate has the URL, nobody need know what live would have answered."""
        here = yield HttpRequest(self._job.site.url + one.target, PEEK_BYTES, HEADERS)
        try:
            loss = yield from self._loss(one, here)
        except Fault:
            return True
        return bool(loss) and self._weighed(one.target, loss)[0] is _Weight.LOST

    def _alterations(
        self, one: Compared, request: HttpRequest, there: Reply
    ) -> Conversation[list[_Difference]]:
        """What live does to a file of the base, it will most likely do to the release's."""
        base = self._job.base_expectations
        if not (base and one.file and there.sha256 and base.file_at(urls.path_of(one.target))):
            return []
        staying = set(self._job.expectations.answer(one.target).headers)
        headers = tuple(header for header in base.answer(one.target).headers if header in staying)
        try:
            yield from self._comparer.require(
                one.target, Expected(200, *one.file, "", headers), request, there
            )
        except Fault as fault:
            if fault.outcome is UrlOutcome.UNKNOWN:
                raise
            return [_Difference(_Weight.ALTERED, fault.cause)]
        return []

    def _refusals(self, one: Compared, there: Reply) -> Iterator[_Difference]:
        if not one.is_swept:
            return
        if self._protected.matching(one.target):
            if there.status == 200 and not self._has_password:
                yield _Difference(_Weight.OPEN, OPEN)
        elif there.status == 401:
            yield _Difference(_Weight.PASSWORD, "answers 401 on live")
        elif one.file:  # some servers answer 403 where they have no file
            yield _Difference(_Weight.FORBIDDEN, "answers 403 on live")

    def _works_on_live(self, one: Compared, reply: Reply) -> Conversation[bool]:
        """Raises a Fault if it is a redirect that leads nowhere."""
        target = one.target
        if reply.status in REDIRECTS:
            try:
                url = self._live_site.url + target
                target, reply = yield from self._live.reach(location_of(url, reply), came_from=url)
            except Fault as fault:
                if fault.cause != ELSEWHERE:
                    raise
                return True
        if not 200 <= reply.status < 300:
            return False
        if not target.startswith("/") or (one.file and one.file.sha256 == reply.sha256):
            return True
        return not (yield from self._live.is_catch_all(one.target, reply))

    def _on_candidate(self, one: Compared, there: Reply) -> Conversation[list[_Difference]]:
        url = self._job.site.url + one.target
        here = yield HttpRequest(url, PEEK_BYTES, HEADERS)
        if loss := (yield from self._loss(one, here)):
            return [_Difference(*self._weighed(one.target, loss))]
        was, now = (
            self._brief(self._live_site, one.target, there),
            self._brief(self._job.site, one.target, here),
        )
        if was != now:
            return [_Difference(_Weight.OTHER, f"{was} on live, {now} on the candidate")]
        if here.status != 200:
            return []
        others = differences(profile_of(there), profile_of(here), both_use_tls=self._both_use_tls)
        return [_Difference(_Weight.OTHER, what) for what in others]

    def _loss(self, one: Compared, reply: Reply) -> Conversation[str]:
        """How the candidate fails to answer; empty if it does answer."""
        url, expectations = self._job.site.url + one.target, self._job.expectations
        try:
            if usable(reply).status in REDIRECTS:
                _, reply = yield from self._candidate.reach(location_of(url, reply), came_from=url)
        except Fault as fault:
            if fault.outcome is UrlOutcome.UNKNOWN:
                raise
            return "" if fault.cause == ELSEWHERE else fault.cause
        if not 200 <= reply.status < 300:
            return f"answers {reply.status}"
        is_fallback = expectations.fallback and reply.sha256 == expectations.fallback.sha256
        return (
            "gets the fallback" if is_fallback and expectations.answer(one.target).why is Why.FALLBACK else ""
        )

    def _weighed(self, target: str, loss: str) -> tuple[_Weight, str]:
        """If neither release has anything there, live's own configuration answers, now and later."""
        base, job = self._job.base_expectations, self._job
        if (
            base
            and not job.base_is_foreign
            and base.answer(target).why is job.expectations.answer(target).why
        ):
            return _Weight.OTHER, f"answered by live's own configuration, while the preview {loss}"
        return _Weight.LOST, f"now {loss}"

    def _brief(self, site: urls.ServedSite, target: str, reply: Reply) -> str:
        if reply.status not in REDIRECTS:
            return str(reply.status)
        location = urls.normal(self._live_site.relative(site.relative(location_of(site.url + target, reply))))
        address = urls.parts_of(location)[0]  # a query may hold a token of the request
        # The usual ones are told without their URL, so that they form one group.
        if urls.clean_stem(address) == urls.clean_stem(urls.normal(target)):
            ending = next((end for end in ("/index.html", ".html", "/") if address.endswith(end)), "")
            address = f"the form with {ending}" if ending else "the bare form"
        return f"{reply.status} to {address[:_LONGEST_EXAMPLE]}"

    def _findings(self, found: _Found) -> Iterator[Finding]:
        """One for all the URLs that differ in the same way."""
        level = self._job.settings.lost_urls
        for _, targets in places_by_cause(found[_Weight.PASSWORD]):
            remedy = for_server(Symptom.PASSWORD, self._job.live.url, self._report.keys)
            cause = f"live answers 401 for {_examples(targets)}, {_WOULD_ROLL_BACK}"
            yield Finding("password", "block", "", cause, f"{remedy}; or {_declare(targets)}")
        for _, targets in places_by_cause(found[_Weight.OPEN]):
            remedy = "make the server ask for a password there, or take the pattern out of `protected`"
            cause = f"live lets everyone read {_examples(targets)}, despite `protected` under [verify]"
            yield Finding("open", "block", "", f"{cause}, {_WOULD_ROLL_BACK}", remedy)
        if lost := found[_Weight.LOST]:
            remedy = (
                "to keep one, add a redirect, or `clean_urls = true` under [site] for pages without .html;"
                " to let it go, add it to `allow` under [verify]"
            )
            yield Finding("lost", level, "", _summary(lost, "on live will stop working"), remedy)
        for _, targets in places_by_cause(found[_Weight.FORBIDDEN]):
            cause = (
                f"Live answers 403 for {_examples(targets)}. If it still does after the switch, the release"
                " is rolled back"
            )
            yield Finding("forbidden", level, "", cause, _declare(targets))
        if (altered := found[_Weight.ALTERED]) and not self._is_one_edit(altered):
            patterns = json.dumps(sorted({self._pattern_for(one.place) for one in altered}))
            remedy = (
                "if a CDN or proxy alters them, the release would be rolled back: turn that off, or set"
                f" `rewritten = {patterns}` under [verify] to check only their status and content type"
            )
            yield Finding("altered", level, "", _summary(altered, "on live not as deployed"), remedy)
        if unknown := found[_Weight.UNKNOWN]:
            yield Finding("unknown", level, "", _summary(unknown, "could not be compared with live"))

    def _is_one_edit(self, altered: list[Finding]) -> bool:
        """One file that the release replaces anyway was more likely edited on the server than on its way."""
        base, path = self._job.base_expectations, urls.path_of(altered[0].place)
        return len(altered) == 1 and bool(base and base.file_at(path) != self._job.expectations.file_at(path))

    def _pattern_for(self, target: str) -> str:
        name = self._job.expectations.pages[urls.path_of(target)]
        if content_type(name) == urls.ALL_HTML:
            return urls.ALL_HTML
        return f"*{ending}" if (ending := PurePosixPath(name).suffix) else target


def _declare(targets: list[str]) -> str:
    return f"if it is meant to be closed, add {json.dumps(min(targets))} to `protected` under [verify]"


def _examples(targets: list[str]) -> str:
    return some([target[:_LONGEST_EXAMPLE] for target in sorted(targets)])


def _summary(findings: list[Finding], verb: str) -> str:
    causes = [f"{_examples(targets)} ({what})" for what, targets in places_by_cause(findings)[:3]]
    number = count(len({one.place for one in findings}), "URL")
    return f"{number} {verb} ({digest_of(findings)}): {'; '.join(causes)}"
