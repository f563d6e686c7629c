"""What the machine can ask for, and the result of each. Every action is safe to repeat.

An action is also the key under which its result is kept, so it names all that the result depends on.
"""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from runner.machine.concerns import Concerns
from runner.machine.gate import Approval, Rejection
from runner.machine.ledger import Ending, Ledger, Move, Undone
from runner.release.deployment import Deployment, Endpoint
from runner.system.errors import RunnerError

R = TypeVar("R")
# Two causes of an outcome.
BY_HAND = "by hand"
ON_REQUEST = "on request"


@dataclass(frozen=True)
class Action(Generic[R]):
    needs_lock: ClassVar[bool] = False  # the site's lock, which keeps out every other runner's writes
    outlasts_a_wait: ClassVar[bool] = True  # if False, it is done again after each wait


# Results.


@dataclass(frozen=True)
class Sealed:
    """What the machine needs to know of a seal."""

    name: str
    release: str
    base: Deployment | None
    earlier_endings: int = 0
    title: str = ""
    commit: str = ""
    # The SHA-256 of each new and of each changed file, by name.
    new_files: dict[str, str] = field(default_factory=dict, hash=False)
    changed_files: dict[str, str] = field(default_factory=dict, hash=False)
    sources: str = ""  # the digest of what the runner built it from, if it did


class Sources(NamedTuple):
    """What a start could release, and what has become of the sealed release."""

    digest: str = ""  # empty if there is nothing to build
    archive: str = ""  # the path of one that is offered in place of the inputs
    is_approved: bool = False  # a person has approved one of the sealed release's HOLDs
    has_failed: bool = False  # its last start ended at a failed check


class Inputs(NamedTuple):
    release: str  # empty if they cannot be read
    edits: tuple[str, ...] = ()  # how they differ from the seal


@dataclass(frozen=True)
class Checked:
    """A release that passed the startup checks."""

    seal: Sealed
    live_url: str = ""
    concerns: Concerns = Concerns()  # what the files alone show
    plan: tuple[str, ...] = ()  # the body of HOLD-1
    # What visitors will see change, told at several lengths. Every HOLD carries the longest that fits.
    changes: tuple[str, ...] = ()
    lasting: tuple[str, ...] = ()  # the writes that a rollback leaves
    steps: tuple[str, ...] = ()  # by name
    public_writes: tuple[str, ...] = ()  # what is still to be written that others can see, in words
    step_gates: tuple[int, ...] = ()  # of the steps that are still to run
    was_live: bool = False  # it is live already, so nothing was checked and there is no evidence


@dataclass(frozen=True)
class StepPlan:
    """A step whose plan exists only after the upload, and so has a gate of its own."""

    gate: int
    name: str
    plan: str
    evidence: tuple[str, ...]


@dataclass(frozen=True)
class Written:
    concerns: Concerns = Concerns()  # its evidence is the body of HOLD-2
    waiting_step: StepPlan | None = None


@dataclass(frozen=True)
class Swept:
    """A candidate that passed."""

    concerns: Concerns  # its evidence is the body of HOLD-3
    terms: dict[str, Any] = field(default_factory=dict, hash=False)  # what a sweep of live may excuse


class RollbackCheck(NamedTuple):
    doubt: str = ""  # why a rollback to the base might not work
    live_answers: bool = True
    needs_comparing: bool = False


class Verdict(NamedTuple):
    """Of a sweep of live. `down` is a lasting 503 or a refused connection, and `unknown` any other doubt."""

    outcome: Literal["passed", "failed", "down", "unknown", "handed over"]
    cause: str = ""
    remedy: str = ""
    serves_marker: bool = True


class Choice(NamedTuple):
    """A deployment that the target still holds. The title and date fill in what the ledger lacks."""

    deployment: Deployment
    was_a_base: bool = False  # it was once seen live, and recorded as a base
    title: str = ""
    date: str = ""


class Outcome(NamedTuple):
    """News of a release, for the audit log and for people."""

    release: str
    ending: Ending
    cause: str = ""
    by: str = ""


# The end.


@dataclass(frozen=True)
class Done(Action[None]):
    message: str = ""


@dataclass(frozen=True)
class Refuse(Action[None]):
    error: RunnerError


# The lock and the ledger.


@dataclass(frozen=True)
class Lock(Action[None]):
    """Take the site's lock. Whatever waits, or takes long and writes nothing, gives it up again."""


@dataclass(frozen=True)
class Note(Action[None]):
    """Write the ledger, unless another runner has changed it meanwhile. Then write this host's checkpoint."""

    needs_lock = True
    ledger: Ledger
    outcomes: tuple[Outcome, ...] = ()
    voids_gate: int | None = None
    warning: str = ""
    may_fail: bool = False  # go on with the ledger in memory, since live has to be checked or taken back
    then: RunnerError | None = None  # ends the command


# On the way to the switch.


@dataclass(frozen=True)
class ReadSeal(Action[Sealed | None]):
    """None if there is no seal, or it cannot be read."""


@dataclass(frozen=True)
class ReadSources(Action[Sources]):
    """Hash what the build would read."""


@dataclass(frozen=True)
class ReadInputs(Action[Inputs]):
    """Hash what would ship."""

    is_built: bool


@dataclass(frozen=True)
class AskToReplace(Action[bool]):
    """False at once, unless a person is at the terminal."""

    cause: str = field(compare=False)


@dataclass(frozen=True)
class Build(Action[None]):
    """Run `[site] build`. It overwrites the output of the sealed release."""


@dataclass(frozen=True)
class Check(Action[Checked]):
    """Run every startup check, on a new seal of the inputs or on the one that there is."""

    seals_anew: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class FindReturns(Action[tuple[str, ...]]):
    """The warnings of machine/undone.py, for what the sealed release brings back of these."""

    undone: tuple[Undone, ...]


@dataclass(frozen=True)
class Retract(Action[tuple[str, ...]]):
    """Take back a rejected release's rows and its preview. The result says what stays."""

    needs_lock = True


@dataclass(frozen=True)
class CheckFootprint(Action[None]):
    """Raise if anything has moved that only a switch may move, such as a domain or a cron job."""

    outlasts_a_wait = False


@dataclass(frozen=True)
class Write(Action[Written]):
    """Upload the media, write the mappings and run the steps, as far as that is not done."""

    outlasts_a_wait = False
    approved_steps: tuple[StepPlan, ...] = ()


@dataclass(frozen=True)
class Find(Action[Deployment | None]):
    """Keep other releases off the preview from now on, and look for a whole deployment of this one."""

    outlasts_a_wait = False
    may_be_unlisted: bool = field(default=False, compare=False)  # an earlier start began a deploy


@dataclass(frozen=True)
class Deploy(Action[Deployment]):
    needs_lock = True
    outlasts_a_wait = False


@dataclass(frozen=True)
class WasDeployedBeforeStates(Action[bool]):
    """Whether the release was deployed under version 1 of the ledger, which noted no states."""


@dataclass(frozen=True)
class Preview(Action[tuple[Endpoint, ...]]):
    needs_lock = True
    candidate: Deployment


@dataclass(frozen=True)
class SweepCandidate(Action[Swept]):
    """Raises unless the candidate passes."""

    candidate: Deployment
    previews: tuple[Endpoint, ...] = field(compare=False)


@dataclass(frozen=True)
class Keep(Action[None]):
    """Store what any host needs to sweep this release on live, and read it back."""

    needs_lock = True
    outlasts_a_wait = False
    swept: Swept


@dataclass(frozen=True)
class CheckBase(Action[RollbackCheck]):
    """Whether the target still holds the base whole, and live answers as that release."""

    outlasts_a_wait = False
    base: Deployment
    candidate: Deployment  # it has been hashed since the last wait, and may share files with the base


@dataclass(frozen=True)
class CompareBase(Action[str]):
    """For a base whose files are unknown: record live's answers, and ask the base for them away from live."""

    needs_lock = True  # it points the preview at the base for a while
    base: Deployment
    candidate: Deployment


class GateAnswer(NamedTuple):
    given: Approval | Rejection | None  # None: the rules changed first, or GO-4 was withdrawn
    waited: bool


@dataclass(frozen=True)
class Hold(Action[GateAnswer]):
    """Show the text, and wait for an answer to exactly these bytes."""

    gate: int
    text: bytes
    needs_person: bool = False
    why: str = field(default="", compare=False)  # it waits, where that is not plain from the text

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.text).hexdigest()


@dataclass(frozen=True)
class CountDown(Action[GateAnswer]):
    """Leave time to cancel: until the window starts, and then for `[cutover] countdown`."""

    hold: Hold
    began_with_tap: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class AwaitSettings(Action[None]):
    """Say why the rules cannot be read, and wait until that changes."""

    error: RunnerError


# Moving live.


@dataclass(frozen=True)
class Switch(Action[tuple[tuple[str, RunnerError], ...]]):
    """The only action that changes what visitors get. The result names the servers on which it failed."""

    needs_lock = True
    move: Move
    servers: tuple[str, ...]


@dataclass(frozen=True)
class FindRevert(Action[bool]):
    """Whether a dead runner's switch, which seems not to have begun, was made and then undone by hand."""

    to: Deployment
    since: float = field(compare=False)


@dataclass(frozen=True)
class SweepLive(Action[Verdict]):
    """Sweep one server, or with None the public URL. Local trouble is a verdict too, never an error."""

    needs_lock = True
    move: Move
    server: str | None = None


@dataclass(frozen=True)
class SweepBroken(Action[Verdict]):
    """Sweep a live site that the ledger calls broken, to see whether it has been put right."""

    needs_lock = True
    live: Deployment


@dataclass(frozen=True)
class Watch(Action[Verdict]):
    """Keep checking live until that time, or until a failure, or until the ledger moves on."""

    move: Move
    server: str | None
    until: float | None  # None: look once


@dataclass(frozen=True)
class FindDamage(Action[bool]):
    """Whether somebody has edited, added or deleted files of the live deployment on a server."""

    live: Deployment
    may_fail: bool = field(default=False, compare=False)  # it then finds none, since live has to be checked


@dataclass(frozen=True)
class Repair(Action[None]):
    """Write the files of the live release again. Visitors then get what was approved, and nothing else."""

    needs_lock = True
    live: Deployment


@dataclass(frozen=True)
class Prune(Action[None]):
    needs_lock = True
    good: tuple[Deployment, ...] = field(compare=False)  # newest first
    needed: tuple[Deployment, ...] = field(compare=False)  # kept however old


@dataclass(frozen=True)
class ListChoices(Action[tuple[Choice, ...]]):
    """Newest first."""


@dataclass(frozen=True)
class Copy(Action[Deployment]):
    """Make a deployment of a folder, and raise unless visitors get those very files now."""

    needs_lock = True
    folder: Path
