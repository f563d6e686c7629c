"""Whether a file may be labelled as UTF-8."""

import codecs
from collections.abc import Iterable


def is_utf_8(chunks: Iterable[bytes]) -> bool:
    try:
        for _ in codecs.iterdecode(chunks, "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True
