"""A small model of everything round the machine: hosts, a target, a ledger, a clock and a reviewer.

A world is an immutable value. A runner observes it, asks the real `decide`, and performs the action on
the model. `Truth` is what really happened, which the machine never sees; invariants.py judges by it.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from runner.machine.actions import Sealed
from runner.machine.facts import Facts, Settings, Ship, Terms
from runner.machine.gate import GateRules
from runner.machine.ledger import Ledger
from runner.release.deployment import Deployment
from runner.system.errors import BadInput, SplitLive, Stopped, Transient, Unreachable
from tests.machine.scenarios import Scenario

DAY = 86_400
NOW = 10.0 * DAY
WINDOW = tuple(datetime.fromtimestamp(NOW + seconds, UTC) for seconds in (600, 1200))
OLD, THEIRS, DRAFT = Deployment("old"), Deployment("theirs"), Deployment("draft", "draft")
A, B, C, D = RELEASES = tuple(Deployment(name, name) for name in "ABCD")
BRINGS_BACK = {A: A, D: A}  # D is A with another edit on top


def command(*words):
    return f"<<{' '.join(words)}>>"


STOP = Stopped("stopped by STOP", "<<remove STOP>>")
TYPO = BadInput("release.toml has a typo", "<<correct release.toml>>")
DOWN, OUTAGE = Unreachable("the server is down"), Transient("the ledger's database is down")
SPLIT = SplitLive("the servers or domains differ", command("rollback", "--to", "ID"))


class Results(dict):
    def __hash__(self):
        return hash(frozenset(self))


class Truth(NamedTuple):
    has_been_live: frozenset
    order: tuple = (OLD,)  # in which they last went live, other than by going back
    swept: frozenset = frozenset()
    approvals: frozenset = frozenset()  # (gate, text, who, whether it has moved live)
    reverted: frozenset = frozenset()  # taken away, and not approved by a person since
    undone: frozenset = frozenset()  # rejected or taken back by a person, and not live since
    has_passed: frozenset = frozenset()
    has_failed: frozenset = frozenset()
    spreading: object = None  # what the first server of a fleet was switched to
    seen_broken: object = None  # what failed the last sweep of live
    has_stood_long: object = None  # what has been live, with no runner, for a month
    ledger_missed_something: bool = False
    target_has_failed: bool = False


class Runner(NamedTuple):
    goal: object
    checkpoint: object
    sources: frozenset  # all that they have been since it started
    has_read_ledger: bool
    results: Results = Results()
    unsaved: tuple = ()  # the ledger in memory, and the stored one that it stands in for
    waits_at: object = None
    wrote_unseen: bool = False  # it made a public write that no person had approved


class Host(NamedTuple):
    sources: Deployment = A
    built: Deployment | None = None  # what lies in the output folder
    seal: Sealed | None = None
    checkpoint: object = None
    gos: frozenset = frozenset()  # (gate, SHA-256, signer or None for a rejection)
    stop: bool = False
    start_failed: bool = False
    check_failed: bool = False
    runner: Runner | None = None
    said: str = ""  # the last command's remedy, or "done"


class World(NamedTuple):
    scenario: Scenario
    servers: tuple  # (name, deployment)
    hosts: tuple
    held: frozenset
    folder: Deployment | None  # what visitors get from a server that has no deployment
    window: tuple
    truth: Truth
    now: float = NOW
    ledger: Ledger = Ledger()
    backup: Ledger | None = None
    lock: int | None = None
    preview_lock: int | None = None
    signer: str = "first"
    written: frozenset = frozenset()  # (release, "object" or "step")
    # Faults that last.
    typo: bool = False
    disk_is_full: bool = False
    ledger_is_down: bool = False
    domains_differ: bool = False
    down: frozenset = frozenset()
    fails_on_live: frozenset = frozenset()
    damaged: frozenset = frozenset()
    epoch: int = 0  # keeps IDs that the real runner draws at random from repeating

    def with_host(self, index, **changes):
        hosts = list(self.hosts)
        hosts[index] = hosts[index]._replace(**changes)
        return self._replace(hosts=tuple(hosts))

    def with_runner(self, index, **changes):
        return self.with_host(index, runner=self.hosts[index].runner._replace(**changes))

    def with_truth(self, **changes):
        return self._replace(truth=self.truth._replace(**changes))

    def serving(self, names, deployment):
        servers = tuple((name, deployment if name in names else at) for name, at in self.servers)
        return self._replace(servers=servers)

    def inputs(self, index):
        """What a seal would take."""
        host = self.hosts[index]
        return host.built if self.scenario.takes == "build" else host.sources

    @property
    def rules(self):
        return GateRules({self.signer: f"key of {self.signer}"}, auto=self.scenario.auto)

    @property
    def live(self):
        if len(self.down) == len(self.servers):
            raise DOWN
        places = {at for name, at in self.servers if at and name not in self.down}
        if len(places) > 1 or self.domains_differ:
            raise SPLIT
        return next(iter(places), None)


def first_world(scenario):
    live = OLD if scenario.serves == "deployment" else None
    held = frozenset(filter(None, [live]))
    return World(
        scenario,
        servers=tuple((name, live) for name in scenario.servers),
        hosts=(Host(),) * len(scenario.commands.split(";")),
        held=held,
        folder=OLD if scenario.serves == "folder" else None,
        window=WINDOW if scenario.has_window else (),
        truth=Truth(held),
    )


def start(world, index, goal):
    """A rollback ends the runner on its own host first."""
    world = end(world, index, "") if world.hosts[index].runner else world
    host = world.hosts[index]
    runner = Runner(goal, host.checkpoint, frozenset({host.sources}), not world.ledger_is_down)
    return world.with_host(
        index, runner=runner, said="", start_failed=host.start_failed or isinstance(goal, Ship)
    )


def end(world, index, said):
    free = {name: None for name in ("lock", "preview_lock") if getattr(world, name) == index}
    return world._replace(**free).with_host(index, runner=None, said=said)


def observe(world, index):
    host, scenario = world.hosts[index], world.scenario
    runner = host.runner
    ledger = world.ledger if runner.has_read_ledger else Ledger()
    if runner.unsaved and runner.unsaved[1] == world.ledger:
        ledger = runner.unsaved[0]
    return Facts(
        goal=runner.goal,
        settings=Settings("site", scenario.countdown, scenario.watch),
        command=command,
        now=world.now,
        random=f"{world.epoch}.{ledger.serial}",
        ledger=ledger,
        checkpoint=runner.checkpoint,
        servers={
            name: DOWN if name in world.down else SPLIT if world.domains_differ else at
            for name, at in world.servers
        },
        terms=TYPO if world.typo else Terms(world.rules, *world.window),
        ledger_error=OUTAGE if world.ledger_is_down else None,
        last_start_failed=host.start_failed,
        has_lock=world.lock == index,
        stop=STOP if host.stop and isinstance(runner.goal, Ship) else None,
        has_go_4=any(gate == 4 and signer for gate, _, signer in host.gos),
        results=runner.results,
    )
