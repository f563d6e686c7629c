"""What a build is made from, so that a later start can tell whether it would build the same.

In git, that is every file of the repository that git does not ignore, committed or not, and the project's
`.env` files. Without git, it is the folder of release.toml. What the release ID covers anyway is left out.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from runner.release.files.output_folder import SUFFIX, OutputFolder
from runner.release.git import listed_files
from runner.release.settings import Config
from runner.system import stopping

# Tools keep their packages and caches in these. A file there counts only if git tracks it.
_TOOL_FOLDERS = frozenset(
    {".git", "node_modules", ".venv", "venv", "__pycache__", ".cache", "_build", "doctrees", ".doctrees"}
    | {"_gen", ".astro", ".next", ".docusaurus", ".vercel"}
)


def hash_sources(config: Config) -> dict[str, str]:
    """Each source's SHA-256, by its path from the folder of release.toml."""
    folder, own = config.folder, _own_paths(config)
    tracked = listed_files(folder, "--cached", "--", ":/") or []
    untracked = listed_files(folder, "--others", "--exclude-standard", "--", ":/") or []
    names = [*tracked, *(name for name in untracked if _TOOL_FOLDERS.isdisjoint(name.split("/")))]
    if all(name.startswith("../") for name in names):  # no repository, or one that ignores the project
        names = sorted(set(os.listdir(folder)) - _TOOL_FOLDERS)
    hashes, seen = {}, set[str]()
    for name in (*names, *(path.name for path in folder.glob(".env*") if path.is_file())):
        for path in _files_at(os.path.normpath(folder / name), own, seen):
            stopping.safe_point()
            with suppress(OSError), open(path, "rb") as file:  # the build cannot read such a file either
                hashes[os.path.relpath(path, folder)] = hashlib.file_digest(file, "sha256").hexdigest()
    # The output of `run > run.log` must not make the next start take the sources for new.
    return {name: one for name, one in hashes.items() if "/" in name or not name.endswith((".log", ".out"))}


def sources_digest(config: Config, hashes: dict[str, str]) -> str:
    output = OutputFolder(config)
    left_out = output.left_out()
    now_tracked = left_out and left_out & (output.tracked() or set())  # `git add` makes such a file ship
    # As ASCII, since a source's name need not be UTF-8.
    described = ascii((config.site.build, sorted(now_tracked), sorted(hashes.items())))
    return hashlib.sha256(described.encode()).hexdigest()


def _files_at(path: str, own: tuple[str, ...], seen: set[str]) -> Iterator[str]:
    """A folder, such as a submodule or a link to a theme, gives its files."""
    if f"{path}/".startswith(own) or path.endswith(SUFFIX):
        return
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and (real := os.path.realpath(path)) not in seen:
        seen.add(real)
        with suppress(OSError):
            for name in sorted(set(os.listdir(path)) - _TOOL_FOLDERS):
                yield from _files_at(os.path.join(path, name), own, seen)


def _own_paths(config: Config) -> tuple[str, ...]:
    """The starts of the paths that are settings, ship as they are, or are written by the runner."""
    paths = config.locations
    whole: list[Path | None] = [config.file, config.site.dir, config.media.dir if config.media else None]
    whole += [paths.state, paths.evidence, config.paths.inbox, config.store_folder]
    whole += [config.folder / f"{config.name}.zip", *config.deploy.own_folders().values()]
    databases = filter(None, (config.database_file, config.ledger_file))  # with the files beside each
    inside = (path for path in whole if path and not config.folder.is_relative_to(path))
    return (*(f"{os.path.normpath(path)}/" for path in inside), *map(os.path.normpath, databases))
