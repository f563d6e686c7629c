"""A new ledger, from the target and this host's audit log. It moves nothing, and every GO-4 becomes void."""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from runner.machine import rollback
from runner.machine.actions import BY_HAND, ON_REQUEST
from runner.machine.ledger import Ledger, Move, Undone
from runner.release.deployment import Deployment
from runner.release.locations import Locations
from runner.run.workspace import Workspace
from runner.stores.records import chain
from runner.stores.records.chain import Event
from runner.stores.records.checking import check_audit
from runner.stores.records.checkpoint import read_checkpoint, write_checkpoint
from runner.stores.seal import read_seal
from runner.stores.site_ledger import SiteLedger
from runner.system import console
from runner.system.errors import Mismatch, Refused, RunnerError

_ENDINGS = ("live", "failed", "rolled_back", "replaced", "rejected", "cancelled")


def rebuild_ledger(workspace: Workspace) -> Ledger:
    paths, documents = workspace.paths, workspace.ledger
    documents.store.lock()
    folders, old = (paths.evidence, paths.state), Ledger()
    with suppress(Mismatch):
        old = documents.read()
    checkpoint = read_checkpoint(folders, old)
    has_gaps = old.is_behind(checkpoint) or any("unknown" in entry.endings for entry in old.entries)
    if old.changes and not has_gaps:
        raise Refused("the ledger is intact, so there is nothing to rebuild", paths.command("doctor"))
    if old.pending and not old.is_behind(checkpoint):
        raise rollback.unfinished(old.pending, paths.command)
    live, now = workspace.target.current(), time.time()
    held = list(dict.fromkeys([*workspace.target.deployments(), *filter(None, [live])]))
    events = list(workspace.audit.events())
    if check_audit(paths.evidence, kept_files=False).problems:
        console.warn("the audit chain is broken, so nothing is taken from it")
        events = []
    ledger = _replayed(events, held)
    if live != ledger.live:
        ledger = ledger.moved_by_hand(live, now)
    # What the target holds and no record explains may have been rolled back, so it needs a person.
    for one in held:
        if one.release and one != live and not ledger.endings(one):
            ledger = ledger.ended(one, "unknown", now)
    for entry in old.entries:  # what other hosts have noted
        for ending in sorted(set(entry.setbacks) - {"unknown", *ledger.endings(entry.key)}):
            ledger = ledger.ended(entry.key, ending, now)
    for undone in old.undone:
        ledger = ledger.with_undone(undone)
    if checkpoint and not events:
        ledger = ledger.caught_up(checkpoint, now)
    # The audit log has no outcome for a way back that failed its sweep, or for a server that missed a move.
    latest = checkpoint if checkpoint and old.is_behind(checkpoint) else old.checkpoint()
    if live and latest.live in ("", live.release):
        ledger = replace(ledger, broken=ledger.broken or latest.broken, out_of_sync=latest.out_of_sync)
    ledger = ledger.stamped(secrets.token_hex(8), keeps_approvals=False)
    _restore_manifests(workspace.ledger, workspace.paths, events, {one.release for one in held})
    documents.replace_damaged(ledger)
    write_checkpoint(folders, ledger.checkpoint())
    workspace.audit.append("write", "", what="ledger", summary=f"rebuilt, with {live or 'nothing'} live")
    return ledger


def _replayed(events: Iterable[Event], held: list[Deployment]) -> Ledger:
    ledger, by_name = Ledger(), {str(one): one for one in held}
    for event in events:
        release, when = event["release"], datetime.fromisoformat(event["time"]).timestamp()
        kind = event["event"]
        if kind == "seal":
            ledger = ledger.described(release, str(event.get("title", "")), "")
        elif kind in ("switch", "rollback") and (to := by_name.get(event["to"])):
            source = by_name.get(event["source"])
            if to != ledger.live:
                ledger = ledger.with_live(source or ledger.live, None).with_live(to, when)
                ledger = replace(ledger, last=Move(kind, source, to), broken="")
        elif kind == "outcome" and release and event["outcome"] in _ENDINGS:
            ledger = ledger.ended(release, event["outcome"], when)
            is_by_a_person = event["cause"] in (BY_HAND, ON_REQUEST)
            if event["outcome"] == "rejected" or (event["outcome"] == "rolled_back" and is_by_a_person):
                ledger = ledger.with_undone(Undone(release, event["outcome"], f", {event['cause']}"))
            if event["outcome"] == "live":
                ledger = replace(ledger, undone=tuple(one for one in ledger.undone if one.release != release))
            if event["outcome"] in ("live", "failed"):
                ledger = replace(ledger, broken=str(event["cause"]) if event["outcome"] == "failed" else "")
    return ledger


def _restore_manifests(
    documents: SiteLedger, paths: Locations, events: Iterable[Event], releases: set[str | None]
) -> None:
    """Each seal that the audit log keeps lists what its release ships."""
    seals = {
        event["release"]: event
        for event in events
        if event["event"] == "seal" and event["release"] in releases
    }
    for release, event in seals.items():
        with suppress(RunnerError, KeyError):
            if documents.manifest(release) is None and (
                seal := read_seal(chain.kept_paths(paths.evidence, event)["plan.json"], "")
            ):
                documents.keep_manifest(seal.release)
