"""Ask a server for everything that a release should serve, or judge a recorded sweep again."""

import random
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path

from runner.checks.sweep.access import Keys
from runner.checks.sweep.chains import INVENTED
from runner.checks.sweep.checklist import Checklist
from runner.checks.sweep.client import Client
from runner.checks.sweep.discovery import Discovery, unchecked_routes
from runner.checks.sweep.exchange import LOCKED_OUT, Asker, Symptom
from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.findings import UrlCheck, UrlFinding, UrlKind, UrlOutcome
from runner.checks.sweep.job import Sweep, SweepScope
from runner.checks.sweep.observations import Recording, recording
from runner.checks.sweep.probes import first_reply
from runner.checks.sweep.report import Report
from runner.checks.sweep.scope import ChangedScope, dropped_files, why_whole
from runner.checks.sweep.triage import Triage
from runner.release import urls
from runner.release.deployment import Endpoint
from runner.release.files.content_types import content_type
from runner.release.release import Mapping
from runner.release.routing.rules import Rule
from runner.system import console, stopping
from runner.system.errors import BadInput
from runner.system.text import count

_SITEMAPS_AT_ONCE = 4  # each is held in memory
_PROGRESS_STEP = 64
_LONGEST_CACHE_WAIT = 5


def sweep(job: Sweep) -> Report:
    """Failures and unknowns are in the report; only a stop or unusable settings raise."""
    seed = secrets.randbits(48)
    heading = {
        "release": job.release.id,
        "endpoint": job.endpoint.url,
        "live": job.live.url,
        "after_switch": job.after_switch,
        "excused": sorted(job.excused),
        "sample": job.sample,
        "media": job.media,
        "seed": seed,
        "rotation": job.seed,
        "base": job.base and job.base.id,
        "scope": job.scope,
        "asked_as": job.endpoint.asked_as,
    }
    with recording(job.observations, heading) if job.observations else nullcontext() as observe:
        client = Client(
            job.settings,
            [job.live, job.endpoint],
            site_rate=job.behaviour.max_rate,
            observe=observe,
            originals=job.original,
        )
        report = sweep_with(job, client, seed)
    _tell_throttling_from_outage(job, report)
    return report


def _tell_throttling_from_outage(job: Sweep, report: Report) -> None:
    """nginx's rate limit answers 503 too. Unlike an outage, it lets a lone request through."""
    refused = {one for one in report.unknown if one.shows_site_down}
    if not refused:
        return
    reply = first_reply(job.endpoint, job.settings, min(one.detail or one.target for one in refused))
    if not reply.fault and reply.status < 500:
        report.findings = [
            one._replace(symptom=Symptom.THROTTLED) if one in refused else one for one in report.findings
        ]


def replay(job: Sweep, observations: Path) -> Report:
    """The servers, the moment and the sample are the recording's; the settings and lists are the job's."""
    record = Recording(observations)
    then = record.heading
    if then.get("release") != job.release.id:
        raise BadInput(
            f"{observations}: it records release {then.get('release')}, not {job.release.id}",
            "run `release-runner verify` without --replay first",
        )
    as_it_was = {name: then[name] for name in ("after_switch", "excused", "sample", "media")}
    job = replace(
        job,
        endpoint=Endpoint(then["endpoint"], asked_as=then.get("asked_as", "")),
        live=Endpoint(then["live"]),
        seed=then.get("rotation"),
        extras=then["format"] > 1,
        base=job.base if job.base and job.base.id == then.get("base") else None,
        scope=SweepScope(*then["scope"]) if then.get("scope") else None,
        **as_it_was,
    )
    no_waiting = job.settings.model_copy(update={"patience": 0})
    return sweep_with(replace(job, settings=no_waiting), record, then["seed"])


def sweep_with(job: Sweep, asker: Asker, seed: int) -> Report:
    """The sweep itself, whatever answers it. The seed draws the sample."""
    return _Run(job, asker, seed).complete()


class _Run:
    def __init__(self, job: Sweep, asker: Asker, seed: int) -> None:
        self._job = job
        self._asker = asker
        self._random = random.Random(seed)
        self._expectations = job.expectations
        self._checklist = Checklist(job.expectations, job.site, job.behaviour)
        self._triage = Triage(job)
        self._rewritten = urls.Patterns(job.settings.rewritten)
        self._report = Report(
            job.settings,
            Keys(job.settings, [job.live, job.endpoint]),
            job=job,
            may_allow=not job.after_switch,
        )
        self._stale: dict[UrlCheck, UrlFinding] = {}
        self._followed: set[Mapping | Rule] = set()  # patterns that led to a real page
        self._unfollowed: dict[Mapping | Rule, UrlFinding] = {}
        self._has_failed = False

    def complete(self) -> Report:
        first = list(self._checklist.first(has_marker=self._job.has_marker))
        self._ask(first, len(first))
        if any(one.kind is UrlKind.MARKER and one.symptom in LOCKED_OUT for one in self._report.findings):
            self._report.ended_early = True
            return self._report
        total, checks = self._checks()
        if self._job.sample is not None and self._job.sample < total:
            drawn = self._draw(self._job.sample, total)
            checks, total = (check for at, check in enumerate(checks) if at in drawn), len(drawn)
        self._ask(checks, total)
        self._outwait_caches(self._job.settings.patience)
        unfollowed = (one for rule, one in self._unfollowed.items() if rule not in self._followed)
        self._report.seen = self._triage.seen
        self._report.findings += [*self._stale.values(), *unfollowed]
        return self._report

    def _draw(self, size: int, total: int) -> set[int]:
        if self._job.seed is None:
            return set(self._random.sample(range(total), size))
        return {(step * total // size + self._job.seed) % total for step in range(size)}

    def _listed_checks(self) -> list[UrlCheck]:
        discovery = Discovery(self._expectations, self._job.site, self._job.site_urls)
        if not self._must_end_early and self._job.has_marker:
            discovery.explore(lambda conversations: self._asker.run(conversations, _SITEMAPS_AT_ONCE))
        self._report.findings += map(self._triage.excuse, set(discovery.findings))
        wanted = set(map(urls.sendable, self._job.keep))
        keep = {target for target in wanted if not self._expectations.covers(target)}
        self._report.keep_covered = len(wanted) - len(keep)
        self._report.listed = sorted(keep | discovery.targets)
        self._report.unchecked_routes = unchecked_routes(
            self._job.release, [*self._report.listed, *discovery.read]
        )
        return [
            UrlCheck(UrlKind.KEEP if target in keep else UrlKind.SITEMAP, target)
            for target in self._report.listed
        ]

    def _checks(self) -> tuple[int, Iterable[UrlCheck]]:
        """How many there are, and the checks. Those of files are made as they are needed."""
        job, checklist, base = self._job, self._checklist, self._job.base_expectations
        others = [*checklist.routes(), *self._listed_checks(), *checklist.kept()]
        if job.extras and not job.is_of_live:
            others += checklist.extras()
            others += checklist.revisits(base) if base else ()
        others += checklist.media() if job.media else ()
        if job.scope and job.sample is None:
            is_its_base = base and not job.base_is_foreign and base.release.id == job.scope.base_id
            if base and is_its_base:
                others = [*dropped_files(base, job.expectations), *others]
            if scope := self._scope(base if is_its_base else None, job.scope.needed):
                checks = [*checklist.pages(scope.left_out[UrlKind.PAGE]), *filter(scope.takes, others)]
                return len(checks), self._changed_first(checks)
        total = len(self._expectations.pages) + len(others)
        return total, self._changed_first(chain(checklist.pages(), others))

    def _scope(self, base: Expectations | None, needed: Iterable[str]) -> ChangedScope | None:
        """None if every URL has to be swept. Either way, the report says what is covered."""
        job = self._job
        if reason := why_whole(base.release if base else None, job.release):
            self._report.scope = [f"Scope: every URL, since {reason}"]
            return None
        assert base
        scope = ChangedScope(base, job.expectations, needed, job.keep)
        self._report.scope = scope.evidence()
        return scope

    def _changed_first(self, checks: Iterable[UrlCheck]) -> Iterable[UrlCheck]:
        """After the switch, visitors see a fault until it is found, and most faults lie in what changed."""
        base = self._job.base
        if base is None or not self._job.after_switch:
            return checks
        old_rules = {*base.mappings, *base.rules}

        def is_as_before(check: UrlCheck) -> bool:
            if check.kind is UrlKind.PAGE:
                return base.site.get(check.name) == check.file
            return check.rule is None or check.rule in old_rules

        return sorted(checks, key=is_as_before)

    @property
    def _must_end_early(self) -> bool:
        """Visitors see a broken site until the rollback, so one confirmed failure is enough."""
        return self._has_failed and self._job.after_switch and isinstance(self._asker, Client)

    def _until_early_end(self, checks: Iterable[UrlCheck]) -> Iterator[UrlCheck]:
        for check in checks:
            if self._must_end_early:
                self._report.ended_early = True
                return
            yield check

    def _ask(self, checks: Iterable[UrlCheck], total: int) -> None:
        counts, rewritten = self._report.counts, self._rewritten or None
        if self._job.after_switch:
            checks = self._until_early_end(checks)
        with console.progress("verify", total) as advance:
            for done, (check, finding) in enumerate(
                self._asker.run(map(self._triage.decide, checks)), start=1
            ):
                counts[check.kind] += 1
                if finding or check.rule:
                    self._file(check, finding)
                if rewritten and check.kind in (UrlKind.PAGE, UrlKind.MEDIA):
                    self._report.rewritten.update(rewritten.matching(check.target, content_type(check.name)))
                if done % _PROGRESS_STEP == 0:
                    advance(_PROGRESS_STEP)

    def _file(self, check: UrlCheck, finding: UrlFinding | None) -> None:
        if isinstance(check.rule, Mapping) and check.rule.is_splat and not check.invented:
            self._followed.add(check.rule)
        if finding is None:
            return
        if finding.outcome is UrlOutcome.STALE:
            self._stale[check] = finding
        elif check.rule and finding.cause.startswith(INVENTED):
            self._unfollowed[check.rule] = finding._replace(target=check.rule.source)
        else:
            self._report.findings.append(finding)
            self._has_failed |= finding.outcome is UrlOutcome.FAILED

    def _outwait_caches(self, patience: float) -> None:
        deadline, pause = time.monotonic() + patience, 0.25
        while self._stale and not self._has_failed and (left := deadline - time.monotonic()) > 0:
            console.warn(f"{count(len(self._stale), 'URL')} still as in the previous release; asking again")
            stopping.sleep(min(pause, left))
            pause = min(pause * 2, _LONGEST_CACHE_WAIT)
            checks, self._stale = list(self._stale), {}
            for check, finding in self._asker.run(map(self._triage.decide, checks)):
                self._file(check, finding)
