"""Which of the values that the runner holds are secrets, and how each may be spelled in a site."""

import base64
import html
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from runner.checks.guard.rules import Rule
from runner.system.errors import BadInput, raise_all

KIND_PREFIX = "secret:"
SHORTEST = 8
_SEARCHED_BYTES = 1000

_PUBLIC_NAME = re.compile(
    r"^(VITE|REACT_APP|GATSBY|VUE_APP|NG_APP|NUXT_ENV|STORYBOOK)_|(^|_)(PUBLIC|PUBLISHABLE)(_|$)|SITE_?KEY$"
)
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|(^|_)(PASS|PWD?|AUTH)|(API|ACCESS|SECRET|PRIVATE)_?KEY(_ID)?)$"
)
_SECRET_WORD = re.compile(r"TOKEN|SECRET|PASSW(OR)?D|CREDENTIAL|(^|_)(KEY|SALT)(_|$)")
_IDENTIFIER_NAME = re.compile(r"(^|_)(ID|SHA|COMMIT|REVISION|VERSION|BUCKET|HOST|DOMAIN|NAME|TITLE|HEADER)$")
_URL = re.compile(
    r"[a-z][a-z0-9+.:-]*://(?:[^/:@]*:(?P<password>[^/]*)@)?(?P<host>[^/:?]*)\S*", re.IGNORECASE
)
_PATH = re.compile(r"(~|\.{0,2})/[\w./ -]*|[\w.-]+(/[\w.-]+)*\.[a-z]{2,5}")
_PLACEHOLDER = re.compile(r"(?i)example|change.?(me|this)|replace.?me|placeholder|^your[_ -]|x{6}|^<.*>$")
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_SEPARATORS = re.compile(r"[\s_./@:,=?&-]+")


def rules_for(values: Iterable[tuple[str, str]]) -> list[Rule]:
    """A rule for each named value that is worth searching for."""
    return [
        Rule(KIND_PREFIX + name, b"|".join(re.escape(form) for form in _spellings(secret)))
        for name, value in sorted(set(values))
        if (secret := secret_part(name, value.strip()))
    ]


def secret_part(name: str, value: str) -> str | None:
    """What to search for, if anything: a value that an ordinary page could hold would raise false alarms."""
    name = name.upper().replace("-", "_")
    if _PUBLIC_NAME.search(name):
        return None
    if url := _URL.fullmatch(value):
        return _secret_in_url(name, url)
    if len(value) < SHORTEST or _PLACEHOLDER.search(value) or _is_path(value):
        return None
    if _IDENTIFIER_NAME.search(name) and not _SECRET_NAME.search(name):
        return None
    if _SECRET_NAME.search(name) or _SECRET_WORD.search(name):
        return None if _is_plain(value) else value
    # Nothing but the value says that it is a secret, and short codes are mostly public IDs.
    is_code = _looks_random(value) or re.search(r"\d[A-Za-z]+\d+[A-Za-z]", value)
    return value if is_code and len(value) >= 2 * SHORTEST else None


def _secret_in_url(name: str, url: re.Match[str]) -> str | None:
    if password := url["password"]:
        # A weak password gives itself away only beside its host, and a local one is in every tutorial.
        local = url["host"] in ("localhost", "127.0.0.1") or "." not in url["host"]
        return secret_part("PASSWORD", unquote(password)) or (None if local else f":{password}@{url['host']}")
    last = re.split(r"[/=]", url[0].rstrip("/"))[-1]
    return last if "WEBHOOK" in name and last != url["host"] and _looks_random(last) else None


def _is_path(value: str) -> bool:
    # One in 64 base64 keys starts with a slash.
    is_base64 = re.fullmatch(r"(?=.*[A-Z])[A-Za-z0-9+/]{32,}={0,2}", value) and _looks_random(value)
    return bool(_PATH.fullmatch(value)) and not is_base64


def _is_plain(value: str) -> bool:
    """A number, a word or two: anything but a passphrase or a mix of letters and other characters."""
    words = re.split(r"[ _.:-]", value)
    if not all(word.isdigit() or word.isalpha() for word in words) or _looks_random(value):
        return False
    return len(value) < (20 if len(words) < 3 or not re.search(r"[^\W\d_]", value) else 16)


def _looks_random(value: str) -> bool:
    if re.search(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", value, re.IGNORECASE):
        return True
    # Words are long runs of one kind of character. Random text changes kind every two or three.
    runs = [(len(run), len(_WORD_OR_NUMBER.findall(run))) for run in _SEPARATORS.split(value)]
    return any(length >= SHORTEST and pieces >= 4 and length < 4 * pieces for length, pieces in runs)


def _spellings(secret: str) -> list[bytes]:
    raw = secret.encode(errors="surrogateescape")
    in_json = json.dumps(secret)[1:-1]
    escaped = (quote(raw, safe=""), quote(raw), in_json, in_json.replace("/", r"\/"), html.escape(secret))
    forms = {raw, *(form.encode(errors="surrogateescape") for form in escaped), *_in_base64(raw)}
    return sorted({form[:_SEARCHED_BYTES] for form in forms}, key=lambda form: (-len(form), form))


def _in_base64(raw: bytes) -> Iterator[bytes]:
    """As in an inline source map or a Basic header, at each of the three alignments."""
    for skipped in range(3 if len(raw) >= 2 * SHORTEST else 0):
        whole_groups = (len(raw) - skipped) // 3 * 3
        yield base64.b64encode(raw[skipped : skipped + whole_groups])


def read_env_file(path: Path, shown: Path) -> list[tuple[str, str]]:
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise BadInput(
            f"{shown}:1: {error.strerror}, so the content guard cannot search for its values",
            "make it readable, or take it out of env_files under [guard]",
        ) from None
    if undecoded := re.search("[\0\ufffd]", text):
        line = text.count("\n", 0, undecoded.start()) + 1
        raise BadInput(f"{shown}:{line}: this is not UTF-8 text", "save the file with the encoding UTF-8")

    entries = list(parse_stream(io.StringIO(text)))
    raise_all(
        BadInput(
            f"{shown}:{entry.original.line + _blank_lines(entry.original.string)}: is not NAME=value, "
            "so the content guard cannot search for it",
            "correct the line, or start it with #",
        )
        for entry in entries
        if entry.error
    )
    # A value that a later line overrides is a secret still.
    written = [(entry.key, entry.value) for entry in entries if "${" not in (entry.value or "")]
    expanded = dotenv_values(stream=io.StringIO(text)).items()
    return [(name, value) for name, value in (*written, *expanded) if name and value]


def _blank_lines(text: str) -> int:
    return text[: len(text) - len(text.lstrip())].count("\n")
