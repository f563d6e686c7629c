"""Visits every state that a scenario can reach, nearest first, so that a failure's trace is a shortest one.

`python -m tests.machine.explore [SCENARIO...]` prints the number of states, or the trace.
"""

import re
import sys
from collections import deque
from pathlib import Path
from typing import NamedTuple

from runner.machine import actions
from runner.machine.facts import Adopt, RollBack, Settings, Ship
from runner.machine.ledger import Ledger
from runner.system.errors import RunnerError
from tests.machine import world as model
from tests.machine.invariants import Broken, require
from tests.machine.world import OLD, RELEASES, A, B, C, Host, World

DAILY, UNATTENDED = frozenset({1, 2, 4}), frozenset({1, 2, 3, 4})
FLEET = ("web1", "web2", "web3")
_MOST_REMEDIES, _MOST_STEPS = 8, 150


class Scenario(NamedTuple):
    """Each host gives its commands in order, and up to `most` faults strike, all at any moment."""

    commands: tuple
    faults: tuple
    most: int
    auto: frozenset = frozenset({1, 2})
    settings: Settings = Settings("site")
    servers: tuple = ("",)
    keeps: int = 2


def _one_host(commands, *details, **more):
    return Scenario((tuple(commands.split(", ")),), *details, **more)


SCENARIOS = {
    "kills": _one_host("run A, run B, rollback", ("kill", "lost reply", "refusal", "failing sweep"), 2),
    "drafts": _one_host(
        "run A, seal B, rollback --to A, run B", ("kill", "lost ledger", "rejection"), 2, DAILY
    ),
    "ledger": _one_host("run A, rollback", ("lost ledger", "restored ledger", "kill"), 2, DAILY),
    "restored in a rollback": _one_host("run A, rollback", ("restored ledger", "kill"), 3, DAILY),
    "signed ledger": _one_host("run A, rollback, run A", ("lost ledger", "restored ledger", "lost state"), 1),
    "restored twice": _one_host("run A, rollback, run A, rollback", ("restored ledger",), 2),
    "lost host": _one_host("run A, rollback, run A", ("lost ledger", "lost state"), 2, UNATTENDED),
    "rules": _one_host(
        "run A, run A",
        ("new signer", "typo", "kill", "stop", "damaged base"),
        2,
        settings=Settings("site", 1),
    ),
    "by hand": _one_host("run A, run A", ("revert", "kill", "lost reply", "failing sweep"), 3, UNATTENDED),
    "full disk": _one_host(
        "run A, rollback --to previous", ("full disk", "failing sweep", "refusal", "kill"), 3, DAILY
    ),
    "three releases": _one_host(
        "adopt, run A, run B, run C, rollback --to previous, run A, adopt",
        ("failing sweep", "refusal"),
        2,
        DAILY,
    ),
    "two runners": Scenario(
        (("run A",), ("run B", "rollback --to previous")), ("kill", "failing sweep"), 1, DAILY
    ),
    "overtaken": Scenario((("run A", "run A"), ("run B", "rollback --to old")), (), 0, DAILY, keeps=3),
    "watch": Scenario(
        (("run A",), ("rollback --to previous",)),
        ("kill", "failing sweep"),
        2,
        UNATTENDED,
        Settings("site", watch=60),
    ),
    "fleet": _one_host(
        "run A, rollback",
        ("kill", "server down", "failing sweep", "revert", "empty server", "refusal"),
        2,
        UNATTENDED,
        Settings("site", watch=60),
        FLEET,
    ),
    "fleet in a watch": _one_host(
        "run A",
        ("failing sweep", "empty server", "refusal"),
        3,
        UNATTENDED,
        Settings("site", watch=60),
        FLEET,
    ),
}


class State(NamedTuple):
    world: World
    given: tuple  # how many of its commands each host has given
    faults_left: int


def explore(scenario):
    """The number of states. Raises Broken, with the trace."""
    world = World(
        scenario.settings,
        scenario.auto,
        tuple((name, OLD) for name in scenario.servers),
        (Host(),) * len(scenario.commands),
        scenario.keeps,
    )
    first = State(world, (0,) * len(scenario.commands), scenario.most)
    came_from, queue, recovered = {first: None}, deque([first]), set()
    while queue:
        state, labels = queue.popleft(), []
        try:
            if not any(host.runner for host in state.world.hosts):
                recover(state.world, labels, recovered)
            for label, successor in _successors(scenario, state):
                labels[:] = [label]
                if (following := successor()) not in came_from:
                    came_from[following] = state, label
                    queue.append(following)
        except Broken as error:
            while came_from[state]:
                state, label = came_from[state]
                labels.insert(0, label)
            raise Broken("\n  ".join([f"{error}, after:", *map(_spelled, labels)])) from None
    return len(came_from)


def _spelled(label):
    if isinstance(label, str):
        return label
    index, action, fault = label
    if isinstance(action, actions.Note):
        pending, entries = action.ledger.pending, action.ledger.entries
        detail = " ".join(f"{entry.key}:{entry.state}" for entry in entries) + (
            f", {pending.kind} pending" if pending else ""
        )
    else:
        move = getattr(action, "move", None)
        detail = (
            f"{move.kind} to {move.to.id}" if move else getattr(action, "gate", getattr(action, "error", ""))
        )
    return f"host {index}: {type(action).__name__} {detail}{f' ({fault})' if fault else ''}"


def _successors(scenario, state):
    """Each is a label and a function, so that the label is known if the function raises."""
    world, given, left = state
    faults = scenario.faults if left else ()

    def then(change, *arguments, cost=0, given=given, **options):
        return lambda: State(change(*arguments, **options), given, left - cost)

    for index, host in enumerate(world.hosts):
        commands = scenario.commands[index][given[index] :]
        if commands and (not host.runner or (commands[0].startswith("rollback") and host.runner.waits_at)):
            advanced = tuple(number + (i == index) for i, number in enumerate(given))
            yield f"host {index}: `{commands[0]}`", then(_give, world, index, commands[0], given=advanced)
        if not host.runner:
            continue
        ready, action = model.next_action(world, index)
        yield (index, action, None), then(model.step, ready, index, action)
        for fault in _FAULTS_OF_ACTIONS.get(type(action), ()):
            if fault in faults:
                yield (index, action, fault), then(model.step, ready, index, action, fault, cost=1)
        if isinstance(hold := host.runner.waits_at, actions.Hold) and not any(
            go[:2] == (hold.gate, hold.sha256) and go[2] in (None, world.signer) for go in host.gos
        ):
            yield (
                f"the reviewer approves HOLD-{hold.gate}",
                then(model.answer, world, index, approves=True),
            )
            if "rejection" in faults:
                yield "the reviewer rejects", then(model.answer, world, index, approves=False, cost=1)
        if "kill" in faults:
            yield f"host {index}: killed", then(model.end, world, index, "start again", cost=1)
    for fault in faults:
        for label, changed in _struck(world, fault):
            if changed != world:
                yield label, then(lambda changed: changed, changed, cost=label != "the ledger is backed up")


_FAULTS_OF_ACTIONS = {
    actions.Switch: ("lost reply", "refusal"),
    actions.Deploy: ("lost reply",),
    actions.Note: ("lost reply",),
}


def _give(world, index, line):
    verb, *words = line.split()
    if verb in ("run", "seal") and words not in ([], ["--replace"]):
        world = world.with_host(index, inputs=next(one for one in RELEASES if one.id == words[0]))
    if verb == "rebuild-ledger":  # it moves nothing, and is no part of the machine
        return world.with_host(index, said="start again")
    if verb == "seal":
        try:
            return model.seal(world, index).with_host(index, said="start again")
        except RunnerError as error:
            return world.with_host(index, said=error.remedy)
    goal = {"run": Ship(replaces="--replace" in words), "adopt": Adopt(Path("draft"))}.get(verb) or RollBack(
        words[1] if words else None, "--with-approval" in words
    )
    return model.start(world, index, goal)


def _struck(world, fault):
    truth, first = world.truth, world.servers[0][1]
    is_quiet = world.lock is None  # nobody restores a ledger, or replaces a server, under a working runner
    forgetful = {"epoch": world.epoch + 1, "truth": truth._replace(ledger_missed_something=True)}
    match fault:
        case "failing sweep":
            for one in {host.inputs for host in world.hosts}:
                yield f"{one} will fail on live", world._replace(fails_on_live=world.fails_on_live | {one})
        case "lost ledger" if is_quiet and world.ledger.identity:
            yield "the ledger is lost", world._replace(ledger=Ledger(), **forgetful)
        case "restored ledger" if world.backup is None and world.ledger.identity:
            yield "the ledger is backed up", world._replace(backup=world.ledger)
        case "restored ledger" if is_quiet and world.backup and world.backup != world.ledger:
            yield "the ledger is restored", world._replace(ledger=world.backup, **forgetful)
        # Nothing can notice a restore once every checkpoint of the later ledger is lost: the design says so.
        case "lost state" if not world.hosts[0].runner and world.backup is None:
            yield (
                "state and evidence are lost",
                world.with_host(0, checkpoint=None, gos=frozenset(), seal=None),
            )
        case "new signer":
            yield "the policy names another signer", world._replace(signer="second")
        case "typo":
            yield "release.toml gets a typo", world._replace(typo=True)
        case "stop":
            yield "STOP is written", world.with_host(0, stop=True)
        case "full disk":
            yield "the disk fills", world._replace(disk_is_full=True)
        case "damaged base" if world.hosts[0].runner and world.hosts[0].runner.waits_at and first == OLD:
            yield "the base is damaged", world._replace(damaged=frozenset({OLD}))
        case "server down":
            for name in (FLEET[0], FLEET[-1]):
                yield f"{name} goes down", world._replace(down=world.down | {name})
        case "empty server" if is_quiet and not world.ledger.pending:
            yield "web3 is replaced by an empty server", world.serving(["web3"], None)
        case "revert" if first in (A, B, C) and OLD in world.held:
            reverted = world.serving([name for name, _ in world.servers], OLD)._replace(
                truth=truth.after_revert(first)
            )
            yield "live is reverted by hand", reverted


def recover(world, labels, recovered):
    """Invariant 10: the faults end, and an operator starts the release and does as each message says."""
    healthy = {"typo": False, "disk_is_full": False, "backup": None}
    world = world._replace(**healthy, down=frozenset(), fails_on_live=frozenset(), damaged=frozenset())
    world = world._replace(truth=world.truth._replace(target_has_failed=True))
    for index in range(len(world.hosts)):
        world = world.with_host(index, said="")
    if world in recovered:
        return
    recovered.add(world)
    labels.append("the faults end")
    line = "run"
    for _ in range(_MOST_REMEDIES):
        labels.append(f"host 0: `{line}`")
        world = (
            world.with_host(0, stop=False)
            if line == "remove STOP"
            else _finish(_give(world, 0, line), labels)
        )
        said = world.hosts[0].said
        if line == "run" and said == "done":
            inputs = world.hosts[0].inputs
            require(
                {at for _, at in world.servers} == {inputs},
                10,
                "the run ended well, and the release is not live",
            )
            require(
                world.ledger.is_sound(inputs) and not world.ledger.out_of_sync,
                10,
                "the ledger is not at rest",
            )
            return
        line = _remedy_in(said, world) if line != "remove STOP" else "run"
    raise Broken("invariant 10: the remedies lead nowhere")


def _remedy_in(said, world):
    if choice := re.search(r"\n +(--to \w+)", said):
        return f"rollback {choice[1]}"
    found = re.search("<<(.*?)>>", said)
    return found[1].replace("ID", world.servers[0][1].id) if found else "run"


def _finish(world, labels):
    for _ in range(_MOST_STEPS):
        if (runner := world.hosts[0].runner) is None:
            return world
        if isinstance(runner.waits_at, actions.Hold):
            world = model.answer(world, 0, approves=True)
        world, action = model.next_action(world, 0)
        labels.append((0, action, None))
        world = model.step(world, 0, action)
    raise Broken("invariant 10: the runner does not come to an end")


if __name__ == "__main__":
    for name in sys.argv[1:] or SCENARIOS:
        try:
            print(f"{name}: {explore(SCENARIOS[name]):,} states", flush=True)
        except Broken as error:
            sys.exit(f"{name}: {error}")
