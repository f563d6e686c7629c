"""The folder that CI copies archives into.

An archive is renamed as soon as it is seen. systemd's path unit starts the runner for as long as a *.zip is
there, so the new name keeps a stopped or refused release from being started again and again.
"""

import time
from contextlib import suppress
from pathlib import Path

from runner.release.archives.unpacking import has_sha256, is_acceptable, is_whole
from runner.release.settings import Config
from runner.system import console, stopping

ARRIVALS = "*.zip"
_WAITING, _FAILED, _REFUSED = ".waiting", ".failed", ".refused"
STALLED_SECONDS = 60
_POLL_SECONDS = 0.5


class Inbox:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._verdicts: dict[tuple[Path, float, int], bool] = {}

    def take_arrivals(self) -> None:
        """Queue new archives behind the waiting ones. A copy in progress goes on under the new name."""
        # Copying tools write to hidden names first.
        arrivals = [path for path in self._folder.glob(ARRIVALS) if not path.name.startswith(".")]
        for path in sorted(arrivals, key=lambda path: (_written_at(path), path)):
            number = max([time.time_ns(), *(_number_of(other) + 1 for other in self.waiting())])
            with suppress(FileNotFoundError):
                path.rename(path.with_name(f"{number}-{path.name[-50:]}{_WAITING}"))

    def waiting(self) -> list[Path]:
        """Oldest first."""
        return sorted(self._folder.glob(f"*{_WAITING}"), key=_number_of)

    def next_archive(self, *, may_retry: bool) -> Path | None:
        """The oldest waiting archive. If none waits, `may_retry` queues the one that failed last again."""
        self.take_arrivals()
        if may_retry and not self.waiting():
            for failed in self._folder.glob(f"*{_FAILED}"):
                failed.rename(failed.with_name(f"{time.time_ns()}-{failed.stem.partition('-')[2]}{_WAITING}"))
        return next(iter(self.waiting()), None)

    def has_release(self, config: Config, *, besides: Path | None) -> bool:
        """Whether an archive waits that can be released: not a stray file, nor a copy in progress."""
        with suppress(OSError):  # `next_archive` reports that
            self.take_arrivals()
        return any(self._is_acceptable(one, config) for one in self.waiting() if one != besides)

    def _is_acceptable(self, archive: Path, config: Config) -> bool:
        """This is called many times a second, so a file is read again only when it has changed."""
        try:
            found = archive.lstat()
        except OSError:
            return False
        if (state := (archive, found.st_ctime, found.st_size)) not in self._verdicts:
            self._verdicts[state] = is_acceptable(archive, config)
        return self._verdicts[state]

    def drop_begun(self, sha256: str | None) -> None:
        """Delete the first archive in the queue if it has this hash.

        A stopped runner leaves its archive there. Released later, it would undo the inputs that replaced it.
        """
        for archive in self.waiting()[:1]:
            if sha256 and has_sha256(archive, sha256):
                archive.unlink(missing_ok=True)
                console.warn(f"inbox: {archive.name} is replaced by these inputs, so it is dropped")

    def await_whole(self, archive: Path) -> None:
        """scp and cp write in place. Returns when the copy has ended, or has stalled."""
        seen, changed_at = None, time.monotonic()
        while archive.is_file() and not archive.is_symlink() and not is_whole(archive):
            if seen is None:
                console.warn(f"{archive} is still being written; waiting for the rest of it")
            if seen != (written := _written_at(archive)):
                seen, changed_at = written, time.monotonic()
            if max(time.monotonic() - changed_at, time.time() - written) > STALLED_SECONDS:
                return
            stopping.sleep(_POLL_SECONDS)

    def settle(self, archive: Path, *, has_failed: bool) -> None:
        """Take a finished archive off the queue. Only the last failure is kept: each is a whole site."""
        self._remove_all(_REFUSED)
        # An incomplete ZIP is never retried, so it must not replace a failed archive that can be.
        is_stray = has_failed and not is_whole(archive)
        if not is_stray:
            self.forget_failure()
        with suppress(FileNotFoundError):
            if has_failed:
                archive.rename(archive.with_suffix(_REFUSED if is_stray else _FAILED))
            else:
                archive.unlink()

    def has_failure(self) -> bool:
        return any(self._folder.glob(f"*{_FAILED}"))

    def forget_failure(self) -> None:
        self._remove_all(_FAILED)

    def _remove_all(self, suffix: str) -> None:
        for path in self._folder.glob(f"*{suffix}"):
            _remove(path)


def queued_at(archive: Path) -> float:
    return _number_of(archive) / 1e9


def _written_at(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.lstat().st_mtime
    return 0


def _number_of(path: Path) -> int:
    number = path.name.partition("-")[0]
    return int(number) if number.isdecimal() else 0


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except IsADirectoryError:  # someone copied a folder in; it is theirs to remove
        path.rename(path.with_suffix(".folder"))
