"""The settings of `[mappings]` that say which files of redirects and headers are read, and how."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from runner.release.settings.fields import LocalPath, Reason, Section


class SetAside(Section):
    source: str = Field(min_length=1)  # as the file has it
    target: str | None = None
    reason: Reason


def _one_or_more(files: object) -> object:
    return files if isinstance(files, list) else [files]


class RedirectsConfig(Section):
    file: Annotated[list[LocalPath], BeforeValidator(_one_or_more)] = Field(default_factory=list)
    old_host: Literal["netlify", "cloudflare"] = "netlify"
    set_aside: list[SetAside] = Field(default_factory=list)
