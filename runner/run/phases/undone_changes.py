"""Keeps each release's changes beside the ledger, so that any host knows them again if they were undone."""

from collections.abc import Sequence
from contextlib import suppress

from runner.machine import undone
from runner.machine.ledger import Undone
from runner.machine.undone import FollowedChange
from runner.release.changes.comparison import Comparison
from runner.run.workspace import Workspace
from runner.stores.records import chain
from runner.stores.seal import Seal, read_seal
from runner.system.errors import RunnerError


def keep(workspace: Workspace, seal: Seal) -> None:
    workspace.ledger.keep_changes(seal.release.id, _changes_in(seal))


def find_returns(workspace: Workspace, seal: Seal, releases: Sequence[Undone]) -> tuple[str, ...]:
    """A warning for each of those releases that this one brings back in part, the latest first."""
    now = _changes_in(seal)
    found = (undone.warnings(one, _kept(workspace, one.release), now) for one in reversed(releases))
    return tuple(line for lines in found for line in lines)


def settle(workspace: Workspace, live: str, releases: Sequence[Undone]) -> None:
    """What a person has let through since is no longer undone. If this fails, a person is asked once more."""
    with suppress(RunnerError, OSError):
        approved = _kept(workspace, live) if releases else []
        for one in releases:
            pairs = undone.returns(_kept(workspace, one.release), approved)
            workspace.ledger.keep_changes(one.release, [old for old, new in pairs if new is None])


def _kept(workspace: Workspace, release: str) -> list[FollowedChange]:
    """After a loss of the ledger, or for a release of an earlier version, the audit log has its seal."""
    if (changes := workspace.ledger.changes(release)) is not None:
        return changes
    with suppress(RunnerError, OSError, LookupError):
        seals = [
            one for one in workspace.audit.events() if (one["event"], one["release"]) == ("seal", release)
        ]
        if seal := read_seal(chain.kept_paths(workspace.paths.evidence, seals[-1])["plan.json"], ""):
            return _changes_in(seal)
    return []


def _changes_in(seal: Seal) -> list[FollowedChange]:
    return undone.changes_of(seal.release, seal.differences, seal.comparison or Comparison())
