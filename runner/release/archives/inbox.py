"""The folder that CI copies archives into.

An archive is renamed as soon as it is seen. systemd's path unit starts the runner for as long as a *.zip is
there, so the new name keeps a stopped or refused release from being started again and again.

Only a whole archive of this site is ever deleted. Any other file is renamed, and left to its owner.
"""

import re
import time
from contextlib import suppress
from pathlib import Path

from runner.release.archives.layout import ArchiveDescription
from runner.release.archives.unpacking import describe, is_whole
from runner.release.settings import Config
from runner.system import console, stopping
from runner.system.errors import RunnerError

_WAITING, _FAILED, _REFUSED = ".waiting", ".failed", ".refused"
_OWN_NAME = re.compile(r"\d{19}-")  # the time of its arrival, in nanoseconds
STALLED_SECONDS = 60
_POLL_SECONDS = 0.5


class Inbox:
    def __init__(self, folder: Path, config: Config) -> None:
        self.folder, self._config = folder, config
        self._described: dict[tuple[Path, int, int], ArchiveDescription | RunnerError] = {}

    def take_arrivals(self) -> None:
        """Queue new archives behind the waiting ones. A copy in progress goes on under the new name."""
        # Copying tools write to hidden names first.
        arrivals = [path for path in self.folder.glob("*.zip") if not path.name.startswith(".")]
        for path in sorted(arrivals, key=lambda path: (_changed_at(path), path)):
            self._queue(path, path.name)

    def waiting(self) -> list[Path]:
        """In the order of arrival."""
        return self._named(_WAITING)

    def releases(self) -> list[Path]:
        """The waiting archives that can be released: no stray file, and no copy in progress."""
        with suppress(OSError):  # `newest` reports that
            self.take_arrivals()
        return [one for one in self.waiting() if isinstance(self._describe(one), ArchiveDescription)]

    def retry_failure(self) -> None:
        for failed in self._named(_FAILED):
            self._queue(failed, failed.stem.partition("-")[2])

    def refuse_strays(self) -> list[RunnerError]:
        """Take what cannot be released off the queue, once its copy has ended. Returns the reasons."""
        self.take_arrivals()
        errors = []
        for path in self.waiting():
            self._await_whole(path)
            if isinstance(error := self._describe(path), RunnerError):
                refused = path.with_suffix(_REFUSED)
                with suppress(FileNotFoundError):
                    path.rename(refused)
                errors.append(type(error)(error.cause.replace(str(path), str(refused)), error.remedy))
        return errors

    def newest(self) -> Path | None:
        """The last to arrive, unless its commit is older than another's. The others are dropped."""
        described = {
            one: said for one in self.waiting() if isinstance(said := self._describe(one), ArchiveDescription)
        }
        newest = None
        for archive, said in described.items():
            if newest is None or not said.is_older_than(described[newest]):
                newest = archive
        if newest:
            self.drop([one for one in described if one != newest], f"{newest.name} is newer")
        return newest

    def drop(self, archives: list[Path], why: str) -> None:
        for archive in archives:
            archive.unlink(missing_ok=True)
            console.warn(f"inbox: {archive.name} is dropped, since {why}")
        self._forget_failure()

    def settle(self, archive: Path, *, has_failed: bool) -> None:
        """Take a finished archive off the queue. Only the last failure is kept: each is a whole site."""
        self._forget_failure()
        with suppress(FileNotFoundError):
            if has_failed:
                archive.rename(archive.with_suffix(_FAILED))
            else:
                archive.unlink()

    def _forget_failure(self) -> None:
        for path in self._named(_FAILED):
            if isinstance(self._describe(path), ArchiveDescription):
                path.unlink(missing_ok=True)

    def _named(self, suffix: str) -> list[Path]:
        return sorted(path for path in self.folder.glob(f"*{suffix}") if _OWN_NAME.match(path.name))

    def _queue(self, path: Path, name: str) -> None:
        number = max([time.time_ns(), *(_number_of(other) + 1 for other in self.waiting())])
        with suppress(FileNotFoundError):
            path.rename(path.with_name(f"{number}-{name[-50:]}{_WAITING}"))

    def _describe(self, archive: Path) -> ArchiveDescription | RunnerError:
        """This is called many times a second, so a file is read again only when it has changed."""
        state = (archive, 0, 0)
        with suppress(OSError):
            state = (archive, (found := archive.lstat()).st_ctime_ns, found.st_size)
        if state not in self._described:
            try:
                self._described[state] = describe(archive, self._config, follow_link=False)
            except RunnerError as error:
                self._described[state] = error
        return self._described[state]

    def _await_whole(self, archive: Path) -> None:
        """scp and cp write in place. Returns when the copy has ended, or has stalled."""
        seen, changed_at = None, time.monotonic()
        while archive.is_file() and not archive.is_symlink() and not is_whole(archive):
            if seen is None:
                console.warn(f"{archive} is still being written; waiting for the rest of it")
            if seen != (written := archive.stat().st_mtime):
                seen, changed_at = written, time.monotonic()
            if max(time.monotonic() - changed_at, time.time() - written) > STALLED_SECONDS:
                return
            stopping.sleep(_POLL_SECONDS)


def queued_at(archive: Path) -> float:
    return _number_of(archive) / 1e9


def _changed_at(path: Path) -> int:
    """When it arrived. `rsync -t` and `mv` keep a file's other times from where it was made."""
    with suppress(FileNotFoundError):
        return path.lstat().st_ctime_ns
    return 0


def _number_of(path: Path) -> int:
    return int(path.name.partition("-")[0])
