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

How to read it: the functions run from the top for every decision. `need(facts, action)` gives that action's
result if there is one, and otherwise makes the action the decision. `note` always makes a decision. So
whatever stands above a line holds when that line is reached, on the facts of this moment.

tests/machine explores every state that this package can reach, and checks the list above in each.
"""

from typing import Any

from runner.machine import actions
from runner.machine.actions import Action
from runner.machine.asking import Decided, note
from runner.machine.facts import Adopt, Facts, RollBack, Ship
from runner.machine.going_back import adopt, roll_back
from runner.machine.shipping import ship
from runner.system.errors import (
    RunnerError,
)


def decide(facts: Facts) -> Action[Any]:
    action: Action[Any]
    try:
        if facts.witness and facts.ledger.is_behind(facts.witness):  # invariant 4
            warning = (
                f"the ledger was lost or restored; to get its history back: {facts.command('rebuild-ledger')}"
            )
            note(facts, facts.ledger.caught_up(facts.witness, facts.now), warning=warning)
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
