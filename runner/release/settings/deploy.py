"""What the rest of the runner may ask of `[deploy]`, whichever target it names. Nothing here does I/O."""

from pathlib import Path
from typing import ClassVar

from runner.release.settings.fields import Section
from runner.release.urls import LinkPattern


class DeploySettings(Section):
    """Each target's package extends this with its own keys, and overrides the answers that differ."""

    target: str
    # About how long a switch and a rollback take together, without their sweeps.
    switch_seconds: ClassVar[float] = 10
    # A mistake in one of these keys does not hold up a rollback. The value then stands in for it.
    unused_in_rollback: ClassVar[dict[str, object]] = {}
    # Whose `_redirects` and `_headers` a site has, unless `[mappings] old_host` says.
    usual_old_host: ClassVar[str] = "netlify"

    def seconds_until_listed(self) -> float:
        """How long a new deployment can exist before the target's `find` sees it."""
        return 0

    def aliases(self) -> list[str]:
        """Other origins at which the live site answers."""
        return []

    def preview_links(self, live_url: str) -> list[LinkPattern]:
        """What a link to a preview looks like, since a page must not ship with one."""
        return []

    def preview_for_people(self, url: str) -> str:
        """Where others open the preview that the runner checks at `url`."""
        return url

    def review_url(self) -> str:
        """Where the review page is served while a gate waits, if anywhere. It must need a password."""
        return ""

    def has_own_server(self) -> bool:
        """Whether the runner sets up the server that visitors reach."""
        return False

    def credential_names(self) -> list[str]:
        """The variables that these settings name as credentials."""
        return []

    def own_folders(self) -> dict[str, Path]:
        """The folders on this machine that the target writes to, by the setting that names each."""
        return {}

    def ledger_folder(self) -> Path | None:
        """Where the target keeps the site's ledger. None: it is kept in the mapping store."""
        return None
