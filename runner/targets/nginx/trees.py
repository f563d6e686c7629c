"""The files of all deployments, stored as Git stores trees.

Each folder is kept once, under the digest of its listing, and its subfolders are links to their own
digests. So an unchanged folder costs a deployment no disk at all, and a changed one costs hard links
to its unchanged files. A digest is never trusted: whatever is reused is hashed first.

A digest covers each file's time too, since nginx makes its validators from that. Folders that the first
version of the runner stored have a digest without times. They are still read, but no longer written.

Paths are strings here, since pathlib would take longer than the system calls.
"""

import hashlib
import os
import re
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import TypeVar

from runner.system import console, linux, stopping
from runner.system.files import CHUNK
from runner.system.parallel import map_batches
from runner.targets.nginx.inventory import InventoryEntry
from runner.targets.nginx.layout import FILE_MODE, FOLDER_MODE, open_to_workers
from runner.targets.nginx.upload import FolderEntries, SiteUpload, Source, digest_of

DEEPEST = 32  # Linux follows 40 links in one path
OWN_NAME = re.compile(r"[0-9a-f]{32}(\.sha256|\.folders)?|\.partial")
_BATCH = 500
_FEW_FOLDERS = 32
T = TypeVar("T")


class Trees:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._partial = f"{folder}/.partial"
        # By folder, the files that this process has hard-linked into it from another deployment.
        self._borrowed: dict[str, FolderEntries] = defaultdict(dict)

    def store(self, upload: SiteUpload, donors: Sequence[Path]) -> None:
        open_to_workers(self._folder)
        present = [digest for digest in os.listdir(self._folder) if digest in upload.folders]
        sound = set(compress(present, self._each(self._is_sound, present)))
        self.build(upload, [digest for digest in upload.folders if digest not in sound], donors)
        linux.sync_file_system(self._folder)

    def build(self, upload: SiteUpload, digests: Sequence[str], donors: Sequence[Path] = ()) -> None:
        """Write these folders of the upload, or mend them."""
        _remove(self._partial)
        entries = sum(len(upload.folders[digest].listing) for digest in digests)
        with console.progress("Copying the site", entries) as advance:
            for digest in digests:
                self._build(digest, upload, donors, advance)
                self._publish(digest)

    def is_whole(self, top: str, beside: str | None = None) -> bool:
        """Hashes every file below `top`, but passes over what `beside` has too."""
        level = {top: beside or ""}  # each folder, and the one at its path in the other tree
        while digests := [digest for digest, twin in level.items() if digest != twin]:
            above, level = level, {}
            found = list(self._each(partial(self._subfolders, above), digests))
            for digest, subfolders in zip(digests, found, strict=True):
                if subfolders is None:
                    return False
                level |= {inner: self._subfolder(above[digest], name) for name, inner in subfolders.items()}
        return True

    def remove_all_but(self, tops: Iterable[str]) -> None:
        used: set[str] = set()
        waiting = set(tops)
        while waiting:
            used.add(digest := waiting.pop())
            with suppress(FileNotFoundError), os.scandir(f"{self._folder}/{digest}") as entries:
                waiting |= {_linked_digest(entry.path) for entry in entries if entry.is_symlink()} - used
        for name in set(os.listdir(self._folder)) - used:
            if OWN_NAME.fullmatch(name):
                _remove(f"{self._folder}/{name}")

    def _each(self, function: Callable[[str], T], digests: list[str]) -> Iterator[T]:
        batches = map_batches(
            lambda batch: [*map(function, batch)], digests, label="Hashing", few=_FEW_FOLDERS
        )
        return chain.from_iterable(batches)

    def _is_sound(self, digest: str) -> bool:
        return self._listing(digest) is not None

    def _subfolders(self, twins: dict[str, str], digest: str) -> dict[str, str] | None:
        if (listing := self._listing(digest, twins[digest])) is None:
            return None
        return {name: item for name, item in listing.items() if isinstance(item, str)}

    def _subfolder(self, digest: str, name: str) -> str:
        with suppress(OSError):
            return digest and _linked_digest(f"{self._folder}/{digest}/{name}")
        return ""

    def _as_in(self, twin: str, entry: os.DirEntry[str]) -> InventoryEntry | str | None:
        """What `twin` holds under this name, if the two are one file on the disk."""
        item = self._borrowed.get(twin, {}).get(entry.name)
        with suppress(OSError):
            path = f"{self._folder}/{twin}/{entry.name}"
            if item and os.path.samestat(entry.stat(follow_symlinks=False), os.lstat(path)):
                return item
        return None

    def _listing(self, digest: str, twin: str = "") -> FolderEntries | None:
        """What is really there, if nginx can read all of it and it has that digest.

        `twin` is a folder that has just been hashed, so a file that is linked into both is not read.
        """
        try:
            folder = os.open(f"{self._folder}/{digest}", os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        try:
            with os.scandir(folder) as entries:
                listing = {
                    entry.name: self._as_in(twin, entry)
                    or (_linked_digest if entry.is_symlink() else _hash)(entry.name, folder)
                    or ""
                    for entry in entries
                }
            is_named_so = digest_of(listing) == digest or digest_of(listing, with_times=False) == digest
            return listing if is_named_so and os.fstat(folder).st_mode & stat.S_IXOTH else None
        finally:
            os.close(folder)

    def _build(
        self, digest: str, upload: SiteUpload, sites: Sequence[Path], advance: Callable[[int], None]
    ) -> None:
        listing, prefix = upload.folders[digest]
        os.mkdir(self._partial)
        os.chmod(self._partial, FOLDER_MODE)
        donors = [os.path.realpath(path) for site in sites if os.path.isdir(path := f"{site}/{prefix}")]
        for number, (name, item) in enumerate(listing.items()):
            if number % _BATCH == 0:
                stopping.safe_point()
                advance(min(_BATCH, len(listing) - number))
            path = f"{self._partial}/{name}"
            if not any(_borrow(f"{donor}/{name}", item, path) for donor in donors):
                _create(path, item, prefix + name, upload.source)
            elif isinstance(item, InventoryEntry):
                self._borrowed[digest][name] = item

    def _publish(self, digest: str) -> None:
        final = f"{self._folder}/{digest}"
        if not os.path.isdir(final):
            os.rename(self._partial, final)
            return
        # It is damaged, and may be live: mend it entry by entry, so that sound files never go missing.
        os.chmod(final, FOLDER_MODE)
        names = set(os.listdir(self._partial))
        for entry in list(os.scandir(final)):
            if entry.name not in names or entry.is_dir(follow_symlinks=False):
                _remove(entry.path)
        for name in names:
            os.replace(f"{self._partial}/{name}", f"{final}/{name}")
        _remove(self._partial)


def _linked_digest(path: str, folder: int | None = None) -> str:
    target = os.readlink(path, dir_fd=folder)
    return target[3:] if target.startswith("../") else ""


def _hash(path: str, folder: int | None = None) -> InventoryEntry | None:
    try:
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError:
        return None
    try:
        status = os.fstat(file)
        if not (stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IROTH):
            return None
        digest, left = hashlib.sha256(), status.st_size
        while left and (chunk := os.read(file, min(left, CHUNK))):
            digest.update(chunk)
            left -= len(chunk)
        return InventoryEntry(digest.hexdigest(), status.st_size, int(status.st_mtime))
    finally:
        os.close(file)


def _borrow(donor: str, item: InventoryEntry | str, path: str) -> bool:
    """Hard-link an equal file, or an equal link, which is cheaper than a new one."""
    try:
        if isinstance(item, InventoryEntry):
            if _hash(donor) != item._replace(is_utf_8=None):
                return False
        elif _linked_digest(donor) != item:
            return False
        os.link(donor, path, follow_symlinks=False)
    except OSError:
        return False
    return True


def _create(path: str, item: InventoryEntry | str, name: str, source: Source) -> None:
    if not isinstance(item, InventoryEntry):
        os.symlink(f"../{item}", path)
        return
    with open(path, "xb") as file:
        os.fchmod(file.fileno(), FILE_MODE)
        file.writelines(source.read(name, item.sha256))
    os.utime(path, (item.time, item.time))


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except (IsADirectoryError, PermissionError):  # POSIX gives the second for a folder
        if not os.path.isdir(path):
            raise
        shutil.rmtree(path)
    except FileNotFoundError:
        pass
