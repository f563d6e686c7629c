"""Requests, replies, what kind of trouble a reply shows, and the following of redirects.

A check is a conversation: a generator that yields requests and is sent replies. So it does no I/O,
and the network, a file of observations and a test's table of replies can all answer it.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple, Protocol, TypeVar

from runner.release import urls
from runner.release.routing.rules import MAX_HOPS, REDIRECT_STATUSES

T = TypeVar("T")

# Why a body is read. The same URL may be observed once for each.
WHOLE = "whole"  # to hash all of it
PEEK = "peek"  # to see that it answers
TEXT = "text"  # to keep it
HEADERS = "headers"  # to hash all of it, and keep the reply's headers
RAW = "raw"  # to hash it as it is sent, whatever its Content-Encoding

Headers = tuple[tuple[str, str], ...]


class HttpRequest(NamedTuple):
    url: str
    limit: int  # of decoded bytes; reading stops past it
    purpose: str = WHOLE
    expects: str = ""  # a SHA-256. The headers of a reply that has it need not be read
    range: str = ""
    sends: tuple[str, ...] = ()  # further header lines
    patient: bool = True  # ask again while the answer is unknown
    fresh: bool = False  # on a connection of its own
    wait: float = 0  # seconds before it is sent


class Reply(NamedTuple):
    status: int = 0
    type: str = ""
    sha256: str = ""  # of the body without what Cloudflare did to it; empty if it passed the limit
    size: int = 0
    location: str = ""
    content_range: str = ""
    fault: str = ""  # why it cannot be judged; unless `unknown`, that is the server's failure
    unknown: bool = False
    cached: bool = False  # a cache in front of the site says that it answered
    body: bytes = b""
    encoding: str = ""
    headers: Headers = ()  # names in lower case; the values of a repeated one are joined
    is_as_expected: bool = False  # status 200 and the hash that the request expects; no header was read

    def header(self, name: str) -> str:
        return next((value for sent, value in self.headers if sent == name), "")

    @property
    def in_words(self) -> str:
        return self.fault or f"answers {self.status}"


Conversation = Generator[HttpRequest, Reply, T]
Trail = list[tuple[HttpRequest, Reply]]

REDIRECTS = frozenset(REDIRECT_STATUSES)
BAD_GATEWAY = (502, 504, 520, 521, 522, 523, 524)  # from 520 on, Cloudflare's words for the same
UNREACHABLE = "cannot be reached"
REFUSED = f"{UNREACHABLE}: it refuses connections"
CHALLENGE = "meets a bot challenge"
UNTRUSTED = "has a TLS certificate that is not trusted"
BAD_CERTIFICATE = "has a TLS certificate that is out of date, or not for this host"


class Symptom(StrEnum):
    """It decides the remedy, and whether a server counts as down."""

    NONE = ""
    DOWN = "down"
    THROTTLED = "throttled"
    CHALLENGED = "challenged"
    UNREACHABLE = "unreachable"
    UNTRUSTED = "untrusted"
    BAD_CERTIFICATE = "bad certificate"
    PASSWORD = "password"
    FORBIDDEN = "forbidden"
    CATCH_ALL = "catch-all"
    OTHER_HTML = "other HTML"
    OTHER_HEADER = "other header"
    DOUBLED_HEADER = "doubled header"
    SAME_VALIDATORS = "same validators"
    PAGE_FOR_ASSET = "page for asset"


# Asking again, or asking for other URLs, would give the same answer.
LOCKED_OUT = (Symptom.UNTRUSTED, Symptom.BAD_CERTIFICATE, Symptom.PASSWORD)
_OF_FAULT = {
    CHALLENGE: Symptom.CHALLENGED,
    REFUSED: Symptom.DOWN,
    UNTRUSTED: Symptom.UNTRUSTED,
    BAD_CERTIFICATE: Symptom.BAD_CERTIFICATE,
}
_OF_STATUS = {
    401: Symptom.PASSWORD,
    403: Symptom.FORBIDDEN,
    429: Symptom.THROTTLED,
    **dict.fromkeys((503, *BAD_GATEWAY), Symptom.DOWN),
}


def symptom_of(reply: Reply) -> Symptom:
    if reply.fault in _OF_FAULT:
        return _OF_FAULT[reply.fault]
    if reply.fault.startswith(UNREACHABLE) or (reply.unknown and not reply.status):
        return Symptom.UNREACHABLE
    return _OF_STATUS.get(reply.status, Symptom.NONE)


class Asker(Protocol):
    def run(self, conversations: Iterable[Conversation[T]], at_once: int | None = None) -> Iterator[T]:
        """Answer the conversations, and yield what each returns, in any order."""


class End(NamedTuple):
    """Where a chain of redirects stopped."""

    request: HttpRequest
    reply: Reply
    passed: list[str]  # the URLs that redirected on the way
    loops: bool = False  # if so, `request` was not sent


# From a request and the URL that it redirects to, the request to send next. None stops there.
Onward = Callable[[HttpRequest, str], HttpRequest | None]


def follow(request: HttpRequest, onward: Onward, came_from: str = "") -> Conversation[End]:
    """Follow redirects for as long as `onward` agrees. A missing or malformed Location ends the chain."""
    passed, reply = [came_from] if came_from else [], Reply()
    while request.url not in passed and len(passed) <= MAX_HOPS:
        reply = yield request
        if reply.fault or reply.status not in REDIRECTS or not reply.location:
            return End(request, reply, passed)
        try:
            url = urls.resolve(request.url, reply.location)
        except ValueError:
            return End(request, reply, passed)
        if (following := onward(request, url)) is None:
            return End(request, reply, passed)
        passed.append(request.url)
        request = following
    return End(request, reply, passed, loops=True)


def within(site: urls.ServedSite) -> Onward:
    """Follows redirects to any of the site's addresses, and asks this one server for them."""

    def onward(request: HttpRequest, url: str) -> HttpRequest | None:
        target = site.relative(url).partition("#")[0]
        return request._replace(url=site.url + target) if target.startswith("/") else None

    return onward


def relayed(
    conversation: Conversation[T], trail: Trail, *, patient: bool = True, wait: float = 0
) -> Conversation[T]:
    """Note each exchange in `trail`. With `wait`, start that much later and trust no open connection."""
    try:
        request = next(conversation)
        request = request._replace(wait=wait)
        while True:
            reply = yield request._replace(patient=patient, fresh=wait > 0)
            trail.append((request, reply))
            request = conversation.send(reply)
    except StopIteration as end:
        result: T = end.value
        return result


def begun(conversation: Conversation[T], first: Reply | None) -> Conversation[T]:
    """The rest of a conversation whose first request may have been answered already."""
    try:
        request = next(conversation)
        if first:
            request = conversation.send(first)
        while True:
            request = conversation.send((yield request))
    except StopIteration as end:
        result: T = end.value
        return result


def converse(conversation: Conversation[T], answer: Callable[[HttpRequest], Reply]) -> T:
    try:
        request = next(conversation)
        while True:
            request = conversation.send(answer(request))
    except StopIteration as end:
        result: T = end.value
        return result
