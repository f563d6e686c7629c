from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from pydantic import Field

from runner.model.config import Config
from runner.model.config.fields import Command, LocalPath, Origin
from runner.model.deployment import Endpoint
from runner.model.link_patterns import LinkPattern, links_to_preview
from runner.targets.protocol import Target, TargetSettings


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

    @property
    def nginx(self) -> str:
        """For messages."""
        return f"nginx on {self.name}" if self.name else "nginx"


class NginxConfig(TargetSettings):
    target: Literal["nginx"]
    root: LocalPath
    preview_url: Origin
    test: Command | None = None
    reload: Command
    nginx_conf: LocalPath | None = None
    keep_releases: int = Field(5, ge=2)

    switch_seconds: ClassVar[float] = 4

    def open(self, config: Config) -> Target:
        from runner.targets.nginx.target import NginxTarget

        return NginxTarget(config)

    def machines(self, config: Config) -> list[Machine]:
        live, preview = Endpoint(config.site.live_url), Endpoint(self.preview_url)
        return [Machine("", self.root, self.test, self.reload, self.nginx_conf, live, preview, config.folder)]

    def preview_links(self, live_url: str) -> list[LinkPattern]:
        return links_to_preview(self.preview_url, live_url)

    def own_folders(self) -> dict[str, Path]:
        return {"deploy.root": self.root}

    def ledger_folder(self) -> Path | None:
        return self.root

    def after_adoption(self) -> str:
        from runner.targets.nginx.layout import include_lines

        lines = (f"  {line}" for line in include_lines(self.root))
        return "\n".join(["If nginx lacks these lines, add them and reload it:", *lines])
