"""`[site]`: where the site is built, and where and how it is served."""

import re
from typing import Annotated, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from runner.release.routing.rule_index import encode_path
from runner.release.settings.fields import Command, CredentialName, Host, LocalPath, Section, SiteFile, Url
from runner.release.urls import DEFAULT_PORTS

_PLAIN_PATH = re.compile(r"(?:/(?!\.\.?(?:/|\Z))[\w.~@+-]+)*")
_LONGEST_PATH = 200


def _with_plain_path(url: str) -> str:
    path = unquote(urlsplit(url).path)
    if not _PLAIN_PATH.fullmatch(path) or len(path) > _LONGEST_PATH:
        raise ValueError(
            f"must have a plain path, such as /docs/: up to {_LONGEST_PATH} letters, digits and . _ ~ @ + -"
        )
    if path.lower().endswith((".html", ".htm")):
        raise ValueError("must name the site's folder, not a page")
    return url


class SiteConfig(Section):
    # Once it is loaded, the origin alone, since every path in a release is a path of the host.
    live_url: Annotated[Url, AfterValidator(_with_plain_path)]
    """The live site: scheme, host, and perhaps a path."""
    dir: LocalPath
    """The built site."""
    aliases: list[Host] = Field(default_factory=list)
    """Other hosts that the site answers for, and that rules may name."""
    build: Command | None = None
    """The command that `run`, `seal` and `pack` build with. Only what it writes ships."""
    build_credentials: list[CredentialName] = Field(default_factory=list)
    """The credentials that the build gets."""
    build_timeout: float = Field(3600, gt=0)
    """Seconds."""
    clean_urls: bool = False
    """Serve `a.html` at `/a`."""
    not_found: SiteFile | None = None
    """The file that answers unknown paths with 404."""
    fallback: SiteFile | None = None
    """Or the file that answers them with 200, for a single-page app."""
    keep_assets_days: float = Field(7, ge=0, le=3650)
    """How long dropped assets with hashed names stay served."""
    withdraw: list[Annotated[str, Field(min_length=1)]] = Field(default_factory=list)
    """Patterns of old assets that must not stay served."""
    _base: str = PrivateAttr("")

    @field_validator("fallback")
    @classmethod
    def _one_answer_for_unknown_paths(cls, fallback: str | None, info: ValidationInfo) -> str | None:
        if fallback and info.data.get("not_found"):
            raise ValueError("not_found and fallback both answer unknown paths; keep one")
        return fallback

    @model_validator(mode="after")
    def _split_off_the_path(self) -> Self:
        if path := urlsplit(self.live_url).path:
            self._base = unquote(path)
            self.__dict__["live_url"] = self.live_url.removesuffix(path)  # the model is frozen
        return self

    @property
    def base(self) -> str:
        """Such as "/docs": decoded, with no final /. Empty for a site at the root of its host."""
        return self._base

    @property
    def identity(self) -> str:
        """Host, port and path. A default port is left out, so a move to HTTPS keeps the site's records."""
        url = urlsplit(self.live_url)
        return url.netloc.lower().removesuffix(f":{DEFAULT_PORTS[url.scheme]}") + self._base

    @property
    def url(self) -> str:
        """The whole address, for people."""
        return self.live_url + encode_path(self._base)
