"""Tells the machine what a start could release, and builds or takes it once the machine has chosen."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from runner.approval.gates.asking import is_at_a_terminal, says_yes
from runner.approval.gates.files import has_approval_by_a_person
from runner.machine import actions
from runner.release.changes.commits import Receipt
from runner.release.difference import name_edits
from runner.release.files.sources import hash_sources, sources_digest
from runner.release.reading import ReleaseAndNotes, read_release
from runner.run import building, sealing
from runner.run.phases.starting import presume_failure
from runner.run.workspace import Workspace
from runner.stores.seal import Seal
from runner.system import console
from runner.system.errors import LeakFound, RunnerError, VerificationFailed


class Offered(NamedTuple):
    """An archive that is unpacked, and does not stand in for the inputs yet."""

    path: Path
    release: str


@dataclass(frozen=True)
class StartOptions:
    """What one start of `run` is given."""

    resume_at: str | None = None
    replaces: bool = False
    archive: Offered | None = None
    take_inputs: Callable[[], None] = lambda: None  # makes them the ones that later commands use too
    next_waits: Callable[[], bool] | None = None  # whether another release is ready to cut the watch short


class SourceReader:
    def __init__(self, workspace: Workspace, archive: Offered | None = None) -> None:
        self._workspace, self._archive = workspace, archive
        # Kept for the startup checks, so that a large site is hashed once.
        self.inputs: ReleaseAndNotes | None = None
        self.receipt: Receipt | None = None

    @cached_property
    def seal(self) -> Seal | None:
        """As this start found it."""
        return sealing.readable_seal(self._workspace.paths)

    def read_sources(self, *, is_resuming: bool = False) -> actions.Sources:
        config, audit = self._workspace.config, self._workspace.audit
        # This start may have finished an earlier switch. What fails from here on is no fault of that release.
        presume_failure(self._workspace.paths)
        release, exit_code = self.seal and self.seal.release.id, None
        with suppress(RunnerError, OSError):  # the startup checks report that
            for event in audit.events() if config.site.build or config.paths.inbox else ():
                if event["event"] == "end" and event.get("release") == release:
                    exit_code = event.get("exit_code")
        digest = sources_digest(config, hash_sources(config)) if config.site.build else ""
        if is_resuming and digest and self.seal and digest != self.seal.receipt.sources:
            console.warn("RESUME_AT builds nothing, and the seal is of other sources than today's")
        return actions.Sources(
            digest,
            str(self._archive.path.absolute()) if self._archive else "",
            is_approved=bool(release and has_approval_by_a_person(self._workspace.paths.state, release)),
            has_failed=exit_code in (VerificationFailed.exit_code, LeakFound.exit_code),
        )

    def read_inputs(self) -> actions.Inputs:
        if self._archive:
            return actions.Inputs(self._archive.release)
        self.inputs = None
        try:
            self.inputs = read_release(self._workspace.config, self.seal.release.media if self.seal else ())
        except (RunnerError, OSError):  # the startup checks report that with all else
            return actions.Inputs("")
        release, seal = self.inputs.release, self.seal
        is_edited = seal and seal.release.id != release.id
        return actions.Inputs(
            release.id, tuple(name_edits(seal.release, release)) if seal and is_edited else ()
        )

    def build(self) -> None:
        self.receipt = building.build(self._workspace.config)


def ask_to_replace(cause: str) -> bool:
    return is_at_a_terminal() and says_yes(f"{cause}\nReplace it? y = yes, n = no")
