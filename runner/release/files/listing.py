"""The names in a tree: what ships, what is left out, and what cannot ship.

Names are bytes on disk and UTF-8 here, whatever the locale.
"""

import os
import re
import stat
import unicodedata
from collections.abc import Container
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from runner.system.parallel import map_batches
from runner.system.text import has_undecoded_bytes

MAX_ENTRIES = 2_000_000
MAX_DEPTH = 64

_FEW_FOLDERS = 2_000
_CLUTTER = frozenset({".DS_Store", "__MACOSX", "Icon\r", "Thumbs.db", "desktop.ini", ".gitkeep"})
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

# A path in the tree, the cause and the remedy.
Problem = tuple[str, str, str]


@dataclass
class Listing:
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)  # yet to be listed; each ends in a slash
    left_out: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def list_tree(folder: Path, skipped: Container[str] = ()) -> Listing:
    """List one level of folders at a time, so that a site with a folder for each page uses every core."""
    root = os.path.realpath(os.fsencode(folder)).rstrip(b"/") + b"/"
    whole, entries = Listing(folders=[""]), 0
    while level := whole.folders:
        whole.folders = []
        for part in map_batches(
            partial(_list_folders, root), level, label="listing folders", few=_FEW_FOLDERS
        ):
            whole.files += (name for name in part.files if name not in skipped)
            whole.folders += (name for name in part.folders if name[:-1] not in skipped)
            whole.left_out += part.left_out
            whole.problems += part.problems
            entries += len(part.files) + len(part.folders)
            if entries > MAX_ENTRIES:
                cause = f"it holds more than the limit of {MAX_ENTRIES:,} files and folders"
                return Listing(problems=[("", cause, "check that this is the right folder")])
    whole.files.sort()
    return whole


def _list_folders(root: bytes, folders: list[str]) -> Listing:
    found = Listing()
    for folder in folders:
        if folder.count("/") > MAX_DEPTH:
            found.problems.append((folder, f"nested over the limit of {MAX_DEPTH} folders", "flatten it"))
            continue
        try:
            with os.scandir(root + folder.encode()) as entries:
                spellings: dict[str, str] = {}
                for entry in entries:
                    _sort_entry(root, folder, entry, spellings, found)
        except OSError as error:
            found.problems.append(unreadable(folder, error))
    return found


def unreadable(path: str, error: OSError) -> Problem:
    return path, f"cannot read it: {error.strerror}", "check that it exists and that this account may read it"


def _sort_entry(
    root: bytes, folder: str, entry: os.DirEntry[bytes], spellings: dict[str, str], found: Listing
) -> None:
    name = entry.name.decode(errors="surrogateescape")
    path = folder + name
    if name in _CLUTTER or name.startswith("._"):
        found.left_out.append(path)
    elif problem := _name_problem(folder, name, spellings) or (
        entry.is_symlink() and _link_problem(root, path)
    ):
        found.problems.append(problem)
    elif entry.is_file():
        found.files.append(path)
    elif entry.is_dir():
        found.folders.append(path + "/")
    else:
        found.problems.append((path, "this is a pipe, a socket or a device, not a file", "remove it"))


def _name_problem(folder: str, name: str, spellings: dict[str, str]) -> Problem | None:
    if not name.isprintable():
        if has_undecoded_bytes(name):
            return folder + name, "the name is not UTF-8", "rename it"
        if _CONTROL.search(name):
            return folder + name, "the name holds a control character", "rename it"
    composed = unicodedata.normalize("NFC", name)
    if spellings.setdefault(composed, name) != name:
        cause = "two names here differ only in Unicode normalisation, and some hosts take them for one"
        return folder + composed, cause, "remove or rename one of them"
    return None


def _link_problem(root: bytes, path: str) -> Problem | None:
    link = root + path.encode()
    try:
        is_folder = stat.S_ISDIR(os.stat(link).st_mode)
    except OSError as error:
        return path, f"this symlink leads nowhere: {error.strerror}", "repair or remove it"
    real = os.path.realpath(link)
    if not (real + b"/").startswith(root):
        return path, "this symlink leads out of the folder", "copy in what it points to, or remove it"
    above = (link[:end] for end in range(len(root), len(link)) if link[end - 1 : end] == b"/")
    if is_folder and real in map(os.path.realpath, above):
        return path, "this symlink leads back to a folder that holds it, a loop", "remove it"
    return None
