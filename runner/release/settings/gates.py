"""Who is told, and who may approve."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from runner.release.settings.fields import Section, Url

TELEGRAM_API = "https://api.telegram.org"


def _chat(chat: int | str) -> int | str:
    if isinstance(chat, int) or re.fullmatch(r"@\w+", chat):
        return chat
    if not re.fullmatch(r"-?[0-9]+", chat):
        raise ValueError('must be a chat ID such as -1001234567890, or a public name such as "@example"')
    return int(chat)


def _webhook_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be a URL such as https://hooks.example.org/releases")
    if parts.password:
        raise ValueError("must not hold a password; leave `url` out, and set the credential WEBHOOK_URL")
    return url


class TelegramConfig(Section):
    chat: Annotated[int | str, AfterValidator(_chat)]
    users: list[Annotated[int, Field(gt=0)]] = Field(min_length=1)
    api: Url = TELEGRAM_API


class WebhookConfig(Section):
    url: Annotated[str, AfterValidator(_webhook_url)] | None = None  # None: the credential WEBHOOK_URL


# Who may approve: `[gates]` in release.toml, and the host's policy.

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
