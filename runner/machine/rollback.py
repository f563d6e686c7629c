"""Where a rollback leads, and how its choices are told. going_back.py decides whether it may go there."""

from dataclasses import dataclass
from datetime import UTC, datetime

from runner.machine.actions import Choice, Done, Sealed
from runner.machine.facts import PREVIOUS, CommandLine
from runner.machine.ledger import Entry, Ledger, Move
from runner.release.deployment import Deployment
from runner.system.errors import Refused, RunnerError
from runner.system.text import one_line, some

_SHOWN_CHOICES = 20


@dataclass(frozen=True)
class Situation:
    ledger: Ledger
    seal: Sealed | None
    live: Deployment | None  # None also if the servers or domains differ
    choices: tuple[Choice, ...]
    command: CommandLine

    @property
    def meant_to_be_live(self) -> Deployment | None:
        """Where the servers or domains differ, the ledger says which of them has the site's release."""
        return self.live or self.ledger.live

    @property
    def is_sealed_release_live(self) -> bool:
        return bool(self.seal and self.live and self.live.release == self.seal.release)

    @property
    def went_live_unasked(self) -> bool:
        last = self.ledger.last
        is_unchecked = last is not None and last.kind == "by_hand" and not self.ledger.is_sound(last.to)
        return is_unchecked and self.is_sealed_release_live

    def has_been_live(self, deployment: Deployment) -> bool:
        """The ledger says so, or live was read from it: for the seal, or as the way back of a switch."""
        move = self.ledger.pending
        return (
            self.ledger.has_been_live(deployment)
            or deployment in (self.seal and self.seal.base, move and move.source)
            or any(choice.deployment == deployment and choice.was_a_base for choice in self.choices)
        )

    def is_unknown(self, deployment: Deployment) -> bool:
        """The ledger lists it neither as having been live, nor as a candidate that never went live."""
        entry = self.ledger.entry(deployment)
        return not self.has_been_live(deployment) and (entry is None or "unknown" in entry.endings)

    def previous(self) -> Deployment | None:
        """The last deployment before the live one that was live, and never failed or was rolled back."""
        entries = {choice.deployment: self.ledger.entry(choice.deployment) for choice in self.choices}
        leaving = self.ledger.pending.to if self.ledger.pending else self.meant_to_be_live
        # Invariant 15: a release that an earlier rollback passed over is later than where that led.
        undone = {one.release for one in self.ledger.undone if one.ending == "rolled_back"}
        good = [
            (entry.arrival if entry else 0, deployment)
            for deployment, entry in entries.items()
            if self.has_been_live(deployment) and deployment != leaving and _is_unblemished(entry)
            if deployment.release not in undone
        ]
        # Version 1 of the ledger kept no order. Ties go by the target's order, which is newest first.
        return max(good, key=lambda pair: pair[0])[1] if good else None

    def outcome(self, deployment: Deployment) -> str:
        entry = self.ledger.entry(deployment)
        endings = [ending for ending in (entry.endings if entry else ()) if ending != "unknown"]
        if deployment == self.live:
            return "failed" if self.ledger.broken and self.live == self.ledger.live else "live"
        if (move := self.ledger.pending) and (move.kind, move.to) == ("switch", deployment):
            return "switching"
        if not self.has_been_live(deployment):
            return endings[-1] if endings else "unknown" if self.is_unknown(deployment) else "never_live"
        if "failed" in endings[-2:] and endings[-1] != "live":
            return "failed"
        return "rolled_back" if endings[-1:] == ["rolled_back"] else "superseded"

    def offers(self) -> str:
        offered = [
            choice
            for choice in self.choices
            if choice.deployment != self.live and self.has_been_live(choice[0])
        ]
        return "".join(
            f"\n    --to {choice.deployment.id}    {self._described(choice)}"
            for choice in offered[:_SHOWN_CHOICES]
        )

    def refusal(self, cause: str) -> Refused:
        if offers := self.offers():
            return Refused(cause, f"name where to go:{offers}")
        if unknown := [one for one, *_ in self.choices if one != self.live and self.is_unknown(one)]:
            return Refused(
                cause, f"release a fix, or have a person approve a rollback: {self._ask(unknown[0])}"
            )
        return Refused(cause, "there is no way back; release a fix")

    def not_recorded(self, deployment: Deployment) -> Refused:
        cause = (
            f"the target holds no deployment {deployment.id} that has been live, as far as the ledger knows"
        )
        if self.is_unknown(deployment):
            return Refused(cause, f"a person can approve going there: {self._ask(deployment)}")
        return self.refusal(cause)

    def unchanged(self, why: str) -> Done:
        lines = [f"{self.live or 'nothing'} is live{why}, so nothing was changed"]
        if self.ledger.broken:
            lines.append(f"WARNING: live is broken: {self.ledger.broken}")
        if self.previous() and not self.has_just_rolled_back:
            lines.append(f"To undo what is live: {self.command('rollback', '--to', PREVIOUS)}")
        if offers := self.offers():
            lines.append(f"To go elsewhere (`--to {PREVIOUS}` undoes the latest release, once):{offers}")
        return Done("\n".join(lines))

    @property
    def has_gaps(self) -> bool:
        """Whether the target holds a release whose ending the ledger has missed."""
        others = (one for one, *_ in self.choices if one != self.live)
        return any(self.ledger.endings(one)[-1:] == ("unknown",) for one in others)

    @property
    def has_just_rolled_back(self) -> bool:
        last = self.ledger.last
        if self.ledger.pending or last is None or last.to != self.meant_to_be_live:
            return False
        was_by_hand = last.source is not None and self.ledger.endings(last.source)[-1:] == ("rolled_back",)
        return last.kind == "rollback" or (last.kind == "by_hand" and was_by_hand)

    def _described(self, choice: Choice) -> str:
        entry = self.ledger.entry(choice.deployment)
        title = (entry.title if entry else "") or choice.title or "title unknown"
        outcome = self.outcome(choice.deployment).replace("_", " ")
        return f"{date_of(choice, entry) or 'date unknown'}    {one_line(title)}    {outcome}"

    def _ask(self, deployment: Deployment) -> str:
        return self.command("rollback", "--to", deployment.id, "--with-approval")


def choose(situation: Situation, wanted: str | None) -> Deployment | Done:
    ledger, seal, live, pending = situation.ledger, situation.seal, situation.live, situation.ledger.pending
    to: Deployment | None
    if wanted not in (None, PREVIOUS):
        to = next((one for one, *_ in situation.choices if wanted in (one.id, one.release)), None)
        if to is None:
            raise situation.refusal(
                f"the target holds no deployment {one_line(wanted or '')} that has been live"
            )
    elif pending and pending.kind == "rollback":
        to = pending.to
    elif wanted == PREVIOUS and situation.has_just_rolled_back:
        if live:
            return situation.unchanged(" after a rollback")
        to = ledger.live  # some server is not there
    elif wanted == PREVIOUS:
        to = situation.previous()
        if (
            to != ledger.came_from(pending.to if pending else situation.meant_to_be_live)
            and situation.has_gaps
        ):
            offers = situation.offers()
            raise Refused(
                "the ledger was lost or restored, so it cannot tell which release came before",
                f"rebuild it, and try again: {situation.command('rebuild-ledger')}"
                + (f"\n  Or name where to go:{offers}" if offers else ""),
            )
        if to is None:
            raise situation.refusal(f"the ledger knows of no good release before {live or 'this one'}")
    elif pending:
        to = pending.source
    elif seal and situation.is_sealed_release_live:
        to = ledger.came_from(live) or seal.base
    elif seal and live != seal.base:
        raise situation.refusal(f"live is {live}: neither the sealed release nor its base")
    elif seal or situation.has_just_rolled_back:
        return situation.unchanged(" already")
    else:
        to = ledger.came_from(live)
    if to is None:
        raise situation.refusal(f"the ledger names no base for {live or 'this site'}")
    return situation.unchanged(" already") if to == live and not pending else to


def date_of(choice: Choice, entry: Entry | None) -> str:
    """When it last went live or, if it never did, when it was last worked on."""
    when = entry and (entry.live_at if entry.arrival else entry.changed_at)
    return datetime.fromtimestamp(when, UTC).strftime("%Y-%m-%d %H:%M UTC") if when else choice.date


def passed_over(ledger: Ledger, wanted: str | None) -> str:
    """After a rollback to PREVIOUS: the releases in between, which were not good ways back."""
    earlier = ledger.newest_first()[2:] if wanted == PREVIOUS else []
    since = max((entry.left_at or 0 for entry in earlier if entry.is_good_way_back), default=0)
    names = [entry.key for entry in earlier if not entry.is_good_way_back and (entry.left_at or 0) > since]
    return f"\nNot chosen, since they once failed or were rolled back: {some(names)}" if names else ""


def may_return_unasked(ledger: Ledger, deployment: Deployment | None) -> bool:
    return deployment is not None and ledger.endings(deployment)[-1:] != ("rolled_back",)


def worth_keeping(ledger: Ledger) -> tuple[tuple[Deployment, ...], tuple[Deployment, ...]]:
    """The good ways back, newest first; and what is kept however old it is."""
    good = tuple(
        entry.deployment or Deployment(entry.key, entry.key)
        for entry in ledger.newest_first()
        if entry.is_good_way_back
    )
    ends = (ledger.last.to, ledger.last.source) if ledger.last else ()
    last_good = [one for one in good if one != ledger.live][:1]
    return good, tuple(filter(None, (*ends, *last_good)))


def unfinished(move: Move, command: CommandLine) -> Refused:
    return Refused(
        f"a {move.kind} to {move.to} is unfinished",
        f"finish it: {command('run')}; or go back: {command('rollback')}",
    )


def failed(move: Move, ledger: Ledger, error: RunnerError, command: CommandLine) -> RunnerError:
    """The same kind of error, saying what it means for the site."""
    state = f"; live is broken, since {ledger.broken}" if ledger.broken else ""
    again = command("rollback", "--to", move.to.id)
    return type(error)(
        f"the rollback to {move.to} failed: {error.cause}{state}", f"{error.remedy}. To try again: {again}"
    )


def _is_unblemished(entry: Entry | None) -> bool:
    return entry is None or not {"failed", "rolled_back", "unknown"} & set(entry.endings)
