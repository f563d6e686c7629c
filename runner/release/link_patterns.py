"""Regular expressions for links, however a page, a script or a query string spells them."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from runner.release.urls import DEFAULT_PORTS

SLASH = r"(?:\\?/|%2F)"
_COLON = r"(?::|%3A)"
_END_OF_HOST = r"(?![\w-]|\.\w|:\d|%3A\d)"


class LinkPattern(NamedTuple):
    regex: str
    hint: str  # matches wherever `regex` does, and is cheaper to search for
    is_certain: bool = True  # False: it can match a link to someone else's site


def links_to_preview(preview_url: str, live_url: str) -> list[LinkPattern]:
    if f"{live_url}/".lower().startswith(f"{preview_url}/".lower()):
        return []  # every link to live would look like one
    preview, live = urlsplit(preview_url), urlsplit(live_url)
    name = preview.hostname or ""
    host = re.escape(f"[{name}]" if ":" in name else name)
    default = DEFAULT_PORTS[preview.scheme]
    port = f"{_COLON}{preview.port}" if preview.port not in (None, default) else f"(?:{_COLON}{default})?"
    # Where only the scheme tells the two apart, a link must name it.
    scheme = preview.scheme + _COLON if preview.netloc == live.netloc else ""
    path = SLASH.join(map(re.escape, preview.path.split("/"))) + r"(?![\w-])" * bool(preview.path)
    regex = f"(?i){scheme}{SLASH}{SLASH}{host}{port}{_END_OF_HOST}{path}"
    return [LinkPattern(regex, f"(?i){host}{port}")]
