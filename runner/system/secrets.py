"""Where secrets come from, and how they stay out of everything that is written."""

import json
import os
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from urllib.parse import quote

from runner.system.errors import Refused

MASK = "[masked]"
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW(OR)?D|_KEY(_ID)?$|WEBHOOK_URL|_AUTH$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s]+(@)")
SHORTEST = 8  # a value such as "test" would blot out ordinary words
_asked_for: dict[str, str] = {}
_concealed: set[str] = set()


@cache
def systemd_credentials() -> dict[str, str]:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    files = sorted(Path(folder).glob("*")) if folder else []
    return {file.name: file.read_text(errors="replace").strip() for file in files if file.is_file()}


def credential(name: str) -> str | None:
    """The systemd credential of that name, else the environment variable."""
    value = systemd_credentials().get(name) or os.environ.get(name, "").strip()
    if value:
        remember(name, value)
    return value or None


def required_credential(name: str, purpose: str) -> str:
    value = credential(name)
    if value is None:
        raise Refused(
            f"{name} is not set, and {purpose} needs it",
            f"export {name}, or give it to the unit with `install-units --credential {name}=FILE`",
        )
    return value


def remember(name: str, value: str) -> None:
    """Treat a value that came some other way as a secret."""
    _asked_for[name] = value


def conceal(value: str) -> None:
    """Mask a secret that is not the runner's own, such as one in the project's .env."""
    _concealed.add(value)


def own_credentials() -> dict[str, str]:
    """Those that were given to the unit, or that the runner has used."""
    return {**systemd_credentials(), **_asked_for}


def known_secrets() -> dict[str, str]:
    """Every secret that this process holds, by name."""
    named = {name: os.environ[name].strip() for name in os.environ if _SECRET_NAME.search(name)}
    return {**named, **own_credentials()}


def mask(text: str) -> str:
    return _mask(text, _spellings(frozenset(_concealed.union(known_secrets().values()))))


def _mask(text: str, spellings: list[str]) -> str:
    for spelling in spellings:
        text = text.replace(spelling, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}\2", text)


@lru_cache(maxsize=1)
def _spellings(values: frozenset[str]) -> list[str]:
    """Plain, in a URL and in JSON, longest first. Each line counts too: output is quoted by the line."""
    spellings = {
        spelling
        for value in values
        for piece in (value, *map(str.strip, value.splitlines()))
        if len(piece) >= SHORTEST
        for in_json in (json.dumps(piece)[1:-1], json.dumps(piece, ensure_ascii=False)[1:-1])
        for spelling in (piece, quote(piece, safe="", errors="replace"), in_json, in_json.replace("/", r"\/"))
    }
    return sorted(spellings, key=lambda spelling: (-len(spelling), spelling))


def masked(value: object) -> object:
    """A value for JSON, with every text in it masked."""
    return _masked(value, _spellings(frozenset(_concealed.union(known_secrets().values()))))


def _masked(value: object, spellings: list[str]) -> object:
    if isinstance(value, Mapping):
        return {_mask(str(key), spellings): _masked(inner, spellings) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(inner, spellings) for inner in value]
    return value if value is None or isinstance(value, int | float) else _mask(str(value), spellings)
