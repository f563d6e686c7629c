"""From an address as a file spells it to the one spelling in which addresses are compared.

That spelling is a *target*: `/path` or `ORIGIN/path`, decoded, with any query after a NUL. It is a plain
string because a large site has a million of them.
"""

import re
from functools import lru_cache
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from runner.release.routing.router import encode_path
from runner.release.urls import SCHEME, encode_url, site_name, without_dot_segments

_QUERY = "\0"
_LONGEST = 4_000
_ABSOLUTE = re.compile(r"(https?:)?//+([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_ON_THE_AUTHORS_MACHINE = re.compile(r"(?:file:|[a-z]:(?=/)|localhost:\d+)/*", re.IGNORECASE)
_AS_BROWSERS_READ = str.maketrans({"\t": None, "\n": None, "\r": None, "\\": "/"})


class Address(NamedTuple):
    origin: str  # "" for a path, `//host` for an address with no scheme
    path: str
    query: str

    def __str__(self) -> str:
        return self.origin + self.path + (f"?{self.query}" if self.query else "")

    @property
    def sendable(self) -> str:
        return encode_path(self.path) + (f"?{encode_url(self.query)}" if self.query else "")


def address_of(target: str) -> Address:
    place, _, query = target.partition(_QUERY)
    if place[0] == "/" and place[1:2] != "/":
        return Address("", place, query)
    start = place.index("/", place.index("//") + 2)
    return Address(place[:start], place[start:], query)


def replacing_query(target: str, query: str) -> str:
    return target.partition(_QUERY)[0] + _QUERY + query


def folder_of(target: str) -> str:
    return target[: target.partition(_QUERY)[0].rfind("/") + 1]


@lru_cache(maxsize=1 << 14)
def resolve(folder: str, written: str) -> str | None:
    """The target that `written`, which has no fragment, names in a file of `folder`.

    None for what names no other file on the web, such as `mailto:`, `data:` and `?page=2`.
    """
    if "\\" in written or not written.isprintable():
        written = written.translate(_AS_BROWSERS_READ).encode(errors="replace").decode()
    place, _, query = written.strip().partition("?")
    if not place or len(place) > _LONGEST:
        return None
    if absolute := _ABSOLUTE.match(place):
        origin, path = _origin((absolute[1] or "").lower(), absolute[2]), _decoded(absolute[3]) or "/"
        if origin is None:
            return None
    elif local := _ON_THE_AUTHORS_MACHINE.match(place):
        origin, path = "//localhost", "/" + _decoded(place[local.end() :])
    elif SCHEME.match(place):
        return None
    else:
        origin, start, _ = address_of(folder)
        path = _decoded(place) if place.startswith("/") else start + _decoded(place)
    return origin + without_dot_segments(path) + (_QUERY + query if query else "")


def _decoded(path: str) -> str:
    return unquote(path, errors="surrogateescape").replace(_QUERY, "\N{REPLACEMENT CHARACTER}")


def _origin(scheme: str, host: str) -> str | None:
    origin = f"{scheme}//{host.rpartition('@')[2].lower()}"
    try:
        return origin if _QUERY not in origin and site_name(origin) else None
    except ValueError:
        return None


@lru_cache(maxsize=1 << 10)
def is_loopback(origin: str) -> bool:
    name = (urlsplit(origin).hostname or "").rstrip(".")
    try:
        number = ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    number = getattr(number, "ipv4_mapped", None) or number  # only some patch versions of Python do this
    return number.is_loopback or number.is_unspecified


@lru_cache(maxsize=1 << 10)
def is_on_a_lan(origin: str) -> bool:
    name = urlsplit(origin).hostname or ""
    try:
        return ip_address(name).is_private
    except ValueError:
        return bool(name) and ("." not in name or name.endswith((".local", ".internal", ".lan")))
