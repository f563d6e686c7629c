"""Who may approve: `[gates]` in release.toml, and the host's policy."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from runner.release.settings.fields import Section, Url
from runner.release.settings.notify import TELEGRAM_API

_PUBLIC_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+) +([A-Za-z0-9+/]{40,}=*)(?: .*)?")


def _public_key(line: str) -> str:
    if not (found := _PUBLIC_KEY.fullmatch(line.strip())):
        raise ValueError("must be an SSH public key, as the line in its .pub file")
    return f"{found[1]} {found[2]}"


def _one_name_a_key(signers: dict[str, str]) -> dict[str, str]:
    if len(set(signers.values())) < len(signers):
        raise ValueError("two signers share a key, so one person would count twice")
    return signers


Positive = Annotated[int, Field(ge=1)]
Person = Annotated[str, Field(pattern=r"^[\w@.+-]+$")]
Signers = Annotated[
    dict[Person, Annotated[str, AfterValidator(_public_key)]], AfterValidator(_one_name_a_key)
]


class GatesConfig(Section):
    auto: list[Positive] = Field(default_factory=list)
    signers: Signers | None = None
    quorum: dict[Positive | Literal["default"], Positive] = Field(default_factory=dict)


class TelegramPolicy(Section):
    users: dict[Person, int] = Field(default_factory=dict)
    api: Url = TELEGRAM_API


class Policy(GatesConfig):
    format: Literal[1] = 1
    starter_may_approve: bool = False
    # systemd does not tell a unit who started it, so the policy names who can.
    starters: list[Person] = Field(default_factory=list)
    telegram: TelegramPolicy = Field(default_factory=TelegramPolicy)
