"""What `decide` does in the corners of a rollback, a watch and a ledger that cannot be read."""

from dataclasses import replace

import pytest

from runner.machine import actions
from runner.machine.actions import Choice, Sealed, Verdict
from runner.machine.decide import decide
from runner.machine.facts import PREVIOUS, Facts, RollBack, Settings, Ship, Terms
from runner.machine.gate import GateRules
from runner.machine.ledger import Ledger, Move
from runner.system.errors import Transient, Unreachable
from tests.machine.test_rollback import moved
from tests.machine.world import NOW, OLD, A, B, command

TO_B = Move("switch", A, B, id="to B")
A_LIVE = moved(Ledger().with_live(OLD, None), Move("switch", OLD, A, id="to A"))
B_LIVE = moved(A_LIVE, TO_B)
B_ROLLED_BACK = moved(B_LIVE, Move("rollback", B, A, id="back"))
OUTAGE = Transient("the database is down")


def decided(goal, ledger, servers, results=(), **more):
    known = {
        actions.ReadSeal(): Sealed("site", "B", A),
        actions.FindDamage(B): False,
        actions.ListChoices(): tuple(map(Choice, (B, A, OLD))),
    }
    servers = servers if isinstance(servers, dict) else {"": servers}
    facts = Facts(goal, Settings("site"), command, NOW, "random", ledger, None, servers, Terms(GateRules()))
    return decide(replace(facts, has_lock=True, results={**known, **dict(results)}, **more))


def test_after_a_start_that_moved_nothing_only_a_rollback_that_names_its_goal_moves_live():
    stays = decided(RollBack(), B_LIVE, B, last_start_failed=True)
    assert "nothing was changed" in stays.message and "<<rollback --to previous>>" in stays.message
    assert decided(RollBack(PREVIOUS), B_LIVE, B, last_start_failed=True).ledger.pending.to == A
    assert decided(RollBack(), B_LIVE, B).ledger.pending.to == A


@pytest.mark.parametrize(
    "ledger",
    [A_LIVE.begun(TO_B, 1).arrived_at([""], 1), A_LIVE.moved_by_hand(B, 1)],
    ids=["pending", "unasked"],
)
def test_a_release_that_is_live_unchecked_goes_back_after_a_failed_start(ledger):
    assert decided(RollBack(), ledger, B, last_start_failed=True).ledger.pending.to == A


@pytest.mark.parametrize("ledger", [B_LIVE, B_ROLLED_BACK], ids=["one went back", "one stayed behind"])
@pytest.mark.parametrize("servers", [{"web1": A, "web2": B}, {"web1": B, "web2": A}])
def test_previous_never_spreads_the_later_release_over_servers_that_differ(ledger, servers):
    assert decided(RollBack(PREVIOUS), ledger, servers).ledger.pending.to == A


@pytest.mark.parametrize("wanted", [None, PREVIOUS, "A"])
def test_a_rollback_to_what_is_live_takes_along_the_server_that_missed_it(wanted):
    ledger, goal = replace(B_ROLLED_BACK, out_of_sync=("web2",)), RollBack(wanted)
    switch = decided(goal, ledger, {"web1": A, "web2": B})
    assert (switch.move.to, switch.servers) == (A, ("web2",))
    mended = decided(goal, ledger, {"web1": A, "web2": A}, {switch: ()}).ledger
    assert decided(goal, mended, {"web1": A, "web2": A}, {switch: ()}).message == "every server has A now"
    assert "still down" in decided(goal, ledger, {"web1": A, "web2": Unreachable("down")}).error.cause


def test_with_no_ledger_a_switch_is_checked_and_taken_back_but_not_begun():
    begun = A_LIVE.begun(TO_B, 1)
    assert decided(Ship(), begun, A, {actions.FindRevert(B, 1): False}, ledger_error=OUTAGE).error is OUTAGE
    arrived, done = begun.arrived_at([""], 1), {actions.Switch(TO_B, ("",)): ()}
    assert decided(Ship(), arrived, B, done, ledger_error=OUTAGE) == actions.SweepLive(TO_B)
    back = decided(
        Ship(), arrived, B, {**done, actions.SweepLive(TO_B): Verdict("failed")}, ledger_error=OUTAGE
    )
    assert back.may_fail and back.ledger.pending.to == A
    assert "live was switched to B" in decided(Ship(), B_LIVE, B, done, ledger_error=OUTAGE).error.cause


@pytest.mark.parametrize("wanted", [None, PREVIOUS])
def test_with_no_ledger_a_rollback_goes_to_the_base_of_the_seal(wanted):
    guessed = Ledger().caught_up(B_LIVE.checkpoint(), 1)
    assert decided(RollBack(wanted), guessed, B, ledger_error=OUTAGE).ledger.pending.to == A


def test_a_watch_is_taken_up_soon_after_its_end_and_dropped_a_month_later():
    watched = replace(B_LIVE, watch_ends=NOW)
    assert isinstance(decided(Ship(), watched, B, now=NOW + 600), actions.Watch)
    dropped = decided(Ship(), watched, B, now=NOW + 30 * 86400)
    assert dropped.ledger.watch_ends is None and "verify --live" in dropped.warning
