"""The folder that the build writes to, which may also hold older output and files of the user's.

File times cannot tell these apart: Sphinx skips a page that looks fresh, and Hugo copies a file with its old
time. So the files are moved aside for the build. Afterwards those that an earlier build wrote are deleted.
All others are put back, and do not ship.
"""

import os
import shutil
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from runner.release.git import listed_files
from runner.release.settings import Config
from runner.system import formats
from runner.system.errors import BadInput
from runner.system.files import write_atomic
from runner.system.formats import Record
from runner.system.text import has_undecoded_bytes

SUFFIX = ".release-runner"
Stamps = dict[str, tuple[int, int]]  # each file's size and time, by name


@dataclass(frozen=True)
class BuildRecord:
    """What the last build did. Losing it deletes nothing: old output is then kept as the user's."""

    # Only files that a build has created, never one that it edited.
    written: Stamps = field(default_factory=dict)
    left_out: Stamps = field(default_factory=dict)
    has_worked_alone: bool = False  # a build has made the whole site in an empty folder
    is_hand_made: bool = False  # the last build left the home page as it was


_BUILD_RECORD = Record(BuildRecord, formats.BUILD_RECORD)


class OutputFolder:
    def __init__(self, config: Config) -> None:
        self.path = config.site.dir
        # Beside the output, since a move is cheap there, and since `pack` may not write to `[paths] state`.
        is_closed = self.path.parent.is_dir() and not os.access(self.path.parent, os.W_OK)
        self._own = (config.folder if is_closed else self.path.parent) / f".{self.path.name}{SUFFIX}"
        stored = _BUILD_RECORD.read_or_none(self._own / "record.json") if config.site.build else None
        self.record = stored or BuildRecord()

    def left_out(self) -> set[str]:
        """The files that were put back after the build, and have not been written since."""
        return {name for name, stamp in self.record.left_out.items() if _stamp(self.path / name) == stamp}

    def tracked(self) -> set[str] | None:
        """None outside a git repository."""
        names = listed_files(self.path, "--cached") if self.path.is_dir() else None
        return None if names is None else set(names)

    def stamps(self) -> Stamps:
        return {name: stamp for name in _files_in(self.path) if (stamp := _stamp(self.path / name))}

    @contextmanager
    def holding_only(self, staying: set[str]) -> Iterator[None]:
        """For one build. Unless `put_back` has accepted that, the other files return in place of its own."""
        try:
            self.move_aside(sorted(self.stamps().keys() - staying))
            yield
        finally:
            self.put_back(undoing=True)

    def undo_killed_build(self) -> Path | None:
        """What has taken a file's place may be half written, or the user's. Returns where that is kept."""
        asides = self._own.glob("aside-*")
        taken = {name for aside in asides for name in _files_in(aside) if _stamp(self.path / name)}
        for name in taken:
            _move(self.path / name, self._own / "displaced" / name)
        self.put_back(undoing=True)
        return self._own / "displaced" if taken else None

    def move_aside(self, names: list[str]) -> None:
        write_atomic(self._own / ".gitignore", b"*\n")
        aside = Path(tempfile.mkdtemp(prefix="aside-", dir=self._own))
        for name in names:
            _move(self.path / name, aside / name)

    def put_back(self, *, deleting: Container[str] = (), undoing: bool = False) -> None:
        """Unless `undoing` the build, its files replace the old ones."""
        for aside in self._own.glob("aside-*"):
            for name in list(_files_in(aside)):
                place = self.path / name
                is_written = place.is_file() or place.is_symlink()
                if name in deleting or (is_written and not undoing):
                    (aside / name).unlink()
                elif not place.is_dir():
                    with suppress(FileExistsError, NotADirectoryError):  # a file has taken its folder's name
                        _move(aside / name, place)
            if not any(_files_in(aside)):
                shutil.rmtree(aside)

    def remember(self, record: BuildRecord) -> None:
        self.record = record
        write_atomic(self._own / "record.json", _BUILD_RECORD.to_bytes(record))


def _files_in(folder: Path) -> Iterator[str]:
    """Links count as files. A name that is not UTF-8 is passed over, and refused when the site is read."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        start = "" if parent == str(folder) else os.path.relpath(parent, folder) + "/"
        yield from (
            start + name
            for name in (*files, *links)
            if name != ".git" and not has_undecoded_bytes(start + name)
        )


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        found = path.lstat()
        return found.st_size, found.st_mtime_ns
    return None


def _move(source: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, to)


def check_folder(config: Config, section: str, folder: Path) -> None:
    """Refuse the `dir` of a section if it is missing, or if it holds what the runner itself writes."""
    start = f"{config.place(section, 'dir')}: the {section} folder {config.shown(folder)}"
    if not os.path.isdir(folder):
        remedy = (
            "build the site, or correct site.dir" if section == "site" else "create it, or correct media.dir"
        )
        raise BadInput(f"{start} {'is not a folder' if os.path.exists(folder) else 'does not exist'}", remedy)
    real = Path(os.path.realpath(folder))
    held = [
        what for what, path in _private_paths(config) if Path(os.path.realpath(path)).is_relative_to(real)
    ]
    if held:
        raise BadInput(
            f"{start} holds what must not be published: {', '.join(held)}",
            f"give the {section} a folder of its own",
        )


def _private_paths(config: Config) -> Iterator[tuple[str, Path]]:
    yield config.file.name, config.file
    own = config.locations
    yield "the state folder", own.state
    yield "the evidence folder", own.evidence
    if config.database_file:
        yield "the mapping database", config.database_file
    if config.ledger_file:
        yield "the ledger", config.ledger_file
    if config.store_folder:
        yield "the media store", config.store_folder
    yield from config.deploy.own_folders().items()
