"""Cuts a very long page between two tags, since a parsed page takes twenty times its size in memory."""

import re
from collections.abc import Iterator

PIECE_BYTES = 1 << 20
# In these, what looks like a tag is none, or is not part of the page.
_UNCUTTABLE = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(script|noscript|style|textarea|template|title|xmp|iframe|svg)\b.*?(?:</\1|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_AFTER_AN_END_TAG = re.compile(rb"</\w+>")
_CHARSET = re.compile(rb"<meta[^>]+charset[^>]+>", re.IGNORECASE)


def pieces_of(page: bytes) -> Iterator[bytes]:
    """Each piece has the elements that it has in the whole page, though not the same ancestors."""
    start, opening = 0, b""
    for cut in _cuts(page) if len(page) > 2 * PIECE_BYTES else ():
        yield opening + page[start:cut]
        # Outside a table, a parser drops rows and cells with their ids.
        start, opening = cut, b"".join(_CHARSET.findall(page, 0, 1024)[:1]) + b"<table>"
    yield opening + page[start:]


def _cuts(page: bytes) -> Iterator[int]:
    uncuttable = [found.span() for found in _UNCUTTABLE.finditer(page)]
    due, free_from = PIECE_BYTES, 0
    for start, end in [*uncuttable, (len(page), len(page))]:
        while found := _AFTER_AN_END_TAG.search(page, max(due, free_from), start):
            yield found.end()
            due = found.end() + PIECE_BYTES
        free_from = end
