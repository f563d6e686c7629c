"""Random histories of one site. world.py holds the invariants, and safeguards.py shows that they bite."""

import re
import secrets
from contextlib import closing, suppress

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.run.crash.safeguards import SEED
from tests.run.crash.starts import MOMENTS, Crash, Killed, Plot
from tests.run.crash.targets import TARGETS
from tests.run.crash.world import World

QUICK_HISTORIES, SOAK_HISTORIES, STEPS = 2, 100, 9

# A place in a start is some effects after a landmark, so that the short and risky stretches get their share.
LANDMARKS = (
    "www/live$|/promote/|/rollback/|host.sh switch|POST .*/deployments$",
    "records/site|COMMIT \\w+ site|PUT s3/ledger/site$",
    "www/releases|(vercel|host.sh) deploy|assets/upload",
    "PUT ",
    "/HOLD-",
    "",
)
places = st.tuples(st.sampled_from(LANDMARKS), st.sampled_from([3, 0, 1, 2, 5, 8, 13, 21, 34]))
gates = st.sampled_from([4, 3, 2, 1])


def at(place):
    landmark, left = place
    is_past = False

    def is_chosen(effect):
        nonlocal is_past, left
        is_past = is_past or bool(re.search(landmark, effect.label))
        left -= is_past
        return is_past and left == -1

    return is_chosen


class AtEffect(Plot):
    def __init__(self, is_chosen, act):
        self.is_chosen, self.act = is_chosen, act

    def before(self, start, effect):
        if self.is_chosen(effect):
            self.act(start)


class AtGate(Plot):
    """Acts while the runner waits at the first gate from that number on, and then approves."""

    def __init__(self, number, act):
        self.number, self.act, self.has_acted = number, act, False

    def at_gate(self, start, number, sha256):
        if number >= self.number and not self.has_acted:
            self.has_acted = True
            self.act()
        super().at_gate(start, number, sha256)


class StaleGo(Plot):
    """Answers that gate with the hash of other evidence, and ends the runner once it has said so."""

    def __init__(self, number):
        self.number, self.is_written = number, False

    def at_gate(self, start, number, sha256):
        if number < self.number:
            return super().at_gate(start, number, sha256)
        self.is_written = True
        earlier = [start.host.sha256(other) for other in range(1, number)]
        return start.host.go(number, [64 * "0", *earlier][-1])

    def on_output(self, start, text):
        if "does not open the gate" in text:
            raise Killed
        assert not (self.is_written and "approved by" in text), "a stale GO opened the gate"


class Site(RuleBasedStateMachine):
    def __init__(self, services, target):
        super().__init__()
        self.world = World(services, target).__enter__()
        self.host, self.stop_file = self.world.host, self.world.host.state / "STOP"
        self.taken = set()  # editions whose key or row somebody else holds

    def teardown(self):
        self.world.__exit__(None, None, None)

    def command(self, verb, plot=None):
        try:
            start = self.world.command(verb, plot=plot)
        except AssertionError as error:
            error.add_note(self.world.story())
            raise
        if verb == "run" and start.code == 0 and not isinstance(plot, AtGate):
            self.world.check_at_rest(self.host.edition)
        return start

    def finish(self):
        """What the manual says: start again; and if the inputs or live have changed, seal first."""
        start = self.command("run")
        if start.code == 8:  # that may have been an earlier release's rollback
            start = self.command("run")
        if start.code in (3, 4) and re.search("inputs differ|sealed over|live is now", start.output):
            self.command("seal")
            start = self.command("run")
        edition = self.host.edition
        expected = (4, 0) if edition in self.taken else (8,) if self.world.trap(edition).exists() else (0,)
        assert start.code in expected, f"the restart did not finish\n{self.world.story()}"

    # Other people.

    def meddle(self, gate, act):
        """At that gate, or else between two starts."""
        if gate is None:
            act()
        else:
            self.have_work()
            self.command("run", AtGate(gate, act))

    def delete_object(self):
        if self.world.live != self.host.edition and not self.world.is_moving():
            self.world.delete_object(self.host.edition)

    def take_key(self):
        if self.world.stored(self.host.edition) is None:
            self.world.put_object(self.host.edition, b"somebody else's")
            self.taken.add(self.host.edition)

    def take_row(self):
        source, rows = f"/old-{self.host.edition}", self.world.rows()
        if rows and source not in rows:
            self.world.sql(f"INSERT INTO mappings VALUES ('{source}', '/theirs', 308)")
            self.world.their_rows[source] = "/theirs"
            self.taken.add(self.host.edition)

    # The rules.

    @initialize(fails_on_live=st.booleans())
    def first_edition(self, fails_on_live):
        if fails_on_live:
            self.world.trap("1").touch()

    def next_edition(self, fails_on_live=False):
        self.world.edit(self.host, str(int(self.host.edition) + 1))
        if fails_on_live:
            self.world.trap(self.host.edition).touch()

    def have_work(self):
        if self.host.edition in (self.world.live, *self.taken) and not self.world.is_moving():
            self.next_edition()
            self.command("seal")

    @rule(place=places, moment=st.sampled_from(MOMENTS), restarts=st.booleans())
    def kill(self, place, moment, restarts):
        self.have_work()
        self.command("run", Crash(at(place), moment))
        if restarts:
            self.finish()

    @rule(verb=st.sampled_from(["run", "rollback", "seal"]), place=places)
    def fill_the_disk(self, verb, place):
        if verb == "run":
            self.have_work()
        self.command(verb, AtEffect(at(place), lambda start: setattr(start, "disk_is_full", True)))

    @rule(where=gates | places)
    def stop(self, where):
        self.have_work()
        if isinstance(where, int):
            plot = AtGate(where, self.stop_file.touch)
            start = self.command("run", plot)
            assert start.code == 5 or not plot.has_acted, "STOP at a gate did not end the run"
        else:
            self.host.state.mkdir(parents=True, exist_ok=True)
            self.command("run", AtEffect(at(where), lambda start: self.stop_file.touch()))
        with suppress(FileNotFoundError):
            self.stop_file.unlink()

    @rule(number=gates)
    def stale_go(self, number):
        self.have_work()
        self.command("run", StaleGo(number))

    @rule(number=gates | st.none())
    def change_live(self, number):
        self.meddle(number, self.world.publish_by_hand)

    @rule(number=gates | st.none(), how=st.sampled_from(["delete_object", "take_key", "take_row"]))
    def change_a_store(self, number, how):
        self.meddle(number, getattr(self, how))

    @rule()
    def take_the_key_under_the_runner(self):
        self.next_edition()
        self.command("seal")
        key = f"/{self.host.edition}.txt"
        self.command(
            "run", AtEffect(lambda e: e.kind == "request" and key in e.label, lambda _: self.take_key())
        )

    @rule(fails_on_live=st.booleans(), reseals=st.booleans())
    def edit(self, fails_on_live, reseals):
        self.next_edition(fails_on_live)
        if reseals:
            self.command("seal")

    @rule()
    def reseal(self):
        self.command("seal")

    @rule(crash=st.none() | st.tuples(places, st.sampled_from(MOMENTS)), restarts=st.booleans())
    def roll_back(self, crash, restarts):
        if self.world.live not in self.world.releases and not self.world.is_moving():
            self.finish()
        self.command("rollback", crash and Crash(at(crash[0]), crash[1]))
        if restarts:
            self.finish()

    @rule()
    def restart(self):
        self.finish()


@pytest.mark.parametrize("target", ["nginx", "vercel", "command"])
def test_a_history_with_every_rule_breaks_no_invariant(services, target):
    """A few random histories would repeat some rules and miss others."""
    switch, note, deploy, upload, *_ = LANDMARKS
    site = Site(services, target)
    with closing(site.world):
        site.first_edition(fails_on_live=False)
        site.stale_go(1)
        site.fill_the_disk("run", (upload, 1))
        site.change_a_store(2, "delete_object")
        site.roll_back(((note, 1), "lost"), restarts=False)
        site.edit(fails_on_live=True, reseals=False)
        site.reseal()
        site.kill((deploy, 0), "after", restarts=False)
        site.stop(3)
        site.restart()
        site.change_live(4)
        site.take_the_key_under_the_runner()
        site.edit(fails_on_live=False, reseals=True)
        site.stop((switch, 0))
        site.restart()
        # Each event has struck: a kill, the full disk, STOP, a conflict and a failure on live.
        assert {start.code for start in site.world.starts} == {None, 0, 3, 4, 5, 8}


def pytest_generate_tests(metafunc):
    if metafunc.function is test_no_history_breaks_an_invariant:
        metafunc.parametrize("target", TARGETS if metafunc.config.getoption("--soak") else ["cloudflare"])


def test_no_history_breaks_an_invariant(request, services, soak, target):
    number = int(request.config.getoption("--hypothesis-seed") or (secrets.randbits(32) if soak else SEED))
    print(f"To replay: pytest '{request.node.nodeid}' --hypothesis-seed {number}{' --soak' * soak}")
    # No shrinking: a history takes seconds, and is short already.
    options = settings(
        database=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        max_examples=SOAK_HISTORIES if soak else QUICK_HISTORIES,
        stateful_step_count=STEPS,
    )
    run_state_machine_as_test(seed(number)(lambda: Site(services, target)), settings=options)
