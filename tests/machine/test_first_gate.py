"""Invariant 12: when HOLD-1 waits although it is automatic."""

import pytest

from runner.machine import actions
from runner.machine.actions import Checked, Sealed
from runner.machine.asking import Decided
from runner.machine.concerns import Concerns
from runner.machine.facts import Facts, Settings, Ship, Terms
from runner.machine.gate import GateRules
from runner.machine.gating import pass_gates
from tests.machine.test_going_back import A_LIVE
from tests.machine.world import NOW, A, command

WRITES = {"public_writes": ("1 object",)}


@pytest.mark.parametrize(
    ("auto", "release", "waits"),
    [
        ({1, 2, 4}, WRITES, True),
        ({1, 2, 3}, WRITES, True),
        ({1, 2, 4}, {}, False),
        ({1, 2, 3, 4}, WRITES, False),
        ({1, 2, 3, 4}, {**WRITES, "step_gates": (5,)}, True),
        ({1, 2, 3, 4}, {**WRITES, "concerns": Concerns(needs_person=("a page is dropped",))}, True),
        ({1, 2, 3, 4}, {"concerns": Concerns(needs_person=("a page is dropped",))}, False),
        ({1, 2, 3, 4}, {"concerns": Concerns(needs_person_first=("a source map",))}, True),
    ],
)
def test_a_person_who_is_asked_at_all_is_asked_before_the_first_public_write(auto, release, waits):
    terms = Terms(GateRules(auto=frozenset(auto)))
    facts = Facts(Ship(), Settings("site"), command, NOW, "random", A_LIVE, None, {"": A}, terms)
    with pytest.raises(Decided) as decided:
        pass_gates(facts, Checked(Sealed("site", "B", A), **release))
    hold = decided.value.action
    assert isinstance(hold, actions.Hold) and (hold.gate, hold.needs_person) == (1, waits)
