"""After the switch: whether a wrong answer may be a cache's copy of what the base answered."""

from runner.checks.sweep import urls
from runner.checks.sweep.chains import location_of
from runner.checks.sweep.exchange import Reply, Trail
from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.findings import Fault, Finding
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.judge import release_named_by
from runner.checks.sweep.locations import Locations
from runner.checks.sweep.symptoms import Symptom
from runner.release.routing.router import Why


class Caches:
    def __init__(self, job: Sweep, locations: Locations) -> None:
        self._job, self._locations = job, locations

    def explain(self, finding: Finding, trail: Trail, *, is_first_reading: bool) -> bool:
        base, new = self._job.base_expectations, self._job.expectations
        if base is None:
            return False
        for request, reply in trail:
            target = self._job.site.relative(request.url)
            if not target.startswith("/"):
                continue
            # The first reading may itself fill the cache, so only a hit at that one says anything.
            if reply.cached and is_first_reading:
                if reply.status == 404 and not _has(base, target):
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
            return reply.status == answer.status and not self._locations.difference(found, expected)
        if answer.rule:
            page = expectations.release.site.get(answer.file or "")
            return reply.status == answer.status and (page is None or page.sha256 == reply.sha256)
        if files := expectations.files_near(urls.path_of(target)):
            return any(file.sha256 == reply.sha256 for file in files)
        # If both releases have the same error page, it may as well mean that the file is missing.
        stand_in, new = expectations.fallback or expectations.not_found, self._job.expectations
        is_shared = stand_in in (new.fallback, new.not_found)
        return stand_in is not None and not is_shared and stand_in.sha256 == reply.sha256


def _has(expectations: Expectations, target: str) -> bool:
    return bool(expectations.answer(target).rule or expectations.files_near(urls.path_of(target)))
