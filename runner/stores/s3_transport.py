"""HTTP for S3, by libcurl: a request costs a third of the time that boto3 takes to send it."""

import io
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import pycurl

from runner.system import stopping, text
from runner.system.errors import Refused, Transient

CHECK_NETWORK = "check the network and the endpoint, then start again"
_STALL_SECONDS = 2  # a request that moves is let finish after a stop, such as one that gives up a lock
_IN_PLAIN_WORDS = {
    pycurl.E_OPERATION_TIMEDOUT: "there was no connection before the timeout",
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


class S3Reply(NamedTuple):
    status: int
    headers: dict[str, str]  # by their names in lower case
    content: bytes


class Connections:
    """Kept open between requests. Any thread may send."""

    def __init__(self, ca_file: str, proxy: str, timeout: float) -> None:
        self._idle: list[tuple[pycurl.CurlMulti, pycurl.Curl]] = []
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
    ) -> S3Reply:
        """A `sink` takes the content of a 200, piece by piece."""
        exchange = _Exchange(body, sink)
        options = {
            pycurl.URL: url,
            pycurl.CUSTOMREQUEST: method,
            pycurl.NOBODY: method == "HEAD",
            pycurl.HTTPHEADER: [f"{name}: {value}".encode() for name, value in headers.items()],
            pycurl.HEADERFUNCTION: exchange.take_header,
            pycurl.WRITEFUNCTION: exchange.take_content,
        }
        if body:
            options[pycurl.UPLOAD], options[pycurl.INFILESIZE_LARGE] = True, body.size
            options[pycurl.READFUNCTION] = exchange.give_body
            # libcurl can always resend an empty body, but does so only on a connection that it has reused.
            options[pycurl.FRESH_CONNECT] = not body.size
        try:
            multi, handle = self._idle.pop()
        except IndexError:
            multi, handle = pycurl.CurlMulti(), pycurl.Curl()
        try:
            for option, value in (self._options | options).items():
                handle.setopt(option, value)
            multi.add_handle(handle)
            self._perform(multi, exchange, doing)
        except pycurl.error as error:
            raise exchange.failure or _from_curl(doing, *error.args) from None
        finally:
            multi.remove_handle(handle)
            handle.reset()
            self._idle.append((multi, handle))
        return S3Reply(exchange.status, exchange.headers, bytes(exchange.content))

    def _perform(self, multi: pycurl.CurlMulti, exchange: "_Exchange", doing: str) -> None:
        """In steps, since libcurl calls nothing back while it connects, and a stop must be seen then too."""
        while multi.perform()[1]:
            # libcurl's own limit is on speed, but S3 sends only a blank now and then while it joins parts.
            silence = time.monotonic() - exchange.moved_at
            if silence > self._timeout:
                raise Transient(f"{doing}: the store was silent until the timeout", CHECK_NETWORK)
            if silence > _STALL_SECONDS:
                stopping.safe_point()
            multi.select(stopping.POLL_SECONDS if multi.timeout() else 0)
        for _, code, message in multi.info_read()[2]:
            raise pycurl.error(code, message)


class _Exchange:
    """What libcurl calls during one request. It cannot pass an exception on, so that is kept in `failure`."""

    def __init__(self, body: Body | None, sink: Sink | None) -> None:
        self.status, self.content = 0, bytearray()
        self.headers: dict[str, str] = {}
        self.failure: Exception | None = None
        self._chunks, self._chunk = body.chunks() if body else iter(()), io.BytesIO()
        self._sink, self.moved_at = sink, time.monotonic()

    def give_body(self, most: int) -> bytes | int:
        self.moved_at = time.monotonic()
        try:
            if not (piece := self._chunk.read(most)):
                self._chunk = io.BytesIO(next(self._chunks, b""))
            return piece or self._chunk.read(most)
        except Exception as error:
            self.failure = error
            return pycurl.READFUNC_ABORT

    def take_header(self, line: bytes) -> None:
        self.moved_at = time.monotonic()
        if line.startswith(b"HTTP/"):  # what came before was a proxy's reply, or an interim one
            self.status, self.headers = int(line.split()[1][:3]), {}
        elif b":" in line:
            name, _, value = line.decode("latin-1").partition(":")
            self.headers[name.lower()] = value.strip()

    def take_content(self, piece: bytes) -> int:
        self.moved_at = time.monotonic()
        try:
            (self._sink if self._sink and self.status == 200 else self.content.extend)(piece)
        except Exception as error:
            self.failure = error
            return 0
        return len(piece)


def _from_curl(doing: str, code: int, message: str) -> Exception:
    cause = f"{doing}: {_IN_PLAIN_WORDS.get(code) or text.one_line(message)}"
    if code in _BROKEN_CONNECTION:
        return Transient(cause, CHECK_NETWORK)
    return Refused(cause, "check the endpoint; for a private CA, set AWS_CA_BUNDLE to its certificate")
