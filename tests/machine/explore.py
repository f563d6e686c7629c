"""Visits every state that a scenario can reach, nearest first, so that a failure's trace is a short one."""

import re
from collections import deque
from pathlib import Path
from typing import NamedTuple

from runner.machine import actions
from runner.machine.facts import Adopt, RollBack, Ship
from runner.system.errors import RunnerError
from tests.machine import faults, performing
from tests.machine.invariants import Broken, require
from tests.machine.world import RELEASES, World, end, first_world, start

_MOST_REMEDIES, _MOST_STEPS = 8, 150


class State(NamedTuple):
    world: World
    to_give: tuple  # the commands that each host has left
    faults_left: int
    trace: tuple = ()  # the last label, and the trace before it


def explore(scenario):
    """The number of states. Raises Broken, with the trace."""
    world = first_world(scenario)
    for line in _items(scenario.before):
        world = _finish(_give(world, 0, line), [], set())
    first = State(world, tuple(map(_items, scenario.commands.split("; "))), scenario.most)
    most_left, queue, recovered, kinds = {}, deque([first]), set(), _items(scenario.faults)
    while queue:
        state, labels = queue.popleft(), []
        try:
            if not any(host.runner for host in state.world.hosts):
                recover(state.world, labels, recovered)
            for label, successor in _successors(state, kinds if state.faults_left else ()):
                labels[:] = [label]
                world, to_give, left = successor()
                # With fewer faults left than at an earlier visit, nothing new can follow.
                best = most_left.setdefault((world, to_give), [-1])
                if left > best[0]:
                    best[0] = left
                    queue.append(State(world, to_give, left, (label, state.trace)))
        except Broken as error:
            trace = state.trace
            while trace:
                label, trace = trace
                labels.insert(0, label)
            raise Broken("\n  ".join([f"{error}, after:", *map(_spelled, labels)])) from None
    return len(most_left)


def _items(text):
    return tuple(filter(None, text.split(", ")))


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


def _successors(state, kinds):
    """Each is a label and a function, so that the label is known if the function raises."""
    world, to_give, left, _ = state

    def then(change, *arguments, cost=0, to_give=to_give, **options):
        return lambda: (change(*arguments, **options), to_give, left - cost)

    for index, host in enumerate(world.hosts):
        lines = to_give[index]
        if lines and (not host.runner or (lines[0].startswith("rollback") and host.runner.waits_at)):
            rest = (*to_give[:index], lines[1:], *to_give[index + 1 :])
            yield f"host {index}: `{lines[0]}`", then(_give, world, index, lines[0], to_give=rest)
        if not host.runner:
            continue
        ready, action = performing.next_action(world, index)
        yield (index, action, None), then(performing.step, ready, index, action)
        for fault in faults.faults_of(action, host.runner.waits_at == action) if kinds else ():
            if fault in kinds:
                yield (index, action, fault), then(performing.step, ready, index, action, fault, cost=1)
        if isinstance(hold := host.runner.waits_at, actions.Hold) and not any(
            go[:2] == (hold.gate, hold.sha256) and go[2] in (None, world.signer) for go in host.gos
        ):
            approved = then(performing.answer, world, index, approves=True)
            yield f"the reviewer approves HOLD-{hold.gate}", approved
            if "rejection" in kinds:
                yield "the reviewer rejects", then(performing.answer, world, index, approves=False, cost=1)
        if "kill" in kinds:
            yield f"host {index}: killed", then(end, world, index, "start again", cost=1)
    for fault in kinds:
        for label, changed in faults.struck(world, fault):
            yield label, then(lambda changed: changed, changed, cost=label != faults.BACKUP)


def _give(world, index, line):
    verb, *words = line.split()
    if verb in ("run", "seal") and (sources := [one for one in RELEASES if one.id in words]):
        world = world.with_host(index, sources=sources[0])
    match verb:
        case "run":
            return start(world, index, Ship(world.typo, "--replace" in words, "--resume-at" in words))
        case "rollback":
            return start(world, index, RollBack(words[1] if words else None, "--with-approval" in words))
        case "adopt":
            return start(world, index, Adopt(Path(words[0])))
        case "seal":
            try:
                world = performing.seal(performing.build(world, index)[0], index)
            except RunnerError as error:
                return world.with_host(index, said=error.remedy)
        case "back-up":
            world = world._replace(backup=world.ledger)
        case "remove":
            world = world.with_host(index, stop=False)
        case _:  # it moves nothing, and is no part of the machine
            assert verb == "rebuild-ledger"
    return world.with_host(index, said="start again")


def recover(world, labels, recovered):
    """Invariant 10: the faults end, and an operator starts the release and does as each message says.

    `recovered` has the worlds from which that is known to work. This adds those that it passes.
    """
    world, line, passed = faults.ended(world), "run", set()
    labels.append("the faults end")
    for _ in range(_MOST_REMEDIES):
        labels.append(f"host 0: `{line}`")
        world = _finish(_give(world, 0, line), labels, passed, recovered)
        if world is None or (line == "run" and world.hosts[0].said == "done"):
            break
        line = _remedy_in(world)
    else:
        raise Broken("invariant 10: the remedies lead nowhere")
    if world:
        sources, ledger = world.hosts[0].sources, world.ledger
        is_live = {at for _, at in world.servers} == {sources} and sources not in world.damaged
        require(is_live, 10, "the run ended well, and the release is not live and whole")
        require(ledger.is_sound(sources) and not ledger.out_of_sync, 10, "the ledger is not at rest")
    recovered |= passed


def _remedy_in(world):
    said = world.hosts[0].said
    if choice := re.search(r"\n +(--to \w+)", said):
        return f"rollback {choice[1]}"
    if not (found := re.search("<<(.*?)>>", said)):
        return "run"
    return found[1].replace("ID", world.servers[0][1].id) if "ID" in found[1] else found[1]


def _finish(world, labels, passed, recovered=()):
    """The world once the command has ended, or None if it meets one of `recovered` on the way."""
    for _ in range(_MOST_STEPS):
        if (runner := world.hosts[0].runner) is None:
            return world
        if not runner.results:
            if world in recovered:
                return None
            passed.add(world)
        if isinstance(runner.waits_at, actions.Hold):
            world = performing.answer(world, 0, approves=True)
        world, action = performing.next_action(world, 0)
        labels.append((0, action, None))
        world = performing.step(world, 0, action)
    raise Broken("invariant 10: the runner does not come to an end")
