"""Files of the live deployment that somebody has edited, added or deleted on the server."""

from runner.release.deployment import Deployment
from runner.release.release import Release
from runner.run.phases import kept_assets
from runner.run.phases.reporting import Reporter
from runner.run.workspace import Workspace
from runner.system import console
from runner.system.errors import Refused, VerificationFailed
from runner.system.text import some


def require_undamaged(workspace: Workspace, live: Deployment) -> None:
    if places := workspace.target.disks.damaged_places(live):
        raise VerificationFailed(
            f"files that live serves were edited, added or deleted in {some(places)}",
            f"put any edit that should stay into the sources; then {workspace.paths.command('run')} "
            "writes the files again",
        )


def repair(workspace: Workspace, reporter: Reporter, release: Release, live: Deployment) -> None:
    """It needs no gate, since it writes only the bytes that were approved when `release` went live."""
    if lost := sorted(release.kept.keys() - kept_assets.fetch(workspace, release, live).keys()):
        raise Refused(
            f"old assets that live keeps for open tabs are damaged, and no build has them: {some(lost)}",
            f"list them in withdraw under [site], then {workspace.paths.command('run')}",
        )
    with kept_assets.folder_to_deploy(workspace, release) as folder:
        workspace.target.deploy(release.as_served(), folder)
    workspace.target.switch(live, rollback=False)  # it stays where it is, and the server drops what it cached
    reporter.record("write", what="deployment", summary=f"{live}, repaired")
    console.say(f"files of release {release.id} were damaged on the server, and have been written again")
