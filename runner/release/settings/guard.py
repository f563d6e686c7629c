"""`[guard]`: what else the content guard looks for, and what it lets through."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from runner.release.settings.fields import Command, CredentialName, LocalPath, Name, Reason, Section

# Such as (?:ab)*+, which Python matches wrongly before 3.11.5.
POSSESSIVE_GROUP = re.compile(r"(?<!\\)(?:\\\\)*\)(?:[*+?]|\{[\d,]+\})\+")


class GuardPattern(Section):
    name: Name
    """The kind of its findings."""
    text: str | None = Field(None, pattern=r"\S", max_length=1000)
    """Matches in any letter case."""
    regex: str | None = Field(None, max_length=1000)
    """Or Python's regular expression, on UTF-8 bytes, with `^` and `$` at each line."""
    block: bool = True
    """If false, it only warns."""
    secret: bool | None = None
    """Mask what it finds. By default, only for a `regex` with wildcards."""

    @field_validator("regex")
    @classmethod
    def _usable(cls, regex: str) -> str:
        try:
            matches_nothing = re.search(regex.encode(), b"")
        except (re.error, OverflowError) as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        if matches_nothing:
            raise ValueError("matches empty text, so it would match every file")
        if POSSESSIVE_GROUP.search(regex):
            raise ValueError("has a possessive group, which some Pythons misread: for (ab)*+ write (?>(ab)*)")
        return regex

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.text is None) == (self.regex is None):
            raise ValueError("needs either text or regex, and not both")
        return self


class GuardException(Section):
    path: str = Field(min_length=1)
    """A pattern of files, or a redirect's source. An archive's covers its members."""
    kind: str = Field(min_length=1)
    """As the finding names it."""
    reason: Reason
    """Why."""


class Advisory(Section):
    name: Name
    """Names it in warnings."""
    command: Command
    """What to run."""
    credentials: list[CredentialName] = Field(default_factory=list)
    """Those that it gets."""
    timeout: float = Field(300, gt=0)
    """Seconds."""


class GuardConfig(Section):
    env_files: list[LocalPath] = Field(default_factory=list)
    """More `.env` files, whose secrets must not ship."""
    patterns: list[GuardPattern] = Field(default_factory=list)
    """More to search for."""
    allow: list[GuardException] = Field(default_factory=list)
    """Exceptions, which HOLD-1 lists."""
    advisory: list[Advisory] = Field(default_factory=list)
    """Commands whose failure warns in every HOLD."""
