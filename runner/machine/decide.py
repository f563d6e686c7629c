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
11. The runner changes or deletes only what it made for this site.
12. If any gate waits for a person, a person approves before the first write that others can see.
13. What ships was built from the sources as they are, or the person is told and chooses.
14. What a person dropped, withdrew or rolled back is not served, and does not return unasked.
15. A command that goes back never moves live to a later release than the one that it is undoing.

How to read it: the functions run from the top for every decision. `need(facts, action)` gives that action's
result if there is one, and otherwise makes the action the decision. `note` always makes a decision. So
whatever stands above a line holds when that line is reached, on the facts of this moment.

tests/machine explores every state of a model, checks the list above in each, and reaches every statement.
"""

from typing import Any

from runner.machine import actions
from runner.machine.actions import Action
from runner.machine.asking import Decided, need, note
from runner.machine.facts import Adopt, Facts, RollBack, Ship
from runner.machine.going_back import adopt, roll_back
from runner.machine.moving import roll_back_if_the_watch_failed
from runner.machine.shipping import ship
from runner.system.errors import RunnerError

# A watch whose runner died is taken up by the next start, unless that comes this long after the watch's end.
_WATCH_LAPSES_SECONDS = 3600


def decide(facts: Facts) -> Action[Any]:
    action: Action[Any]
    try:
        _require_ledger(facts)
        _catch_up(facts)
        _drop_lapsed_watch(facts)
        match facts.goal:
            case Ship():
                action = ship(facts, facts.goal)
            case RollBack():
                action = roll_back(facts, facts.goal)
            case Adopt():
                action = adopt(facts, facts.goal)
    except Decided as decided:
        action = decided.action
    except RunnerError as error:
        action = actions.Refuse(error)
    return actions.Lock() if action.needs_lock and not facts.has_lock else action


def _require_ledger(facts: Facts) -> None:
    """Invariants 6 and 8: with no ledger, the runner still checks a move and goes back, and does no more."""
    error = facts.ledger_error
    if error is None or facts.ledger.pending or isinstance(facts.goal, RollBack):
        return
    roll_back_if_the_watch_failed(facts)
    if facts.has_done(actions.Switch):
        raise type(error)(f"live was switched to {facts.ledger.live}, but {error.cause}", error.remedy)
    if facts.goal == Ship() and not facts.results:
        if facts.stop:
            raise facts.stop
        need(facts, actions.Check())  # the checks report this error with all others
    raise error


def _catch_up(facts: Facts) -> None:
    """Invariant 4."""
    if facts.checkpoint and facts.ledger.is_behind(facts.checkpoint):
        lost = f"the ledger was lost or restored; to get its history back: {facts.command('rebuild-ledger')}"
        caught_up = facts.ledger.caught_up(facts.checkpoint, facts.now)
        note(facts, caught_up, warning="" if facts.ledger_error else lost)


def _drop_lapsed_watch(facts: Facts) -> None:
    """A fault that is found so much later says nothing of the switch, and must not undo it."""
    ledger = facts.ledger
    is_unattended = isinstance(facts.goal, Ship) and not (ledger.pending or facts.has_done(actions.Watch))
    if is_unattended and ledger.watch_ends and facts.now > ledger.watch_ends + _WATCH_LAPSES_SECONDS:
        warning = (
            f"the watch of {ledger.live} was never finished; to check it: {facts.command('verify', '--live')}"
        )
        note(facts, ledger.at_rest(), warning=warning)
