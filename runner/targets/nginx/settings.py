"""`[deploy]` for nginx, on this machine or on others."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from runner.release.deployment import Endpoint
from runner.release.release import MARKER_PATH
from runner.release.settings import Config
from runner.release.settings.deploy import DeploySettings
from runner.release.settings.fields import Command, LocalPath, OriginUrl, Section
from runner.release.settings.site import SiteConfig
from runner.release.urls import LinkPattern, links_to_preview
from runner.system.errors import BadInput

LOOPBACK = "127.0.0.1"
REVIEW_PATH = f"{MARKER_PATH}/review"  # no file or rule of a release can lie there
# With `serve`. own.py adds where nginx and its files are.
OWN_TEST, OWN_RELOAD = ["nginx", "-t"], ["nginx", "-s", "reload"]


class Machine(NamedTuple):
    """One nginx, with every setting filled in."""

    name: str  # empty for the runner's own machine
    root: Path
    test: list[str] | None
    reload: list[str]
    nginx_conf: Path | None
    live: Endpoint
    preview: Endpoint
    cwd: Path  # of the commands that run on the runner's machine
    site: SiteConfig
    is_own: bool = False  # the runner writes all of its configuration

    @property
    def owner(self) -> str:
        """Whose the root is. One that lies beside the release file stays that file's at any address."""
        return "this folder" if self.is_own else self.site.identity

    @property
    def nginx(self) -> str:
        """For messages."""
        return f"nginx on {self.name}" if self.name else "nginx"


def _host(host: str) -> str:
    if not re.fullmatch(r"(\w[\w.-]*@)?\w[\w.-]*", host, re.ASCII):
        raise ValueError(
            "must be a name such as web1 or deploy@10.0.0.11; put a port or an IPv6 address in ssh_config"
        )
    return host


def _on_a_server(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError("must start with /, since it is a path on the servers")
    return Path(os.path.normpath(path))


RemotePath = Annotated[Path, AfterValidator(_on_a_server)]


class ServerConfig(Section):
    host: Annotated[str, AfterValidator(_host)]
    """As ssh takes it. A port or a jump host goes in `ssh_config`."""
    live_url: OriginUrl
    """Where this server alone answers, to the site's Host and TLS name."""
    preview_url: OriginUrl
    """The same, for its preview."""
    root: RemotePath | None = None
    """If it differs on this server."""
    test: Command | None = None
    """Likewise."""
    reload: Command | None = None
    """Likewise."""
    nginx_conf: RemotePath | None = None
    """Likewise."""


class NginxConfig(DeploySettings):
    target: Literal["nginx"]
    """See how-to/nginx.md."""
    # First, since the rules for the other keys depend on these.
    serve: int | None = Field(None, ge=1024, le=65534)
    """The loopback port of the runner's own nginx. Then no other key is required."""
    servers: list[ServerConfig] = Field(default_factory=list)
    """Several servers, over SSH. See how-to/fleet.md."""
    root: LocalPath
    """The runner's folder, one for each site. nginx's workers must be able to reach it."""
    preview_url: OriginUrl | None = Field(None, validate_default=True)
    """Where the preview answers. Required, except with `servers` or `serve`."""
    test: Command | None = None
    """Checks nginx's configuration. Without it, `reload` must fail on a bad one."""
    reload: Command
    """Makes nginx read its configuration."""
    nginx_conf: LocalPath | None = None
    """nginx's main file, if it is in an unusual place and no command names it with `-c`."""
    keep_releases: int = Field(5, ge=2)
    """How many good deployments stay to roll back to."""
    ssh: Command = Field(default_factory=lambda: ["ssh"])
    """The command and its options."""

    switch_seconds: ClassVar[float] = 4
    unused_in_rollback: ClassVar[dict[str, object]] = {"keep_releases": sys.maxsize}

    @model_validator(mode="before")
    @classmethod
    def _fill_in_for_serve(cls, typed: Any, info: ValidationInfo) -> Any:
        if not (isinstance(typed, dict) and "serve" in typed and info.context):
            return typed
        if given := next((key for key in ("root", "nginx_conf", "servers") if key in typed), None):
            raise ValueError(f"has both serve and {given}, but with serve the runner sets nginx up: keep one")
        root = f".served/{info.context['file'].stem}"
        commands = {} if "reload" in typed else {"test": OWN_TEST, "reload": OWN_RELOAD}
        return typed | commands | {"root": root, "nginx_conf": f"{root}/nginx/nginx.conf"}

    @field_validator("servers")
    @classmethod
    def _differ(cls, servers: list[ServerConfig]) -> list[ServerConfig]:
        """A server that is asked at another's URL could miss a release unnoticed."""
        values = Counter(value for each in servers for value in (each.host, each.live_url, each.preview_url))
        if twice := next((value for value, count in values.items() if count > 1), None):
            raise ValueError(f"{twice} is given twice, but each server needs a host and two URLs of its own")
        return servers

    @field_validator("root", "nginx_conf", mode="before")
    @classmethod
    def _is_absolute_on_servers(cls, typed: object, info: ValidationInfo) -> object:
        return (
            str(_on_a_server(Path(typed))) if info.data.get("servers") and isinstance(typed, str) else typed
        )

    @field_validator("preview_url")
    @classmethod
    def _is_given_once(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None and info.data.get("servers") == [] and info.data.get("serve", 0) is None:
            raise PydanticKnownError("missing")
        if url and info.data.get("servers"):
            raise ValueError("must be left out here, since each of [[deploy.servers]] has its own")
        return url

    def machines(self, config: Config) -> list[Machine]:
        site, base = config.site.live_url, config.site.base
        here = ServerConfig.model_construct(host="", live_url=site, preview_url=self._checked_preview())
        asked_as = site if self.servers else ""
        return [
            Machine(
                server.host,
                server.root or self.root,
                server.test or self.test,
                server.reload or self.reload,
                server.nginx_conf or self.nginx_conf,
                Endpoint(server.live_url, asked_as=asked_as, base=base),
                Endpoint(server.preview_url, asked_as=asked_as, base=base),
                config.folder,
                config.site,
                is_own=self.has_own_server(),
            )
            for server in self.servers or [here]
        ]

    def _checked_preview(self) -> str:
        """With `serve`, preview_url is only for people. The checks do not depend on a tunnel."""
        return f"http://{LOOPBACK}:{self.serve + 1}" if self.serve else self.preview_url or ""

    def has_own_server(self) -> bool:
        return self.serve is not None

    def preview_for_people(self, url: str) -> str:
        return self.preview_url or url

    def review_url(self) -> str:
        return self.preview_for_people(self._checked_preview()) + REVIEW_PATH if self.serve else ""

    def mistakes(self, config: Config) -> Iterator[BadInput]:
        """Those that show only beside the rest of release.toml."""
        if not self.servers and self.root.resolve().is_relative_to(config.site.dir.resolve()):
            yield BadInput(
                f"{config.place('deploy', 'root')}: root lies in [site] dir", "choose a root outside it"
            )
        host, _, port = config.site.live_url.rpartition(":")
        if self.serve and host == f"http://{LOOPBACK}" and port != str(self.serve):
            yield BadInput(
                f"{config.place('site', 'live_url')}: live_url has port {port}, but serve is {self.serve}",
                "give both the same port. Name a proxy on this machine `localhost`",
            )
        if self.preview_url == config.site.live_url:
            yield BadInput(
                f"{config.place('deploy', 'preview_url')}: preview_url is the same as live_url",
                "give the preview a server block of its own, on another port or name",
            )
        for number, server in enumerate(self.servers):
            # A single server may well be the site.
            own = [server.preview_url, server.live_url] if len(self.servers) > 1 else [server.preview_url]
            if config.site.live_url in own:
                yield BadInput(
                    f"{config.place('deploy', 'servers', number)}: {server.host} has the site's public URL",
                    "give the URLs at which this server alone answers, not the balancer's",
                )
        # Any one server may be down just when the ledger is needed, so none of them can hold it.
        if self.servers and not config.ledger.store and config.sqlite_file(config.mappings.store):
            yield BadInput(
                f"{config.place('deploy', 'servers')}: with servers, the ledger and its lock need a store",
                'add `store = "postgresql://USER@HOST/DATABASE"` under [ledger], which keeps out a second '
                'release host. If no other host will ever release this site, "sqlite:///ledger.db" will do',
            )

    def preview_links(self, live_url: str) -> list[LinkPattern]:
        previews = [self.preview_url, self._checked_preview(), *(each.preview_url for each in self.servers)]
        return [link for url in dict.fromkeys(previews) if url for link in links_to_preview(url, live_url)]

    def own_folders(self) -> dict[str, Path]:
        return {} if self.servers else {"deploy.root": self.root.parent if self.serve else self.root}

    def ledger_folder(self) -> Path | None:
        return None if self.servers else self.root
