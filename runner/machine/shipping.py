"""What `run` decides."""

from contextlib import suppress
from typing import NoReturn

from runner.machine import actions, evidence, rollback
from runner.machine.actions import Checked, Done, Hold, Outcome
from runner.machine.asking import need, note
from runner.machine.choosing import choose_release, is_unfinished, would_repair
from runner.machine.facts import Facts, Ship
from runner.machine.gating import pass_gates
from runner.machine.ledger import Move
from runner.machine.moving import (
    carry_out,
    judge,
    mend_servers,
    notice_move_by_hand,
    roll_back_if_the_watch_failed,
    see_if_mended,
)
from runner.release.deployment import Deployment
from runner.system.errors import (
    Declined,
    Mismatch,
    RunnerError,
)


def ship(facts: Facts, goal: Ship) -> Done:
    ledger = facts.ledger
    if ledger.pending:  # whatever STOP, the gates or the inputs say
        carry_out(facts, ledger.pending)
    with suppress(RunnerError):  # if live cannot be read, the checks report that with all else
        notice_move_by_hand(facts)
    roll_back_if_the_watch_failed(facts)  # invariant 6: before anything else that can fail
    with suppress(RunnerError):
        mend_servers(facts)
    has_settled = facts.has_done(actions.SweepLive)
    # Nobody has looked since the watch's runner ended. A look would blame the release for damage.
    if ledger.watch_ends and ledger.last and not (has_settled or would_repair(facts, goal, ledger.last.to)):
        need(facts, actions.Watch(ledger.last, None, None))
    if goal.only_settle:
        return Done()
    if facts.stop and not facts.has_done(actions.Check):
        _stop(facts)
    if has_settled and ledger.last and ledger.last.kind == "switch" and not ledger.broken:
        need(facts, actions.Prune(*rollback.worth_keeping(ledger)))
    checked = choose_release(facts, goal)
    live = facts.live()
    if live and live.release == checked.seal.release:
        return _stay_live(facts, checked, live)
    if checked.was_live or any(
        isinstance(done, actions.Switch | actions.Watch) and done.move.to.release == checked.seal.release
        for done in facts.results
    ):
        raise Mismatch(
            f"release {checked.seal.release} went live, but someone has changed live to {live} since",
            f"find out who it was; to release these inputs again: {facts.command('run')}",
        )
    if ledger.watch_ends:  # a new release cuts the watch short
        note(facts, ledger.at_rest())
    if ledger.broken and live and not has_settled:
        see_if_mended(facts, live)
    return pass_gates(facts, checked)


def _stop(facts: Facts) -> NoReturn:
    """A STOP also cancels a countdown, even one whose runner has died."""
    assert facts.stop is not None
    seal = need(facts, actions.ReadSeal()) if facts.settings.countdown and facts.has_go_4 else None
    if seal and is_unfinished(seal, facts.ledger, None):
        note(
            facts,
            facts.ledger.ended(seal.release, "cancelled", facts.now),
            Outcome(seal.release, "cancelled", "at HOLD-4", "STOP"),
            voids_gate=4,
            then=Declined(f"{facts.stop.cause}; {evidence.COUNTDOWN_CANCELLED}", facts.stop.remedy),
        )
    raise facts.stop


def _stay_live(facts: Facts, checked: Checked, live: Deployment) -> Done:
    """The inputs are live. That is enough only if the ledger knows of a passed sweep, and of no failure."""
    ledger, last = facts.ledger, facts.ledger.last
    if not ledger.is_sound(live) and facts.has_done(Hold):
        raise Mismatch(
            f"release {checked.seal.release} went live before its cutover",
            f"start again to check the live site, or roll back: {facts.command('rollback')}",
        )
    if need(facts, actions.FindDamage(live)):
        need(facts, actions.Repair(live))
    if not ledger.is_sound(live):
        source = last.source if last and last.to == live else checked.seal.base
        # Going back to what was itself taken back would undo a revert (invariant 7).
        is_way_back = source not in (None, live) and rollback.may_return_unasked(ledger, source)
        move = Move("check", source if is_way_back else None, live, id=facts.random)
        known = ledger.with_live(ledger.live or move.source, None)
        known = known.described(checked.seal.release, checked.seal.title, checked.seal.commit)
        note(facts, known.begun(move, facts.now).arrived_at(facts.servers, facts.now))
    if ledger.watch_ends and last:
        verdict = need(facts, actions.Watch(last, None, ledger.watch_ends))
        if verdict.outcome == "handed over":
            return Done(
                f"release {checked.seal.release} is live; another command has taken over from the watch"
            )
        judge(facts, last, verdict)
        note(facts, ledger.at_rest())
    is_news = facts.has_done(actions.Repair) or facts.has_done(actions.SweepLive)
    return Done("" if is_news else f"release {checked.seal.release} is already live at {checked.live_url}")
