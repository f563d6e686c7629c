"""How one command locks, reads and writes the site's ledger."""

import time

from runner.approval.gates.files import GateFiles
from runner.machine.actions import Note
from runner.machine.ledger import Ledger, LedgerCheckpoint
from runner.release.locations import Locations
from runner.run.phases.reporting import Reporter
from runner.stores.records import checkpoint
from runner.stores.site_ledger import SiteLedger
from runner.system import console
from runner.system.errors import Mismatch, Refused, RunnerError, Transient, result_or_error

# Another runner holds the lock for about a second at a time, unless it is deploying or moving live.
_LOCK_PATIENCE_SECONDS = 3
_LOCK_POLL_SECONDS = 0.25


class LedgerSession:
    def __init__(self, ledger: SiteLedger, paths: Locations, reporter: Reporter) -> None:
        self._ledger, self._paths, self._reporter = ledger, paths, reporter
        self._folders = (paths.evidence, paths.state)
        self._is_locked = self._has_read_checkpoint = False
        self._checkpoint: LedgerCheckpoint | None = None
        self._unsaved: Ledger | None = None  # stands in for the stored ledger while that cannot be written
        self._stored = Ledger()  # as it was last read or written

    def lock(self) -> None:
        deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
        self._is_locked |= self._ledger.is_down  # no other runner can take it either
        while not self._is_locked:
            try:
                self._ledger.store.lock()
                self._is_locked = True
            except Refused:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_LOCK_POLL_SECONDS)

    def unlock(self) -> None:
        self._is_locked = False
        self._ledger.store.unlock()

    def proves_lock(self) -> bool:
        """A lock in a database ends with its connection, so it is proved, or taken again, each time."""
        try:
            if self._is_locked and not self._ledger.is_down:
                self._ledger.store.lock()
        except Transient as error:
            self._set_fault(error)
        return self._is_locked

    def read(self) -> tuple[Ledger, LedgerCheckpoint | None, RunnerError | None]:
        """If the ledger cannot be read, this gives what was known of it last, and the error."""
        if not self._ledger.is_down:
            self._set_fault(result_or_error(self._read_stored))
        if not self._has_read_checkpoint:
            self._checkpoint = checkpoint.read_checkpoint(self._folders, self._stored)
            self._has_read_checkpoint = True
        return self._unsaved or self._stored, self._checkpoint, self._ledger.fault

    def _read_stored(self) -> None:
        stored, known = self._ledger.read(), self._stored
        if stored.changes == known.changes:
            return
        if known.pending and stored.is_behind(known.checkpoint()):
            raise Mismatch(
                "the ledger was lost or restored during the move", self._paths.command("rebuild-ledger")
            )
        self._stored, self._unsaved = stored, None

    def _set_fault(self, error: RunnerError | None) -> None:
        if error and not self._ledger.fault and self._stored.pending:
            console.warn(f"the ledger cannot be read, and the runner goes on without it: {error.cause}")
        self._ledger.fault = error

    def note(self, note: Note) -> None:
        """The audit log comes first: after a crash, it is better to log an outcome twice than never."""
        for outcome in note.outcomes:
            self._reporter.record_outcome(outcome)
        if not (self._write_or_keep_in_memory(note.ledger) if note.may_fail else self._write(note.ledger)):
            return  # another runner was quicker, and the machine decides again
        self._checkpoint = note.ledger.checkpoint()
        if note.voids_gate is not None:
            GateFiles(self._paths.state, note.voids_gate).void()
        for outcome in note.outcomes:
            self._reporter.announce(outcome)
        if note.warning:
            console.warn(f"WARNING: {note.warning}")
        if note.then:
            raise note.then

    def _write(self, ledger: Ledger) -> bool:
        if not self._store(ledger):
            return False
        checkpoint.write_checkpoint(self._folders, ledger.checkpoint())
        return True

    def _store(self, ledger: Ledger) -> bool:
        """False if another runner has changed the ledger meanwhile."""
        if not self._ledger.is_down and self._ledger.write(ledger, over=self._stored):
            self._stored, self._unsaved = ledger, None
            return True
        if self._ledger.fault:
            raise self._ledger.fault
        return False

    def _write_or_keep_in_memory(self, ledger: Ledger) -> bool:
        """Neither a full disk nor a lost ledger may keep a broken release live."""
        for _ in range(2):
            stored = result_or_error(lambda: self._store(ledger))
            if not isinstance(stored, RunnerError):
                break
            self._ledger.store.free_reserve()
        if isinstance(stored, RunnerError):
            if self._unsaved is None:
                console.warn(f"the ledger could not be written, and the runner goes on: {stored}")
            self._unsaved = ledger
        elif not stored:
            return False
        try:
            checkpoint.write_checkpoint(self._folders, ledger.checkpoint())
        except OSError:
            if self._unsaved:
                checkpoint.mark_unsaved(self._folders)
        return True
