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
    finding: str = ""
    reason: Reason


class BrowserConfig(Section):
    pages: list[Annotated[str, AfterValidator(_page)]] = Field(default_factory=list, max_length=100)
    sample: int = Field(10, ge=0, le=100)  # changed pages that are loaded besides those
    chromium: str | None = Field(None, min_length=1)  # None: the first that is found on PATH
    timeout: float = Field(30, gt=0, le=600)  # seconds for one page
    allow: list[BrowserAllowance] = Field(default_factory=list)


class CheckConfig(Section):
    name: Name
    command: Command
    credentials: list[CredentialName] = Field(default_factory=list)
    timeout: float = Field(300, gt=0)
    candidate: bool = True  # run it against the candidate, before HOLD-3
    watch: bool = False  # run it against live, while the runner watches after the switch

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
