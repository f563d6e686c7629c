"""`[verify]`: what a sweep covers, excuses and sends."""

import re
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from runner.release.settings.fields import CredentialName, LocalPath, Reason, Section
from runner.release.urls import ALL_HTML, ascii_host


def _origin(url: str) -> str:
    with suppress(ValueError):
        if found := re.fullmatch(r"https?://([^/]+)/?", url):
            ascii_host(found[1].replace("*", "x"))
            return url.rstrip("/")
    raise ValueError("must be a scheme and a host with no path, such as https://preview.example.org")


def _pattern(pattern: str) -> str:
    if not pattern.startswith(("/", "*", "http://", "https://")):
        raise ValueError("must start with / or *, such as /legacy/*")
    return pattern


def _pattern_or_html(pattern: str) -> str:
    return pattern if pattern == ALL_HTML else _pattern(pattern)


PathPattern = Annotated[str, AfterValidator(_pattern)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class Allowance(Section):
    path: PathPattern
    """A pattern, in which `*` matches anything, `/` too."""
    reason: Reason
    """Why."""


class Access(Section):
    """What one origin needs before it answers. No other origin is sent any of it."""

    origin: Annotated[str, AfterValidator(_origin)]
    """Scheme and host. `*` matches within one label."""
    basic_auth: CredentialName | None = None
    """The credential that holds `user:password`."""
    headers: dict[HeaderName, CredentialName] = Field(default_factory=dict)
    """A credential for each header's name."""


class VerifyConfig(Section):
    scope: Literal["all", "changed"] = "all"
    """`"changed"` sweeps what changed, and a sample of the rest."""
    lost_urls: Literal["warning", "person", "block"] = "person"
    """If a URL works on live and not on the candidate: `"warning"`, `"person"` or `"block"`."""
    keep: list[LocalPath] = Field(default_factory=list)
    """Files of URLs that must still answer."""
    concurrency: int = Field(64, ge=1, le=512)
    """Connections to a host."""
    streams: int = Field(4, ge=1, le=16)
    """Over HTTP/2, this many times `concurrency` requests are in flight."""
    max_rate: float | None = Field(None, ge=0)
    """Requests a second to a host; 0 is no limit. By default 100 on Vercel, 200 on Workers, else 0."""
    allow: list[Allowance] = Field(default_factory=list)
    """URLs whose failures do not block."""
    rewritten: list[Annotated[str, AfterValidator(_pattern_or_html)]] = Field(default_factory=list)
    """Patterns of files that a CDN rewrites, or `text/html`. Only status and type are checked."""
    protected: list[PathPattern] = Field(default_factory=list)
    """Patterns of URLs that may answer 401 or 403. On live they must, without `access`."""
    timeout: int = Field(30, ge=1, le=86_400)
    """Seconds to connect, and that a reply may stall."""
    patience: float = Field(30, ge=0)
    """Seconds for which a URL with no clear answer is asked again."""
    ca_file: LocalPath | None = None
    """A PEM file to trust beside the system's."""
    access: list[Access] = Field(default_factory=list)
    """Secrets for one origin each."""
