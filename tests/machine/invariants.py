"""The invariants of runner/machine/decide.py, judged by what really happened and by the text of each HOLD."""

import hashlib
from typing import NamedTuple

from runner.machine import actions
from runner.machine.facts import RollBack


class Broken(AssertionError):
    pass


def require(condition, invariant, what):
    if not condition:
        raise Broken(f"invariant {invariant}: {what}")


class Truth(NamedTuple):
    has_been_live: frozenset
    swept: frozenset = frozenset()
    approvals: frozenset = frozenset()  # (gate, text, who, whether it has moved live)
    reverted: frozenset = frozenset()  # taken away, and not approved by a person since
    has_failed: frozenset = frozenset()
    spreading: object = None  # what the first server of a fleet was switched to
    seen_broken: object = None  # what failed the last sweep of live
    ledger_missed_something: bool = False
    target_has_failed: bool = False

    def approving(self, hold, who):
        if who == "auto" and (hold.gate, hold.text, who, True) in self.approvals:
            return self
        truth = self._replace(approvals=self.approvals | {(hold.gate, hold.text, who, False)})
        if hold.gate == 4 and who != "auto":
            return truth._replace(
                reverted=frozenset(one for one in self.reverted if not _leads_to(hold.text, one))
            )
        return truth

    def after_revert(self, deployment):
        return self._replace(reverted=self.reverted | {deployment}, spreading=None)


def _leads_to(text, deployment):
    return f"\n  to {deployment}\n".encode() in text


def after_switch(world, move, names):
    """Judge a switch of those servers, and return the truth after it."""
    truth, to = world.truth, move.to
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
    if move.kind == "switch" and truth.spreading == to:
        require(truth.seen_broken != to, 1, "a release that failed on the first server went on to the others")
        require(
            world.ledger.first_server_passed or truth.ledger_missed_something,
            1,
            "the first server was not swept",
        )
    elif move.kind == "switch":
        require(len(leaving) == 1 and len(names) == 1, 1, "several servers switched at once")
        truth = _spend(world, to)._replace(spreading=to if len(world.servers) > 1 else None)
    elif move.kind == "rollback" and not move.id:
        require(to in {at for _, at in world.servers}, 3, "a server was mended to what no other serves")
        require(to not in truth.reverted or leaving == {None}, 7, "a revert was undone in mending a server")
    elif move.kind == "rollback":
        asked = {one for one in truth.approvals if _leads_to(one[1], to) and one[2:] == (world.signer, False)}
        require(to in truth.has_been_live or asked, 2, f"live went to {to}, which never was live")
        reverted = (truth.reverted | leaving) - {to}
        truth = truth._replace(reverted=reverted, approvals=truth.approvals - asked)
    else:
        require(leaving == {None}, 3, f"a {move.kind} changed what visitors get")
    return truth._replace(has_been_live=truth.has_been_live | {to})


def _spend(world, to):
    truth = world.truth

    def counting(gate):
        allowed = {world.signer, *["auto"] * (gate in world.auto)}
        return [one for one in truth.approvals if one[0] == gate and one[2] in allowed]

    require(to in truth.swept, 1, f"{to} went live unswept")
    results = [text for _, text, *_ in counting(3) if f"\nDeployment: {to}\n".encode() in text]
    named = [hashlib.sha256(text).hexdigest().encode() for text in results]
    cutovers = [one for one in counting(4) if _leads_to(one[1], to) and any(sha in one[1] for sha in named)]
    require(cutovers, 1, f"{to} went live with no HOLD-3 and HOLD-4 that today's rules approve")
    fresh = [one for one in cutovers if not one[3]]
    require(fresh, 4, f"{to} went live on a GO-4 that was spent")
    own = {one for one in truth.approvals if f"\nRelease: {to}\n".encode() in one[1]}
    by_person = any(one[2] != "auto" and not one[3] for one in own)
    require(
        by_person or len(world.auto) == 4, 4, f"{to} went live with no person's approval that was unspent"
    )
    require(to not in truth.reverted, 7, f"{to} was reverted, and came back with no person's GO-4")
    base = world.live
    require(
        f"\n  from {base}\n".encode() in fresh[-1][1] or len(fresh) > 1,
        1,
        "live is not the base that was approved",
    )
    is_told = any(b"NOT PROVED" in one[1] and one[2] != "auto" for one in fresh)
    require(
        is_told or base != truth.seen_broken or truth.ledger_missed_something,
        9,
        "HOLD-4 called a broken base good",
    )
    require(is_told or base not in world.damaged, 1, "the way back was damaged while the gate waited")
    return truth._replace(approvals=(truth.approvals - own) | {(*one[:3], True) for one in own})


def check_action(world, index, action):
    runner = world.hosts[index].runner
    writes = actions.Note | actions.Switch | actions.Deploy | actions.Prune | actions.Copy
    require(
        world.lock == index or not isinstance(action, writes), 3, "a write was made without the site's lock"
    )
    move = action.ledger.pending if isinstance(action, actions.Note) and not runner.unsaved else None
    if move and move.kind == "switch" and move != world.ledger.pending:
        _spend(world, move.to)  # the approvals must count when the switch begins, and when it is made
    if isinstance(action, actions.Hold) and (checked := runner.results.get(actions.Check())):
        require(not checked.was_live, 1, "a HOLD was shown for a release that skipped the startup checks")
    if isinstance(action, actions.Deploy):
        entry = world.ledger.entry(world.hosts[index].seal.release)
        require(entry and entry.state == "deploying", 5, "a deploy began with no word in the ledger")
    if isinstance(runner.goal, RollBack) and not runner.goal.with_approval:
        waits = actions.Hold | actions.AwaitSettings | actions.CountDown | actions.Watch | actions.Check
        require(not isinstance(action, waits), 8, "a rollback waits")
    require(world.ledger.serial < 80, 10, "the runner goes round in circles")


def check_exit(world, index, error):
    truth, runner = world.truth, world.hosts[index].runner
    serving = {at for name, at in world.servers if at and name not in world.down}
    if truth.seen_broken in serving and not truth.ledger_missed_something and len(world.hosts) == 1:
        require(
            world.ledger.broken or world.ledger.pending, 9, "live failed its sweep, and the ledger is silent"
        )
    if truth.target_has_failed or (error and "lost" in error.cause) or len(world.hosts) > 1:
        return
    if isinstance(runner.goal, RollBack):
        require(not error or error.cause != "the disk is full", 8, "a full disk stopped a rollback")
    for action in runner.results:
        if isinstance(action, actions.Switch) and action.move.kind == "switch" and action.move.to in serving:
            is_swept = any(isinstance(other, actions.SweepLive) for other in runner.results)
            require(is_swept, 6, "live moved, and the runner left without checking it")
            require(truth.seen_broken != action.move.to, 6, "the runner left a broken release live")


def check_pruning(world, kept):
    good = (
        (world.truth.has_been_live & world.held)
        - world.truth.reverted
        - world.truth.has_failed
        - {world.live}
    )
    require(not good or good & kept, 10, "the last good way back was pruned")
