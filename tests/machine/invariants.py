"""The invariants of runner/machine/decide.py, judged by what really happened and by the text of each HOLD."""

import hashlib

from runner.machine import actions
from runner.machine.facts import PREVIOUS, RollBack, Ship
from runner.system.errors import RolledBack
from tests.machine.world import BRINGS_BACK, THEIRS

RETURNS = "undone before, and still in the build"
_WRITES = actions.Note | actions.Switch | actions.Deploy | actions.Prune | actions.Copy | actions.Repair
_WAITS = actions.Hold | actions.AwaitSettings | actions.CountDown | actions.Watch | actions.Check


class Broken(AssertionError):
    pass


def require(condition, invariant, what):
    if not condition:
        raise Broken(f"invariant {invariant}: {what}")


def _leads_to(text, deployment):
    return f"\n  to {deployment}\n".encode() in text


def _approvals_of(truth, release):
    line = f"\nRelease: {release}\n".encode()
    return {one for one in truth.approvals if line in one[1]}


def _by_a_person(approvals):
    return [one for one in approvals if one[2] != "auto" and not one[3]]


def _latest(truth, deployment):
    return (*(one for one in truth.order if one != deployment), deployment)


# What people do.


def after_approval(world, hold, who):
    truth = world.truth
    if who == "auto" and (hold.gate, hold.text, who, True) in truth.approvals:
        return world
    reverted = truth.reverted
    if hold.gate == 4 and who != "auto":
        reverted = frozenset(one for one in reverted if not _leads_to(hold.text, one))
    approvals = truth.approvals | {(hold.gate, hold.text, who, False)}
    return world.with_truth(approvals=approvals, reverted=reverted)


def after_revert(world, gone):
    truth = world.truth
    return world.with_truth(reverted=truth.reverted | {gone}, undone=truth.undone | {gone}, spreading=None)


def after_publishing(world, new):
    truth = world.truth
    world = world.serving([name for name, _ in world.servers], new)._replace(held=world.held | {new})
    return world.with_truth(has_been_live=truth.has_been_live | {new}, order=_latest(truth, new))


# What the runner does.


def after_writes(world, index, release, writes):
    approved = _by_a_person(_approvals_of(world.truth, release))
    require("step" not in writes or any(one[0] == 5 for one in approved), 12, "a step ran with no approval")
    return world.with_runner(index, wrote_unseen=True) if not approved else world


def check_waiting(world, index):
    require(not world.hosts[index].runner.wrote_unseen, 12, "a person is asked only after a public write")


def after_switch(world, index, move, names):
    """Judge a switch of those servers, and return the truth after it."""
    truth, to, goal = world.truth, move.to, world.hosts[index].runner.goal
    leaving = {at for name, at in world.servers if name in names and at != to}
    if move.kind == "rollback" and move.id:
        truth = truth._replace(spreading=None)
    if not leaving:
        return truth
    if not (world.disk_is_full or truth.ledger_missed_something or not move.id):
        require(world.ledger.pending == move, 5, "live moved with no move on record")
        require(
            not move.failure or "failed" in world.ledger.endings(move.source), 5, "no failure is on record"
        )
    is_asked_for = isinstance(goal, RollBack) or move.source == THEIRS
    require(THEIRS not in leaving or is_asked_for, 11, "somebody else's site was replaced unasked")
    if move.kind == "switch" and truth.spreading == to:
        require(truth.seen_broken != to, 1, "a release that failed on the first server went on to the others")
        is_swept = world.ledger.first_server_passed or truth.ledger_missed_something or not move.source
        require(is_swept, 1, "the first server was not swept")
    elif move.kind == "switch":
        require(leaving == {None} or len(names) == 1, 1, "several servers switched at once")
        truth = _spend(world, to)._replace(spreading=to if len(world.servers) > 1 else None)
    elif move.kind == "rollback" and not move.id:
        others = {at for name, at in world.servers if at and name not in (*names, *world.down)}
        is_the_site = to in others if others else to in truth.has_been_live
        require(is_the_site, 3, "a server was mended to what no other serves")
        require(to not in truth.reverted or leaving == {None}, 7, "a revert was undone in mending a server")
    elif move.kind == "rollback":
        truth = _gone_back(world._replace(truth=truth), goal, move, leaving)
    else:
        require(leaving == {None} and to == world.folder, 3, f"an {move.kind} changed what visitors get")
    if all(at == to or name in names for name, at in world.servers):
        truth = truth._replace(spreading=None)
    return truth._replace(has_been_live=truth.has_been_live | {to}, has_stood_long=None)


def _gone_back(world, goal, move, leaving):
    truth, to = world.truth, move.to
    asked = {one for one in truth.approvals if _leads_to(one[1], to) and one[2:] == (world.signer, False)}
    require(to in truth.has_been_live or asked, 2, f"live went to {to}, which never was live")
    if move.failure:
        require(truth.has_stood_long not in leaving - {None}, 3, "a release was rolled back after a month")
        is_repairable = world.hosts[0].sources in leaving & world.damaged
        require(not is_repairable, 3, "a release was rolled back for damage that `run` repairs")
    others = {at for _, at in world.servers} - {to}
    newest = max((truth.order.index(at) for at in others if at in truth.order), default=len(truth.order))
    is_back = to not in truth.order or truth.order.index(to) < newest
    is_named = isinstance(goal, RollBack) and goal.wanted not in (None, PREVIOUS)
    require(is_back or is_named, 15, f"going back led to {to}, a later release")
    return truth._replace(
        order=truth.order if is_back else _latest(truth, to),
        reverted=(truth.reverted | leaving) - {to},
        undone=(truth.undone if move.failure else truth.undone | leaving) - {to},
        approvals=truth.approvals - asked,
    )


def _spend(world, to):
    truth, auto = world.truth, world.scenario.auto

    def counting(gate):
        allowed = {world.signer, *["auto"] * (gate in auto)}
        return [one for one in truth.approvals if one[0] == gate and one[2] in allowed]

    require(to in truth.swept, 1, f"{to} went live unswept")
    results = [text for _, text, *_ in counting(3) if f"\nDeployment: {to}\n".encode() in text]
    named = [hashlib.sha256(text).hexdigest().encode() for text in results]
    cutovers = [one for one in counting(4) if _leads_to(one[1], to) and any(sha in one[1] for sha in named)]
    require(cutovers, 1, f"{to} went live with no HOLD-3 and HOLD-4 that today's rules approve")
    fresh = [one for one in cutovers if not one[3]]
    require(fresh, 4, f"{to} went live on a GO-4 that was spent")
    own = _approvals_of(truth, to)
    require(_by_a_person(own) or len(auto) == 4, 4, f"{to} went live with no person's unspent approval")
    require(to not in truth.reverted, 7, f"{to} was reverted, and came back with no person's GO-4")
    if world.window:
        starts, ends = (moment.timestamp() for moment in world.window)
        require(starts <= world.now <= ends, 1, f"{to} went live outside the window")
    earlier = BRINGS_BACK.get(to)
    if earlier in truth.undone and not truth.ledger_missed_something:
        is_told = any(to == earlier or RETURNS.encode() in one[1] for one in _by_a_person(own))
        require(is_told, 14, f"a person undid {earlier}, and {to} brought it back unasked")
    base = world.live
    is_from_base = any(f"\n  from {base or 'nothing'}\n".encode() in one[1] for one in fresh)
    require(is_from_base, 1, "live is not the base that was approved")
    is_told = not base or any(b"NOT PROVED" in one[1] for one in _by_a_person(fresh))
    is_known_broken = base == truth.seen_broken and not truth.ledger_missed_something
    require(is_told or not is_known_broken, 9, "HOLD-4 called a broken base good")
    require(is_told or base not in world.damaged, 1, "the way back was damaged while the gate waited")
    return truth._replace(
        approvals=(truth.approvals - own) | {(*one[:3], True) for one in own},
        order=_latest(truth, to),
        undone=truth.undone - {earlier},
    )


def check_action(world, index, action):
    host = world.hosts[index]
    runner, goal = host.runner, host.runner.goal
    require(world.lock == index or not isinstance(action, _WRITES), 3, "a write without the site's lock")
    if isinstance(goal, RollBack) and not goal.with_approval:
        require(not isinstance(action, _WAITS), 8, "a rollback waits")
    match action:
        case actions.Note():
            require(action.ledger.serial < 80, 10, "the runner goes round in circles")
            if (move := action.ledger.pending) and move != world.ledger.pending and not runner.unsaved:
                _check_new_move(world, host, move)
        case actions.Hold() if checked := runner.results.get(actions.Check()):
            require(not checked.was_live, 1, "a HOLD was shown for a release that skipped the startup checks")
        case actions.Deploy():
            entry = world.ledger.entry(host.seal.release)
            require(entry and entry.state == "deploying", 5, "a deploy began with no word in the ledger")
        case actions.Build():
            require(not goal.resumes, 13, "RESUME_AT built")
            if host.seal and host.built and host.built.release == host.seal.release:
                _check_replacing(world, host, host.sources)
        case actions.Check(seals_anew=True) if host.seal:
            _check_replacing(world, host, world.inputs(index))
        case actions.Repair():
            require(action.live == world.inputs(index), 11, "a repair wrote over another deployment")


def _check_new_move(world, host, move):
    goal = host.runner.goal
    if move.kind == "switch":
        _spend(world, move.to)  # the approvals must count when the switch begins, and when it is made
        require(move.to in host.runner.sources or goal.resumes, 13, f"{move.to} is not of today's sources")
    elif goal == RollBack() and host.start_failed and not world.ledger.pending:
        is_good = move.source in world.truth.has_passed
        require(not is_good, 15, "`run || rollback` undid the release before the one that failed")


def _check_replacing(world, host, new):
    release, runner = host.seal.release, host.runner
    is_open = release != new.release and not any(one.id == release for one in world.truth.has_been_live)
    is_open &= len(world.ledger.endings(release)) == host.seal.earlier_endings
    has_chosen = runner.goal.replaces or runner.results.get(actions.AskToReplace(""))
    is_approved = any(signer for _, _, signer in host.gos)
    require(has_chosen or not (is_open and is_approved), 13, f"{release} was approved, and replaced unasked")


def check_exit(world, index, error):
    truth, runner, ledger = world.truth, world.hosts[index].runner, world.ledger
    serving = {at for name, at in world.servers if at and name not in world.down}
    if not truth.ledger_missed_something and len(world.hosts) == 1:
        is_silent = truth.seen_broken in serving - world.damaged and not (ledger.broken or ledger.pending)
        require(not is_silent, 9, "live failed its sweep, and the ledger is silent")
    if ledger.live and ledger.is_sound(ledger.live):
        require(ledger.live in truth.has_passed, 9, "the ledger calls a site sound that never passed a sweep")
    checked = runner.results.get(actions.Check())
    if isinstance(runner.goal, Ship) and not error and not runner.goal.resumes:
        require(serving <= runner.sources, 13, "`run` ended well, and today's sources are not live")
    if checked and isinstance(error, RolledBack) and not truth.ledger_missed_something:
        # The inbox files an archive as failed by this.
        is_own = "failed" in ledger.endings(checked.seal.release)
        require(is_own, 13, "new inputs were taken, and blamed for the release before")
    if truth.target_has_failed or (error and "lost" in error.cause) or len(world.hosts) > 1:
        return
    if isinstance(runner.goal, RollBack):
        is_local = error and error.cause in ("the disk is full", "the ledger's database is down")
        require(not is_local, 8, "local trouble stopped a rollback")
    for action in runner.results:
        if isinstance(action, actions.Switch) and action.move.kind == "switch" and action.move.to in serving:
            is_swept = any(isinstance(other, actions.SweepLive) for other in runner.results)
            require(is_swept, 6, "live moved, and the runner left without checking it")
            is_stuck = action.move.source is None
            require(truth.seen_broken != action.move.to or is_stuck, 6, "a broken release was left live")


def check_pruning(world, kept):
    truth = world.truth
    good = (truth.has_been_live & world.held) - truth.reverted - truth.has_failed
    good -= {at for _, at in world.servers}
    require(not good or good & kept, 10, "the last good way back was pruned")
