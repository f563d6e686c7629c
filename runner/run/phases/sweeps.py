"""What every sweep shares: one verifier, one allow list, and one way to report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.checks.sweep.job import Sweep, SweepScope
from runner.checks.sweep.probes import await_marker
from runner.checks.sweep.report import Report
from runner.release.deployment import Deployment, Endpoint
from runner.release.locations import Locations
from runner.release.release import Release, canonical
from runner.release.settings.verify import VerifyConfig
from runner.run.phases.reporting import Reporter
from runner.run.workspace import Workspace
from runner.stores.contents.reader import Folder, Reader
from runner.system import console
from runner.system.errors import Transient, VerificationFailed
from runner.system.text import count

# The settings that excuse something, and so count only as HOLD-3 showed them.
EXCUSING = {"allow", "rewritten", "protected"}


def sweep_of(
    workspace: Workspace,
    release: Release,
    endpoint: Endpoint,
    keep: Sequence[str] = (),
    deployment: Deployment | None = None,
) -> Sweep:
    config = workspace.config
    folders = (config.site.dir, deployment and workspace.target.disks.site_folder(deployment))
    return Sweep(
        release=release,
        endpoint=endpoint,
        live=workspace.live,
        settings=config.verify,
        behaviour=workspace.target.behaviour,
        aliases=config.deploy.aliases(),
        hosts=[config.media.public_url] if config.media else [],
        keep=keep,
        on_disk=Reader(release.site, [Folder(path, release.site) for path in folders if path]).on_disk,
    )


def await_release(workspace: Workspace, endpoint: Endpoint, release_id: str | None) -> bool:
    """After a switch or a preview: whether the endpoint came to serve that release's marker in time."""
    config, is_settled = workspace.config, workspace.target.behaviour.waits_until_settled
    return await_marker(endpoint, release_id, config.verify, config.cutover.patience, is_settled=is_settled)


def terms_of(job: Sweep, report: Report) -> dict[str, Any]:
    """What a later sweep needs in order to excuse and leave out exactly what this one did."""
    settings = job.settings.model_dump(mode="json", include=EXCUSING)
    return {"keep": list(job.keep), "excused": report.excused, "settings": settings, "scope": job.scope}


def on_terms(job: Sweep, terms: dict[str, Any]) -> Sweep:
    approved = VerifyConfig.model_validate(terms["settings"])
    settings = job.settings.model_copy(update={name: getattr(approved, name) for name in terms["settings"]})
    scope = SweepScope(*terms["scope"]) if terms.get("scope") else None
    return replace(job, keep=terms["keep"], excused=terms["excused"], settings=settings, scope=scope)


def observations_folder(paths: Locations) -> Path:
    return paths.evidence / "sweeps"


def summary(report: Report) -> str:
    return f"{report.checked:,} checked, {len(report.failures):,} failed, {len(report.unknown):,} unknown"


def publish(reporter: Reporter, of: str, report: Report) -> None:
    """Record a sweep, and explain what it found."""
    data = canonical(report.to_json()) + b"\n"
    counts = {"checked": report.checked, "failed": len(report.failures), "unknown": len(report.unknown)}
    reporter.record_if_possible("sweep", {"sweep.json": data}, of=of, causes=report.causes(), **counts)
    console.say(f"sweep of {of}: {summary(report)}")
    if explanation := report.explain():
        kept = reporter.kept_path("sweep.json", data)
        console.warn("\n".join([*explanation, f"Full list: {kept}"]))


def main_cause(report: Report) -> str:
    first, *others = report.causes()
    rest = f", and {count(len(others), 'other cause')}" if others else ""
    return f"{count(first['count'], 'URL')}: {first['cause']}, such as {first['examples'][0]}{rest}"


def require_passed(report: Report, what: str, correct: str) -> None:
    """`correct` says how to mend a fault of the site itself."""
    if report.failures:
        raise VerificationFailed(f"{what} failed verification: {main_cause(report)}", report.remedy(correct))
    if report.unknown:
        raise Transient(f"{what} could not be verified: {main_cause(report)}", report.remedy(correct))
