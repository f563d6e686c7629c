"""The targets that release.toml may name.

To add one, write a package with a `TargetSettings` and a `Target` (see protocol.py), and list it below.
"""

from typing import Annotated, Any, get_args

from pydantic import Field

from runner.release.settings import Config
from runner.targets.command.settings import CommandConfig
from runner.targets.nginx.settings import NginxConfig
from runner.targets.protocol import Target, TargetSettings
from runner.targets.vercel.settings import VercelConfig

Settings = NginxConfig | VercelConfig | CommandConfig


class ReleaseToml(Config):
    """release.toml, with `[deploy]` read by the target that it names."""

    deploy: Annotated[Settings, Field(discriminator="target")]


def settings_class(file: dict[str, Any]) -> type[TargetSettings]:
    """For the target that a parsed release.toml names, if it names one."""
    named = file["deploy"].get("target") if isinstance(file.get("deploy"), dict) else None
    kinds = (kind for kind in get_args(Settings) if named in get_args(kind.model_fields["target"].annotation))
    return next(kinds, TargetSettings)


def settings_of(config: Config) -> TargetSettings:
    assert isinstance(config.deploy, TargetSettings)
    return config.deploy


def open_target(config: Config) -> Target:
    return settings_of(config).open(config)
