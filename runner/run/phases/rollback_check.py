"""Whether a rollback to the base would work.

A doubt does not block the release, which may be the fix for a broken site.
"""

from runner.checks.sweep.probes import await_marker, compare_responses, is_answering, record_responses
from runner.machine.actions import RollbackCheck
from runner.release.deployment import Deployment
from runner.release.release import Release
from runner.run.phases import sweeps
from runner.run.workspace import Workspace
from runner.system import console
from runner.system.errors import Refused

_RECORDED_PATHS = 500
_MARKER_SECONDS = 10


def check_base(workspace: Workspace, base: Deployment, just_hashed: Deployment | None) -> RollbackCheck:
    target, live, settings = workspace.target, workspace.live, workspace.config.verify
    answers = is_answering(live, settings)
    if base not in target.deployments([base]) or target.disks.damaged_places(base, beside=just_hashed):
        return RollbackCheck("its deployment is missing from the target, or damaged", answers)
    if not (base.release and workspace.ledger.manifest(base.release)):
        return RollbackCheck("", answers, needs_comparing=True)
    # A broken base is in doubt whatever it answers, and its visitors are waiting for the repair.
    patience = 0 if workspace.ledger.read().broken else _MARKER_SECONDS
    serves_marker = await_marker(live, base.release, settings, patience, is_settled=True)
    return RollbackCheck("" if serves_marker else "live does not serve its marker", answers)


def compare_base(workspace: Workspace, release: Release, base: Deployment, candidate: Deployment) -> str:
    target, settings = workspace.target, workspace.config.verify
    paths = sorted((workspace.contents(base) or release).page_paths)
    recorded = record_responses(
        workspace.live, [workspace.live.base + "/", *paths[:: len(paths) // _RECORDED_PATHS + 1]], settings
    )
    # An error on live may be temporary, so the base is not expected to repeat it after a rollback.
    recorded["responses"] = {
        path: reply for path, reply in recorded["responses"].items() if reply["status"] < 500
    }
    workspace.ledger.keep_responses(base, recorded)
    try:
        endpoint = target.preview(base)
        await_marker(endpoint, base.release, settings, _MARKER_SECONDS)
        report = compare_responses(endpoint, recorded, settings)
    except Refused as error:
        console.warn(str(error))
        return "it has no preview URL at which it could be checked"
    finally:
        target.preview(candidate)
    console.say(f"way back: {sweeps.summary(report)}")
    if report.checked and not (report.failures or report.unknown):
        return ""
    console.warn("\n".join(report.explain()))
    return f"at its preview URL, it does not answer as live does: {report.reason()}"
