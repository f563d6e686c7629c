"""The bytes of a release's files, from the nearest place that has them, checked against their hashes."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from runner.release.files.file_reader import FileReader
from runner.release.release import File, Tree
from runner.system import stopping

LARGEST_FILE = 64 << 20


class Folder(NamedTuple):
    path: Path
    tree: Tree  # what it held when it was hashed


class Reader:
    """The `Files` of `tree`.

    It looks in each of `folders` for a file with the same hash, under any name. What none of them has is
    asked of `download`, all at once.
    """

    def __init__(self, tree: Tree, folders: Sequence[Folder], download: FileReader | None = None) -> None:
        self._tree = tree
        self._folders = [_Search(folder) for folder in folders]
        self._download = download

    def __call__(self, names: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
        lacking = []
        for name in dict.fromkeys(names):
            stopping.safe_point()
            file = self._tree.get(name)
            if file is None or file.size > LARGEST_FILE:
                yield name, None
            elif (data := self.on_disk(name)) is not None or self._download is None:
                yield name, data
            else:
                lacking.append(name)
        if lacking and self._download:
            for name, data in self._download(lacking):
                yield name, _if_it_is(self._tree[name], data)

    def on_disk(self, name: str) -> bytes | None:
        file = self._tree.get(name)
        if file is None or file.size > LARGEST_FILE:
            return None
        found = (folder.read(name, file) for folder in self._folders)
        return next((data for data in found if data is not None), None)


def read_checked(path: bytes, file: File) -> bytes | None:
    """The bytes at `path`, if they are those of `file`."""
    try:
        # Without blocking, should the file have become a pipe since it was hashed.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as opened:
            return _if_it_is(file, opened.read(file.size + 1))
    except OSError:
        return None


def _if_it_is(file: File, data: bytes | None) -> bytes | None:
    return data if data is not None and hashlib.sha256(data).hexdigest() == file.sha256 else None


class _Search:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    @cached_property
    def _names(self) -> dict[File, str]:
        return {file: name for name, file in self._folder.tree.items()}

    def read(self, name: str, file: File) -> bytes | None:
        found = name if self._folder.tree.get(name) == file else self._names.get(file)
        if found is None:
            return None
        # A name is UTF-8 on disk, whatever the locale. Only an adopted site may have other bytes in one.
        return read_checked(bytes(self._folder.path) + b"/" + found.encode(errors="surrogateescape"), file)
