"""One reusable libcurl handle: a request goes in, a compact reply comes out."""

import errno
import hashlib
import os
import re
import time
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import quote

import pycurl

from runner.checks.sweep import cloudflare
from runner.checks.sweep.access import Origin
from runner.checks.sweep.exchange import (
    BAD_CERTIFICATE,
    CHALLENGE,
    HEADERS,
    RAW,
    REFUSED,
    TEXT,
    UNREACHABLE,
    UNTRUSTED,
    WHOLE,
    Headers,
    HttpRequest,
    Reply,
)
from runner.release.urls import sendable, split_url
from runner.system.secrets import MASK

CUT_SHORT = "breaks off in mid-reply"
_DROPPED = "drops the connection"
_PASSING_ERRORS = {
    pycurl.E_COULDNT_RESOLVE_PROXY: f"{UNREACHABLE}: the proxy's name does not resolve",
    pycurl.E_COULDNT_RESOLVE_HOST: f"{UNREACHABLE}: the host's name does not resolve",
    pycurl.E_COULDNT_CONNECT: f"{UNREACHABLE}: no connection",
    pycurl.E_OPERATION_TIMEDOUT: "times out",
    pycurl.E_SSL_CONNECT_ERROR: "breaks off the TLS handshake",
    pycurl.E_GOT_NOTHING: _DROPPED,
    pycurl.E_SEND_ERROR: _DROPPED,
    pycurl.E_RECV_ERROR: _DROPPED,
    pycurl.E_PARTIAL_FILE: _DROPPED,
    pycurl.E_HTTP2: _DROPPED,
    92: _DROPPED,  # CURLE_HTTP2_STREAM
    97: f"{UNREACHABLE}: the proxy refuses",  # CURLE_PROXY
}
_LASTING_ERRORS = {
    pycurl.E_BAD_CONTENT_ENCODING: "has a body that its Content-Encoding does not decode",
    pycurl.E_URL_MALFORMAT: "is no valid URL",
}
_UNKNOWN_ISSUER = (2, 7, 18, 19, 20, 21, 27)  # OpenSSL's X509_V_ERR codes for a chain that it cannot trust
_BUSY = (408, 429, 503)
_CHALLENGE_HEADERS = (b"x-vercel-mitigated", b"cf-mitigated", b"x-amzn-waf-action")
# Not x-vercel-cache: that cache belongs to one deployment, so its hits say nothing of the last one.
_CACHE_HEADERS = (b"cf-cache-status", b"cache-status", b"x-cache", b"x-cache-status")
_ONLY_ONCE = (b"location", b"retry-after", b"content-range", b"etag", b"last-modified")
_SLOWEST_BYTES_A_SECOND = 256
_READ_BYTES = 128 << 10
_SHORTEST_SECRET = 8
_LOWER_CASE_ESCAPE = re.compile(r"%(?:[a-f][0-9a-fA-F]|[0-9A-F][a-f])")
_PLAIN_PROXIES = ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")
_EMPTY_HASH = hashlib.sha256()  # a copy costs less than a new one


class Transfer:
    def __init__(
        self, timeout: int, trust: dict[int, str | bytes], originals: cloudflare.Originals | None
    ) -> None:
        self._originals = originals
        self.retry_after = 0.0
        self._header_lines: list[bytes] = []
        self._chunks: list[bytes] | None = None
        self._origin = Origin("")
        self._mode: tuple[object, ...] | None = None
        self.handle = pycurl.Curl()
        self._set, self._get = self.handle.setopt, self.handle.getinfo_raw
        self._standing_options = {
            pycurl.WRITEFUNCTION: self._write,
            pycurl.HEADERFUNCTION: self._header_lines.append,
            pycurl.USERAGENT: "release-runner",
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_2TLS,
            pycurl.PATH_AS_IS: 1,
            pycurl.NOSIGNAL: 1,
            pycurl.BUFFERSIZE: _READ_BYTES,
            pycurl.CONNECTTIMEOUT: timeout,
            pycurl.LOW_SPEED_TIME: timeout,
            pycurl.LOW_SPEED_LIMIT: _SLOWEST_BYTES_A_SECOND,
            **trust,
        }
        # Told that there is none, libcurl does not search the environment at every request.
        self._no_proxy = None if any(name.lower().endswith("_proxy") for name in os.environ) else ""

    def _configure(self, request: HttpRequest, origin: Origin, verbatim: str | None) -> None:
        """From scratch, so that nothing meant for the last origin stays in place."""
        self.handle.reset()
        headers = origin.headers() | dict(line.split(": ", 1) for line in request.sends)
        options = self._standing_options | {
            pycurl.HTTPHEADER: [f"{name}: {value}".encode() for name, value in headers.items()] or None,
            pycurl.CONNECT_TO: [origin.connect_to()] if origin.asked_as else None,
            # A proxy would ask whichever server the site's name leads to.
            pycurl.PROXY: "" if origin.asked_as else _overlooked_proxy(request.url) or self._no_proxy,
            pycurl.REQUEST_TARGET: verbatim,
            pycurl.RANGE: request.range or None,
            pycurl.ACCEPT_ENCODING: "identity" if request.range else "",
            pycurl.HTTP_CONTENT_DECODING: request.purpose != RAW,
            pycurl.FRESH_CONNECT: request.fresh,
            pycurl.FORBID_REUSE: request.fresh,
        }
        for option, value in options.items():
            if value is not None:
                self._set(option, value)

    def prepare(self, request: HttpRequest, origin: Origin) -> None:
        url = origin.named() + split_url(request.url)[1] if origin.asked_as else request.url
        verbatim = _verbatim_target(url) if "%" in url else None
        mode = (request.range, request.fresh, request.sends, request.purpose == RAW, verbatim)
        if origin is not self._origin or mode != self._mode:
            self._origin, self._mode = origin, mode
            self._configure(request, origin, verbatim)
        self._set(pycurl.URL, url)
        self._header_lines.clear()
        self._hash = _EMPTY_HASH.copy()
        self._size = 0
        self._request, self._limit = request, request.limit
        self._chunks = []

    def _write(self, data: bytes) -> int | None:
        self._size += len(data)
        if self._size > self._limit:
            return 0
        self._hash.update(data)
        if self._chunks is not None:
            self._chunks.append(data)
            # Most bodies come in one piece and are as expected, and then nobody need look at the headers.
            if len(self._chunks) == 2 and self._request.purpose != TEXT and not self._may_be_altered():
                self._chunks = None
        return None

    def _may_be_altered(self) -> bool:
        return cloudflare.may_be_altered(self._request.url, b"".join(self._header_lines))

    def reply(self, error: int) -> Reply:
        """What came back, given libcurl's error code."""
        self.retry_after = 0
        status = self._get(pycurl.RESPONSE_CODE)
        complete = self._size <= self._limit
        if error and complete:
            return self._failure(error, status)
        kind = (self._get(pycurl.CONTENT_TYPE) or b"").decode("latin-1")
        sha256 = self._hash.hexdigest() if complete else ""
        request = self._request
        body = b"".join(self._chunks) if self._chunks and complete else b""
        if sha256 != request.expects and body and self._may_be_altered():
            body = cloudflare.unaltered(body, request.expects, self._originals)
            sha256, self._size = hashlib.sha256(body).hexdigest(), len(body)
        if status == 200 and complete and sha256 == request.expects and request.purpose == WHOLE:
            return Reply(200, kind, sha256, self._size, is_as_expected=True)
        headers = self._headers()
        if fault := _refusal(status, headers):
            self.retry_after = _seconds(headers.get(b"retry-after", b"").decode("latin-1"))
            return Reply(status, fault=fault, unknown=True)
        return Reply(
            status,
            kind,
            sha256,
            self._size,
            location=self._masked(self._origin.own_location(sendable(headers.get(b"location", b"")))),
            content_range=headers.get(b"content-range", b"").decode("latin-1"),
            cached=any(b"hit" in headers.get(name, b"").lower() for name in _CACHE_HEADERS),
            body=body if request.purpose == TEXT and status == 200 else b"",
            encoding=headers.get(b"content-encoding", b"").decode("latin-1").replace("identity", ""),
            headers=self._as_text(headers) if request.purpose == HEADERS else (),
        )

    def is_multiplexed(self) -> bool:
        return bool(self._get(pycurl.INFO_HTTP_VERSION) >= pycurl.CURL_HTTP_VERSION_2_0)

    def _as_text(self, headers: dict[bytes, bytes]) -> Headers:
        return tuple(
            (name.decode("latin-1"), self._masked(value.decode(errors="replace")))
            for name, value in headers.items()
            if name != b"set-cookie"
        )

    def _failure(self, error: int, status: int) -> Reply:
        if error == pycurl.E_PEER_FAILED_VERIFICATION:
            is_unknown_issuer = self._get(pycurl.SSL_VERIFYRESULT) in _UNKNOWN_ISSUER
            return Reply(fault=UNTRUSTED if is_unknown_issuer else BAD_CERTIFICATE)
        if error not in _PASSING_ERRORS:
            return Reply(
                status, fault=_LASTING_ERRORS.get(error, f"gives a malformed reply (curl error {error})")
            )
        if error == pycurl.E_COULDNT_CONNECT and self._get(pycurl.OS_ERRNO) == errno.ECONNREFUSED:
            return Reply(fault=REFUSED, unknown=True)
        if status and _PASSING_ERRORS[error] == _DROPPED and status not in _BUSY:
            return Reply(status, size=self._size, fault=CUT_SHORT, unknown=True)
        return Reply(status, fault=_PASSING_ERRORS[error], unknown=True)

    def _headers(self) -> dict[bytes, bytes]:
        headers: dict[bytes, bytes] = {}
        for line in self._header_lines:
            if line.startswith(b"HTTP/"):  # what came before belonged to an interim reply
                headers.clear()
            elif b":" in line:
                name, _, value = line.partition(b":")
                name, value = name.lower(), value.strip()
                if name not in headers:
                    headers[name] = value
                elif name not in _ONLY_ONCE:
                    headers[name] += b", " + value
        return headers

    def _masked(self, text: str) -> str:
        """A server may echo a secret, which must then be neither kept nor sent on."""
        for value in self._origin.secrets.values():
            secret = value.removeprefix("Basic ")
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, MASK).replace(quote(secret, safe=""), MASK)
        return text


def _verbatim_target(url: str) -> str | None:
    """libcurl would send `%2f` as `%2F`. A proxy needs the whole URL in that place, so there it may."""
    if url.startswith("http:") and any(map(os.environ.get, _PLAIN_PROXIES)):
        return None
    return split_url(url)[1] if _LOWER_CASE_ESCAPE.search(url) else None


def _overlooked_proxy(url: str) -> str | None:
    """libcurl reads every proxy variable itself, except this one in capitals."""
    is_its_turn = url.startswith("http:") and "http_proxy" not in os.environ
    return os.environ.get("HTTP_PROXY") or None if is_its_turn else None


def _refusal(status: int, headers: dict[bytes, bytes]) -> str:
    if status != 200 and any(name in headers for name in _CHALLENGE_HEADERS):
        return CHALLENGE
    if status == 407:
        return f"{UNREACHABLE}: the proxy wants a password"
    return f"answers {status}" if status in _BUSY else ""


def _seconds(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after[:12])
    try:
        date = parsedate_tz(retry_after)
        return max(0, mktime_tz(date) - time.time()) if date else 0
    except (ValueError, OverflowError):
        return 0
