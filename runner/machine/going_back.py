"""What `rollback` and `adopt` decide."""

from contextlib import suppress

from runner.machine import actions, evidence, rollback
from runner.machine.actions import Done, Hold
from runner.machine.asking import approval_of, find_rejection, need, note, readable_terms
from runner.machine.facts import PREVIOUS, Adopt, Facts, RollBack
from runner.machine.ledger import Move, Undone, key_of
from runner.machine.moving import (
    carry_out,
    give_way_to_a_move_by_hand,
    mend_servers,
    notice_move_by_hand,
    see_if_mended,
)
from runner.release.deployment import Deployment
from runner.system.errors import (
    Declined,
    Refused,
    SplitLive,
    Unreachable,
)


def roll_back(facts: Facts, goal: RollBack) -> Done:
    """Invariant 8: this reads no STOP, no window and no inputs, and no rules unless it has to ask."""
    ledger, pending = facts.ledger, facts.ledger.pending
    # Where to go was chosen before the switch. One with no ID only mends a server.
    if any(isinstance(done, actions.Switch) and done.move.id for done in facts.results):
        if pending:
            carry_out(facts, pending)
        return Done(f"rolled back: {ledger.live} is live again{rollback.passed_over(ledger, goal.wanted)}")
    if pending:
        give_way_to_a_move_by_hand(facts, pending)
    live = None
    # Servers or domains that differ are mended by a move that says where they all belong.
    with suppress(*([SplitLive] if pending or goal.wanted else [])):
        if not pending:
            notice_move_by_hand(facts)
        live = facts.live()
    seal, choices = need(facts, actions.ReadSeal()), need(facts, actions.ListChoices())
    situation = rollback.Situation(ledger, seal, live, choices, facts.command)
    # As in `run || rollback`. A deploy that has made its release live by mistake is taken back all the same.
    if facts.last_start_failed and not (goal.wanted or pending or situation.went_live_unasked):
        return situation.unchanged(", and the last start did not move it")
    # With no ledger to ask, only the seal knows what came before.
    goes_by_seal = facts.ledger_error and goal.wanted == PREVIOUS and situation.is_sealed_release_live
    to = rollback.choose(situation, None if goes_by_seal else goal.wanted)
    if isinstance(to, Done):
        return _stay(facts, live, to) if live else to
    if pending and pending.kind == "rollback" and pending.to == to:
        carry_out(facts, pending)
    if not situation.has_been_live(to):  # invariant 2
        if not (goal.with_approval and situation.is_unknown(to)):
            raise situation.not_recorded(to)
        if found := find_rejection(facts):
            declined = Declined(f"the rollback was rejected by {found[1].by}", "nothing was changed")
            note(facts, ledger, voids_gate=found[0].gate, then=declined)
        if not ledger.identity:  # the HOLD names an approval code
            note(facts, ledger.with_live(live, None))
        gate = readable_terms(facts).rules.strictest_gate()
        text = evidence.unrecorded_rollback(gate, facts.settings.name, ledger, live, to)
        approval_of(facts, Hold(gate, text, needs_person=True))
    if pending is None:
        source = situation.meant_to_be_live
        known = ledger.with_live(source, None)
    elif pending.kind == "switch":  # invariant 14: it is undone, whether or not it was seen to arrive
        source, known = pending.to, ledger.with_undone(Undone(key_of(pending.to), "rolled_back"))
    else:
        source, known = pending.source if pending.kind == "rollback" else pending.to, ledger
    note(facts, known.begun(Move("rollback", source, to, id=facts.random), facts.now))


def _stay(facts: Facts, live: Deployment, unchanged: Done) -> Done:
    """Live is where the rollback leads, but a server may have missed the move there."""
    mend_servers(facts)
    if facts.ledger.broken:
        see_if_mended(facts, live)
    for name in facts.ledger.out_of_sync:
        raise Unreachable(
            f"{live} is live, but server {name} missed the move there, and is still down",
            f"once it is up: {facts.command('rollback', '--to', live.id)}",
        )
    return Done(f"every server has {live} now") if facts.has_done(actions.Switch) else unchanged


def adopt(facts: Facts, goal: Adopt) -> Done:
    """Invariant 3: only what visitors get already is adopted."""
    ledger, pending = facts.ledger, facts.ledger.pending
    if pending and pending.kind != "adoption":
        raise rollback.unfinished(pending, facts.command)
    if pending:
        carry_out(facts, pending)
    live = facts.live()
    if live and live.release:
        raise Refused(
            f"release {live} is live already, so there is nothing to adopt",
            f"release the next change with {facts.command('run')}",
        )
    copy = need(facts, actions.Copy(goal.folder))
    if ledger.live != copy or not facts.has_done(actions.Switch):
        note(facts, ledger.begun(Move("adoption", live, copy, id=facts.random), facts.now))
    return Done()
