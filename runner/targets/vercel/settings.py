"""`[deploy]` for Vercel."""

import re
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from runner.release.settings.deploy import DeploySettings
from runner.release.settings.fields import Identifier, Url
from runner.release.urls import SLASH, LinkPattern

MOST_BULK_REDIRECTS = 1_000_000
_UNSHORTENED = 20  # Vercel shortens a long project name, since a host name's label holds 63 characters


def _host_name(text: str) -> str:
    """A domain as Vercel spells it, also when it was pasted from an address bar."""
    name = text.strip().lower().removeprefix("https://").removeprefix("http://").rstrip("/.")
    if not re.fullmatch(r"[^/?#@ :\[\]]+(:\d+)?", name):
        raise ValueError("must be a domain such as www.example.org")
    return name.encode("idna").decode()


class VercelConfig(DeploySettings):
    target: Literal["vercel"]
    """See how-to/vercel-r2.md."""
    project: Identifier
    """Name or ID."""
    team: Identifier | None = None
    """Slug or ID. By default, the token's."""
    domains: list[Annotated[str, AfterValidator(_host_name)]] = Field(min_length=1)
    """All the production domains, since a promote moves them all."""
    cli: str = Field(min_length=1)
    """The pinned `vercel` program."""
    api: Url = "https://api.vercel.com"
    """The API's address."""
    bulk_redirects: int = Field(MOST_BULK_REDIRECTS, ge=0, le=MOST_BULK_REDIRECTS)
    """The project's capacity for bulk redirects."""
    protected_live: bool = False
    """Send the bypass secret to the live domains too."""
    listing_delay: float = Field(30, ge=0)
    """Seconds for which a new deployment may be missing from Vercel's list."""
    deploy_timeout: float = Field(1800, gt=0)
    """Seconds for the upload, and again for Vercel to finish."""
    switch_timeout: float = Field(180, gt=0)
    """Seconds for the domains to move."""

    switch_seconds: ClassVar[float] = 20
    unused_in_rollback: ClassVar[dict[str, object]] = {
        "cli": "vercel",
        "bulk_redirects": 0,
        "listing_delay": 0,
        "deploy_timeout": 1,
    }

    def seconds_until_listed(self) -> float:
        return self.listing_delay

    def aliases(self) -> list[str]:
        return [f"https://{name}" for name in self.domains]

    def preview_links(self, live_url: str) -> list[LinkPattern]:
        """PROJECT-HASH-TEAM.vercel.app and PROJECT-git-BRANCH-TEAM.vercel.app. An ID does not tell a name."""
        project, team, label = self.project, self.team, "[a-z0-9-]{1,63}"
        named_project, named_team = not project.startswith("prj_"), team and not team.startswith("team_")
        name = re.sub(r"[._]", "-?", re.sub(r"[^\w.-]", "", project[:_UNSHORTENED]))
        name = (name + "[a-z0-9-]{0,43}" * (len(project) > _UNSHORTENED)) if named_project else label
        scope = re.escape(team) if team and named_team else label
        live = re.escape(urlsplit(live_url).hostname or "")
        regex = rf"(?i){SLASH}{SLASH}(?!{live}){name}-(?:[a-z0-9]{{9}}|git-{label})-{scope}\.vercel\.app"
        return [LinkPattern(regex, r"(?i)\.vercel\.app", is_certain=bool(named_project or named_team))]
