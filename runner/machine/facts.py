"""All that the machine knows when it decides, and when a piece of that goes stale."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from runner.machine import actions
from runner.machine.actions import Action, GateAnswer
from runner.machine.gate import Approval, GateRules
from runner.machine.ledger import Ledger, LedgerCheckpoint
from runner.release.deployment import Deployment
from runner.system.errors import RunnerError, SplitLive, Stopped

R = TypeVar("R")
Results = Mapping[Action[Any], Any]
PREVIOUS = "previous"


@dataclass(frozen=True)
class Ship:
    """`run`."""

    only_settle: bool = False  # release.toml has a mistake, so only an unfinished move is dealt with
    replaces: bool = False  # --replace: today's sources, whatever has been approved
    resumes: bool = False  # RESUME_AT: the sealed output, whatever the sources are now


@dataclass(frozen=True)
class RollBack:
    wanted: str | None = None  # a deployment, a release, PREVIOUS, or None for the sealed release's base
    with_approval: bool = False


@dataclass(frozen=True)
class Adopt:
    folder: Path


Goal = Ship | RollBack | Adopt


class CommandLine(Protocol):
    def __call__(self, verb: str, *arguments: str) -> str:
        """A line that a person can paste."""


@dataclass(frozen=True)
class Terms:
    """The settings that are read again before every decision, since they may change during a wait."""

    rules: GateRules
    window_starts: datetime | None = None
    window_ends: datetime | None = None


class Settings(NamedTuple):
    """The settings that are read once, at the start."""

    name: str = ""
    countdown: int = 0
    watch: int = 0


@dataclass(frozen=True)
class Facts:
    goal: Goal
    settings: Settings
    command: CommandLine
    now: float
    random: str  # drawn anew for each decision
    ledger: Ledger
    checkpoint: LedgerCheckpoint | None
    # What each server serves, or why that is not known. A target that is no fleet is one server, named "".
    servers: Mapping[str, Deployment | RunnerError | None]
    terms: Terms | RunnerError
    # Why the stored ledger cannot be read. `ledger` is then what this command last knew, if anything.
    ledger_error: RunnerError | None = None
    last_start_failed: bool = False  # the latest `run` on this host did not end well, and moved nothing
    has_lock: bool = False
    stop: Stopped | None = None
    has_go_4: bool = False  # a GO-4 lies in the state folder, whatever it says
    seconds_needed: float = 0  # for the work that remains and a rollback, without the countdown
    results: Results = field(default_factory=dict)  # of this start's actions, unless stale

    def result(self, action: Action[R]) -> R | None:
        return cast("R | None", self.results.get(action))

    def has_done(self, kind: type[Action[Any]]) -> bool:
        return any(isinstance(action, kind) for action in self.results)

    @property
    def is_fleet(self) -> bool:
        return len(self.servers) > 1

    @property
    def down(self) -> dict[str, RunnerError]:
        return {
            name: at
            for name, at in self.servers.items()
            if isinstance(at, RunnerError) and not isinstance(at, SplitLive)
        }

    def live(self) -> Deployment | None:
        """What the servers agree on, apart from those that are down, empty or out of sync."""
        heard = {name: at for name, at in self.servers.items() if name not in self.down}
        if not heard:
            raise next(iter(self.down.values()))
        trusted = {name: at for name, at in heard.items() if at and name not in self.ledger.out_of_sync}
        if not trusted and self.is_fleet:
            return self.ledger.live if any(self.servers.values()) else None  # None only if all are empty
        for at in trusted.values():
            if isinstance(at, RunnerError):
                raise at
        if len(set(trusted.values())) > 1:
            raise SplitLive(
                "the servers differ: " + ", ".join(f"{name} serves {at}" for name, at in trusted.items()),
                f"say where they all belong: {self.command('rollback', '--to', 'ID')}",
            )
        return cast("Deployment | None", next(iter(trusted.values()), None))


def learn(results: Results, action: Action[R], result: R) -> Results:
    """Add a result, and drop those that it makes stale."""
    known = {**results, action: result}

    def without(*kinds: type[Action[Any]]) -> Results:
        return {other: found for other, found in known.items() if not isinstance(other, kinds)}

    match action:
        case actions.Lock() | actions.Note():
            return results  # the effects of these actions are observed again for each decision
        case actions.Deploy():
            return {**without(actions.CheckFootprint), actions.Find(): result}
        case actions.SweepCandidate():  # it may have taken long
            return without(actions.Write, actions.CheckFootprint)
        case actions.AwaitSettings():
            return _after_a_wait(results)
        case actions.Hold() | actions.CountDown() if isinstance(result, GateAnswer):
            if result.given is None:
                del known[action]
            if isinstance(action, actions.Hold) and result.waited:
                known = dict(without(actions.CountDown))
            return _after_a_wait(known) if result.waited else known
    return known


def _after_a_wait(results: Results) -> Results:
    """Hours may have passed, so earlier results are dropped.

    GO-4 is read again last, in case it was withdrawn.
    """

    def is_go_4(action: Action[Any], found: object) -> bool:
        is_approval = isinstance(found, GateAnswer) and isinstance(found.given, Approval)
        return isinstance(action, actions.Hold) and action.gate == 4 and is_approval

    return {
        action: found
        for action, found in results.items()
        if action.outlasts_a_wait and not is_go_4(action, found)
    }
