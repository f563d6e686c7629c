"""Field types that the sections share. Validation needs `context={"file": absolute path}`."""

import posixpath
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

from runner.release.text_files import beside
from runner.release.urls import ascii_host, encode_url


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    assert info.context is not None
    return beside(info.context["file"].parent, path)


def _base_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        host = ascii_host(parts.netloc.rpartition("@")[2])
    except ValueError:  # its message would quote the value
        is_url = False
    if not is_url:
        raise ValueError("must be a URL such as https://www.example.org")
    if parts.username or parts.password:
        raise ValueError("must not hold a user name or a password; secrets come from the environment")
    if parts.query or parts.fragment:
        raise ValueError("must not have a query or a fragment")
    return f"{parts.scheme}://{host}{encode_url(parts.path)}".rstrip("/")


def _origin(url: str) -> str:
    if urlsplit(url).path:
        raise ValueError("must not have a path, since every target serves the site from the root of its host")
    return url


def _host(typed: str) -> str:
    """Servers tell hosts apart by name alone, so a scheme and a port are dropped."""
    try:
        parts = urlsplit(typed.strip() if "//" in typed else f"//{typed.strip()}")
        if not parts.path.strip("/") and not parts.query and not parts.username:
            return ascii_host(parts.hostname or "")
    except ValueError:
        pass
    raise ValueError("must be a host name such as old.example.org")


def _file_of_site(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


def _credential_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("must be the name of a credential, such as PREVIEW_AUTH, and not the secret itself")
    return name


Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=100)]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]  # of a thing at a service
LocalPath = Annotated[Path, AfterValidator(_beside_file)]
Url = Annotated[str, AfterValidator(_base_url)]
OriginUrl = Annotated[Url, AfterValidator(_origin)]
Host = Annotated[str, AfterValidator(_host)]
SiteFile = Annotated[str, Field(min_length=1), AfterValidator(_file_of_site)]
Command = Annotated[list[str], Field(min_length=1)]
Reason = Annotated[str, Field(pattern=r"\S")]
CredentialName = Annotated[str, AfterValidator(_credential_name)]
