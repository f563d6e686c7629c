"""The ledger: what every host must know of a site. A change returns a new value, and decide says when."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from runner.machine.gate import Approval
from runner.release.deployment import Deployment

Ending = Literal[
    "live",  # it passed a sweep of live
    "failed",  # it was live, and failed a sweep
    "rolled_back",  # by the runner, or by hand
    "replaced",  # someone published something else by hand
    "rejected",
    "cancelled",
    "unknown",  # the ledger was lost, or restored from a time before the release ended
]
State = Literal["deploying", "verified", "switching", "arrived"] | Ending

_REMEMBERED_CHANGES = 200
_REMEMBERED_UNDONE = 100
_CHECKPOINT_RELEASES = 50


@dataclass(frozen=True)
class Move:
    """One change of what is live. The runner did not make those of the last two kinds; it found them."""

    kind: Literal["switch", "rollback", "adoption", "check", "by_hand"]
    source: Deployment | None
    to: Deployment
    failure: str = ""  # why the runner itself chose to roll back
    id: str = ""
    # For a switch: the code that its HOLD-4 named, and the approvals of gates 1 to 4.
    approval_code: str = ""
    approvals: tuple[Approval, ...] = field(default=(), hash=False)
    rolls_back_when_down: bool = False


@dataclass(frozen=True)
class Entry:
    """What is known of one release, or of one deployment that has no release marker."""

    key: str
    state: State = "deploying"
    deployment: Deployment | None = None
    title: str = ""
    commit: str = ""
    endings: tuple[Ending, ...] = ()  # oldest first
    arrival: int = 0  # higher for each later stay on live; 0 if it is not known to have been live
    # Seconds since 1970, or None where the ledger does not know.
    changed_at: float | None = None
    live_at: float | None = None
    left_at: float | None = None

    @property
    def setbacks(self) -> tuple[Ending, ...]:
        return tuple(ending for ending in self.endings if ending != "live")

    @property
    def is_good_way_back(self) -> bool:
        return self.arrival > 0 and not {"failed", "rolled_back"} & set(self.endings)

    @property
    def stands(self) -> bool:
        """Whether it passed a sweep of live, and has not been rolled back since."""
        return [ending for ending in self.endings if ending in ("live", "rolled_back")][-1:] == ["live"]


class Undone(NamedTuple):
    """A release that a person turned down or took back. Its changes need a person if they return."""

    release: str
    ending: Ending
    why: str = ""  # as it follows the release's ID in a sentence


@dataclass(frozen=True)
class LedgerCheckpoint:
    """What one host last wrote to the ledger.

    Comparing the two reveals a ledger that was lost or restored since.
    """

    identity: str
    serial: int
    change: str
    endings: tuple[tuple[str, int], ...]  # by recent release: how many endings it had or was about to have
    broken: str = ""
    out_of_sync: tuple[str, ...] = ()
    live: str = ""  # the live deployment's release


@dataclass(frozen=True)
class Ledger:
    identity: str = ""  # random, drawn at the first change
    serial: int = 0  # counts the changes
    changes: tuple[str, ...] = ()  # a random ID for each of the latest changes
    approval_code: str = ""  # random. HOLD-4 names it, so a new code voids every earlier GO-4
    entries: tuple[Entry, ...] = ()  # the most recently changed comes last
    live: Deployment | None = None
    broken: str = ""  # why live failed its last sweep, if it did
    last: Move | None = None
    pending: Move | None = None
    arrived: tuple[str, ...] = ()  # the servers that have been seen where the pending move leads
    first_server_passed: bool = False
    watch_ends: float | None = None
    out_of_sync: tuple[str, ...] = ()  # servers that missed a move
    switches: int = 0
    rollbacks: int = 0
    undone: tuple[Undone, ...] = ()  # oldest first
    # What earlier versions noted of a rejection instead: the SHA-256 of each file. It is only read.
    rejected_pages: dict[str, str] = field(default_factory=dict, hash=False)

    # Questions.

    def entry(self, of: Deployment | str) -> Entry | None:
        key = key_of(of)
        return next((entry for entry in reversed(self.entries) if entry.key == key), None)

    def endings(self, of: Deployment | str) -> tuple[Ending, ...]:
        return entry.endings if (entry := self.entry(of)) else ()

    def setbacks(self, release: str) -> tuple[Ending, ...]:
        return entry.setbacks if (entry := self.entry(release)) else ()

    def standing(self) -> set[str]:
        return {entry.key for entry in self.entries if entry.stands}

    def has_been_live(self, deployment: Deployment) -> bool:
        return (entry := self.entry(deployment)) is not None and entry.arrival > 0

    def is_sound(self, live: Deployment) -> bool:
        """Whether the ledger says that this deployment is live, and passed its last sweep there."""
        entry = self.entry(live)
        return live == self.live and not (self.pending or self.broken) and entry is not None and entry.stands

    def came_from(self, live: Deployment | None) -> Deployment | None:
        move = self.pending or self.last
        return move.source if move and move.kind in ("switch", "check") and move.to == live else None

    def newest_first(self) -> list[Entry]:
        """The entries that have been live."""
        return sorted((entry for entry in self.entries if entry.arrival), key=lambda entry: -entry.arrival)

    def checkpoint(self) -> LedgerCheckpoint:
        move = self.pending
        # A rollback also ends the release that it leaves, as soon as it arrives.
        leaving = move.source if move and move.kind == "rollback" and not self.arrived else None
        moving = {key_of(end) for end in (move and move.to, leaving) if end}
        recent = self.entries[-_CHECKPOINT_RELEASES:]
        counts = ((entry.key, len(entry.endings) + (entry.key in moving)) for entry in recent)
        endings = tuple((key, number) for key, number in counts if number)
        change, live = "".join(self.changes[-1:]), self.live and self.live.release
        return LedgerCheckpoint(
            self.identity, self.serial, change, endings, self.broken, self.out_of_sync, live or ""
        )

    def is_behind(self, checkpoint: LedgerCheckpoint | None) -> bool:
        """Whether the change that the checkpoint saw is missing from this ledger."""
        if checkpoint is None:
            return False
        age = self.serial - checkpoint.serial
        if checkpoint.identity != self.identity or age < 0:
            return True
        return age < len(self.changes) and self.changes[-1 - age] != checkpoint.change

    # Changes.

    def stamped(self, change: str, *, keeps_approvals: bool) -> Self:
        return replace(
            self,
            identity=self.identity or change,
            serial=self.serial + 1,
            changes=(*self.changes, change)[-_REMEMBERED_CHANGES:],
            approval_code=self.approval_code if keeps_approvals and self.approval_code else change,
        )

    def with_entry(self, entry: Entry) -> Self:
        return replace(self, entries=(*(other for other in self.entries if other.key != entry.key), entry))

    def in_state(self, of: Deployment | str, state: State, now: float | None) -> Self:
        entry = self.entry(of) or Entry(key_of(of))
        deployment = of if isinstance(of, Deployment) else entry.deployment
        return self.with_entry(replace(entry, state=state, deployment=deployment, changed_at=now))

    def described(self, release: str, title: str, commit: str) -> Self:
        return self.with_entry(replace(self.entry(release) or Entry(release), title=title, commit=commit))

    def ended(self, of: Deployment | str, ending: Ending, now: float | None) -> Self:
        ledger = self.in_state(of, ending, now)
        entry = ledger.entries[-1]
        return ledger.with_entry(replace(entry, endings=(*entry.endings, ending)))

    def with_live(self, live: Deployment | None, now: float | None) -> Self:
        if live == self.live:
            return self
        ledger = self
        if self.live and (left := self.entry(self.live)):
            ledger = ledger.with_entry(replace(left, left_at=now))
        if live:
            arrival = 1 + max((entry.arrival for entry in self.entries), default=0)
            entry = self.entry(live) or Entry(key_of(live), "arrived", changed_at=now)
            ledger = ledger.with_entry(
                replace(entry, deployment=live, arrival=arrival, live_at=now, left_at=None)
            )
        return replace(ledger, live=live)

    def caught_up(self, checkpoint: LedgerCheckpoint, now: float) -> Self:
        """Add each of the checkpoint's endings that this ledger lacks, as "unknown": it may be a rollback."""
        ledger = self
        for key, number in checkpoint.endings:
            if len(self.endings(key)) < number:
                ledger = ledger.ended(key, "unknown", now)
        out_of_sync = tuple(sorted({*self.out_of_sync, *checkpoint.out_of_sync}))
        return replace(ledger, broken=self.broken or checkpoint.broken, out_of_sync=out_of_sync)

    def moved_by_hand(self, live: Deployment | None, now: float) -> Self:
        ledger = self.at_rest()
        # A ledger that is behind has missed the runner's own moves, so they must not count as changes by
        # hand.
        was_missed = live and self.endings(live)[-1:] == ("unknown",) and not self.has_been_live(live)
        if self.live and self.live != live and not was_missed:
            is_revert = live is not None and self.has_been_live(live)
            ledger = ledger.ended(self.live, "rolled_back" if is_revert else "replaced", now)
            if live and is_revert:
                ledger = ledger.taken_back(self.live, live)
        if self.pending and self.pending.kind == "switch" and self.pending.to != self.live:
            ledger = ledger.ended(self.pending.to, "replaced", now)
        verdicts = [ending for ending in (self.endings(live) if live else ()) if ending in ("live", "failed")]
        has_failed = verdicts[-1:] == ["failed"]
        return replace(
            ledger.with_live(live, now),
            last=Move("by_hand", self.live, live) if live else None,
            broken="it failed its sweep when it was last live" if has_failed else "",
        )

    def begun(self, move: Move, now: float) -> Self:
        ledger = replace(self.at_rest(), pending=move, rollbacks=self.rollbacks + (move.kind == "rollback"))
        if self.arrived and self.pending and self.pending.kind in ("switch", "check") and not self.broken:
            ledger = replace(ledger, broken="it has not passed a sweep")  # in case this move is refused
        return ledger.in_state(move.to, "switching", now) if move.kind == "switch" else ledger

    def arrived_at(self, servers: Iterable[str], now: float) -> Self:
        """Record that these servers made the pending move. One is enough to count as having been live."""
        move, arrived, ledger = self.pending, tuple(sorted({*self.arrived, *servers})), self
        assert move is not None
        if not self.arrived:
            if move.kind == "rollback" and move.source and move.source != move.to:
                ledger = ledger.ended(move.source, "rolled_back", now)
                if not move.failure:  # that is no person's judgement, and the next sweep finds it again
                    ledger = ledger.taken_back(move.source, move.to)
            ledger = ledger.with_live(move.to, now).in_state(move.to, "arrived", now)
            ledger = replace(ledger, switches=self.switches + (move.kind == "switch"))
        return replace(
            ledger, arrived=arrived, out_of_sync=tuple(sorted(set(self.out_of_sync) - set(arrived)))
        )

    def failed(self, live: Deployment, cause: str, now: float | None) -> Self:
        is_known = self.endings(live)[-1:] == ("failed",)
        ledger = self.in_state(live, "failed", now) if is_known else self.ended(live, "failed", now)
        return replace(ledger, broken=cause)

    def passed(self, live: Deployment, now: float) -> Self:
        undone = tuple(one for one in self.undone if one.release != live.release)
        return replace(self.ended(live, "live", now), broken="", undone=undone)

    def with_undone(self, undone: Undone) -> Self:
        others = (one for one in self.undone if one.release != undone.release)
        return replace(self, undone=(*others, undone)[-_REMEMBERED_UNDONE:])

    def taken_back(self, source: Deployment, to: Deployment) -> Self:
        """Going back undoes `source`, and each release that went live between the two."""
        ledger, since = self, entry.arrival if (entry := self.entry(to)) else 0
        for entry in reversed(self.newest_first()):
            is_between = 0 < since < entry.arrival and entry.stands
            if entry.deployment and entry.deployment.release and (is_between or entry.key == key_of(source)):
                ledger = ledger.with_undone(Undone(entry.key, "rolled_back"))
        return ledger

    def settled(self) -> Self:
        return replace(self.at_rest(), last=self.pending)

    def at_rest(self) -> Self:
        return replace(self, pending=None, arrived=(), first_server_passed=False, watch_ends=None)


def key_of(of: Deployment | str) -> str:
    """Two deployments of one release hold the same bytes, so they share an entry."""
    return of if isinstance(of, str) else of.release or of.id
