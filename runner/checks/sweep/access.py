"""The secrets and certificates that let the verifier in. Each secret goes to its own origin alone."""

import base64
import re
import shlex
import ssl
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import pycurl

from runner.release.deployment import Endpoint
from runner.release.settings.verify import Access, VerifyConfig
from runner.release.urls import DEFAULT_PORTS, origin_of, split_url
from runner.system.errors import BadInput, Refused, RunnerError, collect
from runner.system.globs import glob_matcher
from runner.system.secrets import remember, required_credential

_LABEL = re.compile(r"[a-z0-9-]+")


@dataclass(frozen=True, eq=False)
class Origin:
    """How the requests for one origin are sent: with which headers, and under which name."""

    url: str  # scheme, host and port
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # headers
    asked_as: str = ""  # the site's origin, if this is one server of several

    def headers(self) -> dict[str, str]:
        return self.secrets | ({"Host": urlsplit(self.asked_as).netloc} if self.asked_as else {})

    def named(self) -> str:
        """The server's scheme and port with the site's host name, which libcurl takes for the TLS name."""
        own, site = urlsplit(self.url), urlsplit(self.asked_as)
        name = site.netloc.removesuffix(f":{site.port}")
        return f"{own.scheme}://{name}{f':{own.port}' if own.port else ''}"

    def connect_to(self) -> str:
        """libcurl's rule that sends a request for any name to this server."""
        own = urlsplit(self.url)
        return f"::{own.netloc}" if own.port else f"::{own.netloc}:{DEFAULT_PORTS[own.scheme]}"

    def own_location(self, location: str) -> str:
        """nginx writes its own redirects with the name that it was asked by, and its own scheme and port."""
        if self.asked_as and location.startswith(self.named() + "/"):
            return self.url + location.removeprefix(self.named())
        return location


class Keys:
    def __init__(self, settings: VerifyConfig, endpoints: Sequence[Endpoint]) -> None:
        self._settings = settings
        self._endpoints = endpoints

    def origin(self, origin: str) -> Origin:
        headers = self._of_target(origin)
        for entry in self._entries(origin):
            headers |= _headers(entry)
        return Origin(origin, headers, self._asked_as(origin))

    def credential_names(self, origin: str) -> list[str]:
        entries = self._entries(origin)
        return [name for entry in entries for name in (entry.basic_auth, *entry.headers.values()) if name]

    def curl_address(self, url: str) -> list[str]:
        """Shell words that ask for the URL as the sweep did."""
        origin = Origin(origin_of(url), asked_as=self._asked_as(origin_of(url)))
        if not origin.asked_as:
            return [shlex.quote(url)]
        host, named = f"Host: {origin.headers()['Host']}", origin.named() + split_url(url)[1]
        return [shlex.join(["--connect-to", origin.connect_to(), "-H", host, named])]

    def curl_options(self, url: str) -> list[str]:
        """Shell words that name the secrets without holding them."""
        origin = origin_of(url)
        words = [f"-H {shlex.quote(name + ': SECRET')}" for name in self._of_target(origin)]
        for entry in self._entries(origin):
            words += [f'-u "${entry.basic_auth}"'] if entry.basic_auth else []
            words += [f'-H "{header}: ${name}"' for header, name in entry.headers.items()]
        if self._settings.ca_file and origin.startswith("https:"):
            words.append(f"--cacert {shlex.quote(str(self._settings.ca_file))}")
        return words

    def _asked_as(self, origin: str) -> str:
        own = (one.asked_as for one in self._endpoints if one.asked_as and origin_of(one.url) == origin)
        return next(map(origin_of, own), "")

    def _of_target(self, origin: str) -> dict[str, str]:
        own = (endpoint for endpoint in self._endpoints if origin_of(endpoint.url) == origin)
        return {name: value for endpoint in own for name, value in endpoint.headers.items()}

    def _entries(self, origin: str) -> list[Access]:
        return [entry for entry in self._settings.access if _covers(origin_of(entry.origin), origin)]


def _covers(pattern: str, origin: str) -> bool:
    """Here `*` stays within one label of the host name, so both must have the same dots and colons."""
    return bool(glob_matcher(pattern)(origin)) and _LABEL.sub("", pattern.replace("*", "")) == _LABEL.sub(
        "", origin
    )


def _headers(entry: Access) -> dict[str, str]:
    headers = {header: _secret(name, entry) for header, name in entry.headers.items()}
    if entry.basic_auth:
        pair = _secret(entry.basic_auth, entry)
        if ":" not in pair:
            raise Refused(f"{entry.basic_auth} holds no colon", "set it to user:password")
        token = base64.b64encode(pair.encode()).decode()
        remember(f"{entry.basic_auth} (encoded)", token)
        headers["Authorization"] = f"Basic {token}"
    return headers


def _secret(name: str, entry: Access) -> str:
    value = required_credential(name, f"verifying {entry.origin}")
    if not value.isprintable():
        raise Refused(f"{name} holds a line break or a control character", "set it to the value alone")
    return value


@contextmanager
def trust_options(private: Path | None) -> Iterator[dict[int, str | bytes]]:
    """libcurl's options to trust the system's CAs, and a private one beside them.

    libcurl parses a lone file once. Given a folder too, or bytes, it parses them for every connection.
    """
    system = ssl.get_default_verify_paths()
    if private and system.cafile:
        bundle = private.read_bytes() + b"\n" + Path(system.cafile).read_bytes()
        with ExitStack() as cleanup:
            try:
                path = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "trusted.pem"
                path.write_bytes(bundle)
                options: dict[int, str | bytes] = {pycurl.CAINFO: str(path)}
            except OSError:  # a full disk must not keep live from being checked
                options = {pycurl.CAINFO_BLOB: bundle}
            yield options
    else:
        folder = None if system.cafile else system.capath
        named = {pycurl.CAINFO: private or system.cafile, pycurl.CAPATH: folder}
        yield {option: str(place) for option, place in named.items() if place}


def check_settings(settings: VerifyConfig) -> list[RunnerError]:
    """Every reason why a sweep could not start with these settings."""
    errors: list[RunnerError] = []
    for entry in settings.access:
        for name in entry.headers.values():
            with collect(errors):
                _secret(name, entry)
        with collect(errors):
            _headers(entry.model_copy(update={"headers": {}}))
    if settings.ca_file:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(settings.ca_file)
        except OSError as error:
            cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            errors.append(BadInput(f"{settings.ca_file}: {cause}", "correct `ca_file` under [verify]"))
    return errors
