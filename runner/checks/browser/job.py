"""What the browser check is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.release.deployment import Endpoint
from runner.release.release import Release
from runner.release.settings.browser import BrowserConfig


@dataclass(frozen=True, kw_only=True)
class BrowserJob:
    settings: BrowserConfig
    folder: Path  # of release.toml
    state: Path  # where the screenshots are kept
    release: Release
    base: Release | None  # None if its files are unknown
    has_base: bool  # False if nothing is live
    candidate: Endpoint  # with every header that it needs
    live: Endpoint
    aliases: Sequence[str] = ()  # the site's other domains, as URLs
    ca_file: Path | None = None
