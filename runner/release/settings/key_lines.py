"""The line of each key and list item in TOML or JSON, which the standard parsers do not keep.

The text must have been parsed already: this only finds its way through a valid document.
"""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator

from runner.release.settings import KeyPath

MAX_NESTING = 32

KeyLines = Iterator[tuple[KeyPath, int]]

_TOKEN = re.compile(
    r'''"""(?>(?:[^"\\]++|\\.|"(?!""))*)"{3,5}'''
    r"""|'''.*?'{3,5}"""
    r"""|"(?>(?:[^"\\]++|\\.)*)"|'[^']*'"""
    r"""|#[^\n]*|[^\s"'#\[\]{},=:]+|[^ \t\r]""",
    re.DOTALL,
)


def toml_places(text: str) -> KeyLines:
    """Raises RecursionError past MAX_NESTING."""
    return _TomlWalk(text).document()


def json_places(text: str) -> KeyLines:
    """Raises RecursionError past MAX_NESTING. A key that is repeated comes twice."""
    return _JsonWalk(text).value(())


class _Walk:
    """What the two languages share: lists, and tables in braces."""

    def __init__(self, text: str) -> None:
        self._tokens = (found[0] for found in _TOKEN.finditer(text))
        self.token, self.line = "", 1
        self.take()

    def take(self) -> str:
        """Return the current token and move to the next, which is empty at the end."""
        taken = self.token
        self.line += taken.count("\n")
        self.token = next((token for token in self._tokens if token[0] != "#"), "")
        return taken

    def take_until(self, *ends: str) -> str:
        taken = []
        while self.token and self.token not in ends:
            taken.append(self.take())
        return "".join(taken)

    def skip(self, *tokens: str) -> None:
        while self.token in tokens:
            self.take()

    def key(self) -> KeyPath:
        """Take a key and the sign after it."""
        raise NotImplementedError

    def pair(self, table: KeyPath) -> KeyLines:
        line, key = self.line, self.key()
        yield from ((table + key[:end], line) for end in range(1, len(key) + 1))
        yield from self.value(table + key)

    def value(self, path: KeyPath) -> KeyLines:
        _check_nesting(path)
        self.skip("\n")
        if self.token not in ("[", "{"):
            self.take_until(",", "]", "}", "\n")
            return
        is_list, index = self.take() == "[", 0
        self.skip("\n")
        while self.token not in ("]", "}", ""):
            if is_list:
                yield (*path, index), self.line
            yield from self.value((*path, index)) if is_list else self.pair(path)
            index += 1
            self.skip(",", "\n")
        self.take()


class _JsonWalk(_Walk):
    def key(self) -> KeyPath:
        name = json.loads(self.take_until(":"))
        self.take()
        return (name,)


class _TomlWalk(_Walk):
    def key(self) -> KeyPath:
        nested = tomllib.loads(self.take_until("=", "]") + "=0")
        self.take()
        key: KeyPath = ()
        while isinstance(nested, dict):
            name, nested = nested.popitem()
            key += (name,)
        _check_nesting(key)
        return key

    def document(self) -> KeyLines:
        table: KeyPath = ()
        lengths: Counter[KeyPath] = Counter()  # of the arrays of tables
        self.skip("\n")
        while self.token:
            if self.token == "[":
                line, table = self.line, self._header(lengths)
                yield from ((table[:end], line) for end in range(1, len(table) + 1))
            else:
                yield from self.pair(table)
            self.skip("\n")

    def _header(self, lengths: Counter[KeyPath]) -> KeyPath:
        self.skip("[")
        names = self.key()
        adds_item = self.take_until("\n") == "]"
        table: KeyPath = ()
        for depth, name in enumerate(names, 1):
            table += (name,)
            if adds_item and depth == len(names):
                lengths[table] += 1
            if lengths[table]:
                table += (lengths[table] - 1,)
        return table


def _check_nesting(path: KeyPath) -> None:
    if len(path) > MAX_NESTING:
        raise RecursionError
