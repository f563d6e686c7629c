"""How a decision asks for a result, an approval or a change to the ledger. Each may end the decision."""

from typing import Any, NoReturn, TypeVar, cast

from runner.machine import actions
from runner.machine.actions import Action, Hold, Outcome
from runner.machine.facts import Facts, RollBack, Terms
from runner.machine.gate import Approval, Rejection, counts
from runner.machine.ledger import Ledger
from runner.system.errors import (
    RunnerError,
)

R = TypeVar("R")


class Decided(Exception):
    def __init__(self, action: Action[Any]) -> None:
        self.action = action


def need(facts: Facts, action: Action[R]) -> R:
    if action not in facts.results:
        raise Decided(action)
    return cast("R", facts.results[action])


def note(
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
    raise Decided(actions.Note(stamped, outcomes, voids_gate, warning, may_fail=is_going_back, then=then))


def readable_terms(facts: Facts) -> Terms:
    """While the rules cannot be read, no gate opens."""
    if isinstance(facts.terms, RunnerError):
        raise Decided(actions.AwaitSettings(facts.terms))
    return facts.terms


def approval_of(facts: Facts, hold: Hold) -> Approval:
    """An approval of exactly that text, which counts under the rules of this moment."""
    rules, answer = readable_terms(facts).rules, facts.result(hold)
    given = answer.given if answer else None
    if isinstance(given, Approval) and counts(given, hold.gate, rules, needs_person=hold.needs_person):
        return given
    raise Decided(hold)


def find_rejection(facts: Facts) -> tuple[Hold, Rejection] | None:
    for action, answer in facts.results.items():
        hold = action.hold if isinstance(action, actions.CountDown) else action
        if isinstance(hold, Hold) and isinstance(answer.given, Rejection):
            return hold, answer.given
    return None
