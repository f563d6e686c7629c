"""Objects as files that a web server can serve as they are.

A file is written in a private folder of the store and then linked to its key. A link appears whole, and
never replaces anything.
"""

import errno
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from threading import Lock

from runner.release.release import MediaObject
from runner.stores.objects import (
    RESERVED_FOLDER,
    FirstSight,
    KeyContent,
    are_bytes_of,
    check_keys,
    conflict,
    in_threads,
    refuse_keys,
    sealed_chunks,
    survey_of,
)
from runner.stores.protocols import ObjectSurvey, Put
from runner.system import files, linux, locks, text
from runner.system.errors import RunnerError

RESERVATION_ATTRIBUTE = "user.release-runner.reservation"
_LONGEST_NAME = 255
_READERS = 4


class DirectoryStore:
    def __init__(self, root: Path, as_written: str) -> None:
        self._root = root
        self._as_written = as_written
        self._staging = root / RESERVED_FOLDER
        self._making_folders = Lock()
        self._first_sight = FirstSight()

    def describe(self) -> str:
        return f"directory {text.one_line(self._as_written)}"

    def check(self, objects: Sequence[MediaObject]) -> list[RunnerError]:
        keys = [item.key for item in objects]
        folders = {
            str(folder)
            for parent in {key.rpartition("/")[0] for key in keys}
            for folder in PurePosixPath(parent, "file").parents
        }
        long = [key for key in keys if max(map(len, os.fsencode(key).split(b"/"))) > _LONGEST_NAME]
        return [
            *check_keys(objects),
            *refuse_keys([key for key in keys if key in folders], "keys are also the folders of other keys"),
            *refuse_keys(long, f"keys have a name of more than {_LONGEST_NAME} bytes"),
            *files.check_writable(self._root),
        ]

    def survey(self, objects: Sequence[MediaObject]) -> ObjectSurvey:
        holds: dict[MediaObject, KeyContent] = {}
        in_threads(lambda item: holds.update({item: self._holds(item)}), objects, _READERS)
        changes = {item: self._change(item) for item in objects if holds[item]}
        return survey_of(objects, holds, changes)

    def put(self, item: MediaObject, source: Path) -> Put:
        while (holds := self._holds(item)) is None:
            with files.refusing_os_errors(self._root / item.key):
                if self._create(item, source):
                    self._first_sight.forget(item)
                    return Put.CREATED
        if not holds:
            raise conflict(item, self.describe())
        return Put.FOUND_OWN if self._has_reservation(item) else Put.FOUND_FOREIGN

    def is_own(self, item: MediaObject) -> bool:
        # Without attributes, the bytes are all that there is to go by.
        is_marked = self._has_reservation(item) or not linux.keeps_attributes(self._root / item.key)
        return is_marked and bool(self._holds(item))

    def remove(self, item: MediaObject) -> None:
        with files.refusing_os_errors(self._root / item.key):
            (self._root / item.key).unlink(missing_ok=True)

    def honours_create_only(self) -> bool:
        """There is nothing to probe: link(2) refuses a name that exists."""
        return True

    def _has_reservation(self, item: MediaObject) -> bool:
        return linux.attribute(self._root / item.key, RESERVATION_ATTRIBUTE) == item.reservation.encode()

    def _change(self, item: MediaObject) -> str:
        """The web server is another account, so the file's permissions decide whether it is served."""
        with files.refusing_os_errors(self._root / item.key):
            found = (self._root / item.key).stat()
        if found.st_mode & stat.S_IROTH:
            return self._first_sight.change(item, {"read access": "for all"})
        access = f"{stat.filemode(found.st_mode)} {found.st_uid}:{found.st_gid}"
        return self._first_sight.change(item, {"read access": access})

    def _holds(self, item: MediaObject) -> KeyContent:
        path = self._root / item.key
        with files.refusing_os_errors(path):
            try:
                found = path.stat()
            except FileNotFoundError:
                return False if self._meets_broken_link(path) else None
            except NotADirectoryError:
                return False
            if not stat.S_ISREG(found.st_mode) or found.st_size != item.size:
                return False
            with path.open("rb", buffering=0) as file:
                return are_bytes_of(item, file.read)

    @staticmethod
    def _meets_broken_link(path: Path) -> bool:
        while not os.path.lexists(path):
            path = path.parent
        return not path.exists()

    def _create(self, item: MediaObject, source: Path) -> bool:
        """False if something else took the key, or a folder above it, meanwhile."""
        path = self._root / item.key
        with self._staged() as partial:
            with partial.open("xb") as file:
                file.writelines(sealed_chunks(item, source))
                file.flush()
                os.fchmod(file.fileno(), 0o644)
                linux.set_attribute(file.fileno(), RESERVATION_ATTRIBUTE, item.reservation.encode())
                os.fsync(file.fileno())
            try:
                with self._making_folders:
                    self._make_folder(path.parent)
                os.link(partial, path)
            except (FileExistsError, NotADirectoryError):
                return False
        files.sync_folder(path.parent)
        return True

    def _make_folder(self, folder: Path) -> None:
        """Renamed into place, so that no crash leaves a folder that the web server cannot enter."""
        if folder.is_dir():
            return
        self._make_folder(folder.parent)
        with self._staged() as partial:
            partial.mkdir()
            files.open_to_all(partial)
            try:
                partial.rename(folder)
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
        files.sync_folder(folder.parent)

    @contextmanager
    def _staged(self) -> Iterator[Path]:
        """A private name.

        Writers share a lock, so one that finds it free can delete the files of killed writers.
        """
        files.make_public_folder(self._root)
        self._staging.mkdir(0o770, exist_ok=True)
        partial = self._staging / f"partial-{secrets.token_hex(8)}"
        with files.opened_folder(self._staging) as descriptor:
            if locks.try_lock(descriptor):
                for litter in self._staging.glob("partial-*"):
                    _remove(litter)
            locks.share(descriptor)
            try:
                yield partial
            finally:
                _remove(partial)


def _remove(partial: Path) -> None:
    with suppress(OSError):
        (os.rmdir if partial.is_dir() else os.unlink)(partial)
