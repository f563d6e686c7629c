"""Which doubtful findings are new against the base. What is public already asks nobody again."""

from collections.abc import Iterator
from itertools import chain
from os.path import splitext
from typing import NamedTuple

from runner.checks.guard.findings import Leak
from runner.checks.guard.scanner import ScannedFile, Scanner, rows_of
from runner.release.files.file_reader import Files
from runner.release.release import Release

_READ_AT_ONCE = 64


class BaseFiles(NamedTuple):
    release: Release
    files: Files


def new_against(base: BaseFiles, release: Release, scanner: Scanner, doubtful: list[Leak]) -> list[Leak]:
    """Whatever of the base cannot be read counts as not having held it."""
    if not doubtful:
        return []
    before, now = _hashes(base.release), _hashes(release)
    unknown = {one.identity for one in doubtful} - {
        one.identity for one in doubtful if one.path in now and now[one.path] == before.get(one.path)
    }
    paths = {one.path for one in doubtful if one.identity in unknown}
    extensions = {splitext(path)[1] for path in paths}
    # A bundle has another name in each release. The search ends early, so the likeliest go first.
    replaced = sorted(
        (
            name
            for name in base.release.site
            if splitext(name)[1] in extensions and before[name] != now.get(name)
        ),
        key=lambda name: (name not in paths, name),
    )
    earlier = chain(
        scanner.redirects(rows_of(base.release), "", ()),
        scanner.closed_archives([ScannedFile("", name) for name in before]),
        (finding for name in before for finding in scanner.in_name(ScannedFile("", name))),
        _in_files(scanner, base.files, replaced),
    )
    while unknown and (finding := next(earlier, None)):
        unknown.discard(finding.identity)
    return [one for one in doubtful if one.identity in unknown]


def _hashes(release: Release) -> dict[str, str]:
    return {
        **{item.path: item.sha256 for item in release.media},
        **{name: asset.sha256 for name, asset in release.kept.items()},
        **{name: file.sha256 for name, file in release.site.items()},
    }


def _in_files(scanner: Scanner, files: Files, names: list[str]) -> Iterator[Leak]:
    for at in range(0, len(names), _READ_AT_ONCE):
        for name, data in files(names[at : at + _READ_AT_ONCE]):
            yield from scanner.in_content(ScannedFile("", name), iter([data or b""]))
