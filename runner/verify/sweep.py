"""Ask a server everything that a release promises, or judge a recorded sweep again."""

import random
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, filterfalse
from pathlib import Path

from runner.errors import BadInput
from runner.model.content_types import content_type
from runner.model.deployment import Endpoint
from runner.model.release import MARKER_PATH, File
from runner.model.text import count
from runner.system import console, stopping
from runner.verify import urls
from runner.verify.access import Keys
from runner.verify.chains import IMPOSSIBLE, INVENTED
from runner.verify.checks import Promises
from runner.verify.client import Client
from runner.verify.discovery import Discovery, unchecked_routes
from runner.verify.exchange import Asker
from runner.verify.findings import Check, Finding, Kind, Outcome
from runner.verify.job import Sweep
from runner.verify.observations import Recording, recording
from runner.verify.probes import first_reply
from runner.verify.report import Report
from runner.verify.symptoms import LOCKED_OUT, Symptom
from runner.verify.triage import Triage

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
        "asked_as": job.endpoint.asked_as,
    }
    with recording(job.observations, heading) if job.observations else nullcontext() as observe:
        client = Client(
            job.settings, [job.live, job.endpoint], site_rate=job.behaviour.max_rate, observe=observe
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
        self._promises = Promises(job.release)
        self._triage = Triage(job, self._promises)
        self._rewritten = urls.Patterns(job.settings.rewritten)
        self._report = Report(
            job.settings, Keys(job.settings, [job.live, job.endpoint]), may_allow=not job.after_switch
        )
        self._stale: dict[Check, Finding] = {}
        self._splats_followed: set[str] = set()
        self._splats_invented: dict[str, Finding] = {}
        self._has_failed = False

    def complete(self) -> Report:
        first = list(self._first_checks())
        self._ask(first, len(first))
        if any(one.kind is Kind.MARKER and one.symptom in LOCKED_OUT for one in self._report.findings):
            self._report.ended_early = True
            return self._report
        listed = self._listed_checks()
        total = sum(1 for _ in self._promises.mapping_checks(self._triage.site)) + len(listed)
        total += len(self._promises.pages) + (len(self._job.release.media) if self._job.media else 0)
        checks = self._changed_first(listed) if self._job.after_switch else self._checks(listed)
        if self._job.sample is not None and self._job.sample < total:
            drawn = self._draw(self._job.sample, total)
            checks, total = (check for at, check in enumerate(checks) if at in drawn), len(drawn)
        self._ask(checks, total)
        self._outwait_caches(self._job.settings.patience)
        unfollowed = (
            one for source, one in self._splats_invented.items() if source not in self._splats_followed
        )
        self._report.findings += [*self._stale.values(), *unfollowed]
        return self._report

    def _draw(self, size: int, total: int) -> set[int]:
        if self._job.seed is None:
            return set(self._random.sample(range(total), size))
        return {(step * total // size + self._job.seed) % total for step in range(size)}

    def _first_checks(self) -> Iterator[Check]:
        yield Check(Kind.MARKER, MARKER_PATH)
        yield Check(Kind.SELF_TEST, MARKER_PATH, file=File("0" * 64, 0))
        if not self._job.release.serving.fallback and not self._promises.redirects.match("/" + IMPOSSIBLE):
            yield Check(Kind.SELF_TEST, "/" + IMPOSSIBLE)

    def _listed_checks(self) -> list[Check]:
        discovery = Discovery(self._promises, self._triage.site, self._job.live.url)
        if not self._must_hurry:
            discovery.explore(lambda conversations: self._asker.run(conversations, _SITEMAPS_AT_ONCE))
        self._report.findings += map(self._triage.excuse, set(discovery.findings))
        wanted = set(map(urls.sendable, self._job.keep))
        keep = {target for target in wanted if not self._promises.covers(target)}
        self._report.keep_covered = len(wanted) - len(keep)
        self._report.listed = sorted(keep | discovery.targets)
        self._report.unchecked_routes = unchecked_routes(
            self._job.release, [*self._report.listed, *discovery.read]
        )
        return [
            Check(Kind.KEEP if target in keep else Kind.SITEMAP, target) for target in self._report.listed
        ]

    def _checks(self, listed: list[Check]) -> Iterator[Check]:
        media = self._promises.media_checks() if self._job.media else ()
        return chain(
            self._promises.page_checks(), self._promises.mapping_checks(self._triage.site), listed, media
        )

    def _changed_first(self, listed: list[Check]) -> Iterator[Check]:
        base = self._job.base
        if base is None:
            return self._checks(listed)
        old_mappings = set(base.mappings)

        def is_changed(check: Check) -> bool:
            if check.kind is Kind.PAGE:
                return base.site.get(check.name) != check.file
            return check.mapping is not None and check.mapping not in old_mappings

        return chain(filter(is_changed, self._checks(listed)), filterfalse(is_changed, self._checks(listed)))

    @property
    def _must_hurry(self) -> bool:
        """Visitors see a broken site until the rollback, so one confirmed failure is enough."""
        return self._has_failed and self._job.after_switch and isinstance(self._asker, Client)

    def _until_hurry(self, checks: Iterable[Check]) -> Iterator[Check]:
        for check in checks:
            if self._must_hurry:
                self._report.ended_early = True
                return
            yield check

    def _ask(self, checks: Iterable[Check], total: int) -> None:
        counts, rewritten = self._report.counts, self._rewritten or None
        if self._job.after_switch:
            checks = self._until_hurry(checks)
        with console.progress("verify", total) as advance:
            for done, (check, finding) in enumerate(
                self._asker.run(map(self._triage.decide, checks)), start=1
            ):
                counts[check.kind] += 1
                if finding or check.mapping:
                    self._file(check, finding)
                if rewritten and check.kind in (Kind.PAGE, Kind.MEDIA):
                    self._report.rewritten.update(rewritten.matching(check.target, content_type(check.name)))
                if done % _PROGRESS_STEP == 0:
                    advance(_PROGRESS_STEP)

    def _file(self, check: Check, finding: Finding | None) -> None:
        if check.mapping and check.mapping.is_splat and not check.invented:
            self._splats_followed.add(check.mapping.source)
        if finding is None:
            return
        if finding.outcome is Outcome.STALE:
            self._stale[check] = finding
        elif check.mapping and finding.cause == INVENTED:
            self._splats_invented[check.mapping.source] = finding._replace(target=check.mapping.source)
        else:
            self._report.findings.append(finding)
            self._has_failed |= finding.outcome is Outcome.FAILED

    def _outwait_caches(self, patience: float) -> None:
        deadline, pause = time.monotonic() + patience, 0.25
        while self._stale and not self._has_failed and (left := deadline - time.monotonic()) > 0:
            console.warn(f"{count(len(self._stale), 'URL')} still as in the previous release; asking again")
            stopping.sleep(min(pause, left))
            pause = min(pause * 2, _LONGEST_CACHE_WAIT)
            checks, self._stale = list(self._stale), {}
            for check, finding in self._asker.run(map(self._triage.decide, checks)):
                self._file(check, finding)
