from typing import ClassVar, Literal

from pydantic import Field

from runner.release.settings.deploy import DeploySettings
from runner.release.settings.fields import Command, CredentialName


class CommandConfig(DeploySettings):
    target: Literal["command"]
    find: Command
    deploy: Command
    current: Command
    switch: Command
    preview: Command | None = None
    deployments: Command | None = None
    prune: Command | None = None
    # Names to put in the commands' environment, from systemd credentials or the runner's own.
    credentials: list[CredentialName] = Field(default_factory=list)
    timeout: float = Field(600, gt=0)
    clean_url_redirects: bool = False
    reorders_query: bool = False

    unused_in_rollback: ClassVar[dict[str, object]] = {"find": ["false"], "deploy": ["false"], "prune": None}

    def credential_names(self) -> list[str]:
        return self.credentials
