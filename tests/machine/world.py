"""A small model of everything round the machine: hosts, a target, a ledger, a reviewer and their faults.

A world is an immutable value. A runner observes it, asks the real `decide`, and performs the action on
the model. `Truth` is what really happened, which the machine never sees; invariants.py judges by it.
"""

from dataclasses import replace
from typing import NamedTuple

from runner.machine import actions, rollback
from runner.machine.actions import Answer, Checked, Choice, Sealed, Swept, Verdict, WayBack, Written
from runner.machine.concerns import Concerns
from runner.machine.decide import decide
from runner.machine.facts import Facts, Settings, Ship, Terms, learn
from runner.machine.gate import Approval, Rejection, Rules
from runner.machine.gating import require_base_is_live
from runner.machine.ledger import Ledger
from runner.release.deployment import Deployment
from runner.system.errors import BadInput, Refused, RunnerError, SplitLive, Stopped, Transient, Unreachable
from tests.machine import invariants

NOW = 1000.0
OLD = Deployment("old")
A, B, C = RELEASES = tuple(Deployment(name, name) for name in "ABC")
STOP = Stopped("stopped by STOP", "<<remove STOP>>")
TYPO = BadInput("release.toml has a typo", "<<correct release.toml>>")
DOWN = Unreachable("the server is down")
LOST_REPLY, REFUSAL = Transient("the reply was lost"), Refused("the target refused", "start again")
DISK_FULL, BUSY = Refused("the disk is full", "start again"), Refused("another runner", "start again")
# These change nothing in the model and always succeed, so a kill before one is the same as a kill after it.
SILENT = {
    actions.CheckFootprint: None,
    actions.Write: Written(),
    actions.Preview: (),
    actions.FindReturns: (),
    actions.Retract: (),
    actions.Keep: None,
    actions.WasDeployedBeforeStates: False,
}


def command(*words):
    return f"<<{' '.join(words)}>>"


class Results(dict):
    def __hash__(self):
        return hash(frozenset(self))


class Runner(NamedTuple):
    goal: object
    checkpoint: object
    results: Results = Results()
    unsaved: tuple = ()  # the ledger in memory, and the stored one that it stands in for
    waits_at: object = None


class Host(NamedTuple):
    inputs: Deployment = A
    seal: Sealed | None = None
    checkpoint: object = None
    gos: frozenset = frozenset()  # (gate, SHA-256, signer or None for a rejection)
    stop: bool = False
    runner: Runner | None = None
    said: str = ""  # the last command's remedy, or "done"


class World(NamedTuple):
    settings: Settings
    auto: frozenset
    servers: tuple  # (name, deployment)
    hosts: tuple
    keeps: int  # how many good deployments pruning leaves
    held: frozenset = frozenset({OLD})
    ledger: Ledger = Ledger()
    backup: Ledger | None = None
    lock: int | None = None
    preview_lock: int | None = None
    signer: str = "first"
    # Faults that last.
    typo: bool = False
    disk_is_full: bool = False
    down: frozenset = frozenset()
    fails_on_live: frozenset = frozenset()
    damaged: frozenset = frozenset()
    epoch: int = 0  # keeps IDs that the real runner draws at random from repeating
    truth: invariants.Truth = invariants.Truth(frozenset({OLD}))

    def with_host(self, index, **changes):
        hosts = tuple(host._replace(**changes) if i == index else host for i, host in enumerate(self.hosts))
        return self._replace(hosts=hosts)

    def with_runner(self, index, **changes):
        return self.with_host(index, runner=self.hosts[index].runner._replace(**changes))

    def serving(self, names, deployment):
        servers = tuple((name, deployment if name in names else at) for name, at in self.servers)
        return self._replace(servers=servers)

    @property
    def rules(self):
        return Rules({self.signer: f"key of {self.signer}"}, auto=self.auto)

    @property
    def live(self):
        places = {at for name, at in self.servers if at and name not in self.down}
        if len(places) > 1:
            raise SplitLive("the servers differ", command("rollback", "--to", "ID"))
        return next(iter(places), None)


def start(world, index, goal):
    """A rollback ends the runner on its own host first."""
    world = end(world, index, "") if world.hosts[index].runner else world
    return world.with_host(index, runner=Runner(goal, world.hosts[index].checkpoint), said="")


def end(world, index, said):
    free = {name: None for name in ("lock", "preview_lock") if getattr(world, name) == index}
    return world._replace(**free).with_host(index, runner=None, said=said)


def seal(world, index):
    host = world.hosts[index]
    if world.ledger.pending:
        raise rollback.unfinished(world.ledger.pending, command)
    if world.live == host.inputs and host.seal and host.seal.release == host.inputs.release:
        return world
    base = world.ledger.came_from(world.live) if world.live == host.inputs else world.live
    sealed = Sealed("site", host.inputs.release, base, len(world.ledger.endings(host.inputs)))
    is_same = host.seal and host.seal.release == sealed.release
    return world.with_host(index, seal=sealed, gos=host.gos if is_same else frozenset())


def observe(world, index):
    host = world.hosts[index]
    runner = host.runner
    ledger = runner.unsaved[0] if runner.unsaved and runner.unsaved[1] == world.ledger else world.ledger
    return Facts(
        goal=runner.goal,
        settings=world.settings,
        command=command,
        now=NOW,
        random=f"{world.epoch}.{ledger.serial}",
        ledger=ledger,
        checkpoint=runner.checkpoint,
        servers={name: DOWN if name in world.down else at for name, at in world.servers},
        terms=TYPO if world.typo else Terms(world.rules),
        has_lock=world.lock == index,
        stop=STOP if host.stop and isinstance(runner.goal, Ship) else None,
        has_go_4=any(gate == 4 and signer for gate, _, signer in host.gos),
        results=runner.results,
    )


def next_action(world, index):
    """The world once the silent actions are done, and the action that comes after them."""
    host = world.hosts[index]
    silent = SILENT | {
        actions.ReadSeal: host.seal,
        actions.ReadSources: actions.Sources(is_approved=any(signer for _, _, signer in host.gos)),
        actions.ReadInputs: actions.Inputs(host.inputs.release),
        actions.AskToReplace: False,
    }
    while type(action := decide(observe(world, index))) in silent:
        world = _learnt(world, index, action, silent[type(action)])
    return world, action


def step(world, index, action, fault=None):
    """Perform the action. `fault` is "lost reply" or "refusal"."""
    invariants.check_action(world, index, action)
    if isinstance(action, actions.Done | actions.Refuse):
        return _exit(world, index, getattr(action, "error", None))
    try:
        world, result = PERFORM[type(action)](world, index, action, fault)
    except RunnerError as error:
        return _exit(world, index, error)
    if isinstance(result, RunnerError):
        return _exit(world, index, result)
    return world if result is STILL_WAITING else _learnt(world, index, action, result)


def _learnt(world, index, action, result):
    results = Results(learn(world.hosts[index].runner.results, action, result))
    return world.with_runner(index, results=results, waits_at=None)


def _exit(world, index, error):
    invariants.check_exit(world, index, error)
    return end(world, index, (error.remedy or "start again") if error else "done")


# The actions. Each gives the new world and the result, which may be an error that ends the command.

STILL_WAITING = object()


def _unlocked(world, index):
    return world._replace(lock=None) if world.lock == index else world


def _lock(world, index, action, fault):
    return (world._replace(lock=index), None) if world.lock is None else (world, BUSY)


def _note(world, index, note, fault):
    checkpoint = note.ledger.checkpoint()
    if world.disk_is_full:
        if not note.may_fail:
            return world, DISK_FULL
        old = world.hosts[index].checkpoint
        world = world._replace(epoch=world.epoch + 1).with_host(
            index, checkpoint=old and replace(old, identity="?")
        )
        world = world.with_runner(index, unsaved=(note.ledger, world.ledger), checkpoint=checkpoint)
        return world._replace(truth=world.truth._replace(ledger_missed_something=True)), note.then
    world = world._replace(ledger=note.ledger)
    if fault:  # or a kill between the ledger and the checkpoint
        return world, LOST_REPLY
    gos = frozenset(go for go in world.hosts[index].gos if go[0] != note.voids_gate)
    return world.with_host(index, checkpoint=checkpoint, gos=gos).with_runner(
        index, checkpoint=checkpoint, unsaved=()
    ), note.then


def _check(world, index, action, fault):
    world, host, live = _unlocked(world, index), world.hosts[index], world.live
    if world.ledger.pending:
        raise rollback.unfinished(world.ledger.pending, command)
    if action.seals_anew:
        if world.disk_is_full:
            return world, DISK_FULL
        world = seal(world, index)
    sealed = world.hosts[index].seal
    if live != host.inputs:
        require_base_is_live(live, sealed.base, command)
        if {world.lock, world.preview_lock} - {None, index}:
            return world, BUSY
    return world, Checked(sealed, was_live=live == host.inputs)


def _hold(world, index, hold, fault):
    host, has_waited = world.hosts[index], world.hosts[index].runner.waits_at is not None
    if world.disk_is_full:
        return world, DISK_FULL
    gos = frozenset(go for go in host.gos if go[0] != hold.gate or go[1] == hold.sha256)
    world = world.with_host(index, gos=gos)
    if (hold.gate, hold.sha256, None) in gos:
        return world, Answer(Rejection("the reviewer"), has_waited)
    if (hold.gate, hold.sha256, world.signer) in gos:
        return world, Answer(Approval("signature", [world.signer], signers=world.rules.signers), has_waited)
    if hold.gate in world.auto and not hold.needs_person:
        return world._replace(truth=world.truth.approving(hold, "auto")), Answer(
            Approval("auto", ["auto"]), has_waited
        )
    return _unlocked(world, index).with_runner(index, waits_at=hold), STILL_WAITING


def answer(world, index, *, approves):
    hold, host = world.hosts[index].runner.waits_at, world.hosts[index]
    world = world.with_host(
        index, gos=host.gos | {(hold.gate, hold.sha256, world.signer if approves else None)}
    )
    return world._replace(truth=world.truth.approving(hold, world.signer)) if approves else world


def _count_down(world, index, action, fault):
    world = _unlocked(world, index)
    if world.hosts[index].runner.waits_at != action:  # one step to begin it, so that things can happen in it
        return world.with_runner(index, waits_at=action), STILL_WAITING
    return world, Answer(Approval("file", []), waited=True)


def _await_settings(world, index, action, fault):
    return _unlocked(world, index).with_runner(index, waits_at=action), STILL_WAITING


def _candidate(world, index):
    release = world.hosts[index].seal.release
    return Deployment(release, release)


def _find(world, index, action, fault):
    if world.preview_lock not in (None, index):
        return world, BUSY
    candidate = _candidate(world, index)
    return world._replace(preview_lock=index), candidate if candidate in world.held else None


def _deploy(world, index, action, fault):
    candidate = _candidate(world, index)
    return world._replace(held=world.held | {candidate}), LOST_REPLY if fault else candidate


def _sweep_candidate(world, index, action, fault):
    truth = world.truth._replace(swept=world.truth.swept | {action.candidate})
    return _unlocked(world, index)._replace(truth=truth), Swept(Concerns(evidence=("Failed: 0",)))


def _check_base(world, index, action, fault):
    is_whole = action.base in world.held - world.damaged
    return world, WayBack("" if is_whole else "its deployment is missing from the target, or damaged")


def _switch(world, index, action, fault):
    to, errors = action.move.to, {name: DOWN for name in action.servers if name in world.down}
    if fault == "refusal" or to not in world.held:
        errors[action.servers[-1]] = REFUSAL
    moving = [name for name in action.servers if name not in errors]
    truth = invariants.after_switch(world, action.move, moving)
    if fault == "lost reply":
        errors[action.servers[-1]] = LOST_REPLY
    if errors:
        truth = truth._replace(target_has_failed=True)
    return world.serving(moving, to)._replace(truth=truth), tuple(errors.items())


def _verdict(world, deployment, server=None):
    asked = {at for name, at in world.servers if server in (None, name) and name not in world.down}
    if server is None:
        asked = {
            at for name, at in world.servers if name not in (*world.down, *world.ledger.out_of_sync)
        } & asked or asked
    if deployment not in asked:
        return world, Verdict("unknown", "another release answers", serves_marker=False)
    if deployment in world.fails_on_live | world.damaged:
        truth = world.truth._replace(seen_broken=deployment, has_failed=world.truth.has_failed | {deployment})
        return world._replace(truth=truth), Verdict("failed", "a page is missing")
    truth = world.truth._replace(seen_broken=None, has_failed=world.truth.has_failed - {deployment})
    return world._replace(truth=truth), Verdict("passed")


def _watch(world, index, action, fault):
    world = _unlocked(world, index)
    if action.until and world.hosts[index].runner.waits_at != action:
        return world.with_runner(index, waits_at=action), STILL_WAITING
    return _verdict(world, action.move.to, action.server)


def _prune(world, index, action, fault):
    good = [one for one in action.good if one in world.held]
    held = world.held & {*good[: world.keeps], *action.needed, *(at for _, at in world.servers)}
    invariants.check_pruning(world, held)
    return world._replace(held=held), None


def _copy(world, index, action, fault):
    copy = Deployment(action.folder.name)
    if copy != world.live:
        raise Refused("live does not serve that folder", "start again")
    return world._replace(held=world.held | {copy}), copy


PERFORM = {
    actions.Lock: _lock,
    actions.Note: _note,
    actions.Check: _check,
    actions.Hold: _hold,
    actions.CountDown: _count_down,
    actions.AwaitSettings: _await_settings,
    actions.Find: _find,
    actions.Deploy: _deploy,
    actions.SweepCandidate: _sweep_candidate,
    actions.CheckBase: _check_base,
    actions.Switch: _switch,
    actions.FindRevert: lambda world, index, action, fault: (world, action.to in world.truth.reverted),
    actions.SweepLive: lambda world, index, action, fault: _verdict(world, action.move.to, action.server),
    actions.SweepBroken: lambda world, index, action, fault: _verdict(world, action.live),
    actions.Watch: _watch,
    actions.Prune: _prune,
    actions.ListChoices: lambda world, *_: (world, tuple(map(Choice, sorted(world.held, key=str)))),
    actions.Copy: _copy,
}
