"""The bytes of a tree, hashed on every core."""

import hashlib
import os
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from runner.release.files.listing import Problem, list_tree, unreadable
from runner.release.release import File, MediaObject, Tree
from runner.system.errors import BadInput, raise_all
from runner.system.parallel import FEW_ITEMS, map_batches
from runner.system.text import count, one_line

MOST_PROBLEMS_SHOWN = 100
# Below malloc's threshold for mmap, which would cost more than hashing a page does.
_READ_BYTES = 120 << 10
_WORTH_A_FORK_BYTES = 16 << 20


class Hashed(NamedTuple):
    tree: Tree
    md5: dict[str, str]  # if it was asked for
    left_out: list[str]


def read_tree(
    folder: Path,
    shown: Path,
    *,
    with_md5: bool = False,
    skipped: Container[str] = (),
    known: Sequence[MediaObject] = (),
) -> Hashed:
    """Hash all that ships, or raise every problem, naming the folder as `shown`.

    MD5 takes twice as long as SHA-256, so a `known` object lends its own to a file with the same SHA-256.
    """
    listing, root = list_tree(folder, skipped), os.fsencode(folder) + b"/"
    hash_files = partial(_hash_files, root, with_md5, {item.path: item for item in known})
    sums: list[tuple[str, int, str]] = []
    few = FEW_ITEMS if _is_small(root, listing.files[:FEW_ITEMS]) else 0
    for part, problems in map_batches(hash_files, listing.files, label=f"hashing {shown}", few=few):
        sums += part
        listing.problems += problems
    _raise(sorted(listing.problems), shown)
    return Hashed(
        {path: File(sha256, size) for path, (sha256, size, _) in zip(listing.files, sums, strict=True)},
        {path: md5 for path, (_, _, md5) in zip(listing.files, sums, strict=True)} if with_md5 else {},
        listing.left_out,
    )


def _is_small(root: bytes, paths: list[str]) -> bool:
    with suppress(OSError):  # the hashing reports it
        return sum(os.stat(root + path.encode()).st_size for path in paths) < _WORTH_A_FORK_BYTES
    return False


def _hash_files(
    root: bytes, with_md5: bool, known: dict[str, MediaObject], paths: list[str]
) -> tuple[list[tuple[str, int, str]], list[Problem]]:
    sums, problems = [], []
    for path in paths:
        file, item = root + path.encode(), known.get(path)
        try:
            if item and _hash_file(file, with_md5=False)[0] == item.sha256:
                sums.append((item.sha256, item.size, item.md5))
            else:
                sums.append(_hash_file(file, with_md5))
        except OSError as error:
            problems.append(unreadable(path, error))
    return sums, problems


def _hash_file(path: bytes, with_md5: bool) -> tuple[str, int, str]:
    sha256, size = hashlib.sha256(), 0
    md5 = hashlib.md5(usedforsecurity=False) if with_md5 else None
    # Without blocking, should the file have become a pipe since it was listed.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        while chunk := os.read(descriptor, _READ_BYTES):
            size += len(chunk)
            sha256.update(chunk)
            if md5:
                md5.update(chunk)
    finally:
        os.close(descriptor)
    return sha256.hexdigest(), size, md5.hexdigest() if md5 else ""


def _raise(problems: list[Problem], shown: Path) -> None:
    errors = [
        BadInput(f"{one_line(str(shown / path))}: {cause}", remedy)
        for path, cause, remedy in problems[:MOST_PROBLEMS_SHOWN]
    ]
    if rest := problems[MOST_PROBLEMS_SHOWN:]:
        errors.append(BadInput(f"{shown}: and {count(len(rest), 'more problem')}"))
    raise_all(errors)
