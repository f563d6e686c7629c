"""Asking nginx which deployments it has loaded, on fresh connections and with no credentials.

A reload command only sends a signal, so it exits 0 even if nginx then refuses the new configuration.
Live's marker cannot settle that, since a cache may answer for it. So the preview server, which the same
reload configures, names the live deployment in a header.
"""

import re
import secrets
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from runner.release.deployment import Deployment, Endpoint
from runner.release.release import marker_bytes
from runner.release.urls import DEFAULT_PORTS
from runner.targets.nginx.render import NAMES_LIVE as NAMES_LIVE
from runner.targets.nginx.render import PREVIEW_HEADER, file_of
from runner.targets.nginx.syntax import include

LIVE_HEADER = "X-Release-Runner-Live"
NAMES_ITSELF = "live/name.header"
PATIENCE_SECONDS = 10
# nginx lets its old workers take connections for 0.1 s beside the new ones. They stop one by one, so a
# connection that one of them closes says nothing of the others.
_OVERLAP_SECONDS = 0.1
_STEADY_SECONDS = 0.15
_POLL_SECONDS = 0.01
_TIMEOUT_SECONDS = 4
_LONGEST_BODY = 1024


class _MarkerReply(NamedTuple):
    status: int
    head: bytes
    body: bytes

    def header(self, name: str) -> str | None:
        found = re.search(rf"(?im)^{name}:[ \t]*(\S+)", self.head.decode("latin-1"))
        return found[1] if found else None


def configuration(root: Path, name: str) -> dict[str, bytes]:
    """A deployment's files for that header. The preview reads the first through the `live` link."""
    return {
        NAMES_ITSELF: file_of([f"add_header {LIVE_HEADER} {name} always;"]),
        NAMES_LIVE: file_of([include(root / "live", "*.header")]),
    }


def loaded(preview: Endpoint) -> tuple[str, str | None] | None:
    """The preview's and live's deployment, as the preview server names them. None if it names neither.

    The headers are on a 401 too, and on an adopted site.
    """
    reply = _get_marker(preview)
    if reply is None or not (previewed := reply.header(PREVIEW_HEADER)):
        return None
    return previewed, reply.header(LIVE_HEADER)


def previews(preview: Endpoint, deployment: Deployment) -> bool | None:
    """None if no answer came."""
    reply = _get_marker(preview)
    return reply and reply.header(PREVIEW_HEADER) == deployment.id


def serves(live: Endpoint, deployment: Deployment) -> bool | None:
    """None if the answer does not tell, as when it asks for a password."""
    reply = _get_marker(live)
    if reply is None or reply.status not in (200, 404):
        return None
    if deployment.release is None:
        return not reply.body.startswith(b'{"release"')
    return reply.body == marker_bytes(deployment.release)


def is_listening(endpoint: Endpoint) -> bool:
    try:
        socket.create_connection(_address(endpoint), PATIENCE_SECONDS).close()
    except OSError:
        return False
    return True


def wait_out_old_workers(is_right: Callable[[], bool | None]) -> bool:
    """True once no wrong answer has come for a while. False if patience ends first."""
    started = time.monotonic()
    time.sleep(_OVERLAP_SECONDS)  # by chance, the new workers may take every connection
    last_wrong = time.monotonic()
    while time.monotonic() - started < PATIENCE_SECONDS:
        asked = time.monotonic()
        if is_right() is False:
            last_wrong = time.monotonic()
        elif asked - last_wrong > _STEADY_SECONDS:
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _address(endpoint: Endpoint) -> tuple[str | None, int]:
    url = urlsplit(endpoint.url)
    return url.hostname, url.port or DEFAULT_PORTS[url.scheme]


def _get_marker(endpoint: Endpoint) -> _MarkerReply | None:
    import pycurl  # late, since most commands ask no server

    server, site = urlsplit(endpoint.url), urlsplit(endpoint.asked_as or endpoint.url)
    port, trusted = "" if server.port else f":{DEFAULT_PORTS[server.scheme]}", ssl.get_default_verify_paths()
    head, body = bytearray(), bytearray()

    def keep(data: bytes) -> int:
        body.extend(data)
        return len(data) if len(body) <= _LONGEST_BODY else 0  # 0 ends the transfer

    options = {
        # The query keeps a cache from storing the old answer under the marker's own URL.
        pycurl.URL: f"{server.scheme}://{site.netloc}{endpoint.marker_path}?{secrets.token_hex(4)}",
        # Host and the TLS name are the site's, but the connection goes to this one server.
        pycurl.CONNECT_TO: [f"::{server.netloc}{port}"],
        pycurl.PROXY: "",
        pycurl.CAINFO: trusted.cafile,
        pycurl.CAPATH: trusted.capath,
        pycurl.TIMEOUT: _TIMEOUT_SECONDS,
        pycurl.NOSIGNAL: 1,
        pycurl.HEADERFUNCTION: head.extend,
        pycurl.WRITEFUNCTION: keep,
    }
    with closing(pycurl.Curl()) as handle:
        for option, value in options.items():
            if value is not None:
                handle.setopt(option, value)
        try:
            handle.perform()
        except pycurl.error:
            if len(body) <= _LONGEST_BODY:
                return None
        return _MarkerReply(handle.getinfo(pycurl.RESPONSE_CODE), bytes(head), bytes(body))
