"""Hosts that share nothing but S3, PostgreSQL and the target.

The targets keep their ledgers and locks in different places: nginx in its root, and Vercel in PostgreSQL.
"""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.run.crash.starts import Crash, Plot
from tests.run.crash.world import BASE, RECORD_WRITTEN, World

SWITCHED = "run nginx reload|POST .*/promote/"
SWITCH_NOTED = ["state/site/HOLD-4", RECORD_WRITTEN.pattern]
# Each is the first effect that matches the last pattern, after one that matches the pattern before it.
PLACES = {
    "in the upload": ["PUT .*/1.txt"],
    "in the deploy": ["rename www/trees|CLI POST /v2/files"],
    "at HOLD-4": ["state/site/HOLD-4"],
    "before the switch": [*SWITCH_NOTED, "GET|run"],
    "in the switch": [*SWITCH_NOTED, SWITCHED],
    "in the sweep of live": [*SWITCH_NOTED, "GET live/1.css"],
    "in its own rollback": [*SWITCH_NOTED, "GET live/1.css", RECORD_WRITTEN.pattern, "GET|run"],
}
IN_THE_CUTOVER = ["before the switch", "in the switch", "in the sweep of live"]


def at(place):
    waiting = list(PLACES[place])

    def is_chosen(effect):
        return bool(waiting and re.search(waiting[0], effect.label) and waiting.pop(0) and not waiting)

    return is_chosen


class Meanwhile(Plot):
    """Holds the runner still just after an effect, while something else happens."""

    def __init__(self, place, act):
        self.is_chosen, self.act, self.result = at(place), act, None

    def after(self, start, effect):
        if self.is_chosen(effect):
            self.result = self.act()


def pytest_generate_tests(metafunc):
    """Each case names a target. With --soak it runs on both."""
    if hasattr(metafunc.function, "cases"):
        names, cases = metafunc.function.cases
        if metafunc.config.getoption("--soak"):
            cases = sorted({(target, *rest) for target in ("nginx", "vercel") for _, *rest in cases})
        metafunc.parametrize(f"target, {names}", cases)


def on_targets(names, *cases):
    def with_cases(test):
        test.cases = names, cases
        return test

    return with_cases


@pytest.fixture
def world(services, target):
    with World(services, target, postgresql=True) as world:
        yield world


@pytest.fixture
def vercel_world(services):
    with World(services, "vercel") as world:
        yield world


def lose_host(world, place):
    assert world.command("run", plot=Crash(at(place), "after")).code is None
    replace_host(world)


def replace_host(world):
    shutil.rmtree(world.host.folder)
    world.host = world.add_host(f"host-{len(world.starts)}")


def target_writes(start):
    writes = re.compile(r"\w+ www/|run nginx reload|run vercel deploy|POST |COMMIT postgresql \w")
    # The ledger lists new media before they are uploaded, which needs no lock.
    return [one for one in start.effects if writes.match(one.label) and "draft-objects" not in one.label]


@on_targets(
    "place",
    ("nginx", "in the upload"),
    ("nginx", "in the deploy"),
    ("vercel", "in the deploy"),
    ("vercel", "at HOLD-4"),
    ("nginx", "before the switch"),
    ("vercel", "in the switch"),
)
def test_a_second_host_finishes_the_release_and_a_third_rolls_it_back(world, place):
    lose_host(world, place)
    second = world.command("run", expect=0)
    world.check_at_rest("1")
    assert second.gates == ([] if place in IN_THE_CUTOVER else [1, 2, 3, 4])

    replace_host(world)
    world.command("rollback", expect=0)
    world.check_at_rest(BASE)
    assert target_writes(world.command("rollback", expect=0)) == []


@on_targets("place", ("nginx", "in the switch"), ("vercel", "in the sweep of live"))
def test_a_second_host_rolls_back_an_unfinished_switch(world, place):
    lose_host(world, place)
    world.command("rollback", expect=0)
    world.check_at_rest(BASE)
    assert not world.is_moving()


@on_targets("place", ("nginx", "in the sweep of live"), ("vercel", "in its own rollback"))
def test_a_second_host_takes_back_a_release_that_fails_on_live(world, place):
    world.trap("1").touch()
    lose_host(world, place)
    assert world.command("run", expect=8).gates == []
    world.check_at_rest(BASE)


@on_targets("edition, name", ("nginx", "1", "site"), ("vercel", "2", "other"))
def test_while_one_runner_is_past_its_deploy_no_other_touches_the_target(world, edition, name):
    other = world.add_host("second", edition, name=name)

    class Intruded(Plot):
        def __init__(self):
            self.places = [at(place) for place in ("at HOLD-4", *IN_THE_CUTOVER)]

        def after(self, start, effect):
            if any([is_chosen(effect) for is_chosen in self.places]):  # noqa: C419
                for verb in ("run", "rollback")[: 1 + world.is_moving()]:
                    refused = world.command(verb, host=other, expect=3)
                    assert "another runner" in refused.output and target_writes(refused) == []

    world.command("run", plot=Intruded(), expect=0)
    assert len([start for start in world.starts if start.host is other]) == 7
    world.command("seal", host=other, expect=0)
    world.command("run", host=other, expect=0)
    world.check_at_rest(edition)


@on_targets("place", ("nginx", "at HOLD-4"), ("vercel", "in the switch"))
def test_a_runner_that_passed_its_checks_earlier_is_refused_at_its_deploy(world, place):
    other = world.add_host("second", "2", name="other")
    is_waiting, may_go = threading.Event(), threading.Event()

    class Slow(Plot):
        def at_gate(self, start, number, sha256):
            if number == 2:
                is_waiting.set()
                assert may_go.wait(300)
            super().at_gate(start, number, sha256)

    with ThreadPoolExecutor(1) as thread:
        slow = thread.submit(world.command, "run", host=other, plot=Slow())
        try:
            assert is_waiting.wait(300)
            plot = Meanwhile(place, lambda: may_go.set() or slow.result())
            world.command("run", plot=plot, expect=0)
        finally:
            may_go.set()
    assert plot.result.code == 3 and "another runner" in plot.result.output
    assert target_writes(plot.result) == []
    world.check_at_rest("1")


@pytest.mark.parametrize("target", ["nginx", "vercel"])
def test_a_release_that_was_overtaken_does_not_go_over_the_winner(world):
    other = world.add_host("second", "2", name="other")
    plot = Meanwhile("in the upload", lambda: world.command("run", host=other, expect=0))
    assert target_writes(world.command("run", plot=plot, expect=4)) == []
    world.check_at_rest("2")


def test_a_runner_that_lost_its_lock_in_the_cutover_undoes_nobody_elses_release(vercel_world):
    world, other = vercel_world, vercel_world.add_host("second", "2", name="other")

    def overtake():
        world.sql(
            """SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()"""
        )
        world.command("run", host=other, expect=0)

    world.command("run", plot=Meanwhile("in the sweep of live", overtake), expect=4)
    world.check_at_rest("2")


def test_a_deployment_that_vercel_lists_late_is_not_made_twice(vercel_world):
    world = vercel_world
    world.target.quirks.listing_lag = 10**6

    class ListsItOnceAwaited(Plot):
        def on_output(self, start, text):
            if "may have made a deployment" in text:
                for deployment in world.target.project.deployments.values():
                    deployment.listed_at = 0

    created = Crash(lambda effect: effect[1:] == ("CLI POST /v13/deployments", 2), "after")
    assert world.command("run", plot=created).code is None
    world.target.quirks.listing_lag = 0
    replace_host(world)
    world.command("run", plot=ListsItOnceAwaited(), expect=0)
    assert len(world.target.deployments_of(world.releases["1"])) == 1
