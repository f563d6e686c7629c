"""Reading a file that a person wrote, within limits."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from runner.system.errors import BadInput

_UNDECODED = re.compile(r"[\x00\udc80-\udcff]")


class Limits(NamedTuple):
    megabytes: int
    lines: int
    line_length: int


def read_lines(file: Path, shown: Path, limits: Limits) -> list[str]:
    """The lines of a UTF-8 file. Each ends in a bare newline, except perhaps the last."""
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{shown}:1: this is not a regular file", "name the file itself")
        if status.st_size > limits.megabytes * 10**6:
            raise BadInput(f"{shown}:1: the file is over the limit of {limits.megabytes} MB", "shorten it")
        return list(_checked_lines(file, shown, limits))
    except OSError as error:
        raise BadInput(
            f"{shown}:1: cannot read the file: {error.strerror}", "check its path and its permissions"
        ) from None


def _checked_lines(file: Path, shown: Path, limits: Limits) -> Iterator[str]:
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as text:
        for number, line in enumerate(iter(lambda: text.readline(limits.line_length + 1), ""), 1):
            if _UNDECODED.search(line):
                raise BadInput(
                    f"{shown}:{number}: this is not UTF-8 text",
                    'save the file with the encoding UTF-8 (in a spreadsheet, as "CSV UTF-8")',
                )
            if len(line) > limits.line_length and not line.endswith("\n"):
                raise BadInput(
                    f"{shown}:{number}: the line is over the limit of {limits.line_length:,} characters",
                    "check that this is the right file, and shorten the line",
                )
            if number > limits.lines:
                raise BadInput(
                    f"{shown}:{number}: the file is over the limit of {limits.lines:,} lines", "shorten it"
                )
            yield line


# What a person typed: a file's path, and what only stands in for a value.

PLACEHOLDER = re.compile(
    r"(?<![A-Za-z])(?:(?i:replace[_-]?me|change_?me)|CHANGE-ME|FILL[_-]?ME[_-]?IN|YOUR[_-][A-Z]+)(?![A-Za-z])"
    r"|^(?:TODO|TBD|FIXME|XXX+|PLACEHOLDER|<[\w -]+>)$"
    r"|(?<=://)<[\w -]+>"
)


def beside(folder: Path, typed: Path | str) -> Path:
    """A path of release.toml, which lies in `folder`."""
    return Path(os.path.normpath(folder / os.path.expanduser(typed)))
