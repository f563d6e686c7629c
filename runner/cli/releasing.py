"""The commands that change something: the seal, the stores or live."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from runner.cli.common import AsJson, ReleaseFile
from runner.cli.status import show_status
from runner.machine.budget import PHASES
from runner.machine.facts import PREVIOUS, RollBack
from runner.release.locations import Locations
from runner.release.settings import Config
from runner.run.release_file import load_config, load_config_for_rollback
from runner.run.workspace import opened
from runner.stores.records.status import read_status
from runner.system import console, stopping
from runner.system.errors import BadInput, Refused, RunnerError
from runner.system.text import count

FromArchive = Annotated[
    Path | None, typer.Option("--from", metavar="ARCHIVE", help="Take the inputs from what `pack` wrote.")
]


def adopt(
    file: ReleaseFile,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that nginx serves today.")],
) -> None:
    """Keep the folder that nginx serves today as the way back."""
    from runner.run import commands

    with opened(file) as workspace:
        if not (advice := workspace.target.disks.after_adoption()):
            raise BadInput(
                f"{workspace.config.place('deploy', 'target')}: this target needs no `adopt`",
                "skip it: what the target serves today is the base already",
            )
        base = commands.adopt(workspace, folder.absolute())
        console.say(f"Adopted {folder} as {base.id}. {advice}")


def seal(file: ReleaseFile, archive: FromArchive = None, as_json: AsJson = False) -> None:
    """Build, and record what is to ship. Unchanged inputs keep their approvals."""
    from runner.run.input_source import InputSource
    from runner.run.plan_text import changes

    with opened(file) as workspace, workspace.locked(workspace.lock.held()):
        sealed, path = InputSource(workspace).seal(archive), workspace.paths.seal_file
    if as_json:
        base = sealed.base and sealed.base.id
        console.set_json(
            {
                "release": sealed.release.id,
                "base": base,
                "path": str(path),
                "receipt": sealed.receipt._asdict(),
            }
        )
    else:
        lines = [f"Release: {sealed.release.id}", *changes(sealed), f"Seal: {path}"]
        console.say("\n".join([*lines, f"Next: {workspace.paths.command('run')}"]))


def run(
    file: ReleaseFile,
    resume_at: Annotated[
        str | None, typer.Option(metavar="PHASE", help=f"Apply nothing before it: {', '.join(PHASES)}.")
    ] = None,
    archive: FromArchive = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Put today's sources in place of a release that is unfinished.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Build and release, waiting at each gate.

    After any interruption, start it again. `RESUME_AT`, in `state/NAME/resume.env` or the environment,
    stands in for `--resume-at`, which skips no check and no gate.
    """
    from runner.run.phases.starting import presumed_to_fail

    with presumed_to_fail(file):
        _start(file, resume_at, archive, replace=replace)
    if as_json:
        show_status(file, as_json=True)


def _start(file: Path, resume_at: str | None, archive: Path | None, *, replace: bool) -> None:
    config, mistake = _config_for_a_start(file)
    if config.paths.inbox:
        from runner.release.archives.inbox import Inbox

        Inbox(config.paths.inbox, config).take_arrivals()  # for a runner that holds the lock, too
    with opened(file, lambda _: config) as workspace:
        # A runner that only watches the last release makes way for the next.
        status = read_status(workspace.paths.state, workspace.lock.holder())
        is_watching = (status["state"], status["phase"]) == ("running", "watch")
        takes_over = status["state"] in ("running", "holding") and (is_watching or replace)
        if takes_over:  # but not for a start that is about to be refused
            from runner.release.archives.unpacking import describe

            if mistake:
                raise mistake
            if archive:
                describe(archive, config)
        elif status["hold"] or status["scheduled"]:
            raise _waiting(workspace.paths, status, archive)
        lock = workspace.lock.taken_over() if takes_over else workspace.lock.held()
        with workspace.locked(lock):
            from runner.run import commands
            from runner.run.input_source import InputSource
            from runner.run.phases.sources import StartOptions

            if mistake:
                commands.run(workspace, StartOptions(), mistake=mistake)
            else:
                InputSource(workspace).run(archive, StartOptions(resume_at, replace))


def _waiting(paths: Locations, status: dict[str, Any], archive: Path | None) -> Refused:
    if hold := status["hold"]:
        what, way_on = f"at HOLD-{hold['number']}", f"answer it: {paths.command('review')}"
    else:
        what, way_on = f"for window_starts, {status['scheduled']['starts']}", "let it wait"
    options = ("--from", str(archive.absolute())) if archive else ()
    return Refused(
        f"release {status['release']}, which {status['started_by']} started, holds the lock and waits {what}",
        f"{way_on}; or replace it: {paths.command('run', '--replace', *options)}",
    )


def _config_for_a_start(file: Path) -> tuple[Config, RunnerError | None]:
    """A mistake in release.toml must not leave a release live that was switched to and never checked."""
    try:
        return load_config(file), None
    except RunnerError as mistake:
        with (
            suppress(RunnerError),
            opened(file, partial(load_config_for_rollback, warn=lambda _: None)) as workspace,
        ):
            if (ledger := workspace.ledger.read()).pending or ledger.watch_ends:
                return workspace.config, mistake
        raise


def rollback(
    file: ReleaseFile,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="A deployment or release to go to, or `previous` to undo what is live."
        ),
    ] = None,
    with_approval: Annotated[
        bool,
        typer.Option(
            "--with-approval", help="Ask at a gate, if the ledger does not say that ID has been live."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Return live to the base, and check it.

    It stops the local runner first.
    """
    from runner.run import commands

    wanted = PREVIOUS if to and to.strip().lower() == PREVIOUS else to
    with opened(file, load_config_for_rollback) as workspace:
        commands.roll_back(workspace, RollBack(wanted, with_approval))
    if as_json:
        show_status(file, as_json=True)


def rebuild_ledger(file: ReleaseFile) -> None:
    """Replace a lost or damaged ledger. It goes by the target and the audit log."""
    from runner.run.phases import rebuilding

    with opened(file, load_config_for_rollback) as workspace, workspace.locked(workspace.lock.held()):
        ledger = rebuilding.rebuild_ledger(workspace)
        earlier = len([entry for entry in ledger.newest_first() if entry.deployment != ledger.live])
        console.say(
            f"The ledger is rebuilt: {ledger.live or 'nothing'} is live, and "
            f"{count(earlier, 'earlier deployment')} can be rolled back to.\n"
            f"Next: {workspace.paths.command('doctor')}"
        )


def purge(file: ReleaseFile) -> None:
    """Repeat the Cloudflare purge of the last switch or rollback."""
    from runner.run.phases import live

    with opened(file) as workspace, stopping.stop_on_signals():
        ledger = workspace.ledger.read()
        if (move := ledger.pending or ledger.last) is None:
            raise Refused(
                "the ledger lists no switch, so nothing needs a purge", workspace.paths.command("run")
            )
        workspace.audit.append("write", move.to.release or "", what="purge", summary=live.purge(workspace))
