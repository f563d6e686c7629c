"""`[deploy]` for a Cloudflare Worker."""

import re
from typing import ClassVar, Literal

from runner.release.settings.deploy import DeploySettings
from runner.release.settings.fields import Identifier, Url
from runner.release.urls import SLASH, LinkPattern

LISTING_SECONDS = 15  # wrangler allows a new version 12 s to become readable


class WorkerConfig(DeploySettings):
    target: Literal["cloudflare"]
    """See how-to/cloudflare.md."""
    account: Identifier
    """The account's ID."""
    worker: Identifier
    """The Worker's name."""
    api: Url = "https://api.cloudflare.com/client/v4"
    """The API's address."""

    switch_seconds: ClassVar[float] = 30
    usual_old_host: ClassVar[str] = "cloudflare"

    def seconds_until_listed(self) -> float:
        return LISTING_SECONDS

    def preview_links(self, live_url: str) -> list[LinkPattern]:
        regex = rf"(?i){SLASH}{SLASH}[0-9a-f]{{8}}-{re.escape(self.worker)}\.[a-z0-9-]{{1,63}}\.workers\.dev"
        return [LinkPattern(regex, r"(?i)\.workers\.dev")]
