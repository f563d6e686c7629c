"""The candidate: a deployment that takes no traffic, and everything that is checked on it before HOLD-3."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.checks.sweep.job import Sweep, SweepScope
from runner.checks.sweep.report import Report
from runner.checks.sweep.same_answers import compare_with_live
from runner.checks.sweep.scope import excepted_files
from runner.checks.sweep.sweep import sweep
from runner.machine import budget
from runner.machine.actions import Swept
from runner.machine.concerns import Concerns
from runner.machine.facts import CommandLine
from runner.release.deployment import Deployment, Endpoint
from runner.release.locations import Locations
from runner.release.release import Release
from runner.release.routing.rule_index import encode_path
from runner.run.phases import site_checks, sweeps, trials
from runner.run.phases.progress import Progress
from runner.run.phases.reporting import Reporter
from runner.run.phases.site_checks import SiteChecks
from runner.run.phases.sweeps import observations_folder
from runner.run.workspace import Workspace
from runner.stores.seal import Seal
from runner.stores.site_ledger import SiteLedger
from runner.system import console, stopping
from runner.system.errors import Mismatch, raise_all
from runner.system.text import listed
from runner.targets.protocol import Description, Target


@dataclass(frozen=True)
class Prepared:
    """What the startup checks hand to the rest of a run."""

    seal: Seal
    needs_seal: bool  # the seal is new, and the caller writes it
    is_live: bool
    notes: tuple[str, ...] = ()  # for HOLD-1
    keep: Sequence[str] = ()  # the URLs of `[verify] keep`
    keep_assets_days: float = 0
    has_browser: bool = False
    concerns: Concerns = Concerns()  # what the files alone show
    description: Description = Description("")  # of the deploy
    public_writes: tuple[str, ...] = ()
    step_gates: tuple[int, ...] = ()
    site_checks: SiteChecks | None = None  # with the questions that are left for the candidate


SAMPLE_URLS = 200
_LISTING_POLL_SECONDS = 3


def require_footprint(target: Target, seal: Seal, command: CommandLine) -> None:
    before, now = seal.footprint, target.footprint(seal)
    if names := sorted(name for name in {*before, *now} if before.get(name) != now.get(name)):
        moved = [f"{name}: was {before.get(name)}, is {now.get(name)}" for name in names]
        raise Mismatch(
            f"these have changed since the seal, although only the switch may change them:{listed(moved)}",
            f"change them back, or seal again to accept the change: {command('seal')}",
        )


def find(target: Target, progress: Progress, release: Release, patience: float = 0) -> Deployment | None:
    """Where a new deployment is listed late, a quick restart would take it for absent and make another."""
    deadline = time.monotonic() + patience
    if not (found := target.find(release.id)) and patience:
        console.say(f"an earlier start may have made a deployment; looking for it for {patience:g} s")
    while not found and (left := deadline - time.monotonic()) > 0:
        stopping.sleep(min(left, _LISTING_POLL_SECONDS))
        found = target.find(release.id)
    progress.refuse_if_skipped("deploy", [] if found else [release], "no deployment of this release")
    progress.work["deploy"] = 0 if found else budget.units(file.size for file in release.site.values())
    return found


def deploy(
    target: Target, reporter: Reporter, progress: Progress, release: Release, folder: Path
) -> Deployment:
    with progress.doing("deploy"):
        deployment = target.deploy(release, folder)
    reporter.record("write", what="deployment", summary=str(deployment))
    console.say("deploy: deployed, with no traffic")
    return deployment


def estimate(progress: Progress, release: Release, keep: Sequence[str], servers: int) -> None:
    site = budget.units(file.size for file in release.site.values()) + 2 * len(release.mappings) + len(keep)
    whole = site * max(servers, 1) + budget.units(item.size for item in release.media)
    progress.work["verify"] = min(whole, SAMPLE_URLS) if progress.skips("verify") else whole
    # Live, the base after a rollback, and the first server of a fleet.
    progress.work["cutover"] = (3 if servers else 2) * site


def relied_on_sweep(ledger: SiteLedger, progress: Progress, candidate: Deployment) -> dict[str, Any] | None:
    """The approved sweep, if RESUME_AT relies on one."""
    if not progress.skips("verify"):
        return None
    approved = ledger.approved_sweep(candidate.release or "")
    missing = [] if approved["deployment"] == candidate.id else [candidate]
    progress.refuse_if_skipped("verify", missing, f"no sweep of {candidate} has been approved")
    return approved


def sweep_candidate(
    workspace: Workspace,
    reporter: Reporter,
    progress: Progress,
    prepared: Prepared,
    candidate: Deployment,
    previews: Sequence[Endpoint],
) -> Swept:
    """Raises unless every check passes."""
    seal, first = prepared.seal, previews[0]
    settings = workspace.config.deploy
    shown = [settings.preview_for_people(endpoint.url) for endpoint in previews]
    reporter.previewing(shown[0])
    job = sweeps.sweep_of(workspace, seal.release, first, prepared.keep)
    is_broken = bool(workspace.ledger.read().broken)
    job = _beside_base(job, prepared, workspace.contents(seal.base), workspace.paths, is_broken=is_broken)
    with progress.doing("verify"):
        if terms := relied_on_sweep(workspace.ledger, progress, candidate):
            for endpoint in previews:
                sample = replace(sweeps.on_terms(job, terms), endpoint=endpoint, sample=SAMPLE_URLS)
                _sweep(workspace, reporter, "sample", sample)
        else:
            for endpoint in previews[1:]:
                _sweep(workspace, reporter, "candidate", replace(job, endpoint=endpoint, media=False))
            report = _sweep(workspace, reporter, "candidate", job)
            inspected = compare_with_live(report) + _inspect(workspace, prepared, job)
            found = Concerns(evidence=tuple(report.evidence())) + inspected
            raise_all(found.blocks)
            terms = {
                "deployment": candidate.id,
                "evidence": found.evidence,
                "needs_person": found.needs_person,
                "warnings": found.warnings,
                "taken_back": found.taken_back,
                **sweeps.terms_of(job, report),
            }
    review = [f"Review page: {settings.review_url()}"] if settings.review_url() else []
    home_pages = [origin + encode_path(seal.release.serving.base) for origin in shown]
    lines = (f"Preview: {', '.join(home_pages)}", *review, *terms["evidence"])
    said = {key: tuple(terms.get(key, ())) for key in ("needs_person", "warnings", "taken_back")}
    concerns = Concerns(evidence=lines, **said)
    for warning in (*concerns.needs_person, *concerns.warnings):
        console.warn(f"WARNING: {warning}")
    return Swept(concerns, terms)


def _inspect(workspace: Workspace, prepared: Prepared, job: Sweep) -> Concerns:
    """Whether the site works, now that the sweep has shown the candidate to serve the sealed bytes."""
    assert prepared.site_checks
    found = site_checks.ask_candidate(workspace, prepared.site_checks, prepared.seal.release, job.endpoint)
    return found + trials.try_candidate(workspace, prepared.seal, job)


def _sweep(workspace: Workspace, reporter: Reporter, of: str, job: Sweep) -> Report:
    paths = workspace.paths
    # If the marker never comes, the sweep says what answers instead.
    sweeps.await_release(workspace, job.endpoint, job.release.id)
    report = sweep(replace(job, observations=sweeps.observations_folder(paths) / of))
    sweeps.publish(reporter, of, report)
    what = f"the candidate at {job.endpoint.url}" if workspace.target.servers else "the candidate"
    correct = f"live is untouched. Correct the inputs, then {paths.command('run')}"
    sweeps.require_passed(report, what, correct)
    return report


def _beside_base(
    job: Sweep, prepared: Prepared, served: Release | None, paths: Locations, *, is_broken: bool
) -> Sweep:
    """What the candidate's sweep must know of the base: whose it is, and what `scope = "changed"` covers."""
    assert prepared.site_checks
    base = prepared.seal.base
    scope = None
    if job.settings.scope == "changed" and not is_broken:  # the fault may lie in a file that did not change
        needed = {*prepared.site_checks.inspection.loaded, *excepted_files(job.expectations, job.settings)}
        # With no ID of a base to match, the sweep is whole, and says why.
        scope = SweepScope((base and base.release) or "", sorted(needed))
    return replace(
        job,
        base=served,
        base_is_foreign=not (base and base.release),
        scope=scope,
        will_compare=True,
        differences=observations_folder(paths) / "differences.tsv",
    )
