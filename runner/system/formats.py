"""Every stored document carries a format number."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from runner.system.errors import Mismatch, Refused
from runner.system.text import one_line


def newer_format(place: object, found: object, newest: int) -> Refused:
    return Refused(
        f"{place} has format {one_line(str(found))}, and this release-runner reads up to {newest}",
        "upgrade release-runner",
    )


@contextmanager
def reading(place: str, remedy: str) -> Iterator[None]:
    """In the block, a missing key or a value of the wrong type means that the document is damaged."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zlib.error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise Mismatch(f"{place} is damaged: {cause}", remedy) from None


def parse_versioned(data: bytes | str, newest: int, place: str, remedy: str) -> dict[str, Any]:
    with reading(place, remedy):
        document: dict[str, Any] = json.loads(data)
        if document["format"] > newest:
            raise newer_format(place, document["format"], newest)
    return document
