import json

import pytest

from runner.machine.actions import Choice, Done, Sealed
from runner.machine.gate import Approval
from runner.machine.ledger import Ledger, Move
from runner.machine.rollback import Situation, choose
from runner.release.deployment import Deployment
from runner.stores.ledger_formats import LEDGER
from runner.system.errors import Refused

OLD, NEW, OTHER = Deployment("old"), Deployment("d-new", "new"), Deployment("d-other", "other")
SEAL = Sealed("site", "new", OLD)
SWITCH, BACK = Move("switch", OLD, NEW), Move("rollback", NEW, OLD)


def moved(ledger, move):
    return ledger.begun(move, 1).arrived_at([""], 1).passed(move.to, 1).settled()


FRESH = Ledger()
SWITCHING = FRESH.with_live(OLD, None).begun(SWITCH, 1)
SWITCHED = moved(FRESH.with_live(OLD, None), SWITCH)
RETURNING = SWITCHED.begun(BACK, 1)
RETURNED = moved(SWITCHED, BACK)
ON_TOP = moved(SWITCHED, Move("switch", NEW, OTHER))
AFTER_A_SETBACK = moved(RETURNED, Move("switch", OLD, OTHER))
OVER_A_FAILURE = moved(SWITCHED.failed(NEW, "a page is missing", 1), Move("switch", NEW, OTHER))


def chosen(ledger, seal, live, wanted):
    choices = tuple(map(Choice, [OTHER, NEW, OLD]))
    return choose(Situation(ledger, seal, live, choices, lambda *words: " ".join(words)), wanted)


@pytest.mark.parametrize(
    ("ledger", "seal", "live", "wanted", "expected"),
    [
        (SWITCHED, SEAL, NEW, None, OLD),
        (SWITCHED, None, NEW, None, OLD),
        (FRESH, SEAL, NEW, None, OLD),
        (SWITCHING, SEAL, OLD, None, OLD),
        (RETURNING, None, OLD, None, OLD),
        (FRESH, SEAL, OLD, None, Done),
        (RETURNED, SEAL, OLD, None, Done),
        (RETURNED, None, OLD, None, Done),
        (SWITCHED, SEAL, NEW, "other", OTHER),
        (SWITCHED, SEAL, OTHER, "d-other", Done),
        (SWITCHED, SEAL, OTHER, None, Refused),
        (SWITCHED, None, OTHER, None, Refused),
        (SWITCHED, SEAL, NEW, "nonesuch", Refused),
        (FRESH, None, NEW, None, Refused),
        (SWITCHED, None, NEW, "previous", OLD),
        (ON_TOP, SEAL, OTHER, "previous", NEW),
        (AFTER_A_SETBACK, None, OTHER, "previous", OLD),
        (OVER_A_FAILURE, None, OTHER, "previous", OLD),
        (RETURNED, SEAL, OLD, "previous", Done),
        (FRESH, None, NEW, "previous", Refused),
    ],
)
def test_where_a_rollback_goes(ledger, seal, live, wanted, expected):
    if expected is Refused:
        with pytest.raises(Refused, match="--to d-other --with-approval" if ledger is FRESH else "--to old"):
            chosen(ledger, seal, live, wanted)
    elif expected is Done:
        assert "so nothing was changed" in chosen(ledger, seal, live, wanted).message
    else:
        assert chosen(ledger, seal, live, wanted) == expected


def test_a_release_stands_only_between_its_passed_sweep_and_its_rollback():
    failed = SWITCHING.arrived_at([""], 1).failed(NEW, "why", 1)
    stages = [SWITCHING, failed, SWITCHED, SWITCHED.ended("new", "rejected", 1), RETURNED]
    assert ["new" in ledger.standing() for ledger in stages] == [False, False, True, True, False]


def test_a_switch_counts_from_its_arrival_and_a_rollback_from_its_start():
    assert (SWITCHING.switches, RETURNED.switches, RETURNING.rollbacks, RETURNED.rollbacks) == (0, 1, 1, 1)
    assert RETURNED.setbacks("new") == ("rolled_back",)


def test_a_ledger_is_the_same_after_it_was_stored():
    move = Move("switch", OTHER, NEW, approvals=(Approval("telegram", ["a"], "", {"b": "key"}, [7]),))
    ledger = ON_TOP.begun(move, 2.5).arrived_at(["web1"], 3).stamped("change", keeps_approvals=False)
    assert LEDGER.from_bytes(LEDGER.to_bytes(ledger), "the ledger") == ledger


def test_an_unfinished_automatic_rollback_of_version_1_is_a_broken_site():
    ends = {"source": vars(NEW), "to": vars(OLD)}
    document = {
        "format": 1,
        "change": "c",
        "endings": {"other": ["live"], "draft": ["rejected"]},
        "last": None,
        "pending": {"kind": "rollback", "failure": "it failed", **ends},
        "rejected_pages": {"a.html": "0"},
        "rollbacks": 1,
        "switches": 3,
    }
    ledger = LEDGER.from_bytes(json.dumps(document).encode(), "the ledger")
    assert (ledger.broken, ledger.pending.to, ledger.live, ledger.switches) == ("it failed", OLD, NEW, 3)
    assert ledger.has_been_live(OTHER) and not ledger.has_been_live(Deployment("d", "draft"))
