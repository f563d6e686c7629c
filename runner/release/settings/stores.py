"""`[media]`, `[mappings]` and `[ledger]`: where each is kept."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from runner.release.settings.fields import LocalPath, Reason, Section, Url

S3 = "s3://"
SQLITE = "sqlite:///"
POSTGRESQL = ("postgresql://", "postgres://")
# NAME:SOMETHING@, unless SOMETHING is a port; or a parameter such as password or sslpassword.
_PASSWORD = re.compile(r"^[\w+]+://[^:/\[]*:(?!\d+[/,?]).*@|[?&]\w*password=", re.IGNORECASE | re.DOTALL)


def _object_store(store: str) -> str:
    scheme, separator, rest = store.partition("://")
    if not separator:
        if not store.strip() or "\0" in store or store.lower().startswith("s3:"):
            raise ValueError("must be s3://BUCKET/PREFIX or a directory")
        return store
    if scheme.lower() != "s3":
        raise ValueError("must be s3://BUCKET/PREFIX or a directory; a service's URL goes in `endpoint`")
    bucket, *folders = rest.rstrip("/").split("/")
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
        raise ValueError("must name a bucket, as in s3://BUCKET/PREFIX; keys come from the environment")
    if {"", ".", ".."} & set(folders):
        raise ValueError("must not have //, . or .. in its prefix")
    return S3 + rest.rstrip("/")


def _database(store: str) -> str:
    if _PASSWORD.search(store) or _PASSWORD.search(unquote(store)):
        raise ValueError("must not hold a password; give it as the credential or variable PGPASSWORD")
    if "\0" in store or not store.startswith((SQLITE, *POSTGRESQL)):
        raise ValueError("must be sqlite:///FILE or postgresql://USER@HOST/DATABASE")
    if store.startswith(SQLITE) and (store.removeprefix(SQLITE) in ("", ":memory:") or "?" in store):
        raise ValueError("must name a file and nothing more, as in sqlite:///mappings.db")
    return store


def _ledger_store(store: str) -> str:
    return _object_store(store) if store.lower().startswith(S3) else _database(store)


def _site_path(path: str) -> str:
    if not re.fullmatch(r"/(?!/)[^?#*]*", path) or {".", ".."} & set(path.split("/")):
        raise ValueError("must be a path such as /assets")
    return path.rstrip("/") or "/"


class MediaConfig(Section):
    dir: LocalPath
    """The media files."""
    store: Annotated[str, AfterValidator(_object_store)]
    """`s3://BUCKET/PREFIX`, or a folder that a web server serves."""
    endpoint: Url | None = None
    """The S3 service, if it is not AWS."""
    region: str | None = Field(None, pattern=r"^[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?$")
    """By default `auto` on R2, else as boto3 finds it."""
    public_url: Url
    """`public_url/a.png` serves the object `a.png`."""
    site_path: Annotated[str, AfterValidator(_site_path)] | None = None
    """Redirect `site_path/a.png` on the site to its object."""
    keys: Literal["path", "content"] = "path"
    """`"content"` stores `a/b.png` as `a/HASH/b.png`, so that a later release can change it."""
    concurrency: int = Field(16, ge=1, le=256)
    """Objects at a time."""
    timeout: float = Field(30, gt=0, le=3600)
    """Seconds to connect, and of silence in a request."""

    @property
    def is_s3(self) -> bool:
        return self.store.startswith(S3)

    @model_validator(mode="after")
    def _service_needs_bucket(self) -> Self:
        if (self.endpoint or self.region) and not self.is_s3:
            raise ValueError("endpoint and region need a store such as s3://BUCKET, and this is a directory")
        return self


class SetAside(Section):
    source: str = Field(min_length=1)
    """As the file has it."""
    target: str | None = None
    """Only the rule with this target."""
    reason: Reason
    """Why."""


def _one_or_more(files: object) -> object:
    return files if isinstance(files, list) else [files]


class MappingsConfig(Section):
    file: Annotated[list[LocalPath], BeforeValidator(_one_or_more)] = Field(default_factory=list)
    """A file of redirects or headers, or a list of them."""
    old_host: Literal["netlify", "cloudflare"] | None = None
    """Whose `_redirects` and `_headers` these are: `"netlify"`, or `"cloudflare"`, that target's default."""
    set_aside: list[SetAside] = Field(default_factory=list)
    """Rules to leave out."""
    store: Annotated[str, AfterValidator(_database)] = "sqlite:///mappings.db"
    """Or `postgresql://USER@HOST/DATABASE`."""
    allow_changes: bool = False
    """Change the targets of stored redirects without asking a person."""


class LedgerConfig(Section):
    store: Annotated[str, AfterValidator(_ledger_store)] | None = None
    """A database, or `s3://BUCKET/PREFIX`. By default a local nginx's root, else the mapping store."""
    endpoint: Url | None = None
    """The S3 service, if it is not AWS."""

    @property
    def is_s3(self) -> bool:
        return (self.store or "").startswith(S3)

    @model_validator(mode="after")
    def _service_needs_bucket(self) -> Self:
        if self.endpoint and not self.is_s3:
            raise ValueError("endpoint needs a store such as s3://BUCKET/PREFIX")
        return self
