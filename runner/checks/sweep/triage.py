"""What a failed check means for the release. Nothing here does I/O.

- The marker and the self-test are never allowed or excused.
- A URL can be "already broken" only where it leads. A file's bytes, and a redirect's own status and
  Location, are never excused in that way.
- After the switch, only what the approved sweep listed is excused, a failure counts once it has been
  seen twice, and an answer that may come from a cache of the base is unknown.
"""

from runner.checks.sweep.access import Keys
from runner.checks.sweep.chains import ON_FALLBACK
from runner.checks.sweep.comparing import location_of
from runner.checks.sweep.exchange import UNREACHABLE, Conversation, Reply, Symptom, Trail, begun, relayed
from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.findings import EXTRAS, Fault, UrlCheck, UrlFinding, UrlKind, UrlOutcome
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.judge import STILL_SERVED, Judge, release_named_by
from runner.checks.sweep.profiles import ProfiledReply, profile_of
from runner.release import urls
from runner.release.routing.router import Why

CONFIRM_AFTER_SECONDS = 1
_MOST_UNANSWERED = 20
_MOST_CONFIRMED = 100  # each takes a second, and by then live is plainly broken


class Triage:
    def __init__(self, job: Sweep) -> None:
        self.seen: dict[str, ProfiledReply] = {}
        self._job = job
        self._expectations = job.expectations
        self._allowed = urls.Patterns(entry.path for entry in job.settings.allow)
        self._protected = urls.Patterns(job.settings.protected)
        self._excused = frozenset(job.excused)
        self._judge = Judge(job, job.site)
        self._live = None if job.is_of_live else Judge(job, urls.ServedSite(job.live.url))
        # A preview may well be open, and a password that the sweep holds opens live too.
        has_password = Keys(job.settings, []).credential_names(urls.origin_of(job.endpoint.url))
        self._must_refuse = bool(job.is_of_live and self._protected and not has_password)
        self._confirmed = 0
        self._unanswered = 0  # requests to live, in a row

    def decide(self, check: UrlCheck) -> Conversation[tuple[UrlCheck, UrlFinding | None]]:
        first = None
        if check.kind is UrlKind.PAGE and not self._is_closed(check):
            first = yield self._judge.file_request(check)
            if first.headers and first.status == 200 and check.target in self._job.remember:
                self.seen[check.target] = profile_of(first)
            if self._judge.is_plainly_right(check, first):
                return check, None
        return check, (yield from begun(self._in_full(check), first))

    def _is_closed(self, check: UrlCheck) -> bool:
        return (
            self._must_refuse and check.kind is UrlKind.PAGE and bool(self._protected.matching(check.target))
        )

    def _examine(self, check: UrlCheck) -> Conversation[UrlFinding | None]:
        return self._judge.examine_protected(check) if self._is_closed(check) else self._judge.examine(check)

    def _in_full(self, check: UrlCheck) -> Conversation[UrlFinding | None]:
        if self._job.after_switch or (self._job.monitors and self._confirmed < _MOST_CONFIRMED):
            finding = yield from self._seen_twice(check)
            self._confirmed += bool(finding and finding.outcome is UrlOutcome.FAILED)
            return finding
        finding = yield from self._examine(check)
        if finding is None:
            return None
        if self._live and finding.kind in EXTRAS:
            if finding.outcome is UrlOutcome.FAILED and not (
                yield from self._is_made_worse(self._live, check)
            ):
                return finding._replace(outcome=UrlOutcome.NOTED)
        elif self._live and finding.kind is UrlKind.KEEP and finding.cause == ON_FALLBACK:
            finding = yield from self._unless_page_is_lost(self._live, finding)
        elif self._live and finding.outcome is UrlOutcome.FAILED and check.kind is not UrlKind.MEDIA:
            # An allowed URL too, so that the sweep can be replayed without its allowance.
            patient = _is_excusable(finding) and self.excuse(finding).outcome is UrlOutcome.FAILED
            if patient or self._unanswered < _MOST_UNANSWERED:
                finding = yield from relayed(
                    self._beside_live(self._live, check, finding), [], patient=patient
                )
        return self.excuse(finding)

    def excuse(self, finding: UrlFinding) -> UrlFinding:
        if finding.outcome is UrlOutcome.UNPROVEN or finding.kind in (UrlKind.MARKER, UrlKind.SELF_TEST):
            return finding
        is_refusal = finding.symptom in (Symptom.PASSWORD, Symptom.FORBIDDEN)
        if is_refusal and self._protected.matching(finding.answering):
            return finding._replace(outcome=UrlOutcome.PROTECTED)
        if self._allowed.matching(finding.target):
            return finding._replace(outcome=UrlOutcome.ALLOWED)
        if _is_excusable(finding) and finding.key in self._excused:
            return finding._replace(outcome=UrlOutcome.ALREADY_BROKEN)
        return finding

    def _is_made_worse(self, live: Judge, check: UrlCheck) -> Conversation[bool]:
        if self._job.behaviour.set_up_by_operator or self._job.base is None:
            return False
        if check.kind is UrlKind.REVISIT:
            return True
        return (yield from relayed(live.examine(check), [], patient=False)) is None

    def _beside_live(self, live: Judge, check: UrlCheck, finding: UrlFinding) -> Conversation[UrlFinding]:
        # Live may serve a redirect with another status; it is enough that it ends in the same way.
        there = yield from live.examine(
            UrlCheck(UrlKind.KEEP, check.target, host=check.host) if _is_excusable(finding) else check
        )
        self._unanswered = self._unanswered + 1 if there and there.outcome is UrlOutcome.UNKNOWN else 0
        if not _is_excusable(finding):
            same = there is not None and there.key == finding.key
            return finding._replace(same_on_live=same and (not finding.absent or self._base_had(check)))
        if there and (there.cause, there.detail) == (finding.cause, finding.detail):
            return finding._replace(outcome=UrlOutcome.ALREADY_BROKEN)
        if there and there.outcome is UrlOutcome.UNKNOWN and UNREACHABLE not in there.cause:
            return finding._replace(
                outcome=UrlOutcome.UNKNOWN,
                cause=f"{finding.cause}, and live could not be checked for comparison",
            )
        return finding

    def _unless_page_is_lost(self, live: Judge, finding: UrlFinding) -> Conversation[UrlFinding]:
        """A route of an app gets the fallback on live too. A page that live really has would be lost."""
        try:
            end, reply = yield from live.chains.reach(live.site.url + finding.target)
            if urls.clean_stem(end) == self._expectations.base or (
                yield from live.chains.is_catch_all(end, reply)
            ):
                return finding
        except Fault as fault:
            if fault.outcome is UrlOutcome.UNKNOWN and UNREACHABLE not in fault.cause:
                return finding._replace(
                    outcome=UrlOutcome.UNKNOWN,
                    cause="gets the fallback, and live could not be checked for comparison",
                )
            return finding
        return finding._replace(
            outcome=UrlOutcome.FAILED, cause="is a page on live, but now gets the fallback"
        )

    def _seen_twice(self, check: UrlCheck) -> Conversation[UrlFinding | None]:
        for wait in (0, CONFIRM_AFTER_SECONDS):
            trail: Trail = []
            finding = yield from relayed(self._examine(check), trail, wait=wait)
            finding = finding and self.excuse(finding)
            if finding is None or finding.outcome is not UrlOutcome.FAILED:
                break
            if finding.cause == STILL_SERVED and not any(reply.cached for _, reply in trail):
                # The preview has dropped it, so live's own configuration serves it. No rollback mends that.
                return finding._replace(outcome=UrlOutcome.NOTED)
            if self._may_be_cached(finding, trail, is_first_reading=not wait):
                return finding._replace(
                    outcome=UrlOutcome.STALE, cause="still answers as the previous release"
                )
        return finding

    def _may_be_cached(self, finding: UrlFinding, trail: Trail, *, is_first_reading: bool) -> bool:
        """Whether a wrong answer may be a cache's copy of what the base answered."""
        base, new = self._job.base_expectations, self._job.expectations
        if base is None:
            return False
        for request, reply in trail:
            target = self._job.site.relative(request.url)
            if not target.startswith("/"):
                continue
            # The first reading may itself fill the cache, so only a hit at that one says anything.
            if reply.cached and is_first_reading:
                if reply.status == 404 and not (
                    base.answer(target).rule or base.files_near(urls.path_of(target))
                ):
                    return True
                headers_changed = base.answer(target).headers != new.answer(target).headers
                if finding.symptom is Symptom.OTHER_HEADER and headers_changed:
                    return True
            if self._answers_as(base, target, reply) and not self._answers_as(new, target, reply):
                return True
        return False

    def _answers_as(self, expectations: Expectations, target: str, reply: Reply) -> bool:
        answer, url = expectations.answer(target), self._job.site.url + target
        if answer.why is Why.MARKER:
            return release_named_by(reply) == expectations.release.id
        if answer.rule and answer.location is not None:
            expected = urls.resolve(url, answer.location)
            try:
                found = location_of(url, reply)
            except Fault:
                return False
            return reply.status == answer.status and not self._judge.comparer.location_difference(
                found, expected
            )
        if answer.rule:
            page = expectations.release.site.get(answer.file or "")
            return reply.status == answer.status and (page is None or page.sha256 == reply.sha256)
        if files := expectations.files_near(urls.path_of(target)):
            return any(file.sha256 == reply.sha256 for file in files)
        # If both releases have the same error page, it may as well mean that the file is missing.
        stand_in, new = expectations.fallback or expectations.not_found, self._job.expectations
        is_shared = stand_in in (new.fallback, new.not_found)
        return stand_in is not None and not is_shared and stand_in.sha256 == reply.sha256

    def _base_had(self, check: UrlCheck) -> bool:
        base = self._job.base_expectations
        if base is None or check.kind is UrlKind.MARKER:
            return False
        return bool(
            base.answer(check.target).rule if check.rule else base.file_at(urls.path_of(check.target))
        )


def _is_excusable(finding: UrlFinding) -> bool:
    return (
        finding.far_end
        and finding.outcome is UrlOutcome.FAILED
        and finding.kind in (UrlKind.KEEP, UrlKind.MAPPING)
    )
