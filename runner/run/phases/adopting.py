"""The copy that `adopt` makes, and the proof that making it live changes nothing for visitors."""

from runner.checks.sweep.adoption import require_served
from runner.checks.sweep.probes import first_reply
from runner.machine.actions import Copy
from runner.release.deployment import Deployment
from runner.run.workspace import Workspace
from runner.system import console
from runner.system.text import some


def copy(workspace: Workspace, action: Copy, adopted_before: Deployment | None) -> Deployment:
    target, settings, folder = workspace.target, workspace.config.verify, action.folder
    made = target.disks.copy_served(folder)
    if made == adopted_before:
        return made
    files = target.disks.files(made) or {}
    earlier = target.disks.files(adopted_before) if adopted_before else None
    # A server that is still empty only gets what the others serve already.
    serving = [server.live for server in target.servers if first_reply(server.live, settings).status != 404]
    hidden: set[str] = set()
    for live in serving or [workspace.live]:
        hidden |= require_served(live, files, folder, settings, earlier)
    if not hidden:
        return made
    console.warn(f"left out, since live does not serve them: {some(sorted(hidden))}")
    return target.disks.copy_served(folder, without=hidden)
