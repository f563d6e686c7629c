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
    store: Annotated[str, AfterValidator(_object_store)]
    endpoint: Url | None = None
    region: str | None = Field(None, pattern=r"^[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?$")
    public_url: Url
    site_path: Annotated[str, AfterValidator(_site_path)] | None = None
    keys: Literal["path", "content"] = "path"
    concurrency: int = Field(16, ge=1, le=256)
    timeout: float = Field(30, gt=0, le=3600)

    @property
    def is_s3(self) -> bool:
        return self.store.startswith(S3)

    @model_validator(mode="after")
    def _service_needs_bucket(self) -> Self:
        if (self.endpoint or self.region) and not self.is_s3:
            raise ValueError("endpoint and region need a store such as s3://BUCKET, and this is a directory")
        return self


class SetAside(Section):
    source: str = Field(min_length=1)  # as the file has it
    target: str | None = None
    reason: Reason


def _one_or_more(files: object) -> object:
    return files if isinstance(files, list) else [files]


class MappingsConfig(Section):
    file: Annotated[list[LocalPath], BeforeValidator(_one_or_more)] = Field(default_factory=list)
    old_host: Literal["netlify", "cloudflare"] = "netlify"
    set_aside: list[SetAside] = Field(default_factory=list)
    store: Annotated[str, AfterValidator(_database)] = "sqlite:///mappings.db"
    allow_changes: bool = False


class LedgerConfig(Section):
    # None: where the target keeps it, or else in the mapping store.
    store: Annotated[str, AfterValidator(_ledger_store)] | None = None
    endpoint: Url | None = None

    @property
    def is_s3(self) -> bool:
        return (self.store or "").startswith(S3)

    @model_validator(mode="after")
    def _service_needs_bucket(self) -> Self:
        if self.endpoint and not self.is_s3:
            raise ValueError("endpoint needs a store such as s3://BUCKET/PREFIX")
        return self
