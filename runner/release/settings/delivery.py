"""What comes before a release, and after it: `[promotion]` and `[monitor]`."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from runner.release.settings.fields import LocalPath, Origin, Section


def _textfile(path: Path) -> Path:
    if not path.name.endswith(".prom"):
        raise ValueError("must end in .prom, or node_exporter will not read it")
    return path


class PromotionConfig(Section):
    staging_url: Origin


class MonitorConfig(Section):
    every: int = Field(900, ge=10, le=31 * 86_400)  # seconds between two sweeps
    metrics: Annotated[LocalPath, AfterValidator(_textfile)] | None = None

    @property
    def metrics_folder(self) -> Path | None:
        return self.metrics.parent if self.metrics else None
