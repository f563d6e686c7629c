"""What the operator's own nginx configuration gives to the servers that include a deployment.

nginx inherits `types`, `add_header` and `error_page` from the http block only while a server has none of
its own, and refuses a second `charset`. So the runner must know those lines, to repeat them or to leave
them alone. It only reads files, and a configuration that it cannot read or follow counts as unknown.
"""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from runner.targets.nginx.syntax import NOTICE, include, unquoted

# From a glob pattern to the text of each readable file that it matches, in order of name.
ConfigurationReader = Callable[[str], list[str]]

USUAL_FILES = (
    "/etc/nginx/nginx.conf",
    "/usr/local/etc/nginx/nginx.conf",
    "/opt/homebrew/etc/nginx/nginx.conf",
    "/usr/local/nginx/conf/nginx.conf",
)
_DEEPEST = 20
_GUARD = re.compile(r"(?s)(auth_\w+|access_by_\w+|deny|internal|secure_link|return 40\d)\b(?! off;).*")
_TOKEN = re.compile(
    r"""#[^\n]*+|[{};]|"(?>(?:[^"\\]++|\\.)*)"|'(?>(?:[^'\\]++|\\.)*)'|(?>(?:\$\{|\\.|[^\s;{])+)""", re.DOTALL
)


class Directive(NamedTuple):
    words: list[str]  # as written, with their quotes
    block: list["Directive"]

    def __str__(self) -> str:
        return " ".join(self.words) + ";"


class OperatorConfig(NamedTuple):
    """The http block, and the server blocks that include one role's folder."""

    http: list[Directive]
    servers: list[list[Directive]]

    def in_server(self, name: str) -> bool:
        return any(named(server, name) for server in self.servers)

    def has(self, name: str) -> bool:
        return self.in_server(name) or bool(named(self.http, name))

    def inherited(self, name: str) -> list[Directive]:
        """The http block's lines that a server would lose if it were given a line of that name."""
        return [] if all(named(server, name) for server in self.servers) else named(self.http, name)

    def in_force(self, name: str) -> list[Directive]:
        """The lines that a location would lose if it were given a line of that name."""
        return next(filter(None, (named(block, name) for block in [*self.servers, self.http])), [])

    def exact_paths(self) -> list[str]:
        """Those of the `location = PATH` blocks."""
        written = (each.words[1:] for server in self.servers for each in named(server, "location"))
        locations = ("".join(map(unquoted, words)) for words in written)
        return sorted({each[1:] for each in locations if each.startswith("=")})

    def guarded_locations(self) -> list[Directive]:
        """The locations that restrict who may read them, or that hold one that does."""
        return [each for server in self.servers for each in named(server, "location") if _is_guarded(each)]


def read_operator_config(
    read: ConfigurationReader,
    commands: Sequence[Sequence[str] | None],
    root: Path,
    nginx_conf: Path | None = None,
) -> dict[str, OperatorConfig]:
    """By role, for each role whose include was found. `commands` may name the main file with `-c`."""
    for _, everything in read_configurations(read, commands, root, nginx_conf):
        http = [directive for block in named(everything, "http") for directive in block.block]
        servers = [server.block for server in named(http, "server")]
        found = {
            role: OperatorConfig(http, including)
            for role in ("live", "preview")
            if (including := [server for server in servers if includes(server, root / role)])
        }
        if found:
            return found
    return {}


def read_configurations(
    read: ConfigurationReader,
    commands: Sequence[Sequence[str] | None],
    root: Path,
    nginx_conf: Path | None = None,
) -> Iterator[tuple[str, list[Directive]]]:
    """Each file that may be nginx's main one, with its directives and those of the files that it includes."""
    for main in [str(nginx_conf)] if nginx_conf else _main_files(commands):
        with suppress(ValueError):
            yield main, _Parser(read, os.path.dirname(main), root).included(glob.escape(main), 0)


def read_local(pattern: str) -> list[str]:
    texts = []
    for path in sorted(glob.glob(pattern)):
        with suppress(OSError):
            texts.append(Path(path).read_text("utf-8", "surrogateescape"))
    return texts


def _main_files(commands: Sequence[Sequence[str] | None]) -> Sequence[str]:
    for command in filter(None, commands):
        options = dict(pairwise(command))
        if "-c" in options and any("nginx" in word for word in command[: command.index("-c")]):
            return [os.path.join(options.get("-p", ""), options["-c"])]
    return USUAL_FILES


def named(block: list[Directive], name: str) -> list[Directive]:
    return [directive for directive in block if directive.words[0] == name]


def _is_guarded(directive: Directive) -> bool:
    return bool(_GUARD.fullmatch(str(directive))) or any(map(_is_guarded, directive.block))


def includes(server: list[Directive], folder: Path) -> bool:
    return any(_is_below(line.words[-1], folder) for line in named(server, "include"))


def _is_below(word: str, folder: Path) -> bool:
    escaped = unquoted(include(folder, "").removeprefix("include ").removesuffix(";"))
    return unquoted(word).startswith(escaped)


class _Parser:
    """Raises ValueError at what it cannot follow, such as a block of Lua with a lone brace."""

    def __init__(self, read: ConfigurationReader, folder: str, root: Path) -> None:
        self._read, self._folder, self._root = read, folder, root

    def included(self, pattern: str, depth: int) -> list[Directive]:
        return [
            directive
            for text in self._read(pattern)
            if not text.startswith(NOTICE)  # another release's, which changes with that release
            for directive in self._block((found[0] for found in _TOKEN.finditer(text)), depth, is_file=True)
        ]

    def _block(self, tokens: Iterator[str], depth: int, *, is_file: bool = False) -> list[Directive]:
        if depth > _DEEPEST:
            raise ValueError("nested too deeply")
        block: list[Directive] = []
        words: list[str] = []
        for token in tokens:
            if token == "}":
                if is_file:
                    raise ValueError("a brace closes nothing")
                return block
            if token not in (";", "{"):
                words += [] if token.startswith("#") else [token]
                continue
            if words[:1] == ["include"] and not _is_below(words[-1], self._root):
                block += self.included(
                    os.path.join(glob.escape(self._folder), unquoted(words[-1])), depth + 1
                )
            else:
                block.append(Directive(words or [""], self._block(tokens, depth + 1) if token == "{" else []))
            words = []
        if not is_file:
            raise ValueError("a block is not closed")
        return block
