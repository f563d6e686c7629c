"""`verify --live`: live against the release that is live. It takes no lock, and writes and moves nothing."""

from dataclasses import replace
from typing import NamedTuple

from runner.checks.sweep.access import check_settings
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.probes import compare_responses
from runner.checks.sweep.report import Report
from runner.checks.sweep.sweep import sweep
from runner.release.deployment import Deployment, Endpoint
from runner.run.phases import sweeps
from runner.run.phases.moves import live_and_ahead
from runner.run.workspace import Workspace
from runner.system.errors import Refused, Transient, raise_all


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
    jobs = {one: _job(workspace, one) for one in {live, *ahead.values()}}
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


def _job(workspace: Workspace, live: Deployment) -> Sweep | None:
    """What HOLD-3 excused stays excused. Nothing ships here, so today's release.toml may excuse more."""
    if (release := workspace.contents(live)) is None:
        return None
    today = sweeps.sweep_of(workspace, release, workspace.live)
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
