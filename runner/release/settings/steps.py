"""`[[steps]]`: outside commands that print a plan and ask."""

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
    """The code that it ends with."""
    must_print: list[Phrase] = Field(default_factory=list)
    """Texts that its output must have."""
    must_not_print: list[Phrase] = Field(default_factory=list)
    """Texts that it must lack."""

    def covers(self, exit_code: int, output: str) -> bool:
        return (
            exit_code == self.exit_code
            and all(phrase in output for phrase in self.must_print)
            and not any(phrase in output for phrase in self.must_not_print)
        )


class StepConfig(Section):
    name: Name
    """Names it in HOLDs."""
    command: Command
    """Prints a plan, and asks. It runs in a terminal."""
    check: Command
    """Exits 0 for done, and 1 for to do."""
    after_upload: bool = False
    """Its plan exists only after the upload, so it gets a gate of its own."""
    timeout: Seconds = TIMEOUT_SECONDS
    """Seconds for one attempt."""
    silence: Seconds = SILENCE_SECONDS
    """Seconds without output before the prompt."""
    check_timeout: Seconds = 120
    """Seconds for `check`."""
    retry: list[SafeFailure] = Field(default_factory=list)
    """Failures that are safe to retry."""
    attempts: int = Field(3, ge=1, le=20)
    """The most, when `retry` applies."""
