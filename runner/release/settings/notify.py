import re
from typing import Annotated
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
