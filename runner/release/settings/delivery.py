"""What comes before the switch, and after it: `[promotion]`, `[cutover]`, `[cloudflare]` and `[monitor]`."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from runner.release.settings.fields import Identifier, LocalPath, Origin, Section, Url


def _textfile(path: Path) -> Path:
    if not path.name.endswith(".prom"):
        raise ValueError("must end in .prom, or node_exporter will not read it")
    return path


class PromotionConfig(Section):
    staging_url: Origin


class CutoverConfig(Section):
    countdown: int | None = Field(None, ge=0)
    watch: int = Field(0, ge=0)  # seconds for which live is still checked after its sweep has passed
    # How long live may go on serving the other release after a switch, as caches do.
    patience: float = Field(60, gt=0)


class CloudflareConfig(Section):
    zone: Identifier
    api: Url = "https://api.cloudflare.com/client/v4"


class MonitorConfig(Section):
    every: int = Field(900, ge=10, le=31 * 86_400)  # seconds between two sweeps
    metrics: Annotated[LocalPath, AfterValidator(_textfile)] | None = None

    @property
    def metrics_folder(self) -> Path | None:
        return self.metrics.parent if self.metrics else None
