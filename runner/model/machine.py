"""Every decision of `run`, `rollback` and `adopt`: `decide(facts)` gives the one thing to do next.

 1. Live moves forward only to a deployment whose sweep an approved HOLD-3 names, under an approved HOLD-4
    that names that HOLD-3. Approvals are judged by the rules as they stand at that moment.
 2. Live moves back with no gate only to a deployment that the ledger lists as having been live. Any other
    needs a person's approval.
 3. Nothing else changes what visitors get. Only `_switch` asks for a Switch, and only for a pending move or
    for a server that missed one.
 4. An approval moves live once. A ledger, state or evidence that was lost or restored may cost approvals,
    and never revives one.
 5. The runner writes to the ledger what it is about to do, and writes a failure there before it rolls back.
 6. Once live has moved, no local trouble keeps the runner from checking it and going back.
 7. What a person has reverted stays reverted.
 8. A rollback waits for no gate, no idle runner and no setting that it does not need.
 9. A site that failed its sweep is marked as broken in the ledger until a sweep passes.
10. From every state, the remedies that the runner prints lead to a sound site.

How to read it: the functions run from the top for every decision. `_need(facts, action)` gives that action's
result if there is one, and otherwise makes the action the decision. `_note` always makes a decision. So
whatever stands above a line holds when that line is reached, on the facts of this moment.

tests/machine explores every state that this file can reach, and checks the list above in each.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn, TypeVar, cast

from runner.errors import (
    Declined,
    Mismatch,
    Refused,
    RolledBack,
    RunnerError,
    SplitLive,
    Transient,
    VerificationFailed,
)
from runner.model import actions, budget, evidence, rollback
from runner.model.actions import Action, Checked, Done, Hold, Outcome, Verdict
from runner.model.concerns import Concerns
from runner.model.deployment import Deployment
from runner.model.facts import Adopt, CommandLine, Facts, RollBack, Ship, Terms
from runner.model.gate import Approval, Rejection, counts
from runner.model.ledger import Ending, Ledger, Move

R = TypeVar("R")


class _Decided(Exception):
    def __init__(self, action: Action[Any]) -> None:
        self.action = action


def decide(facts: Facts) -> Action[Any]:
    action: Action[Any]
    try:
        if facts.witness and facts.ledger.is_behind(facts.witness):  # invariant 4
            warning = (
                f"the ledger was lost or restored; to get its history back: {facts.command('rebuild-ledger')}"
            )
            _note(facts, facts.ledger.caught_up(facts.witness, facts.now), warning=warning)
        match facts.goal:
            case Ship():
                action = _ship(facts, facts.goal)
            case RollBack():
                action = _roll_back(facts, facts.goal)
            case Adopt():
                action = _adopt(facts, facts.goal)
    except _Decided as decided:
        action = decided.action
    except RunnerError as error:
        action = actions.Refuse(error)
    return actions.Lock() if action.needs_lock and not facts.has_lock else action


def _need(facts: Facts, action: Action[R]) -> R:
    if action not in facts.results:
        raise _Decided(action)
    return cast("R", facts.results[action])


def _note(
    facts: Facts,
    ledger: Ledger,
    *outcomes: Outcome,
    keeps_approvals: bool = False,
    voids_gate: int | None = None,
    warning: str = "",
    then: RunnerError | None = None,
) -> NoReturn:
    """Unless it `keeps_approvals`, a note draws a new approval code, which voids each GO-4 (invariant 4)."""
    is_going_back = isinstance(facts.goal, RollBack) or any(
        one.arrived or one.watch_ends or (one.pending and one.pending.kind == "rollback")
        for one in (facts.ledger, ledger)
    )
    stamped = ledger.stamped(facts.random, keeps_approvals=keeps_approvals)
    raise _Decided(actions.Note(stamped, outcomes, voids_gate, warning, may_fail=is_going_back, then=then))


# `run`


def _ship(facts: Facts, goal: Ship) -> Done:
    ledger = facts.ledger
    if ledger.pending:  # whatever STOP, the gates or the inputs say
        _carry_out(facts, ledger.pending)
    with suppress(RunnerError):  # if live cannot be read, the checks report that with all else
        _notice_move_by_hand(facts)
    for done, verdict in facts.results.items():  # invariant 6: before anything else that can fail
        if ledger.watch_ends and isinstance(done, actions.Watch) and done.move == ledger.last:
            _roll_back_if_failed(facts, done.move, verdict)
    with suppress(RunnerError):
        _mend_servers(facts)
    has_settled = facts.has_done(actions.SweepLive)
    if ledger.watch_ends and ledger.last and not has_settled:  # nobody has looked since its runner ended
        _need(facts, actions.Watch(ledger.last, None, None))
    if goal.only_settle:
        return Done()
    if facts.stop and not facts.has_done(actions.Check):
        _stop(facts)
    if has_settled and ledger.last and ledger.last.kind == "switch" and not ledger.broken:
        _need(facts, actions.Prune(*rollback.worth_keeping(ledger)))
    checked = _need(facts, actions.Check(may_build=not has_settled))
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
        _note(facts, ledger.at_rest())
    if ledger.broken and live and not has_settled:
        _see_if_mended(facts, live)
    return _earn_the_switch(facts, checked)


def _earn_the_switch(facts: Facts, checked: Checked) -> NoReturn:
    """Invariant 1. This is the only place that begins a switch."""
    ledger, seal, concerns = facts.ledger, checked.seal, checked.concerns
    _heed_rejection(facts, checked)
    if facts.stop:
        raise facts.stop
    require_base_is_live(facts.live(), seal.base, facts.command)
    for error in facts.down.values():
        raise error
    terms = _terms(facts)
    countdown = facts.settings.countdown * (not facts.has_done(actions.CountDown))
    budget.check_window(terms.window_starts, terms.window_ends, facts.now, facts.seconds_needed + countdown)

    # A release that was turned down or taken back passes no gate unattended.
    was_turned_down = bool(set(ledger.setbacks(seal.release)) - {"unknown", "replaced"})

    def hold(
        gate: int, subject: str, body: tuple[str, ...], shown: Concerns, is_unseen: bool = False
    ) -> Hold:
        text = evidence.hold_text(gate, subject, checked, ledger, shown, body)
        return Hold(gate, text, needs_person=was_turned_down or is_unseen)

    first = _approval(facts, hold(1, "the plan", checked.plan, concerns))
    _need(facts, actions.CheckFootprint())
    steps: tuple[actions.StepPlan, ...] = ()
    while step := (written := _need(facts, actions.Write(steps))).waiting_step:
        _approval(facts, hold(step.gate, f"the plan of step {step.name}", step.evidence, concerns))
        steps = (*steps, step)
    concerns += written.concerns
    is_risky_deploy = bool(written.concerns.needs_person)
    second = _approval(facts, hold(2, "the writes", written.concerns.evidence, concerns, is_risky_deploy))

    candidate = _candidate(facts, checked)
    swept = _need(facts, actions.SweepCandidate(candidate, _need(facts, actions.Preview(candidate))))
    concerns += swept.concerns
    # What needs a person waits at HOLD-3, unless a person is asked at another gate that shows it.
    of_files = checked.concerns.needs_person or evidence.rejected_files(seal, ledger)
    is_unseen = bool(
        (of_files and first.method == second.method == "auto") or swept.concerns.needs_person
    ) and (4 in terms.rules.auto)
    body = (f"Deployment: {candidate}", *swept.concerns.evidence)
    results = hold(3, "the results", body, concerns, is_unseen)
    third = _approval(facts, results)

    _need(facts, actions.Keep(swept))
    entry = ledger.entry(candidate)
    if not (entry and entry.state == "verified" and ledger.identity):
        verified = ledger.with_live(seal.base, None).described(seal.release, seal.title, seal.commit)
        _note(facts, verified.in_state(candidate, "verified", facts.now), keeps_approvals=True)
    doubt, live_answers = _way_back(facts, seal.base, candidate)
    body = evidence.the_cutover(checked, ledger, candidate, results.sha256, doubt)
    risks = evidence.cutover_warnings(seal.release, ledger, doubt)
    cutover = hold(4, "the cutover", body, Concerns(needs_person=risks) + concerns, bool(risks))
    approvals = (first, second, third, _approval(facts, cutover))

    is_early = terms.window_starts is not None and facts.now < terms.window_starts.timestamp()
    if is_early or facts.settings.countdown:
        by_people = [approval.method for approval in approvals if approval.method != "auto"]
        waiting = actions.CountDown(cutover, began_with_tap=by_people[-1:] == ["telegram"])
        if is_early or waiting not in facts.results:
            raise _Decided(waiting)
    when_down = facts.settings.roll_back_when_down and live_answers
    move = Move("switch", seal.base, candidate, "", facts.random, ledger.approval_code, approvals, when_down)
    _note(facts, ledger.begun(move, facts.now), keeps_approvals=True)


def _way_back(facts: Facts, base: Deployment | None, candidate: Deployment) -> tuple[str, bool]:
    """Why a rollback might not work, and whether live answers now. A doubt needs a person."""
    if base is None:
        return "", False
    doubt, live_answers, needs_comparing = _need(facts, actions.CheckBase(base, candidate))
    if needs_comparing:
        doubt = _need(facts, actions.CompareBase(base, candidate))
    return f"it is broken: {facts.ledger.broken}" if facts.ledger.broken else doubt, live_answers


def _terms(facts: Facts) -> Terms:
    """While the rules cannot be read, no gate opens."""
    if isinstance(facts.terms, RunnerError):
        raise _Decided(actions.AwaitSettings(facts.terms))
    return facts.terms


def _approval(facts: Facts, hold: Hold) -> Approval:
    """An approval of exactly that text, which counts under the rules of this moment."""
    rules, answer = _terms(facts).rules, facts.result(hold)
    given = answer.given if answer else None
    if isinstance(given, Approval) and counts(given, hold.gate, rules, needs_person=hold.needs_person):
        return given
    raise _Decided(hold)


def _rejection(facts: Facts) -> tuple[Hold, Rejection] | None:
    for action, answer in facts.results.items():
        hold = action.hold if isinstance(action, actions.CountDown) else action
        if isinstance(hold, Hold) and isinstance(answer.given, Rejection):
            return hold, answer.given
    return None


def _heed_rejection(facts: Facts, checked: Checked) -> None:
    if not (found := _rejection(facts)):
        return
    (hold, rejection), seal, ledger = found, checked.seal, facts.ledger
    error = Declined(
        f"release {seal.release} was {rejection.ending} by {rejection.by}",
        "nothing went live; the next start seals the inputs as they are then",
    )
    if rejection.stop:
        error = Declined(f"{rejection.stop.cause}; {evidence.COUNTDOWN_CANCELLED}", rejection.stop.remedy)
    else:  # the reviewer has judged these files, so later HOLDs name them
        pages = {**ledger.rejected_pages, **seal.new_files, **seal.changed_files}
        ledger = replace(ledger, rejected_pages=pages)
    ledger = ledger.described(seal.release, seal.title, seal.commit)
    outcome = Outcome(seal.release, rejection.ending, f"at HOLD-{hold.gate}", rejection.by)
    ended = ledger.ended(seal.release, rejection.ending, facts.now)
    _note(facts, ended, outcome, voids_gate=hold.gate, then=error)


def _stop(facts: Facts) -> NoReturn:
    """A STOP also cancels a countdown, even one whose runner has died."""
    assert facts.stop is not None
    seal = _need(facts, actions.ReadSeal()) if facts.settings.countdown and facts.has_go_4 else None
    if seal and len(facts.ledger.endings(seal.release)) == seal.earlier_endings:
        _note(
            facts,
            facts.ledger.ended(seal.release, "cancelled", facts.now),
            Outcome(seal.release, "cancelled", "at HOLD-4", "STOP"),
            voids_gate=4,
            then=Declined(f"{facts.stop.cause}; {evidence.COUNTDOWN_CANCELLED}", facts.stop.remedy),
        )
    raise facts.stop


def _candidate(facts: Facts, checked: Checked) -> Deployment:
    ledger, seal = facts.ledger, checked.seal
    entry = ledger.entry(seal.release)
    is_deploying = entry is not None and entry.state == "deploying"
    found = _need(facts, actions.Find(may_be_unlisted=is_deploying))
    known = ledger.with_live(seal.base, None).described(seal.release, seal.title, seal.commit)
    if found and not entry and not _need(facts, actions.WasDeployedBeforeStates()):
        # It was deployed under a ledger that is gone, which may have known of a rollback (invariant 4).
        _note(facts, known.ended(found, "unknown", facts.now))
    if not found and not is_deploying:  # invariant 5
        _note(facts, known.in_state(seal.release, "deploying", facts.now), keeps_approvals=True)
    return found or _need(facts, actions.Deploy())


def require_base_is_live(live: Deployment | None, base: Deployment | None, command: CommandLine) -> None:
    if live != base:
        raise Mismatch(
            f"live is {live or 'nothing'}, but the release was sealed over {base or 'nothing'}",
            f"find out who changed it; to release over it: {command('seal')}",
        )


def _stay_live(facts: Facts, checked: Checked, live: Deployment) -> Done:
    """The inputs are live. That is enough only if the ledger knows of a passed sweep, and of no failure."""
    ledger, last = facts.ledger, facts.ledger.last
    if not ledger.is_sound(live) and facts.has_done(Hold):
        raise Mismatch(
            f"release {checked.seal.release} went live before its cutover",
            f"start again to check the live site, or roll back: {facts.command('rollback')}",
        )
    if not ledger.is_sound(live):
        source = last.source if last and last.to == live else checked.seal.base
        # Going back to what was itself taken back would undo a revert (invariant 7).
        is_way_back = source not in (None, live) and rollback.may_return_unasked(ledger, source)
        move = Move("check", source if is_way_back else None, live, id=facts.random)
        known = ledger.with_live(ledger.live or move.source, None)
        known = known.described(checked.seal.release, checked.seal.title, checked.seal.commit)
        _note(facts, known.begun(move, facts.now).arrived_at(facts.servers, facts.now))
    if ledger.watch_ends and last:
        verdict = _need(facts, actions.Watch(last, None, ledger.watch_ends))
        if verdict.outcome == "handed over":
            return Done(
                f"release {checked.seal.release} is live; another command has taken over from the watch"
            )
        _judge(facts, last, verdict)
        _note(facts, ledger.at_rest())
    is_news = facts.has_done(actions.SweepLive)
    return Done("" if is_news else f"release {checked.seal.release} is already live at {checked.live_url}")


def _see_if_mended(facts: Facts, live: Deployment) -> None:
    """The cause may have been outside the release, and put right since."""
    verdict = _need(facts, actions.SweepBroken(live))
    if verdict.outcome == "passed":
        _note(facts, facts.ledger.passed(live, facts.now))


# `rollback` and `adopt`


def _roll_back(facts: Facts, goal: RollBack) -> Done:
    """Invariant 8: this reads no STOP, no window and no inputs, and no rules unless it has to ask."""
    ledger, pending = facts.ledger, facts.ledger.pending
    if facts.has_done(actions.Switch):  # where to go was chosen before that
        if pending:
            _carry_out(facts, pending)
        return Done(f"rolled back: {ledger.live} is live again{rollback.passed_over(ledger, goal.wanted)}")
    if pending:
        _give_way_to_a_move_by_hand(facts, pending)
    live = None
    # Servers or domains that differ are mended by a move that says where they all belong.
    with suppress(*([SplitLive] if pending or goal.wanted else [])):
        if not pending:
            _notice_move_by_hand(facts)
        live = facts.live()
    seal, choices = _need(facts, actions.ReadSeal()), _need(facts, actions.ListChoices())
    situation = rollback.Situation(ledger, seal, live, choices, facts.command)
    to = rollback.choose(situation, goal.wanted)
    if isinstance(to, Done):
        if ledger.broken and live:
            _see_if_mended(facts, live)
        return to
    if pending and pending.kind == "rollback" and pending.to == to:
        _carry_out(facts, pending)
    if not situation.has_been_live(to):  # invariant 2
        if not (goal.with_approval and situation.is_unknown(to)):
            raise situation.not_recorded(to)
        if found := _rejection(facts):
            declined = Declined(f"the rollback was rejected by {found[1].by}", "nothing was changed")
            _note(facts, ledger, voids_gate=found[0].gate, then=declined)
        if not ledger.identity:  # the HOLD names an approval code
            _note(facts, ledger.with_live(live, None))
        gate = _terms(facts).rules.strictest_gate()
        text = evidence.unrecorded_rollback(gate, facts.settings.name, ledger, live, to)
        _approval(facts, Hold(gate, text, needs_person=True))
    source = (pending.source if pending.kind == "rollback" else pending.to) if pending else live
    known = ledger if pending else ledger.with_live(live or ledger.live, None)
    _note(facts, known.begun(Move("rollback", source, to, id=facts.random), facts.now))


def _adopt(facts: Facts, goal: Adopt) -> Done:
    """Invariant 3: only what visitors get already is adopted."""
    ledger, pending = facts.ledger, facts.ledger.pending
    if pending and pending.kind != "adoption":
        raise rollback.unfinished(pending, facts.command)
    if pending:
        _carry_out(facts, pending)
    live = facts.live()
    if live and live.release:
        raise Refused(
            f"release {live} is live already, so there is nothing to adopt",
            f"release the next change with {facts.command('run')}",
        )
    # A first setup may add nginx's include lines before it adopts, and then has no site until it does.
    copy = _need(facts, actions.Copy(goal.folder, may_fill_empty_site=not (live or ledger.live)))
    if ledger.live != copy or not facts.has_done(actions.Switch):
        _note(facts, ledger.begun(Move("adoption", live, copy, id=facts.random), facts.now))
    return Done()


# Moving live. All of this is read from the ledger and the target, so any host can finish what another began.


def _carry_out(facts: Facts, move: Move) -> NoReturn:
    ledger, (first, *others) = facts.ledger, facts.servers
    _give_way_to_a_move_by_hand(facts, move)
    if move.kind == "adoption":
        if not (ledger.arrived or facts.has_done(actions.Copy)):  # the folder may have changed since
            _note(facts, ledger.at_rest())
        _switch(facts, move, (first, *others))
        _note(facts, ledger.settled())
    if move.kind == "rollback":
        _switch(facts, move, (first, *others))
        _settle_rollback(facts, move, _need(facts, actions.SweepLive(move)))
    if move.kind == "switch":
        if facts.down and move.source and (ledger.arrived or first in facts.down):  # it may have moved unseen
            name, error = next(iter(facts.down.items()))
            _fail(facts, move, f"server {name} was lost: {error.cause}")
        if not ledger.arrived:
            _require_still_allowed(facts, move)
        # With no base, checking one server first protects no visitor.
        goes_first = bool(others and move.source)
        if goes_first and not ledger.first_server_passed:
            _switch(facts, move, (first,))
            _judge(facts, move, _need(facts, actions.SweepLive(move, first)))
            if facts.settings.watch and not ledger.watch_ends:
                _note(facts, replace(ledger, watch_ends=facts.now + facts.settings.watch))
            if ledger.watch_ends:
                _judge(facts, move, _need(facts, actions.Watch(move, first, ledger.watch_ends)))
            _note(facts, replace(ledger, first_server_passed=True, watch_ends=None))
        _switch(facts, move, tuple(others) if goes_first else (first, *others))
    _judge(facts, move, verdict := _need(facts, actions.SweepLive(move)))
    watch_ends = facts.now + facts.settings.watch if facts.settings.watch else None
    settled = ledger.passed(move.to, facts.now).settled().forgiving(verdict.forgiven)
    settled = replace(settled, watch_ends=watch_ends)
    _note(facts, settled, *_outcome(move.to, "live"))


def _require_still_allowed(facts: Facts, move: Move) -> None:
    """Invariants 1, 4 and 7: no server has switched yet, so whatever forbids a switch still applies."""
    ledger, terms = facts.ledger, facts.terms
    if any(isinstance(at, SplitLive) for at in facts.servers.values()):
        return  # some domains have moved
    is_approved = (
        isinstance(terms, Terms)
        and move.approval_code == ledger.approval_code != ""
        and all(counts(approval, gate, terms.rules) for gate, approval in enumerate(move.approvals, start=1))
    )
    if facts.stop or not is_approved:
        # By a rollback, since a switch that a dead runner asked for may still be on its way.
        _take_back(facts, ledger.ended(move.to, "cancelled", facts.now), move)
    assert isinstance(terms, Terms)
    if facts.down or not budget.is_in_window(terms.window_starts, terms.window_ends, facts.now):
        _note(facts, ledger.at_rest(), keeps_approvals=True, then=next(iter(facts.down.values()), None))
    if facts.witness != ledger.witness():  # without it, a restored ledger could revive this approval
        _note(facts, ledger, keeps_approvals=True)


def _switch(facts: Facts, move: Move, servers: tuple[str, ...]) -> None:
    """Returns once each of those servers has arrived. In a rollback, one that fails is marked as astray."""
    ledger = facts.ledger
    errors = dict(_need(facts, actions.Switch(move, servers)))
    if arrived := set(servers) - set(errors) - set(ledger.arrived):
        _note(facts, ledger.arrived_at(arrived, facts.now))
    if not errors:
        return
    error = next(iter(errors.values()))
    if not ledger.arrived and all(isinstance(one, Refused) for one in errors.values()):
        # Live did not move and will not. If the move stayed pending, it would block the release of a fix.
        refusal = rollback.failed(move, ledger, error, facts.command) if move.kind == "rollback" else error
        _note(facts, ledger.at_rest(), keeps_approvals=move.kind == "switch", then=refusal)
    if move.kind == "switch" and facts.is_fleet and move.source:
        _fail(facts, move, f"server {next(iter(errors))} could not be switched: {error.cause}")
    if move.kind == "rollback" and facts.is_fleet and set(ledger.arrived) - set(errors):
        if missed := set(errors) - set(ledger.astray):
            _note(facts, replace(ledger, astray=tuple(sorted({*ledger.astray, *missed}))))
    elif not (isinstance(error, Refused) and set(errors) <= set(ledger.arrived)):
        if move.kind == "switch" and set(facts.servers) <= set(ledger.arrived):  # invariant 6
            _roll_back_if_failed(facts, move, _need(facts, actions.SweepLive(move)))
        raise rollback.failed(move, ledger, error, facts.command) if move.kind == "rollback" else error


def _judge(facts: Facts, move: Move, verdict: Verdict) -> None:
    """Returns only if the release passed."""
    _roll_back_if_failed(facts, move, verdict)
    if verdict.outcome == "passed":
        return
    cause = f"live was switched to {move.to}, but could not be verified: {verdict.cause}"
    remedy = verdict.remedy or "start again"
    if move.source is None and facts.ledger.pending:  # left pending, it would bar the release of a fix
        unproved = replace(facts.ledger.settled(), broken=f"it could not be verified: {verdict.cause}")
        _note(facts, unproved, then=Transient(cause, f"{remedy}; or release a fix"))
    raise Transient(cause, f"{remedy}; or go back: {facts.command('rollback')}")


def _roll_back_if_failed(facts: Facts, move: Move, verdict: Verdict) -> None:
    if verdict.outcome == "failed" or (verdict.outcome == "down" and move.rolls_back_when_down):
        _fail(facts, move, f"live failed its sweep: {verdict.cause}", verdict.remedy)


def _fail(facts: Facts, move: Move, cause: str, remedy: str = "") -> NoReturn:
    """Invariants 5 and 9: the ledger has the failure from before the rollback until a sweep passes."""
    ledger, outcome = facts.ledger.failed(move.to, cause, facts.now), _outcome(move.to, "failed", cause)
    if move.source:
        back = Move("rollback", move.to, move.source, cause, facts.random)
        _note(facts, ledger.begun(back, facts.now), *outcome)
    error = VerificationFailed(
        f"release {move.to} is live and broken, and there is no way back: {cause}",
        f"{remedy or 'correct the inputs or the server'}; then {facts.command('run')}",
    )
    _note(facts, ledger.settled() if ledger.pending else ledger.at_rest(), *outcome, then=error)


def _take_back(facts: Facts, ledger: Ledger, move: Move) -> NoReturn:
    if move.source is None:
        _note(facts, ledger.at_rest())
    _note(facts, ledger.begun(Move("rollback", move.to, move.source, id=facts.random), facts.now))


def _settle_rollback(facts: Facts, move: Move, verdict: Verdict) -> NoReturn:
    ledger = facts.ledger
    error: RunnerError | None = None
    further = f"release a fix, or go further back: {facts.command('rollback', '--to', 'ID')}"
    if verdict.outcome == "passed":
        ledger = ledger.passed(move.to, facts.now)
    elif verdict.outcome == "failed":
        ledger = ledger.failed(move.to, verdict.cause, facts.now)
        error = VerificationFailed(f"{move.to} is live again, but failed its sweep: {verdict.cause}", further)
    else:
        # It is settled all the same: left pending, it would bar the release of a fix.
        doubt = f"could not be verified: {verdict.cause}"
        ledger = replace(ledger, broken="" if verdict.serves_marker else f"it {doubt}")
        error = Transient(f"live was switched back to {move.to}, but {doubt}", f"try again; or {further}")
    if move.failure:
        result = error.cause if error else f"{move.to} is live again"
        error = RolledBack(
            f"rolled back, since {move.failure}; {result}",
            "correct the inputs or the server, and start again",
        )
    gone = _outcome(move.source, "rolled_back", move.failure or actions.ON_REQUEST) * (move.source != move.to)
    _note(facts, ledger.settled(), *gone, then=error)


# What people do by hand.


def _give_way_to_a_move_by_hand(facts: Facts, move: Move) -> None:
    """Invariant 7, while a move is pending. It also notes each server that is seen to have arrived."""
    ledger = facts.ledger
    if len(facts.down) == len(facts.servers):
        error = next(iter(facts.down.values()))
        raise rollback.failed(move, ledger, error, facts.command) if move.kind == "rollback" else error
    seen = {name: at for name, at in facts.servers.items() if not isinstance(at, RunnerError)}
    if arrived := {name for name, at in seen.items() if at == move.to} - set(ledger.arrived):
        _note(facts, ledger.arrived_at(arrived, facts.now))
    left = [at for name, at in seen.items() if name in ledger.arrived and at != move.to]
    others = [
        at for name, at in seen.items() if at not in (move.to, move.source) and name not in ledger.astray
    ]
    is_from_anywhere = move.kind == "rollback" and (move.source is None or facts.is_fleet)
    if left and not others and move.kind in ("switch", "check"):
        _take_back(facts, ledger, move)
    if left or (any(others) and not is_from_anywhere):
        live = next(iter(left or filter(None, others)))
        error = Mismatch(
            f"a {move.kind} from {move.source} to {move.to} was unfinished, but live is now {live}",
            f"find out who changed it; to release over it: {facts.command('seal')}",
        )
        is_free_to_choose = isinstance(facts.goal, RollBack) and not facts.has_done(actions.Switch)
        _note(facts, ledger.moved_by_hand(live, facts.now), then=None if is_free_to_choose else error)


def _notice_move_by_hand(facts: Facts) -> None:
    """Invariant 7, with no move pending: a release that a person took away does not come back unattended."""
    ledger, live = facts.ledger, facts.live()
    if ledger.live and live != ledger.live:
        moved = ledger.moved_by_hand(live, facts.now)
        ending = moved.endings(ledger.live)[len(ledger.endings(ledger.live)) :]
        _note(facts, moved, *(_outcome(ledger.live, ending[0], actions.BY_HAND) if ending else ()))


def _mend_servers(facts: Facts) -> None:
    """A server that is new, or missed a move, gets what the others serve. Visitors get that already."""
    ledger, live = facts.ledger, facts.live()
    # One that is astray may have been lost between its link and its reload, so it is switched all the same.
    reached = {name: at for name, at in facts.servers.items() if name not in facts.down}
    behind = tuple(name for name, at in reached.items() if at != live or name in ledger.astray)
    if live and behind and not facts.stop:
        for _, error in _need(facts, actions.Switch(Move("rollback", None, live), behind)):
            raise _Decided(actions.Refuse(error))
    mended = {name for name in ledger.astray if facts.servers.get(name, live) == live}
    if mended and not facts.stop:
        astray = tuple(name for name in ledger.astray if name not in mended)
        _note(facts, replace(ledger, astray=astray), keeps_approvals=True)


def _outcome(of: Deployment | None, ending: Ending, cause: str = "") -> tuple[Outcome, ...]:
    return (Outcome(of.release or "", ending, cause),) if of else ()
