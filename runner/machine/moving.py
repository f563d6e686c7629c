"""Moving live, and moves by hand. All is read from the ledger and the target, so any host can finish one."""

from dataclasses import replace
from typing import NoReturn

from runner.machine import actions, budget, rollback
from runner.machine.actions import Outcome, Verdict
from runner.machine.asking import Decided, need, note
from runner.machine.facts import Facts, RollBack, Terms
from runner.machine.gate import counts
from runner.machine.ledger import Ending, Ledger, Move
from runner.release.deployment import Deployment
from runner.system.errors import (
    Mismatch,
    Refused,
    RolledBack,
    RunnerError,
    SplitLive,
    Transient,
    VerificationFailed,
)


def carry_out(facts: Facts, move: Move) -> NoReturn:
    ledger, (first, *others) = facts.ledger, facts.servers
    give_way_to_a_move_by_hand(facts, move)
    if move.kind == "adoption":
        if not (ledger.arrived or facts.has_done(actions.Copy)):  # the folder may have changed since
            note(facts, ledger.at_rest())
        _switch(facts, move, (first, *others))
        note(facts, ledger.settled())
    if move.kind == "rollback":
        _switch(facts, move, (first, *others))
        _settle_rollback(facts, move, need(facts, actions.SweepLive(move)))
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
            judge(facts, move, need(facts, actions.SweepLive(move, first)))
            if facts.settings.watch and not ledger.watch_ends:
                note(facts, replace(ledger, watch_ends=facts.now + facts.settings.watch))
            if ledger.watch_ends:
                judge(facts, move, need(facts, actions.Watch(move, first, ledger.watch_ends)))
            note(facts, replace(ledger, first_server_passed=True, watch_ends=None))
        _switch(facts, move, tuple(others) if goes_first else (first, *others))
    judge(facts, move, need(facts, actions.SweepLive(move)))
    watch_ends = facts.now + facts.settings.watch if facts.settings.watch else None
    settled = ledger.passed(move.to, facts.now).settled()
    settled = replace(settled, watch_ends=watch_ends)
    note(facts, settled, *_outcome(move.to, "live"))


def _require_still_allowed(facts: Facts, move: Move) -> None:
    """Invariants 1, 4 and 7: no server has switched yet, so whatever forbids a switch still applies."""
    ledger, terms = facts.ledger, facts.terms
    if any(isinstance(at, SplitLive) for at in facts.servers.values()):
        return  # some domains have moved
    if _has_come_and_gone(facts, move):  # the next decision sees that it has left again
        note(facts, ledger.arrived_at(list(facts.servers)[:1], facts.now))
    if facts.ledger_error:  # invariant 5
        raise facts.ledger_error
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
        note(facts, ledger.at_rest(), keeps_approvals=True, then=next(iter(facts.down.values()), None))
    if facts.checkpoint != ledger.checkpoint():  # without it, a restored ledger could revive this approval
        note(facts, ledger, keeps_approvals=True)


def _has_come_and_gone(facts: Facts, move: Move) -> bool:
    """Invariant 7: live is where it was, but it may have been put back before the switch was noted."""
    switches = (done for done in facts.results if isinstance(done, actions.Switch) and done.move == move)
    errors = next((facts.result(done) for done in switches), None)
    if errors is not None or facts.has_done(actions.Hold):  # this start began the switch, and saw how it went
        return errors == ()
    entry = facts.ledger.entry(move.to)
    return need(facts, actions.FindRevert(move.to, (entry and entry.changed_at) or facts.now))


def _switch(facts: Facts, move: Move, servers: tuple[str, ...]) -> None:
    """Returns once each of those servers has arrived. In a rollback, one that fails is out of sync."""
    ledger = facts.ledger
    errors = dict(need(facts, actions.Switch(move, servers)))
    if arrived := set(servers) - set(errors) - set(ledger.arrived):
        note(facts, ledger.arrived_at(arrived, facts.now))
    if not errors:
        return
    error = next(iter(errors.values()))
    if not ledger.arrived and all(isinstance(one, Refused) for one in errors.values()):
        # Live did not move and will not. If the move stayed pending, it would block the release of a fix.
        refusal = rollback.failed(move, ledger, error, facts.command) if move.kind == "rollback" else error
        note(facts, ledger.at_rest(), keeps_approvals=move.kind == "switch", then=refusal)
    if move.kind == "switch" and facts.is_fleet and move.source:
        _fail(facts, move, f"server {next(iter(errors))} could not be switched: {error.cause}")
    if move.kind == "rollback" and facts.is_fleet and set(ledger.arrived) - set(errors):
        if missed := set(errors) - set(ledger.out_of_sync):
            note(facts, replace(ledger, out_of_sync=tuple(sorted({*ledger.out_of_sync, *missed}))))
    elif not (isinstance(error, Refused) and set(errors) <= set(ledger.arrived)):
        if move.kind == "switch" and set(facts.servers) <= set(ledger.arrived):  # invariant 6
            roll_back_if_failed(facts, move, need(facts, actions.SweepLive(move)))
        raise rollback.failed(move, ledger, error, facts.command) if move.kind == "rollback" else error


def judge(facts: Facts, move: Move, verdict: Verdict) -> None:
    """Returns only if the release passed."""
    roll_back_if_failed(facts, move, verdict)
    if verdict.outcome == "passed":
        return
    cause = f"live was switched to {move.to}, but could not be verified: {verdict.cause}"
    remedy = verdict.remedy or "start again"
    if move.source is None and facts.ledger.pending:  # left pending, it would bar the release of a fix
        unproved = replace(facts.ledger.settled(), broken=f"it could not be verified: {verdict.cause}")
        note(facts, unproved, then=Transient(cause, f"{remedy}; or release a fix"))
    raise Transient(cause, f"{remedy}; or go back: {facts.command('rollback')}")


def roll_back_if_failed(facts: Facts, move: Move, verdict: Verdict) -> None:
    if verdict.outcome == "failed" or (verdict.outcome == "down" and move.rolls_back_when_down):
        _fail(facts, move, f"live failed its sweep: {verdict.cause}", verdict.remedy)


def roll_back_if_the_watch_failed(facts: Facts) -> None:
    for done, verdict in facts.results.items():
        if facts.ledger.watch_ends and isinstance(done, actions.Watch) and done.move == facts.ledger.last:
            roll_back_if_failed(facts, done.move, verdict)


def _fail(facts: Facts, move: Move, cause: str, remedy: str = "") -> NoReturn:
    """Invariants 5 and 9: the ledger has the failure from before the rollback until a sweep passes."""
    ledger, outcome = facts.ledger.failed(move.to, cause, facts.now), _outcome(move.to, "failed", cause)
    if move.source:
        back = Move("rollback", move.to, move.source, cause, facts.random)
        note(facts, ledger.begun(back, facts.now), *outcome)
    error = VerificationFailed(
        f"release {move.to} is live and broken, and there is no way back: {cause}",
        f"{remedy or 'correct the inputs or the server'}; then {facts.command('run')}",
    )
    note(facts, ledger.settled() if ledger.pending else ledger.at_rest(), *outcome, then=error)


def _take_back(facts: Facts, ledger: Ledger, move: Move) -> NoReturn:
    if move.source is None:
        note(facts, ledger.at_rest())
    note(facts, ledger.begun(Move("rollback", move.to, move.source, id=facts.random), facts.now))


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
    note(facts, ledger.settled(), *gone, then=error)


def see_if_mended(facts: Facts, live: Deployment) -> None:
    """The cause may have been outside the release, and put right since."""
    verdict = need(facts, actions.SweepBroken(live))
    if verdict.outcome == "passed":
        note(facts, facts.ledger.passed(live, facts.now))


def give_way_to_a_move_by_hand(facts: Facts, move: Move) -> None:
    """Invariant 7, while a move is pending. It also notes each server that is seen to have arrived."""
    ledger = facts.ledger
    if len(facts.down) == len(facts.servers):
        error = next(iter(facts.down.values()))
        raise rollback.failed(move, ledger, error, facts.command) if move.kind == "rollback" else error
    seen = {name: at for name, at in facts.servers.items() if not isinstance(at, RunnerError)}
    if arrived := {name for name, at in seen.items() if at == move.to} - set(ledger.arrived):
        note(facts, ledger.arrived_at(arrived, facts.now))
    left = [at for name, at in seen.items() if name in ledger.arrived and at != move.to]
    others = [
        at for name, at in seen.items() if at not in (move.to, move.source) and name not in ledger.out_of_sync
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
        note(facts, ledger.moved_by_hand(live, facts.now), then=None if is_free_to_choose else error)


def notice_move_by_hand(facts: Facts) -> None:
    """Invariant 7, with no move pending: a release that a person took away does not come back unattended."""
    ledger, live = facts.ledger, facts.live()
    if ledger.live and live != ledger.live:
        moved = ledger.moved_by_hand(live, facts.now)
        ending = moved.endings(ledger.live)[len(ledger.endings(ledger.live)) :]
        note(facts, moved, *(_outcome(ledger.live, ending[0], actions.BY_HAND) if ending else ()))


def mend_servers(facts: Facts) -> None:
    """A server that is new, or missed a move, gets what the others serve. Visitors get that already."""
    ledger, live = facts.ledger, facts.live()
    # One that is out of sync may have its link but not its reload, so it is switched all the same.
    reached = {name: at for name, at in facts.servers.items() if name not in facts.down}
    behind = tuple(name for name, at in reached.items() if at != live or name in ledger.out_of_sync)
    if live and behind and not facts.stop:
        for _, error in need(facts, actions.Switch(Move("rollback", None, live), behind)):
            raise Decided(actions.Refuse(error))
    mended = {name for name in ledger.out_of_sync if facts.servers.get(name, live) == live}
    if mended and not facts.stop:
        out_of_sync = tuple(name for name in ledger.out_of_sync if name not in mended)
        note(facts, replace(ledger, out_of_sync=out_of_sync), keeps_approvals=True)


def _outcome(of: Deployment | None, ending: Ending, cause: str = "") -> tuple[Outcome, ...]:
    return (Outcome(of.release or "", ending, cause),) if of else ()
