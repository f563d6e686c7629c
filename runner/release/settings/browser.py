from typing import Annotated

from pydantic import AfterValidator, Field

from runner.release.settings.fields import Reason, Section
from runner.release.settings.verify import PathPattern


def _page(path: str) -> str:
    if not path.startswith("/") or path.startswith("//") or not path.isprintable():
        raise ValueError("must be a path of the site, such as /app/")
    return path


class BrowserAllowance(Section):
    """Excuses the findings on the pages that match `path`, or only those whose text contains `finding`."""

    path: PathPattern = "*"
    finding: str = ""
    reason: Reason


class BrowserConfig(Section):
    pages: list[Annotated[str, AfterValidator(_page)]] = Field(default_factory=list, max_length=100)
    sample: int = Field(10, ge=0, le=100)  # changed pages that are loaded besides those
    chromium: str | None = Field(None, min_length=1)  # None: the first that is found on PATH
    timeout: float = Field(30, gt=0, le=600)  # seconds for one page
    allow: list[BrowserAllowance] = Field(default_factory=list)
