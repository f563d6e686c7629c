"""What the judge asks and what it is told.

A check is a conversation: a generator that yields requests and is sent replies. So it does no I/O,
and the network, a file of observations and a test's table of replies can all answer it.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar

T = TypeVar("T")

# Why a body is read. The same URL may be observed once for each.
WHOLE = "whole"  # to hash all of it
PEEK = "peek"  # to see that it answers
TEXT = "text"  # to keep it
HEADERS = "headers"  # to hash all of it, and keep the reply's headers
RAW = "raw"  # to hash it as it is sent, whatever its Content-Encoding

Headers = tuple[tuple[str, str], ...]


class Request(NamedTuple):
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
    sha256: str = ""  # empty if the body passed the limit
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


Conversation = Generator[Request, Reply, T]
Trail = list[tuple[Request, Reply]]

REDIRECTS = frozenset({301, 302, 303, 307, 308})
UNREACHABLE = "cannot be reached"
REFUSED = f"{UNREACHABLE}: it refuses connections"
CHALLENGE = "meets a bot challenge"
UNTRUSTED = "has a TLS certificate that is not trusted"
BAD_CERTIFICATE = "has a TLS certificate that is out of date, or not for this host"


class Asker(Protocol):
    def run(self, conversations: Iterable[Conversation[T]], at_once: int | None = None) -> Iterator[T]:
        """Answer the conversations, and yield what each returns, in any order."""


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


def converse(conversation: Conversation[T], answer: Callable[[Request], Reply]) -> T:
    try:
        request = next(conversation)
        while True:
            request = conversation.send(answer(request))
    except StopIteration as end:
        result: T = end.value
        return result
