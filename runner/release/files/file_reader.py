"""How a check gets at the bytes of a release, wherever they are kept."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

# Given names of `Release.site`, yields each once, in any order, with its bytes. They have been checked
# against the release's hash. None: they cannot be had, or the file is too large to hold in memory.
FileReader = Callable[[Iterable[str]], Iterator[tuple[str, bytes | None]]]


class Files(Protocol):
    """A `FileReader` that worker processes can use too."""

    def __call__(self, names: Iterable[str]) -> Iterator[tuple[str, bytes | None]]: ...

    def on_disk(self, name: str) -> bytes | None:
        """The checked bytes if this machine has them. It uses no network and no safe point."""
