"""What comes before the switch, and after it: `[promotion]`, `[cutover]`, `[cloudflare]` and `[monitor]`."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from runner.release.settings.fields import Identifier, LocalPath, OriginUrl, Section, Url


def _textfile(path: Path) -> Path:
    if not path.name.endswith(".prom"):
        raise ValueError("must end in .prom, or node_exporter will not read it")
    return path


class PromotionConfig(Section):
    staging_url: OriginUrl
    """A site that must already serve the same files."""


class CutoverConfig(Section):
    countdown: int | None = Field(None, ge=0)
    """Seconds from GO-4 to the switch, in which to cancel: 0, or 300 with `[telegram]`."""
    watch: int = Field(0, ge=0)
    """Seconds for which live is still checked after its sweep."""
    patience: float = Field(60, gt=0)
    """Seconds that a server or a cache may take to serve the new release."""


class CloudflareConfig(Section):
    zone: Identifier
    """The zone's ID."""
    api: Url = "https://api.cloudflare.com/client/v4"
    """The API's address."""


class MonitorConfig(Section):
    every: int = Field(900, ge=10, le=31 * 86_400)
    """Seconds between two sweeps."""
    metrics: Annotated[LocalPath, AfterValidator(_textfile)] | None = None
    """A `.prom` file for node_exporter's textfile collector."""

    @property
    def metrics_folder(self) -> Path | None:
        return self.metrics.parent if self.metrics else None
