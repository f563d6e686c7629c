"""What a start offers to the machine: the folders that release.toml names, an archive, or the inbox's newest.

An archive that was taken stands in for the folders until a start sees its release through. So a start that
follows a kill goes on with it, and not with whatever lies in the host's folders.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from runner.machine.choosing import is_unfinished
from runner.release.archives.inbox import Inbox, queued_at
from runner.release.archives.layout import with_inputs_from
from runner.release.archives.unpacking import UnpackedArchives
from runner.release.reading import read_release
from runner.run import sealing
from runner.run.phases.sources import Offered, SourceReader, StartOptions
from runner.run.workspace import Workspace, opened
from runner.stores.seal import Seal
from runner.system import console, systemd
from runner.system.errors import Declined, RunnerError, SeveralErrors, Stopped, Transient


@contextmanager
def opened_read_only(file: Path) -> Iterator[Workspace]:
    """With the inputs that a start would take. Changes nothing."""
    with opened(file) as own:
        inputs = InputSource(own)
        with inputs.opened(is_archive=inputs.has_archive) as workspace:
            yield workspace


class InputSource:
    """The caller of `seal` and `run` holds the lock. `own` has the settings as release.toml gives them."""

    def __init__(self, own: Workspace) -> None:
        self._own, self._unpacked = own, UnpackedArchives(own.paths.evidence)
        self._inbox = own.config.paths.inbox and Inbox(own.config.paths.inbox, own.config)

    @property
    def has_archive(self) -> bool:
        return self._unpacked.selected() is not None

    @contextmanager
    def opened(self, *, is_archive: bool) -> Iterator[Workspace]:
        if not is_archive:
            yield self._own
            return
        config = with_inputs_from(self._unpacked.link, self._own.config)
        with opened(config.file, lambda _: config) as workspace:
            yield workspace

    def seal(self, archive: Path | None) -> Seal:
        from runner.run import commands

        self._own.settled_ledger()
        if archive or self._has_folders():
            self._taking_by_hand(self._unpacked.unpack(archive, self._own.config) if archive else None)()
        with self.opened(is_archive=self.has_archive) as workspace:
            return commands.seal(workspace)

    def run(self, archive: Path | None, start: StartOptions) -> None:
        """Release `archive`, the folders or the inbox's newest, and then what reached the inbox meanwhile."""
        if not (inbox := self._inbox):
            return self._release_given(archive, start)
        try:
            if not archive and self._starts_with_inbox(inbox, start):
                return self._empty_inbox(inbox, start)
            try:
                self._release_given(archive, start)
            except RunnerError as error:
                if _may_resume(error) or archive or not inbox.releases():
                    raise
                console.warn(str(error))
            self._empty_inbox(inbox, StartOptions())
        except Stopped as stop:
            if _may_resume(stop):
                inbox.take_arrivals()  # or systemd would at once start the runner that was just stopped
            raise

    def _release_given(self, archive: Path | None, start: StartOptions) -> None:
        if archive:
            try:
                sha256, offered = self._unpack(archive)
            except RunnerError as mistake:
                if self._own.ledger.read().pending:
                    self._run(StartOptions(), mistake=mistake)
                raise
            self._run(replace(start, archive=offered, take_inputs=self._taking_by_hand(sha256)))
        elif start.replaces and self._has_folders():
            self._run(replace(start, take_inputs=self._taking_by_hand(None)), is_archive=False)
        else:
            if self.has_archive and self._has_folders():
                instead = self._own.paths.command("run", "--replace")
                console.warn(f"going on with the last archive. To release the folders instead: {instead}")
            self._run(start)

    def _taking_by_hand(self, sha256: str | None) -> Callable[[], None]:
        """Inputs given by hand replace the archives that wait. Released later, those would undo them."""
        waiting = self._inbox.releases() if self._inbox else []

        def take() -> None:
            if self._inbox:
                self._inbox.drop(waiting, "other inputs were given by hand")
            self._unpacked.select(sha256)

        return take

    def _starts_with_inbox(self, inbox: Inbox, start: StartOptions) -> bool:
        inbox.take_arrivals()
        if not (inbox.waiting() or start.replaces):
            inbox.retry_failure()
        strays = inbox.refuse_strays()
        # Under systemd the stray file has caused this start, and nobody has asked for the folders.
        if strays and not inbox.waiting() and (systemd.is_supervised() or not self._has_folders()):
            self._run(StartOptions(), mistake=SeveralErrors(strays))
        self._announce(strays)
        if inbox.waiting():
            return True
        if self._has_folders() or self.has_archive or self._own.ledger.read().pending:
            return False
        console.say(f"nothing to release: no archive has arrived in {inbox.folder}")
        systemd.ready()
        return True

    def _empty_inbox(self, inbox: Inbox, start: StartOptions) -> None:
        """Release each waiting archive. Raises the error of the last one, if that failed."""
        last: RunnerError | None = None
        while True:
            self._announce(inbox.refuse_strays())
            if not (archive := inbox.newest()):
                break
            if last:
                console.warn(str(last))
            console.say(f"inbox: {archive.name}")
            last, start = self._release_from_inbox(archive, start), StartOptions()
            inbox.settle(archive, has_failed=last is not None and not isinstance(last, Declined))
        if last:
            raise last

    def _release_from_inbox(self, archive: Path, start: StartOptions) -> RunnerError | None:
        """Returns how it failed. After an error that is raised, the archive waits for the next start."""
        try:
            sha256, offered = self._unpack(archive, follow_link=False)
            self._require_not_taken_back(offered)
        except RunnerError as mistake:
            if _may_resume(mistake):
                raise
            self._announce([mistake])
            return mistake
        is_tried, reader = False, SourceReader(self._own)

        def take() -> None:
            nonlocal is_tried
            is_tried = True
            self._unpacked.select(sha256)

        # Nobody is there to ask, so an approved release goes first. If it fails, this may be the repair.
        if (other := self._unfinished()) and other.release.id != offered.release and not start.replaces:
            sources, start = reader.read_sources(), replace(start, replaces=True)
            if sources.is_approved and not sources.has_failed:
                console.say(f"release {other.release.id} is approved and unfinished, so it goes first")
                if error := self._attempt(StartOptions(resume_at="checks")):
                    console.warn(str(error))
        for _ in range(2):  # the first start may end in taking back the release before
            self._unpacked.unpack(archive, self._own.config, follow_link=False)
            error = self._attempt(replace(start, archive=offered, take_inputs=take), queued=archive)
            if is_tried or not error:
                return error
            console.warn(str(error))
        assert error is not None
        raise error

    def _announce(self, mistakes: list[RunnerError]) -> None:
        """Nobody watches the inbox, so a refusal must reach the audit log and the chat as a failed start."""
        for mistake in mistakes:
            console.warn(str(self._attempt(StartOptions(), mistake=mistake)))

    def _attempt(
        self, start: StartOptions, *, mistake: RunnerError | None = None, queued: Path | None = None
    ) -> RunnerError | None:
        try:
            self._run(start, mistake=mistake, queued=queued)
        except RunnerError as error:
            if _may_resume(error):
                raise
            return error
        return None

    def _run(
        self,
        start: StartOptions,
        *,
        is_archive: bool = True,
        mistake: RunnerError | None = None,
        queued: Path | None = None,
    ) -> None:
        """`queued` is the inbox's archive that this releases. Any other there cuts the watch short."""
        from runner.run import commands

        if self._inbox:
            start = replace(start, next_waits=partial(_has_other, self._inbox, queued))
        try:
            with self.opened(is_archive=is_archive and bool(start.archive or self.has_archive)) as workspace:
                commands.run(workspace, start, mistake=mistake)
        finally:
            with suppress(RunnerError, OSError):  # the next start tries again
                self._unpacked.remove_unselected()
                if self.has_archive and self._has_folders() and not (mistake or self._needs_archive()):
                    self._unpacked.select(None)

    def _unpack(self, archive: Path, *, follow_link: bool = True) -> tuple[str, Offered]:
        sha256 = self._unpacked.unpack(archive, self._own.config, follow_link=follow_link)
        folder = self._unpacked.folder_of(sha256)
        assert folder is not None
        try:
            return sha256, Offered(
                archive, read_release(with_inputs_from(folder, self._own.config)).release.id
            )
        except RunnerError:
            self._unpacked.remove_unselected()
            raise

    def _has_folders(self) -> bool:
        """A host with an inbox may share its release.toml with CI, where the build belongs."""
        site = self._own.config.site
        return site.dir.is_dir() or bool(site.build and not self._inbox)

    def _needs_archive(self) -> bool:
        ledger = self._own.ledger.read()
        return bool(
            ledger.pending or ledger.watch_ends or ((seal := self._unfinished()) and seal.receipt.archive)
        )

    def _unfinished(self) -> Seal | None:
        seal = sealing.readable_seal(self._own.paths)
        with suppress(RunnerError):  # the startup checks report a ledger that cannot be read
            if seal and not is_unfinished(
                seal.summary(), self._own.ledger.read(), self._own.target.current()
            ):
                return None
        return seal

    def _require_not_taken_back(self, archive: Offered) -> None:
        """A rollback stops the runner, which leaves its archive waiting. That must not return unasked."""
        entry = self._own.ledger.read().entry(archive.release)
        left_at = entry.left_at if entry and entry.endings[-1:] == ("rolled_back",) else None
        if left_at and left_at > queued_at(archive.path):
            raise Declined(
                f"release {archive.release} was rolled back after {archive.path.name} arrived",
                "it is dropped; to release it once more, copy it to the inbox again",
            )


def _has_other(inbox: Inbox, besides: Path | None) -> bool:
    return any(archive != besides for archive in inbox.releases())


def _may_resume(error: RunnerError) -> bool:
    return error.exit_code in (Stopped.exit_code, Transient.exit_code) and not isinstance(error, Declined)
