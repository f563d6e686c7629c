from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from runner.release.settings.fields import Command, CredentialName, Name, Section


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
