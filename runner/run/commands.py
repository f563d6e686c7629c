"""`run`, `rollback` and `adopt`, which each hand the machine a goal, and `seal`. All hold the lock."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from runner.approval.gates.taps import answer_tap
from runner.approval.notify.notice import Tap
from runner.approval.notify.opening import BOT_TOKEN, open_notifiers
from runner.approval.notify.protocol import Notifier
from runner.machine import actions
from runner.machine.choosing import is_unfinished
from runner.machine.facts import Adopt, RollBack, Ship
from runner.release.deployment import Deployment
from runner.release.reading import read_release
from runner.run import building, sealing
from runner.run.executor import Executor
from runner.run.phases import starting
from runner.run.phases.kept_assets import with_kept
from runner.run.phases.reporting import Reporter
from runner.run.phases.sources import StartOptions
from runner.run.release_file import load_config
from runner.run.workspace import Workspace
from runner.stores.seal import Seal
from runner.stores.site_ledger import SiteLedger
from runner.system import console
from runner.system.errors import RunnerError, raise_all
from runner.system.secrets import credential


def run(workspace: Workspace, start: StartOptions, *, mistake: RunnerError | None = None) -> None:
    """The caller holds the lock. With a `mistake` in release.toml, it only settles an unfinished move."""
    reporter = Reporter(workspace.config, workspace.paths, workspace.audit)
    resume_at = None if mistake else starting.take_resume_at(workspace.paths, start.resume_at)
    with reporter.session("run", partial(_notifiers, workspace), resume_at=resume_at):
        starting.presume_failure(workspace.paths)  # an earlier archive of this start may have moved live
        starting.bound_restarts(workspace.audit, workspace.paths.command)
        goal = Ship(only_settle=mistake is not None, replaces=start.replaces, resumes=resume_at is not None)
        executor = Executor(workspace, reporter, goal, replace(start, resume_at=resume_at))
        _name_unfinished_release(workspace.ledger, executor.found_seal, reporter)
        if advice := workspace.target.disks.start_server(may_mend=True):
            console.say(advice)
        executor.run()
        if mistake:
            starting.presume_failure(workspace.paths)  # any switch that it has finished was sound
            raise mistake


def roll_back(workspace: Workspace, goal: RollBack) -> None:
    reporter = Reporter(workspace.config, workspace.paths, workspace.audit)
    with workspace.locked(workspace.lock.taken_over()):
        reporter.carry_on_from_last_status()
        with reporter.session("rollback", partial(_notifiers, workspace)):
            if seal := sealing.readable_seal(workspace.paths):
                reporter.remember(seal)
            workspace.target.disks.start_server(may_mend=True)
            Executor(workspace, reporter, goal).run()


def adopt(workspace: Workspace, folder: Path) -> Deployment:
    reporter = Reporter(workspace.config, workspace.paths, workspace.audit)
    with workspace.locked(workspace.lock.held()):
        results = Executor(workspace, reporter, Adopt(folder)).run()
        base: Deployment = results[actions.Copy(folder)]
        reporter.record("write", what="adoption", summary=f"{folder} as {base.id}")
        return base


def _name_unfinished_release(documents: SiteLedger, seal: Seal | None, reporter: Reporter) -> None:
    """Tag audit events with the release now, because the checks may fail."""
    with suppress(RunnerError):  # the checks will report it, with all else
        ledger = documents.read()
        if seal and is_unfinished(seal.summary(), ledger, None):
            reporter.about(seal)
        elif seal:
            reporter.remember(seal)


def _notifiers(workspace: Workspace) -> list[Notifier]:
    config, paths = workspace.config, workspace.paths

    def on_tap(tap: Tap) -> str:
        """Called from a notifier's thread."""
        try:
            telegram = load_config(config.file).telegram
        except (RunnerError, OSError):
            return "release.toml has a mistake. Press again once it is corrected."
        return answer_tap(
            tap, paths.state, config.name, credential(BOT_TOKEN), telegram.users if telegram else ()
        )

    def reviewers() -> list[int]:
        try:
            telegram = load_config(config.file).telegram
        except (RunnerError, OSError):
            telegram = config.telegram
        return telegram.users if telegram else []

    return open_notifiers(
        config, on_tap=on_tap, reviewers=reviewers, blocks=lambda text: workspace.guard.blocks(text)
    )


def seal(workspace: Workspace) -> Seal:
    """The seal that a person asks for. The caller holds the lock."""
    from runner.run.phases.reviews import ready_for_review

    config, paths = workspace.config, workspace.paths
    reporter = Reporter(config, paths, workspace.audit)
    with reporter.session("seal"):
        ledger = workspace.settled_ledger()
        receipt = building.build(config) if config.site.build else None
        release = read_release(config).release
        errors: list[RunnerError] = []
        previous = sealing.readable_seal(paths)
        release = with_kept(workspace, release, previous)
        sealed = sealing.make_seal(workspace, release, previous, receipt, errors)
        raise_all(errors)
        sealed = ready_for_review(workspace, sealed, previous)
        reporter.about(sealed)
        sealing.write_seal(paths, workspace.audit, sealed)
        if ledger.live and ledger.live.release == release.id and ledger.is_sound(ledger.live):
            reporter.final_state = "live"
        return sealed
