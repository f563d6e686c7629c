"""A site on its way into ROOT/trees: its folders, each named by a digest, and where its bytes come from."""

import hashlib
import os
import stat
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from runner.release.release import File, Release, Tree
from runner.system.errors import BadInput
from runner.system.files import read_sealed
from runner.system.text import some
from runner.targets.nginx.inventory import Inventory, InventoryEntry, packed, take_inventory

FolderEntries: TypeAlias = dict[str, InventoryEntry | str]  # a subfolder is given by its digest
_Nested: TypeAlias = dict[str, "InventoryEntry | _Nested"]


class StoredFolder(NamedTuple):
    listing: FolderEntries
    prefix: str  # its path in the site, with a slash at the end unless it is the top


@dataclass(frozen=True)
class Source:
    folder: Path  # only ever copied from
    extras: dict[str, bytes] = field(default_factory=dict)  # files of the tree that are not in the folder

    def read(self, name: str, sha256: str) -> Iterable[bytes]:
        return [self.extras[name]] if name in self.extras else read_sealed(f"{self.folder}/{name}", sha256)

    def inventory(self, tree: Tree, earlier: Sequence[Inventory]) -> Inventory:
        return take_inventory(tree, lambda name: self.read(name, tree[name].sha256), earlier, time.time())

    def inventory_with_own_times(self, tree: Tree) -> Inventory:
        """With the same times, nginx gives the copy the same ETag and Last-Modified."""
        return {name: InventoryEntry(*tree[name], int(os.stat(self.folder / name).st_mtime)) for name in tree}


class SiteUpload(ExitStack):
    """All that servers need to write one deployment. Leaving its `with` block deletes what was staged."""

    def __init__(self, name: str, release: Release | None, inventory: Inventory, source: Source) -> None:
        super().__init__()
        self.name, self.release = name, release  # an adopted site has no release
        self.inventory, self.packed_inventory, self.source = inventory, packed(inventory), source
        self.folders = folders_of(inventory)
        self.top = next(reversed(self.folders))
        self._lock = threading.Lock()
        self._staging: Path | None = None

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A temporary folder that all servers are sent their files from. One thread at a time adds to it."""
        with self._lock:
            if self._staging is None:
                self._staging = Path(
                    self.enter_context(tempfile.TemporaryDirectory(prefix="release-runner-"))
                )
            yield self._staging


def folders_of(inventory: Inventory, *, with_times: bool = True) -> dict[str, StoredFolder]:
    """By digest. Subfolders come before the folder that links to them, so the top one is last."""
    folders: dict[str, StoredFolder] = {}

    def visit(nested: _Nested, prefix: str) -> str:
        listing: FolderEntries = {
            name: item if isinstance(item, InventoryEntry) else visit(item, f"{prefix}{name}/")
            for name, item in nested.items()
        }
        folders.setdefault(digest := digest_of(listing, with_times=with_times), StoredFolder(listing, prefix))
        return digest

    visit(_nest(inventory), "")
    return folders


def digest_of(listing: FolderEntries, *, with_times: bool = True) -> str:
    def content(item: InventoryEntry | str) -> str:
        if isinstance(item, str):
            return item
        return f"{item.sha256}/{item.time}" if with_times else item.sha256

    lines = (f"{name}/{content(item)}" for name, item in listing.items())
    return hashlib.sha256("\0".join(sorted(lines)).encode(errors="surrogateescape")).hexdigest()[:32]


def _nest(inventory: Inventory) -> _Nested:
    top: _Nested = {}
    for path, file in inventory.items():
        *folders, name = path.split("/")
        nested = top
        for folder in folders:
            inner = nested.setdefault(folder, {})
            assert isinstance(inner, dict)
            nested = inner
        nested[name] = file
    return top


# Reading a folder as nginx serves it today: hidden files included, links followed.


def refuse_root_inside(folder: Path, root: Path) -> None:
    if root.resolve().is_relative_to(folder.resolve()):
        raise BadInput(
            f"{folder}: it holds [deploy] root, so the runner's own files would be served",
            "choose a root outside this folder",
        )


def read_served_folder(folder: Path, shown: str) -> Tree:
    """`shown` names it in messages, since `folder` may be a copy that was fetched from a server."""
    if not folder.is_dir():
        raise BadInput(f"{shown}: no such folder", "give the folder that nginx's `root` names today")
    found = dict(_walk(folder, (folder.resolve(),)))
    _refuse_private(folder, shown, found)
    if not (tree := _tree(folder, found)):
        raise BadInput(f"{shown}: it holds no files", "give the folder that nginx's `root` names today")
    return tree


def read_stored_tree(folder: Path, top: str) -> Inventory | None:
    """From the files of ROOT/trees/`top` or of a copy, which is slow. None unless they have that digest."""
    try:
        tree = _tree(folder, dict(_walk(folder, (folder.resolve(),))))
    except (FileNotFoundError, NotADirectoryError, PermissionError, BadInput):
        return None
    found = Source(folder).inventory_with_own_times(tree)
    return found if any(top in folders_of(found, with_times=each) for each in (True, False)) else None


def _tree(folder: Path, modes: dict[Path, int]) -> Tree:
    files = sorted(path for path, mode in modes.items() if stat.S_ISREG(mode))
    return {str(path.relative_to(folder)): _hash(path) for path in files}


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, int]]:
    for path in folder.iterdir():
        if path.is_file():
            yield path, path.stat().st_mode
        elif path.is_dir():
            if path.resolve() in above:
                raise BadInput(f"{path}: this link leads to a folder that holds it", "remove the link")
            yield path, path.stat().st_mode
            yield from _walk(path, (*above, path.resolve()))


def _refuse_private(folder: Path, shown: str, modes: dict[Path, int]) -> None:
    """The copy is readable by all, which must not publish what the workers cannot read today."""
    top = folder.stat().st_mode
    enter = next((bit for bit in (stat.S_IXOTH, stat.S_IXGRP) if top & bit), stat.S_IXUSR)
    read = enter << 2
    private = [
        f"{shown}/{path.relative_to(folder)}"
        for path, mode in modes.items()
        if not mode & (enter if stat.S_ISDIR(mode) else read)
    ]
    if private:
        raise BadInput(
            f"{some(sorted(private))}: less readable than {shown}, so perhaps not served today",
            "move away what is private, and make the rest as readable as the folder",
        )


def _hash(path: Path) -> File:
    with path.open("rb") as file:
        return File(hashlib.file_digest(file, "sha256").hexdigest(), os.fstat(file.fileno()).st_size)
