r"""The spelling of URLs: of those that people type, of those that servers send, and when two are one.

No WHATWG parser is used. It would resolve `..` and `\`, which a sweep must send as written, and it would
escape other characters than `encode_url` does, whose results are part of every release ID.
"""

import posixpath
import re
import string
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv6Address
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urljoin, urlsplit

from runner.system.globs import glob_matcher

DEFAULT_PORTS = {"http": 80, "https": 443}
ABSOLUTE = re.compile(r"(https?)://([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)  # scheme, host, the rest
SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
ALL_HTML = "text/html"  # as a pattern: every page, whatever its URL looks like
_HOST = re.compile(r"(\w[\w.-]*|\[[0-9a-f:.]+\])(:(?P<port>\d{1,5}))?", re.ASCII)
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_SEMICOLON = "\ue000"  # for private use, so no URL holds it unescaped
_ESCAPE = re.compile(r"%([0-9A-Fa-f]{2})")


def ascii_host(typed: str) -> str:
    """HOST[:PORT] in lower case and Punycode. Raises ValueError for anything else."""
    name, colon, rest = typed.lower().partition(":")
    host = name.encode("idna").decode() + colon + rest  # which also refuses an empty or overlong label
    if host.startswith("["):
        IPv6Address(host[1:].partition("]")[0])  # urlsplit checks this only from Python 3.11.4
    found = _HOST.fullmatch(host)
    if not found or not 0 < int(found["port"] or 1) < 65536:
        raise ValueError("not a host")
    return host


def encode_url(typed: str) -> str:
    """Percent-encode a path, with its query and fragment. What is encoded already stays as it is."""
    parts = _LONE_PERCENT.sub("%25", typed).split("#", 1)
    return "#".join(quote(part, safe="%/?[]!$&'()*+,:;=@") for part in parts)


@lru_cache(maxsize=1024)
def site_name(url: str) -> str:
    """One name for all spellings of a site: http or https, with or without www, in any letter case."""
    parts = urlsplit(url)
    host = (parts.hostname or "").removeprefix("www.").rstrip(".").encode("idna").decode()
    return host if parts.port in (None, 80, 443) else f"{host}:{parts.port}"


def split_url(url: str) -> tuple[str, str]:
    """Scheme and host, then the request target as written. A fragment never reaches a server."""
    address = url.partition("#")[0]
    host_starts = address.index("//") + 2
    ends = min((at for mark in "/?" if (at := address.find(mark, host_starts)) >= 0), default=len(address))
    target = address[ends:]
    return address[:ends], target if target.startswith("/") else "/" + target


def sendable(url: str | bytes) -> str:
    """As written, but for spaces, controls and non-ASCII, which a request line cannot hold."""
    return quote(url if isinstance(url, bytes) else url.encode(errors="replace"), safe=string.punctuation)


def origin_of(url: str) -> str:
    """Scheme, host and port in one spelling. Raises ValueError for what is no http(s) URL."""
    return _origin(split_url(url)[0])


@lru_cache(maxsize=256)
def _origin(start: str) -> str:
    parts = urlsplit(start)
    if parts.scheme not in DEFAULT_PORTS or not parts.hostname:
        raise ValueError(start)
    host = f"[{parts.hostname}]" if ":" in parts.hostname else unquote(parts.hostname).encode("idna").decode()
    port = "" if parts.port in (None, DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{host}{port}"


def without_default_port(scheme: str, host: str) -> str:
    return host.removesuffix(f":{DEFAULT_PORTS[scheme.lower()]}")


def join(base: str, address: str) -> str:
    """As `urljoin`, which would drop a final `;` although that is part of the path."""
    return urljoin(base, address.replace(";", _SEMICOLON)).replace(_SEMICOLON, ";")


def resolve(base: str, location: str) -> str:
    """The absolute URL that `location` names. Raises ValueError if it is malformed."""
    url = join(base, location)
    if not url.lower().startswith(("http:", "https:")):
        return url
    _, mark, fragment = url.partition("#")
    return origin_of(url) + sendable(split_url(url)[1] + mark + fragment)


def normal(url: str) -> str:
    """One spelling for escapes: `%2f` is `%2F` and `%7E` is `~`, but `%2F` is not `/`."""
    return _ESCAPE.sub(_normal_escape, quote(url, safe="%/:?#[]@!$&'()*+,;="))


def _normal_escape(found: re.Match[str]) -> str:
    character = chr(int(found[1], 16))
    return character if character in _UNRESERVED else found[0].upper()


def without_dot_segments(path: str) -> str:
    """The path that a browser asks for, with `.` and `..` resolved and doubled slashes merged."""
    if "//" not in path and "/." not in path:
        return path
    tidy = "/" + posixpath.normpath(path).lstrip("/")
    return tidy.rstrip("/") + "/" if path.endswith(("/", "/.", "/..")) else tidy


def parts_of(url: str) -> tuple[str, str, str]:
    """Address, query and fragment."""
    rest, _, fragment = url.partition("#")
    address, _, query = rest.partition("?")
    return address, query, fragment


def path_of(target: str) -> str:
    return unquote(parts_of(target)[0])


def query_pairs(query: str) -> list[tuple[str, str]]:
    return sorted(parse_qsl(query, keep_blank_values=True))


def clean_stem(path: str) -> str:
    """The same for /a, /a/, /a.html and /a/index.html."""
    return path.removesuffix(".html").removesuffix("/index").removesuffix("/")


class ServedSite:
    """One server that stands for the site. URLs under the site's other addresses are asked of it."""

    def __init__(self, url: str, *aliases: str) -> None:
        self.url = resolve(url + "/", "").removesuffix("/")
        self._prefixes = [resolve(address + "/", "") for address in (url, *aliases)]

    def relative(self, url: str) -> str:
        """A resolved URL from its path on, if it is the site's; else as it is."""
        for prefix in self._prefixes:
            if url.startswith(prefix):
                return url[len(prefix) - 1 :]
        return url

    def absolute(self, target: str) -> str:
        return self.url + target if target.startswith("/") else target


class Patterns:
    """The globs of one setting, such as `allow`, matched against every spelling of a URL."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [(text, glob_matcher(text)) for text in patterns]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def matching(self, target: str, content_type: str = "") -> list[str]:
        """Those that match a target or a URL: decoded or as written, with or without query and host."""
        spellings = {target, parts_of(target)[0], path_of(target)}
        if not target.startswith("/"):
            path = split_url(target)[1]
            spellings |= {path, path_of(path)}
        is_html = content_type.startswith(ALL_HTML)
        return [
            text
            for text, matches in self._patterns
            if (is_html and text == ALL_HTML) or any(map(matches, spellings))
        ]


# Regular expressions for links, however a page, a script or a query string spells them.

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
