"""The files under the paths that `scan` is given. Links are followed, as a web server follows them."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.checks.guard.scanner import Source
from runner.system.errors import BadInput, raise_all


def walk(paths: Sequence[Path], roots: Sequence[Path]) -> tuple[list[Source], list[tuple[Source, str]]]:
    """The files, and what cannot be read with the cause. Under one of `roots`, names start there."""
    raise_all(
        BadInput(f"{path}: no such file or folder", "check the path; if it is a site, build it first")
        for path in paths
        if not os.path.lexists(path)
    )
    entries = [entry for path in paths for entry in _entries(_source(path, roots), frozenset())]
    return [source for source, cause in entries if not cause], [entry for entry in entries if entry[1]]


def _source(path: Path, roots: Sequence[Path]) -> Source:
    absolute = Path(os.path.abspath(path))
    if root := next((root for root in roots if absolute.is_relative_to(root)), None):
        folder = root if path.is_absolute() else Path(os.path.relpath(root))
        name = "" if absolute == root else str(absolute.relative_to(root))
    elif os.path.isdir(path) and path.name != ".git":
        folder, name = path, ""
    else:
        folder, name = path.parent, path.name
    return Source(f"{folder}/", name, f"{folder}/".removeprefix("./"))


def _entries(source: Source, above: frozenset[tuple[int, int]]) -> Iterator[tuple[Source, str]]:
    path = source.folder + source.name
    try:
        status = os.stat(path)
        names = _listing(path) if stat.S_ISDIR(status.st_mode) else None
    except OSError as error:
        yield source, error.strerror or "it cannot be read"
        return
    if names is None:
        yield source, "" if stat.S_ISREG(status.st_mode) else "it is not a regular file"
    elif (folder := (status.st_dev, status.st_ino)) not in above:
        prefix = os.path.join(source.name, "")
        for name, is_plain_file in names:
            inner = Source(source.folder, prefix + name, source.label)
            yield from [(inner, "")] if is_plain_file else _entries(inner, above | {folder})


def _listing(path: str) -> list[tuple[str, bool]]:
    """Each name, and whether it is a plain file, which then needs no call of its own."""
    with os.scandir(path) as entries:
        return sorted((entry.name, entry.is_file(follow_symlinks=False)) for entry in entries)
