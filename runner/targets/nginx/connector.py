"""How the nginx target reaches one server's root: on this machine (local.py), or over SSH (remote.py).

A connector only carries out reads and writes. What to read and write is decided above it, in the same
way for both. Each call takes a whole batch, since over SSH each call is a round trip.
Paths are relative to the root. A write that fails raises OSError, and a lost server raises Unreachable.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from runner.system.errors import RunnerError
from runner.system.processes import Finished
from runner.targets.nginx.upload import SiteUpload


class MakeFolder(NamedTuple):
    """With its missing parents, so that nginx's workers can enter, whatever the umask."""

    path: str


class WriteFile(NamedTuple):
    """Replace a file whole, making its folder if need be."""

    path: str
    data: bytes


class Link(NamedTuple):
    """Replace a symbolic link in one step."""

    path: str
    target: str


class LinkFiles(NamedTuple):
    """Give a folder a symbolic link to each of these files of `source`, at the same path. Not synced."""

    path: str
    source: str
    names: Sequence[str]


class Rename(NamedTuple):
    path: str
    to: str
    missing_ok: bool = False


class Remove(NamedTuple):
    """A file, a link or a whole folder, if it is there."""

    path: str


class RemoveEmptyFolder(NamedTuple):
    path: str


Step = MakeFolder | WriteFile | Link | LinkFiles | Rename | Remove | RemoveEmptyFolder


@dataclass
class Seen:
    """What `Connector.look` found, by path."""

    names: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)  # links to folders too
    links: dict[str, str] = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict)
    sha256: dict[str, str] = field(default_factory=dict)


class TreeStore(Protocol):
    """ROOT/trees, as trees.py describes it. `top` is the digest of a site's top folder."""

    def store(self, upload: SiteUpload, donors: Sequence[Path]) -> None:
        """Make every folder present, sound and durable. Equal files of the donor sites are hard-linked."""

    def is_whole(self, top: str, beside: str | None = None) -> bool:
        """Hash every file below it: nothing is missing, added or altered. `beside` is known to be whole."""

    def remove_all_but(self, tops: Iterable[str]) -> None: ...


class Connector(Protocol):
    @property
    def root(self) -> Path: ...

    @property
    def trees(self) -> TreeStore: ...

    def show(self, path: Path) -> str:
        """An absolute path of that machine, for a message."""

    def look(
        self, *, names: Sequence[str] = (), contents: Sequence[str] = (), sha256: Sequence[str] = ()
    ) -> Seen:
        """Each argument is a list of glob patterns, for what to list, to read and to hash."""

    def read_configuration(self, pattern: str) -> list[str]:
        """The text of each readable file that an absolute glob pattern matches, in order of name."""

    def apply(self, steps: Sequence[Step]) -> None:
        """In order, each one durable before the next, up to the first that fails."""

    def run(self, command: Sequence[str]) -> Finished:
        """To its end, whatever the exit code. A stop does not cut it short."""

    def shell(self) -> list[str]:
        """A command that starts `sh` there, reading its script from stdin."""

    def fetched(self, folder: Path) -> AbstractContextManager[Path]:
        """That folder, or a copy of it on this machine with its times and modes, and its links followed."""

    def check(self, commands: Sequence[Sequence[str]]) -> list[RunnerError]:
        """Whether these programs, and all that the connector itself needs, can be run."""

    def unwritable(self, folders: Sequence[Path]) -> Path | None:
        """The first of these that this account could not write to, or the parent that is in the way."""
