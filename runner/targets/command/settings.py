"""`[deploy]` for a host that four commands drive."""

from typing import ClassVar, Literal

from pydantic import Field

from runner.release.settings.deploy import DeploySettings
from runner.release.settings.fields import Command, CredentialName


class CommandConfig(DeploySettings):
    target: Literal["command"]
    """See how-to/other-hosts.md."""
    find: Command
    """Prints a release's deployment."""
    deploy: Command
    """Makes a deployment that takes no traffic."""
    current: Command
    """Prints the live deployment."""
    switch: Command
    """Makes a deployment live."""
    preview: Command | None = None
    """Shows a deployment, where all share one preview address."""
    deployments: Command | None = None
    """Lists all, for `rollback --to`."""
    prune: Command | None = None
    """Deletes old deployments."""
    credentials: list[CredentialName] = Field(default_factory=list)
    """Those that the commands get."""
    timeout: float = Field(600, gt=0)
    """Seconds for one command."""
    clean_url_redirects: bool = False
    """The host redirects between `/a`, `/a/`, `/a.html` and `/a/index.html`."""
    reorders_query: bool = False
    """The host merges a request's query into a redirect's in another order."""

    unused_in_rollback: ClassVar[dict[str, object]] = {"find": ["false"], "deploy": ["false"], "prune": None}

    def credential_names(self) -> list[str]:
        return self.credentials
