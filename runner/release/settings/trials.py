"""What is tried on a deployment besides its sweep: `[browser]` and `[[checks]]`."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from runner.release.settings.fields import Command, CredentialName, Name, Reason, Section
from runner.release.settings.verify import PathPattern


def _page(path: str) -> str:
    if not path.startswith("/") or path.startswith("//") or not path.isprintable():
        raise ValueError("must be a path of the site, such as /app/")
    return path


class BrowserAllowance(Section):
    """Excuses the findings on the pages that match `path`, or only those whose text contains `finding`."""

    path: PathPattern = "*"
    """A pattern of pages."""
    finding: str = ""
    """A part of the message. Without it, all are excused."""
    reason: Reason
    """Why."""


class BrowserConfig(Section):
    pages: list[Annotated[str, AfterValidator(_page)]] = Field(default_factory=list, max_length=100)
    """Paths to load besides the home page."""
    sample: int = Field(10, ge=0, le=100)
    """How many more pages to load."""
    chromium: str | None = Field(None, min_length=1)
    """The program. By default `chromium`, `chromium-browser` or `google-chrome`."""
    timeout: float = Field(30, gt=0, le=600)
    """Seconds for one page."""
    allow: list[BrowserAllowance] = Field(default_factory=list)
    """Findings to excuse."""


class CheckConfig(Section):
    name: Name
    """Names it in HOLDs."""
    command: Command
    """It may run more than once."""
    credentials: list[CredentialName] = Field(default_factory=list)
    """Those that it gets."""
    timeout: float = Field(300, gt=0)
    """Seconds."""
    candidate: bool = True
    """Run it on the candidate. Turn this off if it asks about live, or it blocks a repair."""
    watch: bool = False
    """Run it on live, during `[cutover] watch`."""

    @model_validator(mode="after")
    def _runs_somewhere(self) -> Self:
        if not (self.candidate or self.watch):
            raise ValueError("would never run; set `candidate` or `watch` to true")
        return self


def _distinct(checks: list[CheckConfig]) -> list[CheckConfig]:
    names = [check.name for check in checks]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two checks are named {twice}; rename one")
    return checks


Checks = Annotated[list[CheckConfig], AfterValidator(_distinct)]
