"""Undoes what Cloudflare's proxy does to an answer, so that all its bytes can still be compared."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations, islice

_MOST_READINGS = 1024
_MOST_HASHED_BYTES = 100_000_000
_BROWSER_CACHE_TTL = 14_400  # Cloudflare's default, in seconds

_HEX = rb"(?:[0-9a-f]{2})+"
_ADDED = [
    rb'<script [^<>]{0,200}src="/cdn-cgi/scripts/\w+/cloudflare-static/email-decode\.min\.js"></script>',
    rb'<script [^<>]{0,200}src="https://static\.cloudflareinsights\.com/beacon\.min\.js[^<>]*></script>\n?',
    rb"<script[^<>]{0,200}>\(function\(\)\{[^<]{0,400}window\.__CF\$cv\$params=[^<]*</script>",  # finds bots
    rb'<a href="[^"<>]{0,300}/cdn-cgi/content\?id=[^<>]*></a>',  # misleads bots
    rb"\A(?:#.*\n|\n)*?# BEGIN Cloudflare Managed content\n(?s:.*?)# END Cloudflare Managed Content\n\n?",
]
_ADDRESS = (
    rb'<(?:a href="/cdn-cgi/l/email-protection"|span) class="__cf_email__" data-cfemail="(?P<address>%b)">'
    rb"\[email&#160;protected\]</(?:a|span)>" % _HEX
)
_MAILTO = rb"""=(?P<quote>["']?)/cdn-cgi/l/email-protection#(?P<mailto>%b)(?P=quote)""" % _HEX
_LINK = rb"""=["']?https://(?P<host>[\w.-]+)"""
_SUSPECT = re.compile(b"|".join([*_ADDED, _ADDRESS, _MAILTO, _LINK]))
_EXEMPTION = re.compile(rb"<!--/?email_off-->")
_QUOTED_MAILTO = re.compile(rb"""=(["'])(mailto:.*?)\1""")
_SCHEME = re.compile(rb"""(?<=[="'(])(https?)://""")

# From a SHA-256 to the bytes that have it, if they are on this machine.
Originals = Callable[[str], bytes | None]


def may_be_altered(url: str, head: bytes) -> bool:
    """`head` is the reply's header lines."""
    head = head.lower()
    return b"\ncf-ray:" in head and (b"content-type: text/html" in head or url.endswith("/robots.txt"))


def unaltered(body: bytes, sha256: str = "", originals: Originals | None = None) -> bytes:
    """A page or a robots.txt as the server behind Cloudflare sent it.

    Not every change can be told from the page's own text, so it is held against the original that has
    `sha256`. Without that, some ways to read it are tried. If it is another page, this gives the likeliest.
    """
    if original := originals and originals(sha256):
        return original if _can_become(original, body) else next(_readings(body))
    most = 1 + min(_MOST_READINGS, _MOST_HASHED_BYTES // (len(body) + 1)) if sha256 else 0
    fitting = (one for one in islice(_readings(body), most) if hashlib.sha256(one).hexdigest() == sha256)
    return next(fitting, None) or next(_readings(body))


def _can_become(original: bytes, body: bytes) -> bool:
    before, after = (_SCHEME.split(_plain(page)) for page in (original, body))
    schemes = set(zip(before[1::2], after[1::2], strict=False))
    keeps_own_scripts = all(own in body for added in _ADDED for own in re.findall(added, original))
    return before[::2] == after[::2] and (b"https", b"http") not in schemes and keeps_own_scripts


def _plain(page: bytes) -> bytes:
    """Without what Cloudflare adds, takes out or spells in its own way."""
    return _QUOTED_MAILTO.sub(rb"=\2", _EXEMPTION.sub(b"", next(_readings(page))))


def _readings(body: bytes) -> Iterator[bytes]:
    """The likeliest first. Each of the `doubts` gives some of its pieces another text."""
    pieces: list[bytes] = []
    doubts: dict[object, dict[int, bytes]] = defaultdict(dict)
    end = 0
    for found in _SUSPECT.finditer(body):
        pieces += [body[end : found.start()], b""]
        at, end = len(pieces) - 1, found.end()
        if found["host"]:
            # Automatic HTTPS Rewrites changes the links to some hosts, and does not say which.
            pieces[at] = found[0]
            doubts[found["host"]][at] = found[0].replace(b"https:", b"http:")
            continue
        # A page that was once saved from a site behind Cloudflare holds such things itself.
        doubts[at][at] = found[0]
        if found["address"]:
            pieces[at] = _decoded(found["address"])
        elif found["mailto"]:
            link = b"mailto:" + _decoded(found["mailto"])
            pieces[at] = b"=" + found["quote"] + link + found["quote"]
            for quote in (b"", b"'"):
                doubts["quoted with", quote][at] = b"=" + quote + link + quote
    pieces.append(body[end:])
    for size in range(len(doubts) + 1):
        for chosen in combinations(doubts.values(), size):
            other = {at: text for doubt in chosen for at, text in doubt.items()}
            yield b"".join(other.get(at, piece) for at, piece in enumerate(pieces))


def _decoded(digits: bytes) -> bytes:
    key, *octets = bytes.fromhex(digits.decode())
    return bytes(octet ^ key for octet in octets)


def with_raised_age(directives: set[str]) -> set[str]:
    """The parts of a Cache-Control, as Cloudflare passes it on with a file that it caches."""
    ages = {one for one in directives if re.fullmatch(r"max-age=[0-9]{1,12}", one)}
    if any(int(one.partition("=")[2]) >= _BROWSER_CACHE_TTL for one in ages):
        return directives
    return (directives - ages - {"no-cache"}) | {f"max-age={_BROWSER_CACHE_TTL}"}
