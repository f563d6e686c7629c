"""The way through the four gates, from a checked release to the start of its switch."""

from dataclasses import replace
from typing import NoReturn

from runner.machine import actions, budget, evidence
from runner.machine.actions import Checked, Hold, Outcome
from runner.machine.asking import Decided, approval_of, find_rejection, need, note, readable_terms
from runner.machine.concerns import Concerns
from runner.machine.facts import CommandLine, Facts
from runner.machine.ledger import Move, Undone
from runner.release.deployment import Deployment
from runner.system.errors import (
    Declined,
    Mismatch,
)


def pass_gates(facts: Facts, checked: Checked) -> NoReturn:
    """Invariant 1. This is the only place that begins a switch."""
    ledger, seal, concerns = facts.ledger, checked.seal, checked.concerns
    _heed_rejection(facts, checked)
    if facts.stop:
        raise facts.stop
    require_base_is_live(facts.live(), seal.base, facts.command)
    for error in facts.down.values():
        raise error
    terms = readable_terms(facts)
    countdown = facts.settings.countdown * (not facts.has_done(actions.CountDown))
    budget.check_window(terms.window_starts, terms.window_ends, facts.now, facts.seconds_needed + countdown)

    # A release that was turned down or taken back passes no gate unattended.
    was_turned_down = bool(set(ledger.setbacks(seal.release)) - {"unknown", "replaced"})

    concerns = Concerns(needs_person=_returning_changes(facts, seal.release)) + concerns
    of_files = concerns.needs_person or evidence.rejected_files(seal, ledger)

    def hold(
        gate: int, subject: str, body: tuple[str, ...], shown: Concerns, is_unseen: bool = False
    ) -> Hold:
        text = evidence.hold_text(gate, subject, checked, ledger, shown, body)
        why = "this release was turned down or taken back before" * was_turned_down
        return Hold(gate, text, needs_person=was_turned_down or is_unseen, why=why)

    plan = hold(1, "the plan", checked.plan, concerns, bool(concerns.needs_person_first))
    is_unattended = {1, 2, 3, 4, *checked.step_gates} <= terms.rules.auto and not (
        of_files or ledger.setbacks(seal.release) or ledger.broken
    )
    if checked.public_writes and 1 in terms.rules.auto and not is_unattended:  # invariant 12
        why = f"others can see what is written next: {', '.join(checked.public_writes)}"
        plan = replace(plan, needs_person=True, why=why)
    first = approval_of(facts, plan)
    need(facts, actions.CheckFootprint())
    steps: tuple[actions.StepPlan, ...] = ()
    while step := (written := need(facts, actions.Write(steps))).waiting_step:
        approval_of(facts, hold(step.gate, f"the plan of step {step.name}", step.evidence, concerns))
        steps = (*steps, step)
    concerns += written.concerns
    is_risky_deploy = bool(written.concerns.needs_person)
    second = approval_of(facts, hold(2, "the writes", written.concerns.evidence, concerns, is_risky_deploy))

    candidate = _candidate(facts, checked)
    swept = need(facts, actions.SweepCandidate(candidate, need(facts, actions.Preview(candidate))))
    concerns += swept.concerns
    # What needs a person waits at HOLD-3, unless a person is asked at another gate that shows it.
    is_unseen = bool(
        (of_files and first.method == second.method == "auto") or swept.concerns.needs_person
    ) and (4 in terms.rules.auto)
    steps_done = (f"Step {name} is done, and a rejection does not undo it" for name in checked.steps)
    body = (*steps_done, f"Deployment: {candidate}", *swept.concerns.evidence)
    results = hold(3, "the results", body, concerns, is_unseen)
    third = approval_of(facts, results)

    need(facts, actions.Keep(swept))
    entry = ledger.entry(candidate)
    if not (entry and entry.state == "verified" and ledger.identity):
        verified = ledger.with_live(seal.base, None).described(seal.release, seal.title, seal.commit)
        note(facts, verified.in_state(candidate, "verified", facts.now), keeps_approvals=True)
    doubt, live_answers = _check_rollback(facts, seal.base, candidate)
    body = evidence.the_cutover(checked, ledger, candidate, results.sha256, doubt)
    risks = evidence.cutover_warnings(seal.release, ledger, doubt)
    cutover = hold(4, "the cutover", body, Concerns(needs_person=risks) + concerns, bool(risks))
    approvals = (first, second, third, approval_of(facts, cutover))

    is_early = terms.window_starts is not None and facts.now < terms.window_starts.timestamp()
    if is_early or facts.settings.countdown:
        by_people = [approval.method for approval in approvals if approval.method != "auto"]
        waiting = actions.CountDown(cutover, began_with_tap=by_people[-1:] == ["telegram"])
        if is_early or waiting not in facts.results:
            raise Decided(waiting)
    move = Move(
        "switch", seal.base, candidate, "", facts.random, ledger.approval_code, approvals, live_answers
    )
    note(facts, ledger.begun(move, facts.now), keeps_approvals=True)


def _check_rollback(facts: Facts, base: Deployment | None, candidate: Deployment) -> tuple[str, bool]:
    """Why a rollback might not work, and whether live answers now. A doubt needs a person."""
    if base is None:
        return "", False
    doubt, live_answers, needs_comparing = need(facts, actions.CheckBase(base, candidate))
    if needs_comparing:
        doubt = need(facts, actions.CompareBase(base, candidate))
    return f"it is broken: {facts.ledger.broken}" if facts.ledger.broken else doubt, live_answers


def _returning_changes(facts: Facts, release: str) -> tuple[str, ...]:
    """Invariant 14. If this very release was rolled back, HOLD-4 says so, and the earlier HOLDs stand."""
    undone = tuple(one for one in facts.ledger.undone if one[:2] != (release, "rolled_back"))
    return need(facts, actions.FindReturns(undone)) if undone else ()


def _heed_rejection(facts: Facts, checked: Checked) -> None:
    if not (found := find_rejection(facts)):
        return
    (hold, rejection), seal = found, checked.seal
    ledger = facts.ledger.described(seal.release, seal.title, seal.commit)
    reason = f": {rejection.reason}" if rejection.reason else ""
    if rejection.stop:
        error = Declined(f"{rejection.stop.cause}; {evidence.COUNTDOWN_CANCELLED}", rejection.stop.remedy)
    else:
        # Before the note, which voids the rejection: a start after a kill then comes here again.
        stays = need(facts, actions.Retract())
        error = Declined(
            f"release {seal.release} was {rejection.ending} by {rejection.by}{reason}\nLive is unchanged. "
            + (f"What stays: {'; '.join(stays)}" if stays else "Nothing of the release stays public"),
            f"correct it, then {facts.command('run')}",
        )
        ledger = ledger.with_undone(Undone(seal.release, rejection.ending, f", by {rejection.by}{reason}"))
    outcome = Outcome(seal.release, rejection.ending, f"at HOLD-{hold.gate}{reason}", rejection.by)
    ended = ledger.ended(seal.release, rejection.ending, facts.now)
    note(facts, ended, outcome, voids_gate=hold.gate, then=error)


def _candidate(facts: Facts, checked: Checked) -> Deployment:
    ledger, seal = facts.ledger, checked.seal
    entry = ledger.entry(seal.release)
    is_deploying = entry is not None and entry.state == "deploying"
    found = need(facts, actions.Find(may_be_unlisted=is_deploying))
    known = ledger.with_live(seal.base, None).described(seal.release, seal.title, seal.commit)
    if found and not entry and not need(facts, actions.WasDeployedBeforeStates()):
        # It was deployed under a ledger that is gone, which may have known of a rollback (invariant 4).
        note(facts, known.ended(found, "unknown", facts.now))
    if not found and not is_deploying:  # invariant 5
        note(facts, known.in_state(seal.release, "deploying", facts.now), keeps_approvals=True)
    return found or need(facts, actions.Deploy())


def require_base_is_live(live: Deployment | None, base: Deployment | None, command: CommandLine) -> None:
    if live != base:
        raise Mismatch(
            f"live is {live or 'nothing'}, but the release was sealed over {base or 'nothing'}",
            f"find out who changed it; to release over it: {command('seal')}",
        )
