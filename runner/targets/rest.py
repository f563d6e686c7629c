"""JSON APIs behind a bearer token. This is the one place that decides which errors are temporary."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import httpx

from runner.system import console, stopping
from runner.system.errors import Refused, Transient
from runner.system.retry import retrying
from runner.system.secrets import mask, required_credential
from runner.system.text import one_line

Json = dict[str, Any]
FormParts = dict[str, tuple[str | None, bytes, str | None]]  # of a form, by name: file name, content and type
_TIMEOUT = httpx.Timeout(30, connect=10)
_PASSING = (408, 425, 429)
_LONGEST_PAUSE_SECONDS = 3
_SPEAK_SECONDS = 10


class ApiRefusal(Refused):
    """The service read the request, and did not carry it out."""

    def __init__(self, cause: str, remedy: str, status: int) -> None:
        super().__init__(cause, remedy)
        self.status = status


class Rest:
    def __init__(self, service: str, base_url: str, token_name: str) -> None:
        self._service, self._base_url, self._token_name = service, base_url, token_name

    def token(self) -> str:
        token = required_credential(self._token_name, self._service)
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise Refused(
                f"{self._token_name} holds characters that no token has", "set it to the token alone"
            )
        return token

    def get(self, path: str, query: Json) -> Json:
        return retrying(lambda: self.send("GET", path, query=query))

    def send(
        self,
        method: str,
        path: str,
        *,
        query: Json | None = None,
        body: Json | None = None,
        parts: FormParts | None = None,
        file: tuple[bytes, str] | None = None,
        token: str = "",
    ) -> Json:
        """One attempt. After Transient, a write may or may not have been carried out.

        `token` is one that the service gave for this call, in place of the user's.
        `file` is a body with its type.
        """
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers |= {"Content-Type": file[1]} if file else {}
        what = f"{self._service}: {method} {path}"
        try:
            reply = self._client.request(
                method,
                self._base_url + path,
                params=query,
                json=body,
                files=parts,
                content=file[0] if file else None,
                headers=headers,
            )
        except httpx.HTTPError as error:
            cause = f"{what} failed: {mask(str(error)) or type(error).__name__}"
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                raise Refused(cause, "check `api`, and this machine's clock and CA certificates") from None
            raise Transient(cause) from None
        content = _json_object(reply)
        cause = f"{what} answered {reply.status_code}{complaint(content or {})}"
        if reply.status_code in _PASSING or reply.is_server_error:
            raise Transient(cause, retry_after=_retry_after(reply.headers))
        if not reply.is_success:
            raise ApiRefusal(cause, self._remedy(reply.status_code), reply.status_code)
        if content is None and method == "GET":
            raise Refused(f"{cause}, but not with a JSON object", "check `api`, and any proxy in between")
        return content or {}

    @cached_property
    def _client(self) -> httpx.Client:
        # It follows no redirect, so the token reaches no other host.
        try:
            return httpx.Client(headers={"Authorization": f"Bearer {self.token()}"}, timeout=_TIMEOUT)
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            raise Refused(
                f"cannot set up a connection to {self._service}: {type(error).__name__}",
                "check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE; a SOCKS proxy needs the package socksio",
            ) from None

    def _remedy(self, status: int) -> str:
        if status in (401, 403):
            return f"check that {self._token_name} has not expired, and that its scope allows this"
        return f"compare release.toml with the {self._service} dashboard"


def complaint(content: Json) -> str:
    """What a reply says went wrong, as the end of a sentence. Vercel has `error`, Cloudflare `errors`."""
    errors = content.get("errors") or [content.get("error")]
    said = "; ".join(str(e.get("message") or e.get("code")) for e in errors if isinstance(e, dict))
    return f": {one_line(mask(said))[:300]}" if said else ""


def _json_object(reply: httpx.Response) -> Json | None:
    with suppress(ValueError):
        if isinstance(content := reply.json(), dict):
            return content
    return None


def _retry_after(headers: httpx.Headers) -> float:
    with suppress(KeyError, ValueError):
        return int(headers["retry-after"])
    with suppress(KeyError, ValueError):
        if headers["x-ratelimit-remaining"] == "0":
            return int(headers["x-ratelimit-reset"]) - time.time()
    return 0


def polls(seconds: float, what: str) -> Iterator[None]:
    """Yield at once, then ever less often until the time is up. A long wait says what it is for."""
    started = spoken = time.monotonic()
    pause = 0.1
    yield
    while (left := started + seconds - time.monotonic()) > 0:
        if time.monotonic() - spoken >= _SPEAK_SECONDS:
            spoken = time.monotonic()
            console.warn(f"waiting up to {left:.0f} s more for {what}")
        stopping.sleep(min(pause, left))
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
        yield
