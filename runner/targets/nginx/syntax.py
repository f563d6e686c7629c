"""Text as nginx's configuration reads it."""

import re
from pathlib import Path

# nginx reads its configuration through a buffer of 4,096 bytes, and a parameter must fit in it.
LONGEST_PARAMETER = 4000
NOTICE = "# Written by release-runner. An edited copy counts as damaged."
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


def quoted(text: str) -> str:
    """One parameter. Where the directive expands variables, pass users' text through `literal` first."""
    return f'"{text.translate(_ESCAPES)}"'


def unquoted(word: str) -> str:
    """The text of one parameter as it is written in a file."""
    inner = word[1:-1] if word.startswith(('"', "'")) else word
    return re.sub(r"""\\(["'\\])""", r"\1", inner)


def literal(text: str, prefix: str) -> str:
    """`$` has no escape, so it comes from the variable that `dollar` defines."""
    return text.replace("$", f"${{{prefix}d}}")


def dollar(prefix: str) -> str:
    return f'geo ${prefix}d {{ default "$"; }}'


def include(folder: Path, pattern: str) -> str:
    path = re.sub(r"[*?\[\\]", r"\\\g<0>", str(folder)) + "/" + pattern
    return f"include {path if re.fullmatch(r'[A-Za-z0-9_./*-]+', path) else quoted(path)};"


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
