"""The target's side of moving live: where each server stands, previews, the switch, choices and pruning."""

from contextlib import suppress
from functools import partial

from runner.machine.actions import Choice, Prune, Switch
from runner.machine.ledger import Ledger
from runner.release.deployment import Deployment, Endpoint
from runner.run.phases.reporting import Reporter
from runner.stores.records.audit import AuditLog
from runner.stores.site_ledger import SiteLedger
from runner.system import console
from runner.system.errors import RunnerError, SplitLive, collect, raise_all, result_or_error
from runner.targets.disks import Server, side_by_side
from runner.targets.protocol import Target

_MOST_LOOKED_UP = 10


def observe_servers(target: Target) -> dict[str, Deployment | RunnerError | None]:
    return side_by_side(_servers(target), lambda server: server.current())


def live_and_ahead(target: Target, ledger: Ledger) -> tuple[Deployment | None, dict[str, Deployment]]:
    """For commands that only look: what is live, and the servers that a switch under way has moved on."""
    try:
        return target.current(), {}
    except SplitLive:
        move, servers = ledger.pending, observe_servers(target)
        if not (move and move.kind == "switch" and set(servers.values()) <= {move.source, move.to}):
            raise
        return move.source, {name: move.to for name, at in servers.items() if at == move.to}


def preview(target: Target, candidate: Deployment) -> tuple[Endpoint, ...]:
    """Where the candidate answers: once, or on each server of a fleet."""
    shown = side_by_side(_servers(target), lambda server: server.preview(candidate)).values()
    raise_all(one for one in shown if isinstance(one, RunnerError))
    return tuple(one for one in shown if isinstance(one, Endpoint))


def switch(
    target: Target, reporter: Reporter, action: Switch, *, is_first: bool
) -> tuple[tuple[str, RunnerError], ...]:
    move = action.move
    is_rollback = move.kind == "rollback"
    if move.kind != "adoption" and move.id:
        reporter.moving(move)
    if is_first and move.id and target.servers:
        unprepared = result_or_error(partial(target.disks.prepare_move, move.source, move.to))
        if unprepared and not is_rollback:
            return tuple((name, unprepared) for name in action.servers)
    servers = {name: server for name, server in _servers(target).items() if name in action.servers}
    results = side_by_side(servers, lambda server: server.switch(move.to, rollback=is_rollback))
    if moved := [name for name, error in results.items() if error is None]:
        reporter.moved(move, list(filter(None, moved)))
    for name, error in results.items():
        if name and error:
            console.warn(f"server {name} was not switched: {error.cause}")
    return tuple((name, error) for name, error in results.items() if error)


def list_choices(
    target: Target, documents: SiteLedger, audit: AuditLog, ledger: Ledger
) -> tuple[Choice, ...]:
    ends = [end for move in (ledger.pending, ledger.last) if move for end in (move.source, move.to)]
    recent = [entry.deployment for entry in ledger.newest_first()[:_MOST_LOOKED_UP]]
    held = target.deployments([one for one in dict.fromkeys([*ends, *recent]) if one])
    # Version 1 of the ledger kept no titles or dates.
    told = {}
    if any(entry.arrival and not entry.live_at for entry in ledger.entries):
        from runner.stores.records.history import read_history

        with suppress(OSError, RunnerError):
            told = {release.id: release for release in read_history(audit.events()).releases}
    return tuple(
        Choice(
            one,
            was_a_base=not ledger.has_been_live(one) and documents.responses(one) is not None,
            title=past.title if (past := told.get(one.release or "-")) else "",
            date=f"{past.first_seen[:16].replace('T', ' ')} UTC" if past else "",
        )
        for one in held
    )


def prune(target: Target, documents: SiteLedger, action: Prune) -> None:
    """The release is live by now, so a failure here is only worth a warning."""
    errors: list[RunnerError] = []
    with collect(errors):
        before = target.deployments()
        good = [one.id for one in action.good if one in before or not before]
        target.prune([one.id for one in action.needed], good)
        left = {deployment.release for deployment in target.deployments()}
        for release in filter(None, {deployment.release for deployment in before} - left):
            documents.forget(release)
    for error in errors:
        console.warn(f"old releases were not pruned: {error}")


def _servers(target: Target) -> dict[str, Server | Target]:
    return {server.name: server for server in target.servers} or {"": target}
