"""The commands that change something: the seal, the stores or live."""

from pathlib import Path
from typing import Annotated

import typer

from runner.cli.common import AsJson, ReleaseFile
from runner.errors import BadInput, Refused
from runner.model.budget import PHASES
from runner.system import console, stopping
from runner.targets.protocol import Adopting
from runner.targets.registry import settings_of
from runner.workspace import opened


def adopt(
    file: ReleaseFile,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that nginx serves today.")],
) -> None:
    """On nginx, make the folder that is served today the base, with no change for visitors."""
    with opened(file) as workspace, workspace.locked(workspace.lock.held()):
        target = workspace.target
        if not isinstance(target, Adopting):
            raise BadInput(
                f"{workspace.config.place('deploy', 'target')}: this target needs no `adopt`",
                "skip it: what the target serves today is the base already",
            )
        workspace.memory.ledger.lock()
        workspace.settled_record()
        base = target.adopt(folder.absolute())
        workspace.audit.append("write", "", what="adoption", summary=f"{folder.absolute()} as {base.id}")
        console.say(f"Adopted {folder} as {base.id}. {settings_of(workspace.config).after_adoption()}")


def seal(file: ReleaseFile, as_json: AsJson = False) -> None:
    """Build, hash every input, observe the remotes, and write the seal."""
    from runner.model.evidence import changes
    from runner.phases import seal as sealer

    with opened(file) as workspace:
        plan, path = sealer.seal(workspace), workspace.paths.seal_file
    if as_json:
        base = plan.base and plan.base.id
        console.print_json(
            {"release": plan.release.id, "base": base, "path": str(path), "receipt": plan.receipt._asdict()}
        )
    else:
        lines = [f"Release: {plan.release.id}", *changes(plan), f"Seal: {path}"]
        console.say("\n".join([*lines, f"Next: {workspace.paths.command('run')}"]))


def run(
    file: ReleaseFile,
    resume_at: Annotated[
        str | None, typer.Option(metavar="PHASE", help=f"Apply nothing before it: {', '.join(PHASES)}.")
    ] = None,
) -> None:
    """Release, waiting at each gate. After any interruption, start it again."""
    with opened(file) as workspace, workspace.locked(workspace.lock.held()):
        from runner.executor import release  # after the lock, so that `status` sees a runner at once

        release(workspace, resume_at)


def rollback(
    file: ReleaseFile,
    to: Annotated[str | None, typer.Option(metavar="ID", help="A deployment or release to go to.")] = None,
) -> None:
    """Stop the local runner, return live to the base, and check the result."""
    from runner.phases.rollback import roll_back

    with opened(file) as workspace:
        roll_back(workspace, to)


def purge(file: ReleaseFile) -> None:
    """Repeat the Cloudflare purge of the last switch or rollback."""
    from runner.phases import purge as purger

    with opened(file) as workspace, stopping.stop_on_signals():
        record = workspace.memory.record()
        if (move := record.pending or record.last) is None:
            raise Refused("no switch is on record, so nothing needs a purge", workspace.paths.command("run"))
        workspace.audit.append(
            "write", move.to.release or "", what="purge", summary=purger.purge(workspace, move)
        )
