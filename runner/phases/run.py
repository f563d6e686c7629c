"""One start's knowledge of a sealed release, and the shape that the writing phases share."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Generic, TypeVar

from runner.errors import BadInput, Mismatch, Refused
from runner.inputs.config import load_config
from runner.model import budget
from runner.model.budget import PHASES
from runner.model.cutover import SiteRecord
from runner.model.deployment import Deployment
from runner.model.gate import Approval, Rules
from runner.model.plan import Plan
from runner.phases.reporting import Reporter
from runner.records.rates import note_rate, read_rates
from runner.system import stopping
from runner.workspace import Workspace

T = TypeVar("T")


@dataclass
class Run:
    workspace: Workspace
    reporter: Reporter
    plan: Plan
    record: SiteRecord
    rules: Rules = field(default_factory=Rules)
    resume_at: str = "checks"
    keep: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)  # for HOLD-1
    work: dict[str, float] = field(default_factory=dict)  # the budget's units that remain, by phase
    entered: set[str] = field(default_factory=set)
    candidate: Deployment | None = None
    approvals: dict[int, Approval] = field(default_factory=dict)

    def skips(self, phase: str) -> bool:
        return PHASES.index(phase) < PHASES.index(self.resume_at)

    def unfinished(self, phase: str, what: str) -> Refused:
        return Refused(
            f"RESUME_AT is {self.resume_at}, but {phase} is unfinished: {what}",
            f"start with RESUME_AT={phase}, or without RESUME_AT",
        )

    def seconds_needed(self) -> float:
        config = self.workspace.config
        fixed = config.deploy.switch_seconds + config.countdown * ("cutover" not in self.entered)
        rates = {**budget.ASSUMED_RATES, **read_rates(self.workspace.paths.state)}
        limit = config.verify.max_rate
        if limit := self.workspace.target.behaviour.max_rate if limit is None else limit:
            rates["verify"] = min(rates["verify"], limit)
        return budget.seconds_needed(self.work, rates, fixed=fixed)

    def check_budget(self) -> None:
        config = self.workspace.config
        # The window may be moved while the runner waits.
        with suppress(BadInput, OSError):
            config = load_config(config.file)
        if config.window_ends:
            budget.check_window(config.window_ends, datetime.now(UTC), self.seconds_needed())

    @contextmanager
    def doing(self, phase: str) -> Iterator[None]:
        stopping.safe_point()
        self.entered.add(phase)
        self.check_budget()
        self.reporter.phase(phase)
        started = time.monotonic()
        yield
        if (done := self.work.pop(phase, 0)) >= budget.MEASURABLE_UNITS:
            note_rate(self.workspace.paths.state, phase, done / (time.monotonic() - started))


@dataclass(frozen=True)
class Phase(Generic[T]):
    name: str
    observe: Callable[[Run], Sequence[T]]  # what is still to do; raises on a conflict; writes nothing
    apply: Callable[[Run, Sequence[T]], None]
    describe: Callable[[Sequence[T]], str]

    def survey(self, run: Run) -> Sequence[T]:
        work = self.observe(run)
        if work and run.skips(self.name):
            raise run.unfinished(self.name, self.describe(work))
        return work

    def converge(self, run: Run, just_surveyed: Sequence[T] | None = None) -> None:
        """Observe, apply what is missing, and observe again."""
        work = self.survey(run) if just_surveyed is None else just_surveyed
        if run.skips(self.name) or (self.name in run.entered and not work):
            return
        with run.doing(self.name):
            self.apply(run, work)
        if work and (left := self.observe(run)):
            raise Mismatch(
                f"{self.name} was applied, but reading back finds {self.describe(left)}",
                "find out who else writes there, then start again",
            )
