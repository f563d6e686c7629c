"""Answers the browser's requests.

The browser always asks for the live host, so a page behaves as it will for visitors. The runner fetches
each answer itself, from live, the candidate or their files. Secrets are added here, so no page can read them.
"""

import asyncio
import base64
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import httpx

from runner.checks.browser.page_loads import PageFault, failed_request
from runner.checks.sweep.access import Origin
from runner.checks.sweep.exchange import BAD_GATEWAY
from runner.release.deployment import Endpoint
from runner.release.files.content_types import content_type, needs_charset
from runner.release.files.file_reader import FileReader
from runner.release.release import Release
from runner.release.routing.router import Router, is_under

_LARGEST_BODY = 64 << 20
_ATTEMPTS, _RETRY_SECONDS = 3, 0.5
_BUSY = (429, 503, *BAD_GATEWAY)
_CODE_OR_DATA = ("Script", "XHR", "Fetch")
# Reports for the site's statistics, and streams that never end.
_NOT_SENT = ("Ping", "CSPViolationReport", "EventSource")
# These describe the bytes on the wire, and the browser is given the decoded body.
_OF_THE_WIRE = (b"content-encoding", b"content-length", b"transfer-encoding")

# A method of the DevTools protocol's Fetch domain, and its parameters.
RelayedAnswer = tuple[str, dict[str, Any]]


def _failure(reason: str) -> RelayedAnswer:
    return "Fetch.failRequest", {"errorReason": reason}


def _host(parts: SplitResult) -> tuple[str | None, int | None]:
    return parts.hostname, None if parts.port in (80, 443) else parts.port


def served_from_files(release: Release, read: FileReader) -> httpx.MockTransport:
    """Answers as a target would, for a release that no server has."""
    router = Router(release)

    def respond(request: httpx.Request) -> httpx.Response:
        answer = router.answer(request.url.path, request.url.query.decode())
        name = answer.file or ""
        body = dict(read([name])).get(name) if name else None
        # Where a page names no charset, a server mostly names this one.
        is_unnamed = needs_charset(name) and b"charset" not in (body or b"")[:1024].lower()
        headers = httpx.Headers({"Content-Type": content_type(name) + "; charset=utf-8" * is_unnamed})
        headers.update([*answer.headers, *([("Location", answer.location)] if answer.location else [])])
        return httpx.Response(answer.status or 404, headers=headers, content=body)

    return httpx.MockTransport(respond)


@dataclass
class Relay:
    """Serves one load of one page, and notes what went wrong."""

    client: httpx.AsyncClient
    server: Endpoint  # live or the candidate
    live: Endpoint
    origins: Sequence[str]  # of the live site: the one that the browser is sent to, then its aliases
    base: str  # the path that the site lies under, if any
    main_frame: str = ""
    status: int = 0  # of the page itself
    has_left_the_site: bool = False
    trouble: str | None = None  # why the server gave no usable answer
    faults: set[PageFault] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)
    pending: int = 0
    active_at: float = field(default_factory=time.monotonic)

    async def answer(self, event: dict[str, Any]) -> RelayedAnswer:
        request, kind = event["request"], event["resourceType"]
        url, is_page = urlsplit(request["url"]), kind == "Document" and event["frameId"] == self.main_frame
        if _host(url) not in [_host(urlsplit(own)) for own in self.origins]:
            self.has_left_the_site |= is_page
            if kind in _CODE_OR_DATA:
                self.refused.add(url.netloc)
            return _failure("Aborted" if kind == "Document" else "BlockedByClient")
        # Chromium asks for /favicon.ico by itself, at a moment of its own choosing.
        if kind in _NOT_SENT or (kind == "Other" and url.path == "/favicon.ico"):
            return _failure("BlockedByClient")
        self.pending += 1
        try:
            return await self._from_the_site(request, url, kind, is_page)
        finally:
            self.pending -= 1
            self.active_at = time.monotonic()

    async def _from_the_site(
        self, request: dict[str, Any], url: SplitResult, kind: str, is_page: bool
    ) -> RelayedAnswer:
        # Where the site lies under a path, the rest of its host is the same before and after the release.
        server = self.server if is_under(unquote(url.path), self.base) else self.live
        try:
            response, body = await self._fetch(_request_to(server, request, url), has_body=kind != "Media")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if is_page or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                self.trouble = f"{server.url}{url.path} gives no answer: {error or 'timeout'}"
            elif not isinstance(error, httpx.ReadTimeout):  # a long poll is no fault
                self.faults.add(failed_request(url.path, "gets a broken answer"))
            return _failure("Failed")
        status = response.status_code
        if is_page:
            self.status = status
        if status == 429 or (is_page and status in _BUSY):
            self.trouble = f"{server.url}{url.path} answers {status}"
        elif status >= 400:
            self.faults.add(failed_request(url.path, f"answers {status}"))
        if body is None:
            return _failure("Aborted")
        headers = self._headers_for_the_browser(response, server)
        return "Fetch.fulfillRequest", {
            "responseCode": status,
            "responsePhrase": "-",  # Chromium knows none for some codes
            "binaryResponseHeaders": base64.b64encode(b"\0".join(headers)).decode(),
            "body": base64.b64encode(body).decode(),
        }

    async def _fetch(self, request: httpx.Request, *, has_body: bool) -> tuple[httpx.Response, bytes | None]:
        for _ in range(_ATTEMPTS - 1 if request.method in ("GET", "HEAD") else 0):
            try:
                response, body = await self._fetch_once(request, has_body)
                if response.status_code not in _BUSY:
                    return response, body
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                pass
            await asyncio.sleep(_RETRY_SECONDS)
        return await self._fetch_once(request, has_body)

    async def _fetch_once(
        self, request: httpx.Request, has_body: bool
    ) -> tuple[httpx.Response, bytes | None]:
        response = await self.client.send(request, stream=True)
        try:
            if not (has_body or response.is_redirect):
                return response, None
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > _LARGEST_BODY:
                    return response, None
            return response, bytes(body)
        finally:
            await response.aclose()

    def _headers_for_the_browser(self, response: httpx.Response, server: Endpoint) -> list[bytes]:
        origin, lines = Origin(server.url, asked_as=server.asked_as), []
        for name, value in response.headers.raw:
            if name.lower() == b"location":
                location = origin.own_location(value.decode("latin-1")).encode("latin-1")
                if location.startswith(f"{server.url}/".encode()):
                    value = self.origins[0].encode() + location.removeprefix(server.url.encode())
            if name.lower() not in _OF_THE_WIRE:
                lines.append(name + b": " + value)
        return lines


def _request_to(server: Endpoint, request: dict[str, Any], url: SplitResult) -> httpx.Request:
    headers = httpx.Headers(request["headers"], encoding="utf-8")
    headers.update({"Accept-Encoding": "gzip", **server.headers})
    body = b"".join(base64.b64decode(part.get("bytes", "")) for part in request.get("postDataEntries", []))
    target = server.url + url._replace(scheme="", netloc="").geturl()
    tls = {"sni_hostname": urlsplit(server.asked_as).hostname} if server.asked_as else {}
    return httpx.Request(request["method"], target, headers=headers, content=body, extensions=tls)
