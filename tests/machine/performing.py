"""What each action does to the model. It gives the new world and the result, or an error that ends it."""

from dataclasses import replace

from runner.machine import actions, rollback
from runner.machine.actions import (
    Checked,
    Choice,
    GateAnswer,
    RollbackCheck,
    Sealed,
    StepPlan,
    Swept,
    Verdict,
    Written,
)
from runner.machine.concerns import Concerns
from runner.machine.decide import decide
from runner.machine.facts import Ship, learn
from runner.machine.gate import Approval, Rejection
from runner.machine.gating import require_base_is_live
from runner.release.deployment import Deployment
from runner.system.errors import Declined, Refused, RunnerError, Transient, VerificationFailed
from tests.machine import invariants
from tests.machine.world import BRINGS_BACK, DOWN, OUTAGE, TYPO, Results, command, end, observe

LOST_REPLY, REFUSAL = Transient("the reply was lost"), Refused("the target refused", "start again")
DISK_FULL, BUSY = Refused("the disk is full", "start again"), Refused("another runner", "start again")
FAILED_CHECK = VerificationFailed("an image is missing", "start again")
STEP = StepPlan(5, "import", "the plan", ("It imports the rows",))
STILL_WAITING = object()


def next_action(world, index):
    """The world once the silent actions are done, and the action that comes after them."""
    while True:
        action = decide(observe(world, index))
        is_written = isinstance(action, actions.Write) and not _unwritten(world, index)
        if not (is_written or type(action) in SILENT):
            return world, action
        result = Written() if is_written else SILENT[type(action)](world, index, action)
        world = _learnt(world, index, action, result)


def step(world, index, action, fault=None):
    invariants.check_action(world, index, action)
    if isinstance(action, actions.Done | actions.Refuse):
        return _exit(world, index, getattr(action, "error", None))
    try:
        world, result = PERFORM[type(action)](world, index, action, fault)
    except RunnerError as error:
        return _exit(world, index, error.with_traceback(None))
    if isinstance(result, RunnerError):
        return _exit(world, index, result)
    return world if result is STILL_WAITING else _learnt(world, index, action, result)


def _learnt(world, index, action, result):
    results = Results(learn(world.hosts[index].runner.results, action, result))
    return world.with_runner(index, results=results, waits_at=None)


def woken(world, index, result):
    """Something ends the runner's wait, with that result."""
    return _learnt(world, index, world.hosts[index].runner.waits_at, result)


def _exit(world, index, error):
    goal = world.hosts[index].runner.goal
    if isinstance(error, Declined) and actions.Retract() in world.hosts[index].runner.results:
        world = world.with_truth(undone=world.truth.undone | {_candidate(world, index)})
    if isinstance(goal, Ship) and not error:
        error = TYPO if goal.only_settle else None
        world = world if error else world.with_host(index, start_failed=False)
    invariants.check_exit(world, index, error)
    return end(world, index, (error.remedy or "start again") if error else "done")


def _unlocked(world, index):
    return world._replace(lock=None) if world.lock == index else world


def _waiting(world, index, action):
    return _unlocked(world, index).with_runner(index, waits_at=action), STILL_WAITING


def _candidate(world, index):
    release = world.hosts[index].seal.release
    return Deployment(release, release)


# The lock and the ledger.


def _lock(world, index, action, fault):
    return (world._replace(lock=index), None) if world.lock is None else (world, BUSY)


def _note(world, index, note, fault):
    checkpoint = note.ledger.checkpoint()
    if world.disk_is_full or world.ledger_is_down:
        if not note.may_fail:
            return world, DISK_FULL if world.disk_is_full else OUTAGE
        old = world.hosts[index].checkpoint
        on_disk = (old and replace(old, identity="?")) if world.disk_is_full else checkpoint
        world = world._replace(epoch=world.epoch + 1).with_host(index, checkpoint=on_disk)
        world = world.with_runner(index, unsaved=(note.ledger, world.ledger), checkpoint=checkpoint)
        return world.with_truth(ledger_missed_something=True), note.then
    world = world._replace(ledger=note.ledger)
    if fault:  # or a kill between the ledger and the checkpoint
        return world, LOST_REPLY
    gos = frozenset(go for go in world.hosts[index].gos if go[0] != note.voids_gate)
    world = world.with_host(index, checkpoint=checkpoint, gos=gos)
    return world.with_runner(index, checkpoint=checkpoint, unsaved=()), note.then


# From the sources to the seal.


def _read_sources(world, index, action):
    host, takes = world.hosts[index], world.scenario.takes
    return actions.Sources(
        digest=host.sources.id if takes == "build" else "",
        archive="site.zip" if takes == "archive" else "",
        is_approved=any(signer for _, _, signer in host.gos),
        has_failed=host.check_failed,
    )


def _read_inputs(world, index, action):
    return actions.Inputs(inputs.release if (inputs := world.inputs(index)) else "")


def build(world, index, action=None, fault=None):
    return world.with_host(index, built=world.hosts[index].sources), None


def seal(world, index):
    host, inputs = world.hosts[index], world.inputs(index)
    if world.ledger.pending:
        raise rollback.unfinished(world.ledger.pending, command)
    is_same = host.seal and host.seal.release == inputs.release
    if world.live == inputs and is_same:
        return world
    base = world.ledger.came_from(world.live) if world.live == inputs else world.live
    sources = inputs.id if world.scenario.takes == "build" else ""
    sealed = Sealed("site", inputs.release, base, len(world.ledger.endings(inputs)), sources=sources)
    return world.with_host(index, seal=sealed, gos=host.gos if is_same else frozenset())


def _check(world, index, action, fault):
    world, inputs, live = _unlocked(world, index), world.inputs(index), world.live
    if world.ledger_is_down or world.ledger.pending:
        raise OUTAGE if world.ledger_is_down else rollback.unfinished(world.ledger.pending, command)
    if fault and live != inputs:
        return world.with_host(index, check_failed=not action.seals_anew), FAILED_CHECK
    if action.seals_anew:
        if world.disk_is_full:
            return world, DISK_FULL
        world = seal(world, index)
    sealed, world = world.hosts[index].seal, world.with_host(index, check_failed=False)
    if live == inputs:
        return world, Checked(sealed, was_live=True)
    require_base_is_live(live, sealed.base, command)
    if {world.lock, world.preview_lock} - {None, index}:
        return world, BUSY
    writes = _unwritten(world, index)
    return world, Checked(sealed, public_writes=writes, step_gates=(STEP.gate,) * ("step" in writes))


def _find_returns(world, index, action):
    earlier = BRINGS_BACK.get(_candidate(world, index))
    return tuple(invariants.RETURNS for one in action.undone if earlier and one.release == earlier.release)


# The gates.


def _hold(world, index, hold, fault):
    host, has_waited = world.hosts[index], world.hosts[index].runner.waits_at is not None
    if world.disk_is_full:
        return world, DISK_FULL
    gos = frozenset(go for go in host.gos if go[0] != hold.gate or go[1] == hold.sha256)
    world = world.with_host(index, gos=gos)
    if (hold.gate, hold.sha256, None) in gos:
        return world, GateAnswer(Rejection("the reviewer"), has_waited)
    if (hold.gate, hold.sha256, world.signer) in gos:
        return world, GateAnswer(
            Approval("signature", [world.signer], signers=world.rules.signers), has_waited
        )
    if hold.gate in world.scenario.auto and not hold.needs_person:
        return invariants.after_approval(world, hold, "auto"), GateAnswer(
            Approval("auto", ["auto"]), has_waited
        )
    invariants.check_waiting(world, index)
    return _waiting(world, index, hold)


def answer(world, index, *, approves):
    hold, host = world.hosts[index].runner.waits_at, world.hosts[index]
    go = (hold.gate, hold.sha256, world.signer if approves else None)
    world = world.with_host(index, gos=host.gos | {go})
    return invariants.after_approval(world, hold, world.signer) if approves else world


def _count_down(world, index, action, fault):
    if world.hosts[index].runner.waits_at != action:  # one step to begin it, so that things can happen in it
        return _waiting(world, index, action)
    if fault:
        world = world.with_host(index, gos=world.hosts[index].gos | {(4, action.hold.sha256, None)})
        return world, GateAnswer(Rejection("the reviewer", "cancelled"), waited=True)
    if world.window:
        world = world._replace(now=max(world.now, world.window[0].timestamp()))
    return world, GateAnswer(Approval("file", []), waited=True)


# The writes and the candidate.


def _unwritten(world, index):
    return tuple(one for one in world.scenario.writes if (_candidate(world, index), one) not in world.written)


def _write(world, index, action, fault):
    release, unwritten = _candidate(world, index), _unwritten(world, index)
    now = {one for one in unwritten if one != "step" or STEP in action.approved_steps}
    world = invariants.after_writes(world, index, release, now) if now else world
    world = _unlocked(world, index)._replace(written=world.written | {(release, one) for one in now})
    return world, Written(waiting_step=STEP if set(unwritten) - now else None)


def _find(world, index, action, fault):
    if world.preview_lock not in (None, index):
        return world, BUSY
    candidate = _candidate(world, index)
    return world._replace(preview_lock=index), candidate if candidate in world.held - world.damaged else None


def _deploy(world, index, action, fault):
    candidate = _candidate(world, index)
    world = world._replace(held=world.held | {candidate}, damaged=world.damaged - {candidate})
    return world, LOST_REPLY if fault else candidate


def _sweep_candidate(world, index, action, fault):
    world = _unlocked(world, index).with_truth(swept=world.truth.swept | {action.candidate})
    return world, Swept(Concerns(evidence=("Failed: 0",)))


def _check_base(world, index, action, fault):
    if action.base not in world.held - world.damaged:
        return world, RollbackCheck("its deployment is missing from the target, or damaged")
    return world, RollbackCheck(needs_comparing=action.base.release is None)


# Live.


def _switch(world, index, action, fault):
    to, errors = action.move.to, {name: DOWN for name in action.servers if name in world.down}
    if fault == "refusal" or to not in world.held:
        errors[action.servers[-1]] = REFUSAL
    moving = [name for name in action.servers if name not in errors]
    truth = invariants.after_switch(world, index, action.move, moving)
    if fault in ("lost reply", "half a switch"):
        errors[action.servers[-1]] = LOST_REPLY
    if errors:
        truth = truth._replace(target_has_failed=True)
    if moving:
        is_half_done = fault == "half a switch" and (world.domains_differ or world.servers[0][1] != to)
        world = world._replace(domains_differ=is_half_done)
    world = world.with_host(index, start_failed=False) if action.move.id else world
    return world.serving(moving, to)._replace(truth=truth), tuple(errors.items())


def _verdict(world, deployment, server=None):
    asked = {at for name, at in world.servers if server in (None, name) and name not in world.down}
    if server is None:
        asked = {
            at for name, at in world.servers if name not in (*world.down, *world.ledger.out_of_sync)
        } & asked or asked
    truth = world.truth
    if deployment not in asked:
        return world, Verdict("unknown", "another release answers", serves_marker=False)
    if deployment in world.fails_on_live | world.damaged:
        world = world.with_truth(seen_broken=deployment, has_failed=truth.has_failed | {deployment})
        return world, Verdict("failed", "a page is missing")
    passed, failed = truth.has_passed | {deployment}, truth.has_failed - {deployment}
    return world.with_truth(seen_broken=None, has_passed=passed, has_failed=failed), Verdict("passed")


def _sweep_live(world, index, action, fault):
    move = action.move
    if fault == "down verdict" and move.kind == "switch" and move.source:  # it answered before the switch
        world = world.with_truth(seen_broken=move.to, has_failed=world.truth.has_failed | {move.to})
    if fault:
        return world, Verdict(fault.removesuffix(" verdict"), "live does not answer")
    return _verdict(world, move.to, action.server)


def _watch(world, index, action, fault):
    world = _unlocked(world, index)
    if action.until and world.hosts[index].runner.waits_at != action:
        return _waiting(world.with_host(index, start_failed=False), index, action)
    if fault == "next archive":
        return world, Verdict("handed over")
    return _sweep_live(world._replace(now=max(world.now, action.until or 0)), index, action, fault)


def _repair(world, index, action, fault):
    truth = world.truth
    world = world.with_truth(seen_broken=None) if truth.seen_broken == action.live else world
    return world._replace(damaged=world.damaged - {action.live}), None


def _prune(world, index, action, fault):
    good = [one for one in action.good if one in world.held]
    held = world.held & {*good[: world.scenario.keeps], *action.needed, *(at for _, at in world.servers)}
    invariants.check_pruning(world, held)
    return world._replace(held=held), None


def _copy(world, index, action, fault):
    copy = Deployment(action.folder.name)
    if copy != (world.live or world.folder):
        raise Refused("live does not serve that folder", "start again")
    return world._replace(held=world.held | {copy}), copy


# These change nothing in the model and always succeed, so a kill before one is the same as a kill after it.
SILENT = {
    actions.ReadSeal: lambda world, index, action: world.hosts[index].seal,
    actions.ReadSources: _read_sources,
    actions.ReadInputs: _read_inputs,
    actions.AskToReplace: lambda world, index, action: world.scenario.says_yes,
    actions.FindReturns: _find_returns,
    actions.FindDamage: lambda world, index, action: action.live in world.damaged,
    actions.CheckFootprint: lambda *_: None,
    actions.WasDeployedBeforeStates: lambda *_: False,
    actions.Preview: lambda *_: (),
    actions.Keep: lambda *_: None,
    actions.CompareBase: lambda *_: "",
}
PERFORM = {
    actions.Lock: _lock,
    actions.Note: _note,
    actions.Build: build,
    actions.Check: _check,
    actions.Hold: _hold,
    actions.CountDown: _count_down,
    actions.AwaitSettings: lambda world, index, action, fault: _waiting(world, index, action),
    actions.Retract: lambda world, *_: (world, ()),
    actions.Write: _write,
    actions.Find: _find,
    actions.Deploy: _deploy,
    actions.SweepCandidate: _sweep_candidate,
    actions.CheckBase: _check_base,
    actions.Switch: _switch,
    actions.FindRevert: lambda world, index, action, fault: (world, action.to in world.truth.reverted),
    actions.SweepLive: _sweep_live,
    actions.SweepBroken: lambda world, index, action, fault: _verdict(world, action.live),
    actions.Watch: _watch,
    actions.Repair: _repair,
    actions.Prune: _prune,
    actions.ListChoices: lambda world, *_: (world, tuple(map(Choice, sorted(world.held, key=str)))),
    actions.Copy: _copy,
}
