"""Where a release's inputs come from: the folders that release.toml names, an archive, or the inbox."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from runner.release.archives.inbox import Inbox, queued_at
from runner.release.archives.layout import with_inputs_from
from runner.release.archives.unpacking import UnpackedArchives
from runner.release.reading import read_release
from runner.run import sealing
from runner.run.workspace import Workspace, opened
from runner.stores.seal import Seal
from runner.system import console, systemd
from runner.system.errors import Declined, Refused, RunnerError, Stopped, Transient, collect, raise_all


@contextmanager
def opened_for_looking(file: Path) -> Iterator[Workspace]:
    """With the inputs that a start would take. Changes nothing."""
    with opened(file) as own:
        inputs = _with_archive(own) if _goes_on_with_archive(own) else nullcontext(own)
        with inputs as workspace:
            yield workspace


def seal(own: Workspace, archive: Path | None) -> Seal:
    """The caller holds the lock. `own` has the settings as release.toml gives them."""
    from runner.run.phases import seal as sealer

    unpacked = UnpackedArchives(own.paths.evidence)
    if archive:
        own.settled_ledger()
        _select_by_hand(own, unpacked.unpack(archive, own.config))
    elif _has_folders(own):
        _select_by_hand(own, None)
    if own.config.paths.inbox:
        Inbox(own.config.paths.inbox).forget_failure()
    with _with_archive(own) as workspace:
        return sealer.seal(workspace)


def run(own: Workspace, archive: Path | None, resume_at: str | None) -> None:
    """The caller holds the lock. Releases `archive`, and then whatever waits in the inbox."""
    if own.config.paths.inbox is None:
        return _release_archive(own, archive, resume_at, None) if archive else _resume(own, resume_at)
    inbox = Inbox(own.config.paths.inbox)
    try:
        if archive or not inbox.next_archive(may_retry=True):
            try:
                _release_archive(own, archive, resume_at, inbox) if archive else _resume(own, resume_at)
            except RunnerError as error:
                if _may_resume(error) or not inbox.next_archive(may_retry=False):
                    raise
                console.warn(str(error))
            resume_at = None
        _empty_inbox(own, inbox, resume_at)
    except Stopped as stop:
        if _may_resume(stop):
            inbox.take_arrivals()  # or systemd would at once start the runner that was just stopped
        raise


def _resume(own: Workspace, resume_at: str | None) -> None:
    unpacked, inbox = UnpackedArchives(own.paths.evidence), own.config.paths.inbox
    if inbox and not (_has_folders(own) or unpacked.selected() or own.ledger.read().pending):
        console.say(f"nothing to release: no archive has arrived in {inbox}")
        systemd.ready()
        return
    if unpacked.selected() and not _goes_on_with_archive(own):
        unpacked.select(None)
    _run(own, resume_at)


def _release_archive(own: Workspace, archive: Path, resume_at: str | None, inbox: Inbox | None) -> None:
    unpacked = UnpackedArchives(own.paths.evidence)
    try:
        sha256 = unpacked.unpack(archive, own.config)
        if other := _other_unfinished(own, sha256):
            raise Refused(
                f"release {other.release.id} is unfinished, and {archive} holds another",
                f"finish it first: {own.paths.command('run')}; "
                f"or replace it: {own.paths.command('seal', '--from', str(archive.absolute()))}",
            )
    except RunnerError as mistake:
        unpacked.remove_unselected()
        if own.ledger.read().pending:
            _run(own, None, mistake)
        raise
    _select_by_hand(own, sha256)
    if inbox:
        inbox.forget_failure()
    _run(own, resume_at)


def _select_by_hand(own: Workspace, sha256: str | None) -> None:
    unpacked = UnpackedArchives(own.paths.evidence)
    if own.config.paths.inbox and (before := unpacked.selected_sha256()) != sha256:
        Inbox(own.config.paths.inbox).drop_begun(before)
    unpacked.select(sha256)


def _empty_inbox(own: Workspace, inbox: Inbox, resume_at: str | None) -> None:
    """Ends as the last archive's release did."""
    last: RunnerError | None = None
    while archive := inbox.next_archive(may_retry=False):
        if last:
            console.warn(str(last))
        console.say(f"inbox: {archive.name}")
        try:
            _release_from_inbox(own, inbox, archive, resume_at)
            last = None
        except RunnerError as error:
            if _may_resume(error):
                raise
            last = error
        inbox.settle(archive, has_failed=last is not None and not isinstance(last, Declined))
        resume_at = None
    if last:
        raise last


def _release_from_inbox(own: Workspace, inbox: Inbox, archive: Path, resume_at: str | None) -> None:
    from runner.run.phases import seal as sealer

    unpacked = UnpackedArchives(own.paths.evidence)
    inbox.await_whole(archive)
    errors: list[RunnerError] = []
    with collect(errors):
        sha256 = unpacked.unpack(archive, own.config, follow_link=False)
        other = _other_unfinished(own, sha256)
    if errors:
        other = _unfinished(own)
    if other and (own.ledger.read().pending or not inbox.has_failure()):
        console.say(f"release {other.release.id} is unfinished, so it goes first")
        try:
            _run(own, None)
        except RunnerError as error:
            if _may_resume(error):
                raise
            console.warn(str(error))
    with _announcing(own):
        raise_all(errors)
        _require_not_taken_back(own, sha256, archive)
        unpacked.select(sha256)
        if _other_unfinished(own, sha256):  # it has failed, and this archive may be the repair
            with _with_archive(own) as workspace:
                sealer.seal(workspace)
    _run(own, resume_at, queued=archive)


@contextmanager
def _announcing(own: Workspace) -> Iterator[None]:
    """Nobody watches the inbox, so a refusal must reach the audit log and the chat as a failed start."""
    try:
        yield
    except Stopped:
        raise
    except RunnerError as mistake:
        UnpackedArchives(own.paths.evidence).remove_unselected()
        _run(own, None, mistake)
        raise


def _run(
    own: Workspace, resume_at: str | None, mistake: RunnerError | None = None, *, queued: Path | None = None
) -> None:
    """`queued` is the inbox's archive that this releases. Any other there cuts the watch short."""
    from runner.run import commands

    folder = own.config.paths.inbox
    next_waits = partial(Inbox(folder).has_release, own.config, besides=queued) if folder else None
    with _with_archive(own) as workspace:
        commands.run(workspace, resume_at, mistake=mistake, next_waits=next_waits)


def _may_resume(error: RunnerError) -> bool:
    return error.exit_code in (Stopped.exit_code, Transient.exit_code) and not isinstance(error, Declined)


@contextmanager
def _with_archive(own: Workspace) -> Iterator[Workspace]:
    """With the selected archive for its inputs, if there is one."""
    folder = UnpackedArchives(own.paths.evidence).selected()
    if folder is None:
        yield own
        return
    with opened(own.config.file, lambda _: with_inputs_from(folder, own.config)) as workspace:
        yield workspace


def _has_folders(own: Workspace) -> bool:
    """A host with an inbox may share its release.toml with CI, where the build belongs."""
    config = own.config
    return config.site.dir.is_dir() or bool(config.site.build and not config.paths.inbox)


def _goes_on_with_archive(own: Workspace) -> bool:
    if UnpackedArchives(own.paths.evidence).selected() is None:
        return False
    return not _has_folders(own) or _unfinished(own) is not None


def _unfinished(own: Workspace) -> Seal | None:
    sealed = sealing.readable_seal(own.paths)
    with suppress(RunnerError):  # the startup checks report a ledger that cannot be read
        if sealed and sealed.has_finished(own.ledger.read(), own.target.current()):
            return None
    return sealed


def _other_unfinished(own: Workspace, sha256: str) -> Seal | None:
    sealed = _unfinished(own)
    return sealed if sealed and sealed.release.id != _release_id(own, sha256) else None


def _require_not_taken_back(own: Workspace, sha256: str, archive: Path) -> None:
    """A rollback stops the runner, which leaves its archive waiting. That must not go out again unasked."""
    if (sealed := sealing.readable_seal(own.paths)) is None:
        return
    entry = own.ledger.read().entry(sealed.release.id)
    left_at = entry.left_at if entry and entry.endings[-1:] == ("rolled_back",) else None
    if left_at and left_at > queued_at(archive) and sealed.release.id == _release_id(own, sha256):
        raise Declined(
            f"release {sealed.release.id} was rolled back after {archive.name} arrived, so that is dropped",
            "to release it once more, copy it to the inbox again",
        )


def _release_id(own: Workspace, sha256: str) -> str:
    folder = UnpackedArchives(own.paths.evidence).folder_of(sha256)
    assert folder is not None
    return read_release(with_inputs_from(folder, own.config)).release.id
