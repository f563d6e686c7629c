"""HTTP for S3, by libcurl: a request costs a third of the time that boto3 takes to send it."""

import io
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import pycurl

from runner.system import text
from runner.system.errors import Refused, Transient

CHECK_NETWORK = "check the network and the endpoint, then start again"
_IN_PLAIN_WORDS = {
    pycurl.E_OPERATION_TIMEDOUT: "there was no connection before the timeout",
    pycurl.E_ABORTED_BY_CALLBACK: "the store was silent until the timeout",
    # libcurl would send the request again, and meet the first attempt's object. So it gets no way to rewind.
    pycurl.E_SEND_FAIL_REWIND: "the connection was closed before a reply",
}
_BROKEN_CONNECTION = {
    *_IN_PLAIN_WORDS,
    pycurl.E_COULDNT_RESOLVE_PROXY,
    pycurl.E_COULDNT_RESOLVE_HOST,
    pycurl.E_COULDNT_CONNECT,
    pycurl.E_SSL_CONNECT_ERROR,
    pycurl.E_GOT_NOTHING,
    pycurl.E_SEND_ERROR,
    pycurl.E_RECV_ERROR,
    pycurl.E_PARTIAL_FILE,
}

Sink = Callable[[bytes], None]


class Body(NamedTuple):
    size: int
    md5: bytes
    chunks: Callable[[], Iterator[bytes]]  # if they raise, the request breaks off


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]  # by their names in lower case
    content: bytes


class Connections:
    """Kept open between requests. Any thread may send."""

    def __init__(self, ca_file: str, proxy: str, timeout: float) -> None:
        self._idle: list[pycurl.Curl] = []
        self._timeout = timeout
        self._options = {
            pycurl.CAINFO: ca_file,
            pycurl.PROXY_CAINFO: ca_file,
            pycurl.PROXY: proxy,
            pycurl.NOPROXY: "",  # the caller has looked at the environment
            pycurl.USERAGENT: "release-runner",
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.PATH_AS_IS: True,
            pycurl.NOSIGNAL: True,
            pycurl.NOPROGRESS: False,
            pycurl.CONNECTTIMEOUT_MS: int(timeout * 1000),
        }

    def send(
        self,
        doing: str,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: Body | None,
        sink: Sink | None,
    ) -> Reply:
        """A `sink` takes the content of a 200, piece by piece."""
        exchange = _Exchange(body, sink, self._timeout)
        options = {
            pycurl.URL: url,
            pycurl.CUSTOMREQUEST: method,
            pycurl.NOBODY: method == "HEAD",
            pycurl.HTTPHEADER: [f"{name}: {value}".encode() for name, value in headers.items()],
            pycurl.HEADERFUNCTION: exchange.take_header,
            pycurl.WRITEFUNCTION: exchange.take_content,
            pycurl.XFERINFOFUNCTION: exchange.is_silent_too_long,
        }
        if body:
            options[pycurl.UPLOAD], options[pycurl.INFILESIZE_LARGE] = True, body.size
            options[pycurl.READFUNCTION] = exchange.give_body
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = pycurl.Curl()
        try:
            for option, value in (self._options | options).items():
                handle.setopt(option, value)
            handle.perform()
        except pycurl.error as error:
            raise exchange.failure or _from_curl(doing, *error.args) from None
        finally:
            handle.reset()
            self._idle.append(handle)
        return Reply(exchange.status, exchange.headers, bytes(exchange.content))


class _Exchange:
    """What libcurl calls during one request. It cannot pass an exception on, so that is kept in `failure`."""

    def __init__(self, body: Body | None, sink: Sink | None, timeout: float) -> None:
        self.status, self.content = 0, bytearray()
        self.headers: dict[str, str] = {}
        self.failure: Exception | None = None
        self._chunks, self._chunk = body.chunks() if body else iter(()), io.BytesIO()
        self._sink, self._timeout = sink, timeout
        self._moved, self._moved_at = 0, time.monotonic()

    def give_body(self, most: int) -> bytes | int:
        try:
            if not (piece := self._chunk.read(most)):
                self._chunk = io.BytesIO(next(self._chunks, b""))
            return piece or self._chunk.read(most)
        except Exception as error:
            self.failure = error
            return pycurl.READFUNC_ABORT

    def take_header(self, line: bytes) -> None:
        if line.startswith(b"HTTP/"):  # what came before was a proxy's reply, or an interim one
            self.status, self.headers = int(line.split()[1][:3]), {}
        elif b":" in line:
            name, _, value = line.decode("latin-1").partition(":")
            self.headers[name.lower()] = value.strip()

    def take_content(self, piece: bytes) -> int:
        try:
            (self._sink if self._sink and self.status == 200 else self.content.extend)(piece)
        except Exception as error:
            self.failure = error
            return 0
        return len(piece)

    def is_silent_too_long(self, _to_receive: int, received: int, _to_send: int, sent: int) -> bool:
        """libcurl's own limit is on speed, but S3 sends only a blank now and then while it joins parts."""
        if received + sent != self._moved:
            self._moved, self._moved_at = received + sent, time.monotonic()
        return time.monotonic() > self._moved_at + self._timeout


def _from_curl(doing: str, code: int, message: str) -> Exception:
    cause = f"{doing}: {_IN_PLAIN_WORDS.get(code) or text.one_line(message)}"
    if code in _BROKEN_CONNECTION:
        return Transient(cause, CHECK_NETWORK)
    return Refused(cause, "check the endpoint; for a private CA, set AWS_CA_BUNDLE to its certificate")
