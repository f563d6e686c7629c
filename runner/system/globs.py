"""The one glob, for every pattern in release.toml."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache


@lru_cache(maxsize=1024)
def glob_matcher(pattern: str, *, also: str = "") -> Callable[[str], object]:
    """Whether a whole text matches, in the same letter case. `*` matches anything, `/` too.

    All else is literal, since URLs hold `?` and bundlers put brackets in names. Two settings were released
    with more: `also` may hold `?` for any one character, and `[` for a set of them.
    """
    escaped = re.sub(r"[?[]", lambda found: found[0] if found[0] in also else f"[{found[0]}]", pattern)
    return re.compile(fnmatch.translate(escaped)).match
