"""Checks of live, after a move and during the watch. They need only the ledger's documents and the site."""

import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from runner.checks.sweep.access import check_settings
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.probes import compare_responses
from runner.checks.sweep.report import Report
from runner.checks.sweep.sweep import sweep
from runner.machine.actions import Verdict, Watch
from runner.machine.ledger import Ledger, Move
from runner.release.deployment import Deployment, Endpoint
from runner.release.release import File, Release
from runner.run import sealing
from runner.run.phases import sweeps, trials
from runner.run.phases.moves import live_and_ahead
from runner.run.phases.reporting import Reporter
from runner.run.workspace import Workspace
from runner.system import console, stopping, systemd
from runner.system.errors import (
    BadInput,
    Refused,
    RunnerError,
    Transient,
    raise_all,
    result_or_error,
)
from runner.system.locks import Displaced

_SAMPLE_URLS = 200
_WATCH_SAMPLE_URLS = 50
_WATCH_ROUNDS = 20
_WATCH_PAUSE_SECONDS = (0.5, 15)  # the least and the most between two rounds


class LiveChecks:
    def __init__(self, workspace: Workspace, reporter: Reporter) -> None:
        self._workspace, self._config, self._reporter = workspace, workspace.config, reporter

    def sweep(self, move: Move, server: str | None, ledger: Ledger) -> Verdict:
        self._reporter.about_move(move)
        if server is None and self._config.cloudflare:
            try_to_purge(self._workspace, self._reporter)
        return _errors_as_verdict(move.kind == "switch", lambda: self._sweep(move, server, ledger))

    def sweep_at_rest(self, live: Deployment, ledger: Ledger) -> Verdict:
        console.say(f"the ledger says that live is broken, so it is checked again: {ledger.broken}")
        move = Move("check", None, live)
        return _errors_as_verdict(False, lambda: self._sweep(move, None, ledger))

    def watch(self, action: Watch, ledger: Ledger, next_waits: Callable[[], bool] | None) -> Verdict:
        """The verdict of the last round, which follows `until`, or of one that calls for a rollback."""
        move, endpoint, until = action.move, self._endpoint(action.server), action.until or 0
        # The clock may have been set back since `until` was noted, and may be again.
        began = (entry.changed_at if (entry := ledger.entry(move.to)) else None) or until
        seconds = min(max(until - time.time(), 0), max(until - began, self._config.cutover.watch))
        deadline = time.monotonic() + seconds
        self._reporter.about_release(move.to.release)
        if until:
            self._reporter.phase("cutover" if action.server else "watch")
            systemd.ready()
            console.say(f"watching {action.server or endpoint.url} for {seconds:.0f} s")
        least, most = _WATCH_PAUSE_SECONDS
        pause = min(max(self._config.cutover.watch / _WATCH_ROUNDS, least), most)
        job, verdict = self._job(move, endpoint), Verdict("passed")

        def next_release() -> Displaced | None:
            makes_way = until and not action.server and next_waits and next_waits()
            return Displaced("stopped to make way for the next release") if makes_way else None

        try:
            for number in itertools.count(int(time.time() / pause)):
                with stopping.watching(next_release):
                    stopping.sleep(min(pause, max(deadline - time.monotonic(), 0)))
                is_last = time.monotonic() >= deadline
                if until and self._was_cut_short(until):
                    return Verdict("passed")
                sample = job and replace(job, sample=_WATCH_SAMPLE_URLS, seed=number)
                verdict = _errors_as_verdict(False, partial(self._watch_once, sample, endpoint))
                if (
                    is_last
                    or verdict.outcome == "failed"
                    or (verdict.outcome == "down" and move.rolls_back_when_down)
                ):
                    break
        except Displaced:
            if action.server or not until:
                raise
            return Verdict("handed over")
        return verdict

    def _was_cut_short(self, until: float) -> bool:
        """Whether another runner has ended this watch. If the ledger cannot be read, the watch goes on."""
        documents = self._workspace.ledger
        try:
            return not documents.fault and documents.read().watch_ends != until
        except RunnerError as error:
            documents.fault = error
            return False

    def _watch_once(self, job: Sweep | None, endpoint: Endpoint) -> Verdict:
        if job is None:
            return Verdict("unknown", "the list of its files is lost")
        report = sweep(job)
        if report.failures or report.unknown:
            sweeps.publish(self._reporter, "watch", report)
        if not report.failures and (fault := trials.watch_live(self._config, endpoint, job.release.id)):
            return Verdict("failed", fault.cause, fault.remedy)
        return _verdict(report)

    def _sweep(self, move: Move, server: str | None, ledger: Ledger) -> Verdict:
        """Before the public URL of a fleet, a sample of each server: the balancer could hide one."""
        workspace, config = self._workspace, self._config
        each = [
            one.live
            for one in workspace.target.servers
            if server is None and one.name not in ledger.out_of_sync
        ]
        for endpoint in (*each, self._endpoint(server)):
            serves_marker = sweeps.await_release(workspace, endpoint, move.to.release)
            is_whole = not any(endpoint is one for one in each)
            if job := self._job(move, endpoint):
                # A pass clears `broken`, and the fault may lie in a file that did not change.
                if move.kind != "switch" or ledger.broken:
                    job = replace(job, scope=None)
                report = sweep(job if is_whole else replace(job, sample=_SAMPLE_URLS, observations=None))
            elif move.kind == "switch":
                return Verdict("failed", "the list of its files is lost, so it could not be checked")
            elif recorded := workspace.ledger.responses(move.to):
                report = compare_responses(endpoint, recorded, config.verify)
            elif serves_marker:
                console.warn(
                    f"the ledger has no list of the files of {move.to}, so only its marker was checked"
                )
                verdict = Verdict("passed")
                continue
            else:
                return Verdict("unknown", f"{endpoint.url} still serves another release", serves_marker=False)
            verdict = _verdict(report)._replace(serves_marker=serves_marker)
            if is_whole or verdict.outcome != "passed":
                sweeps.publish(self._reporter, "base" if move.kind == "rollback" else "live", report)
            if verdict.outcome != "passed":
                return verdict
        return verdict

    def _endpoint(self, server: str | None) -> Endpoint:
        servers = self._workspace.target.servers
        return next((one.live for one in servers if one.name == server), self._workspace.live)

    def _job(self, move: Move, endpoint: Endpoint) -> Sweep | None:
        """None if nothing says what that deployment ships."""
        workspace, release = self._workspace, self._manifest(move.to)
        if release is None:
            return None
        job = sweeps.sweep_of(workspace, release, endpoint, deployment=move.to)
        return replace(
            sweeps.on_terms(job, workspace.ledger.approved_sweep(release.id)),
            base=workspace.contents(move.source) or self._as_recorded(move.source),
            after_switch=True,
            # Media on another host is where it was when HOLD-3 saw every byte.
            media=any(item.url.startswith(workspace.live.url + "/") for item in release.media[:1]),
            observations=None
            if move.kind == "rollback"
            else sweeps.observations_folder(workspace.paths) / "live",
        )

    def _manifest(self, deployment: Deployment) -> Release | None:
        if deployment.release is None:
            return None
        if release := self._workspace.ledger.manifest(deployment.release):
            return release
        seal = sealing.readable_seal(self._workspace.paths)
        return seal.release if seal and seal.release.id == deployment.release else None

    def _as_recorded(self, base: Deployment | None) -> Release | None:
        """Enough of a base whose files are unknown to recognise its pages in a cache."""
        recorded = self._workspace.ledger.responses(base) if base else None
        if recorded is None:
            return None
        hashes = {path: reply["sha256"] for path, reply in recorded["responses"].items() if "sha256" in reply}
        return Release(
            {path[1:] + "index.html" * path.endswith("/"): File(one, 0) for path, one in hashes.items()}
        )


def _verdict(report: Report) -> Verdict:
    if not (report.failures or report.unknown):
        return Verdict("passed")
    cause, remedy = sweeps.main_cause(report), report.remedy(correct="correct the inputs or the server")
    return Verdict("failed" if report.failures else "down" if report.down else "unknown", cause, remedy)


def _errors_as_verdict(is_own_switch: bool, check: Callable[[], Verdict]) -> Verdict:
    """A release that the runner switched to and cannot check, for a reason that will not pass, goes back."""
    found = result_or_error(check)
    if not isinstance(found, RunnerError):
        return found
    is_lasting = is_own_switch and not isinstance(found, Transient)
    return Verdict(
        "failed" if is_lasting else "unknown", f"it could not be checked: {found.cause}", found.remedy
    )


# `verify --live`: live against the release that is live. It takes no lock, and writes and moves nothing.


class LiveSweep(NamedTuple):
    live: Deployment
    url: str  # of the first server that did not pass, or else of the site
    report: Report


def sweep_what_is_live(workspace: Workspace, *, media: bool = True) -> LiveSweep:
    """Raises Transient if live was moving meanwhile, since the answers then belong to two releases."""
    raise_all(check_settings(workspace.config.verify))
    target, command = workspace.target, workspace.paths.command
    live, ahead = live_and_ahead(target, workspace.ledger.read())
    if live is None:
        raise Refused("nothing is live yet", f"release the site first: {command('run')}")
    # Each server of a fleet is asked too, since the balancer could hide one. While the servers differ on
    # purpose, the balancer answers as two releases, and is left out.
    places = [(server.live, ahead.get(server.name, live)) for server in target.servers]
    jobs = {one: _job_for_today(workspace, one) for one in {live, *ahead.values()}}
    for endpoint, deployment in places if ahead else (*places, (workspace.live, live)):
        if job := jobs[deployment]:
            report = sweep(replace(job, endpoint=endpoint, media=media and endpoint is workspace.live))
        else:
            report = _compare_with_recorded(workspace, deployment, endpoint)
        if report.failures or report.unknown:
            ledger = workspace.ledger.read()
            is_moving = ledger.pending and ledger.watch_ends is None
            if is_moving or live_and_ahead(target, ledger) != (live, ahead):
                raise Transient(
                    "live could not be verified, since a switch or a rollback is under way",
                    f"try again when it has ended; if no runner is at work, finish it: {command('run')}",
                )
            break
    return LiveSweep(deployment, endpoint.url, report)


def _job_for_today(workspace: Workspace, live: Deployment) -> Sweep | None:
    """What HOLD-3 excused stays excused. Nothing ships here, so today's release.toml may excuse more."""
    if (release := workspace.contents(live)) is None:
        return None
    today = sweeps.sweep_of(workspace, release, workspace.live, deployment=live)
    job = sweeps.on_terms(today, workspace.ledger.approved_sweep(live.release)) if live.release else today
    both = {name: getattr(job.settings, name) + getattr(today.settings, name) for name in sweeps.EXCUSING}
    settings = job.settings.model_copy(update=both)
    return replace(job, settings=settings, scope=None, monitors=True, has_marker=bool(live.release))


def _compare_with_recorded(workspace: Workspace, live: Deployment, endpoint: Endpoint) -> Report:
    if (recorded := workspace.ledger.responses(live)) is None:
        raise Refused(
            f"{live} is live, but the ledger has no list of its files to check the site against",
            f"release the site once: {workspace.paths.command('run')}",
        )
    return compare_responses(endpoint, recorded, workspace.config.verify)


def purge(workspace: Workspace) -> str:
    """Empty the CDN's cache of the site, and say what was purged."""
    from runner.targets import cloudflare_cache  # httpx is slow to import

    config = workspace.config
    if config.cloudflare is None:
        raise BadInput(f"{config.place()}: there is no [cloudflare] table", "add one that names the zone")
    summary = f"all of {cloudflare_cache.purge(config.cloudflare, workspace.live.url)} purged"
    console.say(f"purge: {summary}")
    return summary


def try_to_purge(workspace: Workspace, reporter: Reporter) -> None:
    """A failed purge rolls nothing back: the sweep shows whether it mattered."""
    summary = result_or_error(lambda: purge(workspace))
    if isinstance(summary, RunnerError):
        console.warn(f"the purge failed: {summary}\n  To repeat it: {workspace.paths.command('purge')}")
        summary = f"failed: {summary.cause}"
    reporter.record_if_possible("write", what="purge", summary=summary)
