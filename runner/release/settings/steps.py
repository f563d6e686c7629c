from typing import Annotated

from pydantic import Field

from runner.release.settings.fields import Command, Name, Section

TIMEOUT_SECONDS = 3600
SILENCE_SECONDS = 120

Seconds = Annotated[float, Field(gt=0)]
Phrase = Annotated[str, Field(pattern=r"\S")]


class SafeFailure(Section):
    """A failure that the operator understands, and declares safe to retry."""

    exit_code: int = Field(ge=1, le=255)
    must_print: list[Phrase] = Field(default_factory=list)
    must_not_print: list[Phrase] = Field(default_factory=list)

    def covers(self, exit_code: int, output: str) -> bool:
        return (
            exit_code == self.exit_code
            and all(phrase in output for phrase in self.must_print)
            and not any(phrase in output for phrase in self.must_not_print)
        )


class StepConfig(Section):
    name: Name
    command: Command
    check: Command
    after_upload: bool = False  # its plan exists only then, so it gets a gate of its own
    timeout: Seconds = TIMEOUT_SECONDS  # for one attempt
    silence: Seconds = SILENCE_SECONDS  # without output, before the prompt
    check_timeout: Seconds = 120
    retry: list[SafeFailure] = Field(default_factory=list)
    attempts: int = Field(3, ge=1, le=20)
