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
    """The chat's ID, or a public name such as `"@example"`."""
    users: list[Annotated[int, Field(gt=0)]] = Field(min_length=1)
    """The IDs of those whose taps count."""
    api: Url = TELEGRAM_API
    """The Bot API's address."""


class WebhookConfig(Section):
    url: Annotated[str, AfterValidator(_webhook_url)] | None = None
    """Where holds, stops and cutovers are posted. By default, the credential `WEBHOOK_URL`."""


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
    """The gates that pass by themselves, unless a finding needs a person."""
    signers: Signers | None = None
    """Each approver's SSH public key, by name. Then a plain GO opens no gate."""
    quorum: dict[Positive | Literal["default"], Positive] = Field(default_factory=dict)
    """How many people a gate needs, by its number or as `default`. Otherwise one."""


class TelegramPolicy(Section):
    users: dict[Person, int] = Field(default_factory=dict)
    """By name, the ID of each person whose tap counts."""
    api: Url = TELEGRAM_API
    """Taps count only from this API."""


class HostPolicy(GatesConfig):
    """The host's policy also has the keys of `[gates]`. Its `auto` is the most that release.toml may list."""

    format: Literal[1] = 1
    """The version of this file's format."""
    starter_may_approve: bool = False
    """Count the approval of a starter, or of the account that ran, logged in or used `sudo`."""
    starters: list[Person] = Field(default_factory=list)
    """The people who start releases, since systemd does not tell a unit who did."""
    telegram: TelegramPolicy = Field(default_factory=TelegramPolicy)
