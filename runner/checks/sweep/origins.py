"""How the requests for one origin are sent: with which headers, and under which name."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from runner.release.spelling import DEFAULT_PORTS


@dataclass(frozen=True, eq=False)
class Origin:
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
