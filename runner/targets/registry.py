"""The targets that release.toml may name. docs/design.md says how to add one."""

import pkgutil
from typing import Annotated, Any, get_args

from pydantic import Field

from runner.release.settings import Config
from runner.release.settings.deploy import DeploySettings
from runner.targets.cloudflare.settings import WorkerConfig
from runner.targets.command.settings import CommandConfig
from runner.targets.nginx.settings import NginxConfig
from runner.targets.protocol import Target
from runner.targets.vercel.settings import VercelConfig

TargetSettings = NginxConfig | VercelConfig | WorkerConfig | CommandConfig
# By name, since every command reads the settings, and only one target is worth the time to import.
_CLASSES = {
    "nginx": "runner.targets.nginx.target:NginxTarget",
    "vercel": "runner.targets.vercel.target:VercelTarget",
    "cloudflare": "runner.targets.cloudflare.target:CloudflareTarget",
    "command": "runner.targets.command.target:CommandTarget",
}


class ReleaseToml(Config):
    """release.toml, with `[deploy]` read by the target that it names."""

    deploy: Annotated[TargetSettings, Field(discriminator="target")]


def settings_class(file: dict[str, Any]) -> type[DeploySettings]:
    """For the target that a parsed release.toml names, if it names one."""
    named = file["deploy"].get("target") if isinstance(file.get("deploy"), dict) else None
    kinds = (
        kind for kind in get_args(TargetSettings) if named in get_args(kind.model_fields["target"].annotation)
    )
    return next(kinds, DeploySettings)


def open_target(config: Config) -> Target:
    target: type[Target] = pkgutil.resolve_name(_CLASSES[config.deploy.target])
    return target(config)
