"""What a failed check means for the release. Nothing here does I/O.

- The marker and the self-test are never allowed or excused.
- Only a far end can be already broken: never a file's bytes, nor a mapping's own status and Location.
- After the switch, only what the approved sweep listed is excused, a failure counts once it has been
  seen twice, and what the base would have answered is unknown.
"""

from functools import cached_property

from runner.model.release import MARKER_PATH
from runner.model.routing import target_for, with_query
from runner.verify import urls
from runner.verify.access import Keys
from runner.verify.chains import ON_FALLBACK, location_of
from runner.verify.checks import Promises
from runner.verify.exchange import REDIRECTS, UNREACHABLE, Conversation, Reply, Trail, begun, relayed
from runner.verify.findings import Check, Fault, Finding, Kind, Outcome
from runner.verify.job import Sweep
from runner.verify.judge import Judge, release_named_by
from runner.verify.symptoms import Symptom

CONFIRM_AFTER_SECONDS = 1
_MOST_SILENCES = 20


class Triage:
    def __init__(self, job: Sweep, promises: Promises) -> None:
        self._job = job
        self._promises = promises
        self._allowed = urls.Patterns(entry.path for entry in job.settings.allow)
        self._protected = urls.Patterns(job.settings.protected)
        self._excused = frozenset(job.excused)
        self.site = urls.Site(job.endpoint.url, job.live.url)
        self._judge = Judge(job, promises, self.site)
        live = urls.Site(job.live.url)
        is_live = job.after_switch or live.url == self.site.url
        self._live = None if is_live else Judge(job, promises, live)
        # A preview may well be open, and a password that the sweep holds opens live too.
        has_password = Keys(job.settings, []).credential_names(urls.origin_of(job.endpoint.url))
        self._must_refuse = self._protected if is_live and self._protected and not has_password else None
        self._silences = 0  # of live, in a row

    def decide(self, check: Check) -> Conversation[tuple[Check, Finding | None]]:
        first = None
        if check.kind is Kind.PAGE and not self._is_closed(check):
            first = yield self._judge.page_request(check)
            if self._judge.is_plainly_right(check, first):
                return check, None
        return check, (yield from begun(self._in_full(check), first))

    def _is_closed(self, check: Check) -> bool:
        return bool(
            self._must_refuse and check.kind is Kind.PAGE and self._must_refuse.matching(check.target)
        )

    def _examine(self, check: Check) -> Conversation[Finding | None]:
        return self._judge.examine_protected(check) if self._is_closed(check) else self._judge.examine(check)

    def _in_full(self, check: Check) -> Conversation[Finding | None]:
        if self._job.after_switch:
            return (yield from self._after_switch(check))
        finding = yield from self._examine(check)
        if finding is None:
            return None
        if self._live and finding.kind is Kind.KEEP and finding.cause == ON_FALLBACK:
            finding = yield from self._unless_page_is_lost(self._live, finding)
        elif self._live and finding.outcome is Outcome.FAILED and check.kind is not Kind.MEDIA:
            # An allowed URL too, so that the sweep can be replayed without its allowance.
            patient = _is_excusable(finding) and self.excuse(finding).outcome is Outcome.FAILED
            if patient or self._silences < _MOST_SILENCES:
                finding = yield from relayed(
                    self._beside_live(self._live, check, finding), [], patient=patient
                )
        return self.excuse(finding)

    def excuse(self, finding: Finding) -> Finding:
        if finding.outcome is Outcome.UNPROVEN or finding.kind in (Kind.MARKER, Kind.SELF_TEST):
            return finding
        is_refusal = finding.symptom in (Symptom.PASSWORD, Symptom.FORBIDDEN)
        if is_refusal and self._protected.matching(finding.answering):
            return finding._replace(outcome=Outcome.PROTECTED)
        if self._allowed.matching(finding.target):
            return finding._replace(outcome=Outcome.ALLOWED)
        if _is_excusable(finding) and finding.key in self._excused:
            return finding._replace(outcome=Outcome.ALREADY_BROKEN)
        return finding

    def _beside_live(self, live: Judge, check: Check, finding: Finding) -> Conversation[Finding]:
        # Live may serve a redirect with another status; it is enough that it ends in the same way.
        there = yield from live.examine(Check(Kind.KEEP, check.target) if _is_excusable(finding) else check)
        self._silences = self._silences + 1 if there and there.outcome is Outcome.UNKNOWN else 0
        if not _is_excusable(finding):
            same = there is not None and there.key == finding.key
            return finding._replace(same_on_live=same and (not finding.absent or self._base_had(check)))
        if there and (there.cause, there.detail) == (finding.cause, finding.detail):
            return finding._replace(outcome=Outcome.ALREADY_BROKEN)
        if there and there.outcome is Outcome.UNKNOWN and UNREACHABLE not in there.cause:
            return finding._replace(
                outcome=Outcome.UNKNOWN, cause=f"{finding.cause}, and live gave no verdict"
            )
        return finding

    def _unless_page_is_lost(self, live: Judge, finding: Finding) -> Conversation[Finding]:
        """A route of an app gets the fallback on live too. A page that live really has would be lost."""
        try:
            end = yield from live.chains.follow(live.site.url + finding.target)
            if urls.clean_stem(end.target) == "" or (
                yield from live.chains.is_catch_all(end.target, end.reply)
            ):
                return finding
        except Fault as fault:
            if fault.outcome is Outcome.UNKNOWN and UNREACHABLE not in fault.cause:
                return finding._replace(
                    outcome=Outcome.UNKNOWN, cause="gets the fallback, and live gave no verdict"
                )
            return finding
        return finding._replace(outcome=Outcome.FAILED, cause="is a page on live, but now gets the fallback")

    def _after_switch(self, check: Check) -> Conversation[Finding | None]:
        for wait in (0, CONFIRM_AFTER_SECONDS):
            trail: Trail = []
            finding = yield from relayed(self._examine(check), trail, wait=wait)
            finding = finding and self.excuse(finding)
            if finding is None or finding.outcome is not Outcome.FAILED:
                break
            # The first reading may itself have filled the cache, so only then does a hit tell.
            is_cached_404 = not wait and any(
                self._is_cached_404(request.url, reply) for request, reply in trail
            )
            if is_cached_404 or any(self._is_stale(request.url, reply) for request, reply in trail):
                return finding._replace(outcome=Outcome.STALE, cause="still answers as the previous release")
        return finding

    @cached_property
    def _base(self) -> Promises | None:
        return Promises(self._job.base) if self._job.base else None

    def _base_had(self, check: Check) -> bool:
        path = urls.path_of(check.target)
        if self._base is None or check.kind is Kind.MARKER:
            return False
        return bool(self._base.redirects.match(path) if check.mapping else self._base.file_at(path))

    def _is_stale(self, url: str, reply: Reply) -> bool:
        if self._base is None or not self.site.relative(url).startswith("/"):
            return False
        return self._answers_as(self._base, url, reply) and not self._answers_as(self._promises, url, reply)

    def _is_cached_404(self, url: str, reply: Reply) -> bool:
        """From before the switch, as far as can be told: the base had nothing there."""
        if not (reply.cached and reply.status == 404 and self._base):
            return False
        path = urls.path_of(self.site.relative(url))
        return not (self._base.redirects.match(path) or self._base.files_near(path))

    def _answers_as(self, promises: Promises, url: str, reply: Reply) -> bool:
        target = self.site.relative(url)
        path = urls.path_of(target)
        if path == MARKER_PATH:
            return release_named_by(reply) == promises.release.id
        if row := promises.redirects.match(path):
            expected = urls.resolve(url, with_query(target_for(row, path), urls.parts_of(target)[1]))
            try:
                same_status = reply.status == row.status and reply.status in REDIRECTS
                return same_status and not self._judge.difference(location_of(url, reply), expected)
            except Fault:
                return False
        if files := promises.files_near(path):
            return any(file.sha256 == reply.sha256 for file in files)
        # An error page that both releases share cannot tell a cache from a missing file.
        stand_in = promises.fallback or promises.not_found
        shared = stand_in in (self._promises.fallback, self._promises.not_found)
        return stand_in is not None and not shared and stand_in.sha256 == reply.sha256


def _is_excusable(finding: Finding) -> bool:
    return finding.far_end and finding.outcome is Outcome.FAILED and finding.kind in (Kind.KEEP, Kind.MAPPING)
