"""The one loop: observe, decide, perform. machine/decide.py makes every decision, and says why they are safe.

The machine relies on this file for three things: the ledger, live, the rules and STOP are read afresh for
each decision; `has_lock` is true only if the lock was held before they were read; and a result is kept under
its action for as long as `learn` allows.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from runner.approval.gates.files import GateFiles, stop_request
from runner.machine import actions
from runner.machine.decide import decide
from runner.machine.facts import Facts, Goal, Results, Settings, Ship, learn
from runner.release.deployment import Deployment
from runner.run import sealing
from runner.run.phases import kept_assets, moves, starting, undone_changes
from runner.run.phases.holds import Holds, read_terms
from runner.run.phases.ledger_session import LedgerSession
from runner.run.phases.progress import Progress
from runner.run.phases.reporting import Reporter
from runner.run.phases.sources import SourceReader, StartOptions, ask_to_replace
from runner.run.workspace import Workspace
from runner.stores.records.retention import expire_bulky_files
from runner.stores.seal import Seal
from runner.system import console, stopping, systemd
from runner.system.errors import RunnerError

if TYPE_CHECKING:
    from runner.run.phases.candidate import Prepared
    from runner.run.phases.live import LiveChecks

# Less than the unit's TimeoutStopSec. What is cut off stays in the ledger, for the next start.
_GRACE_SECONDS = 60


class Executor:
    """One command. The caller holds the release's lock on this host, and has begun the reporter's session."""

    def __init__(
        self, workspace: Workspace, reporter: Reporter, goal: Goal, start: StartOptions | None = None
    ) -> None:
        start = start or StartOptions()
        self._start, self._sources = start, SourceReader(workspace, start.archive)
        self._workspace, self._reporter, self._goal = workspace, reporter, goal
        self._ledger = LedgerSession(workspace.ledger, workspace.paths, reporter)
        self._holds = Holds(workspace.config, workspace.paths, reporter, self._ledger.unlock)
        self._progress = Progress(workspace.paths.state, reporter.phase, start.resume_at)
        self._results: Results = {}
        self._prepared: Prepared | None = None

    @property
    def found_seal(self) -> Seal | None:
        """Read once for the caller and the machine, since it may be large."""
        return self._sources.seal

    def run(self) -> Results:
        self._workspace.target.disks.require_own()  # before the ledger is touched, which may lie there too
        while True:
            facts = self._observe()
            action = decide(facts)
            if isinstance(action, actions.Refuse):
                raise action.error
            if isinstance(action, actions.Done):
                if action.message:
                    console.say(action.message)
                return self._results
            with self._interruptions(facts, action):
                result = self._perform(action, facts)
            self._results = learn(self._results, action, result)

    def _observe(self) -> Facts:
        workspace, config, paths = self._workspace, self._workspace.config, self._workspace.paths
        has_lock = self._ledger.proves_lock()
        ledger, checkpoint, ledger_error = self._ledger.read()
        return Facts(
            goal=self._goal,
            settings=Settings(config.name, config.countdown, config.cutover.watch),
            command=paths.command,
            now=time.time(),
            random=secrets.token_hex(8),
            ledger=ledger,
            checkpoint=checkpoint,
            servers=moves.observe_servers(workspace.target),
            terms=read_terms(config.file),
            ledger_error=ledger_error,
            last_start_failed=starting.has_failed_without_a_move(paths),
            has_lock=has_lock,
            stop=stop_request(paths.stop_file) if isinstance(self._goal, Ship) else None,
            has_go_4=GateFiles(paths.state, 4).go.exists(),
            seconds_needed=self._progress.seconds_needed(config, workspace.target.behaviour),
            results=self._results,
        )

    @contextmanager
    def _interruptions(self, facts: Facts, action: actions.Action[Any]) -> Iterator[None]:
        """While live moves, STOP is too late and a signal has to wait. Otherwise either ends the action."""
        is_brief = isinstance(
            action, actions.Lock | actions.Note | actions.Prune | actions.Retract | actions.ReadSeal
        ) or (isinstance(action, actions.Watch) and action.until is None)
        if facts.ledger.pending or is_brief or not isinstance(self._goal, Ship):
            with stopping.finishing_first(0 if isinstance(action, actions.Hold) else _GRACE_SECONDS):
                yield
        else:
            # With any grace period at all, closing the terminal does not end the watch.
            grace = stopping.POLL_SECONDS if facts.ledger.watch_ends else 0
            with (
                stopping.finishing_first(grace),
                stopping.watching(partial(stop_request, self._workspace.paths.stop_file)),
            ):
                stopping.safe_point()
                yield

    def _perform(self, action: actions.Action[Any], facts: Facts) -> object:
        workspace, reporter = self._workspace, self._reporter
        match action:
            case actions.Lock():
                self._ledger.lock()
            case actions.Note():
                self._ledger.note(action)
            case actions.ReadSeal():
                return (seal := self._sources.seal) and seal.summary()
            case actions.ReadSources():
                self._ledger.unlock()
                return self._sources.read_sources(is_resuming=self._start.resume_at is not None)
            case actions.ReadInputs():
                return self._sources.read_inputs()
            case actions.AskToReplace():
                return ask_to_replace(action.cause)
            case actions.Build():
                reporter.about_release(None)
                reporter.phase("build")
                self._sources.build()
            case actions.Check():
                if facts.has_done(actions.ReadInputs):  # otherwise it only reports a ledger that is down
                    self._start.take_inputs()
                return self._check(seals_anew=action.seals_anew)
            case actions.Hold():
                if action.why and not GateFiles(workspace.paths.state, action.gate).go.exists():
                    console.say(f"HOLD-{action.gate} needs a person, since {action.why}")
                return self._holds.await_answer(action, facts.terms)
            case actions.CountDown():
                return self._holds.count_down(action, facts.terms)
            case actions.AwaitSettings():
                self._holds.await_settings(action.error)
            case actions.Switch():
                if action.move.id:
                    starting.clear_failure(workspace.paths)
                workspace.target.disks.mend(workspace.ledger.manifest)
                return moves.switch(workspace.target, reporter, action, is_first=not facts.ledger.arrived)
            case actions.FindRevert():
                return workspace.target.was_reverted(action.to, action.since)
            case actions.SweepLive():
                return self._live.sweep(action.move, action.server, facts.ledger)
            case actions.SweepBroken():
                return self._live.sweep_at_rest(action.live, facts.ledger)
            case actions.Watch():
                self._ledger.unlock()
                if action.until:  # whatever fails from here on is about the release that is live
                    starting.clear_failure(workspace.paths)
                if not facts.ledger.pending:  # the next release may begin, in any folder
                    workspace.ledger.store.close()
                return self._live.watch(action, facts.ledger, self._start.next_waits)
            case actions.FindDamage():
                with suppress(*([RunnerError, OSError] if action.may_fail else [])):
                    return bool(workspace.target.disks.damaged_places(action.live, self._just_hashed(facts)))
            case actions.Prune():
                if (live := facts.ledger.live) and live.release:
                    undone_changes.settle(workspace, live.release, facts.ledger.undone)
                moves.prune(workspace.target, workspace.ledger, action)
                if keep := workspace.config.audit.keep_releases:
                    with suppress(OSError):  # the next release tries again
                        expire_bulky_files(workspace.audit, keep)
            case actions.ListChoices():
                self._mend_if_free()
                return moves.list_choices(workspace.target, workspace.ledger, workspace.audit, facts.ledger)
            case actions.Copy():
                from runner.run.phases import adopting

                return adopting.copy(workspace, action, facts.live())
            case _:
                return self._perform_for_the_seal(action, facts)
        return None

    def _perform_for_the_seal(self, action: actions.Action[Any], facts: Facts) -> object:
        """The machine asks for these only after `Check`."""
        from runner.run.phases import candidate, repairing, retracting, rollback_check, writes

        workspace, reporter, progress, prepared = (
            self._workspace,
            self._reporter,
            self._progress,
            self._prepared,
        )
        assert prepared is not None
        seal = prepared.seal
        match action:
            case actions.Repair():
                repairing.repair(workspace, reporter, seal.release, action.live)
            case actions.FindReturns():
                return undone_changes.find_returns(workspace, seal, action.undone)
            case actions.Retract():
                return retracting.retract(workspace, reporter, seal, facts.ledger)
            case actions.CheckFootprint():
                candidate.require_footprint(workspace.target, seal, workspace.paths.command)
            case actions.Write():
                self._ledger.unlock()
                return writes.write(
                    workspace, reporter, progress, prepared, facts.ledger, action.approved_steps
                )
            case actions.Find():
                workspace.ledger.store.lock_preview()
                patience = workspace.config.deploy.seconds_until_listed() * action.may_be_unlisted
                return candidate.find(workspace.target, progress, seal.release, patience)
            case actions.WasDeployedBeforeStates():
                return workspace.ledger.was_deployed_before_states(seal.release.id)
            case actions.Deploy():
                with kept_assets.folder_to_deploy(workspace, seal.release) as folder:
                    return candidate.deploy(
                        workspace.target, reporter, progress, seal.release.as_served(), folder
                    )
            case actions.Preview():
                return moves.preview(workspace.target, action.candidate)
            case actions.SweepCandidate():
                self._ledger.unlock()
                return candidate.sweep_candidate(
                    workspace, reporter, progress, prepared, action.candidate, action.previews
                )
            case actions.Keep():
                reporter.phase("cutover")
                workspace.ledger.keep_manifest(seal.release)
                undone_changes.keep(workspace, seal)
                workspace.ledger.keep_approved_sweep(seal.release.id, action.swept.terms)
            case actions.CheckBase():
                return rollback_check.check_base(workspace, action.base, self._just_hashed(facts))
            case actions.CompareBase():
                return rollback_check.compare_base(workspace, seal.release, action.base, action.candidate)
            case _:
                raise AssertionError(f"nothing performs {action}")
        return None

    def _just_hashed(self, facts: Facts) -> Deployment | None:
        """The candidate, hashed as it was found or deployed, unless a wait or a trial has come since.

        The operator's own checks and the browser may take any time.
        """
        config = self._workspace.config
        return None if config.checks or config.browser else facts.result(actions.Find())

    def _check(self, *, seals_anew: bool) -> actions.Checked:
        from runner.run.phases import checks, reviews

        workspace, reporter = self._workspace, self._reporter
        self._mend_if_free()
        if seals_anew:  # what follows is not about the release before
            reporter.about_release(None)
        elif self._sources.seal:
            reporter.about(self._sources.seal)
        reporter.phase("checks")
        prepared = checks.check_for_a_start(workspace, self._progress, self._sources, seals_anew=seals_anew)
        self._prepared, self._sources = prepared, SourceReader(workspace)  # the old seal may be large
        reporter.about(prepared.seal)
        self._holds.review_files = reviews.ReviewFiles(workspace, prepared.seal)
        if prepared.needs_seal:
            sealing.write_seal(workspace.paths, workspace.audit, prepared.seal)
        if prepared.is_live:
            workspace.ledger.keep_manifest(prepared.seal.release)
            reporter.final_state = "live"
        reporter.running()
        systemd.ready()
        return checks.summarise(prepared, workspace)

    def _mend_if_free(self) -> None:
        """Let the target rewrite configuration that a power cut has emptied, or that is out of date.

        If another runner holds the lock, it has done that.
        """
        if self._workspace.ledger.is_down:
            return
        with suppress(RunnerError):
            self._workspace.ledger.store.lock()
            self._workspace.target.disks.mend(self._workspace.ledger.manifest)
        self._ledger.unlock()

    @cached_property
    def _live(self) -> "LiveChecks":
        from runner.run.phases.live import LiveChecks

        return LiveChecks(self._workspace, self._reporter)
