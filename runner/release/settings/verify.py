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
    reason: Reason


class Access(Section):
    """What one origin needs before it answers. No other origin is sent any of it."""

    origin: Annotated[str, AfterValidator(_origin)]  # * stands for part of one label of the host name
    basic_auth: CredentialName | None = None  # holds user:password
    headers: dict[HeaderName, CredentialName] = Field(default_factory=dict)


class VerifyConfig(Section):
    scope: Literal["all", "changed"] = "all"
    # What it means that a URL works on live and not on the candidate.
    lost_urls: Literal["warning", "person", "block"] = "person"
    keep: list[LocalPath] = Field(default_factory=list)
    concurrency: int = Field(64, ge=1, le=512)
    streams: int = Field(4, ge=1, le=16)  # over HTTP/2, so many times `concurrency` requests are in flight
    max_rate: float | None = Field(None, ge=0)  # None: what the target tolerates
    allow: list[Allowance] = Field(default_factory=list)
    # Only their status and content type are checked.
    rewritten: list[Annotated[str, AfterValidator(_pattern_or_html)]] = Field(default_factory=list)
    protected: list[PathPattern] = Field(default_factory=list)  # expected to answer 401 or 403
    timeout: int = Field(30, ge=1, le=86_400)  # seconds to connect, and seconds that a reply may stall
    patience: float = Field(30, ge=0)  # seconds for which an unknown URL is asked again
    ca_file: LocalPath | None = None
    access: list[Access] = Field(default_factory=list)
