"""Which of the values that the runner holds are secrets, and how each may be spelled in a site."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from runner.checks.guard.rules import GuardRule, looks_random
from runner.system.secrets import SHORTEST

KIND_PREFIX = "secret:"
_SEARCHED_BYTES = 1000

_PUBLIC_NAME = re.compile(
    r"^(VITE|REACT_APP|GATSBY|VUE_APP|NG_APP|NUXT_ENV|STORYBOOK)_|(^|_)(PUBLIC|PUBLISHABLE|ANON)(_|$)"
    r"|SITE_?KEY$|SITE_VERIFICATION$"
)
# Such a prefix is the usual way for a secret to get into a bundle.
_NEVER_PUBLIC = re.compile(
    r"(SECRET|PASSW(OR)?D|PRIVATE|SERVICE_ROLE|ADMIN(_API)?)(_?(ACCESS_)?KEY|_TOKEN)?$"
)
# Services whose keys are often meant for the page.
_FOR_BROWSERS = re.compile(
    r"SEARCH|ALGOLIA|MAP(S|BOX|TILER)|FIREBASE|ANALYTICS|POSTHOG|MIXPANEL|INDEXNOW|BEACON"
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


def rules_for(values: Iterable[tuple[str, str]], *, are_guessed: bool = False) -> list[GuardRule]:
    """A rule for each named value that is worth searching for.

    `are_guessed`: nobody has said that these are secrets, so only those that plainly are will block.
    """
    return [
        GuardRule(
            KIND_PREFIX + name,
            b"|".join(re.escape(form) for form in _spellings(secret)),
            blocks=not are_guessed or secret != value.strip() or is_named_secret(name),
        )
        for name, value in sorted(set(values))
        if (secret := secret_part(name, value.strip()))
    ]


def is_named_secret(name: str) -> bool:
    name = name.upper().replace("-", "_")
    if _PUBLIC_NAME.search(name) or _FOR_BROWSERS.search(name):
        return bool(_NEVER_PUBLIC.search(name))
    return bool(
        _SECRET_NAME.search(name) or (_SECRET_WORD.search(name) and not _IDENTIFIER_NAME.search(name))
    )


def secret_part(name: str, value: str) -> str | None:
    """What to search for, if anything: a value that an ordinary page could hold would raise false alarms."""
    name = name.upper().replace("-", "_")
    if url := _URL.fullmatch(value):
        return _secret_in_url(name, url) if url["password"] or not _PUBLIC_NAME.search(name) else None
    if _PUBLIC_NAME.search(name) and not _NEVER_PUBLIC.search(name):
        return None
    if len(value) < SHORTEST or _PLACEHOLDER.search(value) or _is_path(value):
        return None
    if _IDENTIFIER_NAME.search(name) and not _SECRET_NAME.search(name):
        return None
    if _SECRET_NAME.search(name) or _SECRET_WORD.search(name):
        return None if _is_plain(value) else value
    # Nothing but the value says that it is a secret, and short codes are mostly public IDs.
    is_code = looks_random(value) or re.search(r"\d[A-Za-z]+\d+[A-Za-z]", value)
    return value if is_code and len(value) >= 2 * SHORTEST else None


def _secret_in_url(name: str, url: re.Match[str]) -> str | None:
    if password := url["password"]:
        # A weak password gives itself away only beside its host, and a local one is in every tutorial.
        local = url["host"] in ("localhost", "127.0.0.1") or "." not in url["host"]
        return secret_part("PASSWORD", unquote(password)) or (None if local else f":{password}@{url['host']}")
    last = re.split(r"[/=]", url[0].rstrip("/"))[-1]
    return last if "WEBHOOK" in name and last != url["host"] and looks_random(last) else None


def _is_path(value: str) -> bool:
    # One in 64 base64 keys starts with a slash.
    is_base64 = re.fullmatch(r"(?=.*[A-Z])[A-Za-z0-9+/]{32,}={0,2}", value) and looks_random(value)
    return bool(_PATH.fullmatch(value)) and not is_base64


def _is_plain(value: str) -> bool:
    """A number, a word or two: anything but a passphrase or a mix of letters and other characters."""
    words = re.split(r"[ _.:-]", value)
    if not all(word.isdigit() or word.isalpha() for word in words) or looks_random(value):
        return False
    return len(value) < (20 if len(words) < 3 or not re.search(r"[^\W\d_]", value) else 16)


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
