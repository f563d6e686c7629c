"""Reading a folder as nginx serves it today: hidden files included, links followed."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from runner.release.release import File, Tree
from runner.system.errors import BadInput
from runner.system.text import some
from runner.targets.nginx.inventory import Inventory
from runner.targets.nginx.upload import Source, folders_of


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
