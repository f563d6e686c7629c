"""How one command locks, reads and writes the site's ledger."""

import time

from runner.approval.gates.files import GateFiles
from runner.machine.actions import Note
from runner.machine.ledger import Ledger, Witness
from runner.release.locations import Locations
from runner.run.phases.reporting import Reporter
from runner.stores.records import witness
from runner.stores.site_ledger import SiteLedger
from runner.system import console
from runner.system.errors import Refused, RunnerError, collect

# Another runner holds the lock for about a second at a time, unless it is deploying or moving live.
_LOCK_PATIENCE_SECONDS = 3
_LOCK_POLL_SECONDS = 0.25


class LedgerSession:
    def __init__(self, ledger: SiteLedger, paths: Locations, reporter: Reporter) -> None:
        self._ledger, self._paths, self._reporter = ledger, paths, reporter
        self._folders = (paths.evidence, paths.state)
        self._is_locked = self._has_read_witness = False
        self._witness: Witness | None = None
        self._unsaved: Ledger | None = None  # stands in for the stored ledger while that cannot be written
        self.last_read = Ledger()

    def lock(self) -> None:
        deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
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
        if self._is_locked:
            self._ledger.store.lock()
        return self._is_locked

    def read(self) -> tuple[Ledger, Witness | None]:
        stored = self._ledger.read()
        if stored.changes != self.last_read.changes:
            self._unsaved = None
        if not self._has_read_witness:
            self._witness, self._has_read_witness = witness.read_witness(self._folders, stored), True
        self.last_read = stored
        return self._unsaved or stored, self._witness

    def note(self, note: Note) -> None:
        """The audit log comes first: after a crash, it is better to log an outcome twice than never."""
        for outcome in note.outcomes:
            self._reporter.record_outcome(outcome)
        if not (self._write_come_what_may(note.ledger) if note.may_fail else self._write(note.ledger)):
            return  # another runner was quicker, and the machine decides again
        self._witness = note.ledger.witness()
        if note.voids_gate is not None:
            GateFiles(self._paths.state, note.voids_gate).void()
        for outcome in note.outcomes:
            self._reporter.announce(outcome)
        if note.warning:
            console.warn(f"WARNING: {note.warning}")
        if note.then:
            raise note.then

    def _write(self, ledger: Ledger) -> bool:
        if not self._ledger.write(ledger, over=self.last_read):
            return False
        self._unsaved = None
        witness.write_witness(self._folders, ledger.witness())
        return True

    def _write_come_what_may(self, ledger: Ledger) -> bool:
        """A full disk must not keep a broken release live."""
        errors: list[RunnerError] = []
        is_saved = False
        for _ in range(2):
            with collect(errors):
                if not self._ledger.write(ledger, over=self.last_read):
                    return False
                is_saved = True
                break
            self._ledger.store.free_reserve()
        self._unsaved = None if is_saved else ledger
        if not is_saved:
            console.warn(f"the ledger could not be written, and the runner goes on: {errors[-1].cause}")
        try:
            witness.write_witness(self._folders, ledger.witness())
        except OSError:
            if not is_saved:
                witness.mark_unsaved(self._folders)
        return True
