"""Wording for evidence and messages, and what counts as text. Nothing depends on locale or hash order."""

import codecs
import re
from collections.abc import Iterable, Sequence

_UNITS = ("bytes", "kB", "MB", "GB", "TB")
_UNDECODED = re.compile(r"[\udc80-\udcff]")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(amount: float) -> str:
    if amount == 1:
        return "1 byte"
    power = next((p for p in range(len(_UNITS)) if amount < 1000 ** (p + 1)), len(_UNITS) - 1)
    return f"{amount / 1000**power:.{1 if power else 0}f} {_UNITS[power]}"


def one_line(text: str) -> str:
    """Users' text, made unable to pose as another line of evidence or to steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def has_undecoded_bytes(name: str) -> bool:
    """Whether a file's name is not UTF-8 on disk."""
    return bool(_UNDECODED.search(name))


def some(items: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(one_line, items[:most])) + rest


def listed(items: Sequence[str]) -> str:
    """All of them, a line each, to follow a colon."""
    return "".join(f"\n    {one_line(item)}" for item in items)


def is_utf_8(chunks: Iterable[bytes]) -> bool:
    try:
        for _ in codecs.iterdecode(chunks, "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True
