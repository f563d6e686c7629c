"""How a check gets at the bytes of a release, wherever they are kept."""

from collections.abc import Callable, Iterable, Iterator

# Given names of `Release.site`, yields each once, in any order, with its bytes. They have been checked
# against the release's hash. None: they cannot be had, or the file is too large to hold in memory.
FileReader = Callable[[Iterable[str]], Iterator[tuple[str, bytes | None]]]
