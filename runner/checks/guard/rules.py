"""What a rule is, and the rules that hold for every site: keys, and the shapes of well-known tokens."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

from runner.release.settings import Config
from runner.release.settings.guard import GuardPattern
from runner.release.urls import SLASH
from runner.system.secrets import MASK, SHORTEST

SOURCE_MAP = "source-map"
_LONGEST_SHOWN = 200


@dataclass(frozen=True)
class GuardRule:
    kind: str
    regex: bytes
    # Matches wherever `regex` does, and is cheaper to compile. None: the regex itself.
    hint: bytes | None = None
    blocks: bool = True
    confirm: Callable[[bytes], bool] = bool
    shown_prefix: int = 0  # how much of a match is the public part of its shape
    is_secret: bool = True  # False: what matches is shown in full

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        return re.compile(self.regex)

    def values_in(self, data: bytes) -> Iterator[bytes]:
        return (match[0] for match in self.pattern.finditer(data) if self.confirm(match[0]))

    def masked(self, value: bytes) -> str:
        if not self.is_secret:
            return value.decode(errors="replace")[:_LONGEST_SHOWN]
        return value[: self.shown_prefix].decode(errors="replace") + MASK


# Between the lines of a key, in a file, a page, a JSON string or a script.
_BREAK = rb"""(?:[\s"'`,>]|\\+[rn"\n]|<[^<>\n]{1,200}>|&\#?\w{2,6};|%0[AD]|\+(?=\s|["'`]))"""
_ARMOUR_HEADER = rb"(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\<]{0,200}"
_KEY_START = rb"-----? ?BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_KEY_BODY = rb"(?:[A-Za-z0-9+/=]|\\+/|\\+u002[BbFf]|&\#x?\w\w;)"
_KEY = rb"%s(?>(?:%s|%s){0,500})%s{24}(?>(?:%s|%s){0,200})(?:\.\.\.|\xe2\x80\xa6|\[\.\.\.)?" % (
    *(_KEY_START, _BREAK, _ARMOUR_HEADER),
    *(_KEY_BODY, _KEY_BODY, _BREAK),
)
_PLACEHOLDER = re.compile(rb"(?i:example|x{6}|your.?(?:api|token|key|secret)|redacted|placeholder)|0{8}")
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_SEPARATORS = re.compile(r"[\s_./@:,=?&-]+")
# People paste a login into a URL unescaped, so it may hold @ and /. Digits and then a path are a port.
_URL_WITH_PASSWORD = (
    rb""":(?:\\?/|\\u002[Ff]){2}[\w.%+@-]{0,64}:(?!\d+[\\/?#])[^\s<>"'`{}]{1,128}?"""
    rb"@(?![\w.%+!$*-]{0,128}@)(?:[\w-][\w.-]{0,200}|\[[\da-f:]+\])"
)
_URL_HINT = rb"""(?:/|u002[Ff])[\w.%+@-]*:[^\s<>"'`{}]+@"""
_STANDS_FOR_A_PASSWORD = re.compile(
    r"(?i)^[%\[(]|\*\*|\.\.\.|&[lg]t;|^[a-z_.-]*(?:pass|pwd|secret|token|key|user|change)[a-z_.-]*\d{0,3}$"
)
_HOST_OF_A_GUIDE = re.compile(
    r"(?i)^[^.:]*\.?$|^\[::|^127\.|^0\.0\.0\.0|localhost|example|^(?:my|your|some)-?(?:host|server|domain)"
)


def looks_random(value: str) -> bool:
    if re.search(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", value, re.IGNORECASE):
        return True
    # Words are long runs of one kind of character. Random text changes kind every two or three.
    runs = [(len(run), len(_WORD_OR_NUMBER.findall(run))) for run in _SEPARATORS.split(value)]
    return any(length >= 8 and pieces >= 4 and length < 4 * pieces for length, pieces in runs)


def _signs_of_a_real_login(url: bytes) -> int:
    """There are two: a password that looks random, and a host that no guide would name."""
    login, _, host = url.decode("latin-1").rpartition("@")
    password = unquote(login.split(":", 2)[2])
    if len(password) < SHORTEST or _STANDS_FOR_A_PASSWORD.search(password) or not _is_real(password.encode()):
        return 0
    if (password.startswith("$") or "/" in password) and not looks_random(password):  # a variable, or a path
        return 0
    return looks_random(password) + (not _HOST_OF_A_GUIDE.search(host))


def _is_cut_short(key: bytes) -> bool:
    return key.endswith((b"...", "…".encode()))


def _is_real(value: bytes) -> bool:
    return not _PLACEHOLDER.search(value)


def _is_mixed(value: bytes) -> bool:
    """Unlike a page's slug or a CSS class that happens to start as a token does."""
    return _is_real(value) and value != value.lower()


def _token(
    kind: str,
    prefix: bytes,
    rest: bytes,
    *,
    shown: int = 4,
    blocks: bool = True,
    confirm: Callable[[bytes], bool] = _is_real,
) -> GuardRule:
    return GuardRule(kind, prefix + rest, prefix, blocks, confirm, shown)


BUILT_IN = (
    GuardRule(
        "private-key",
        _KEY,
        b"PRIVATE KEY",
        confirm=lambda key: _is_real(key[:120]) and not _is_cut_short(key),
    ),
    _token(
        "private-key",
        rb"PuTTY-User-Key-File-\d",
        rb": [\s\S]{1,2000}?Private-Lines: \d+\s+[\w+/]{40}",
        shown=0,
    ),
    _token("private-key", rb"AGE-SECRET-KEY-1", rb"[A-Z0-9]{58}", shown=0),
    _token(
        "aws-access-key",
        rb"A[KS]IA",
        # Not inside base64, where any four letters turn up.
        rb"(?:(?<![A-Za-z0-9+].{4})|(?<=\\n.{4})|(?<=%3D.{4}))[A-Z0-9]{16}(?![A-Za-z0-9+])",
        confirm=lambda key: _is_real(key) and b"AAAAA" not in key and not re.fullmatch(rb"ASIA[A-Z]+", key),
    ),
    _token("github-token", rb"gh[pousr]_", rb"[A-Za-z0-9]{36,255}"),
    _token("github-token", rb"github_pat_", rb"[A-Za-z0-9]{22}_?\w{40,255}", shown=11),
    _token("gitlab-token", rb"glpat-", rb"[\w-]{20,255}", shown=6, confirm=_is_mixed),
    _token("slack-token", rb"xox[abeprs]-", rb"\d{8,14}-[A-Za-z0-9-]{16,255}", shown=5),
    _token(
        "slack-webhook",
        rb"hooks\.slack\.com",
        rb"\\?/services\\?/T\w{6,14}\\?/B\w{6,14}\\?/\w{20,40}",
        shown=15,
    ),
    _token(
        "discord-webhook",
        rb"discord(?:app)?\.com\\?/api",
        rb"\\?/webhooks\\?/\d{17,20}\\?/[\w-]{60,80}",
        shown=7,
    ),
    _token("stripe-key", rb"[sr]k_live_", rb"[A-Za-z0-9]{24,255}", shown=8),
    _token("anthropic-key", rb"sk-ant-", rb"[a-z]{3,5}\d\d-[\w-]{40,255}", shown=7),
    _token("openai-key", rb"sk-(?:proj|svcacct|admin)-", rb"[\w-]{40,255}", shown=3, confirm=_is_mixed),
    GuardRule(
        "openai-key",
        rb"sk-[A-Za-z0-9]{20}T3BlbkFJ[A-Za-z0-9]{20}",
        b"T3BlbkFJ",
        confirm=_is_real,
        shown_prefix=3,
    ),
    _token("npm-token", rb"npm_", rb"[A-Za-z0-9]{36}(?![A-Za-z0-9])"),
    _token("pypi-token", rb"pypi-AgEIcHlwaS5vcmc", rb"[\w-]{50,255}", shown=5),
    _token("sendgrid-key", rb"SG\.", rb"[\w-]{22}\.[\w-]{43}(?![\w-])", shown=3),
    _token("google-oauth-secret", rb"GOCSPX-", rb"[\w-]{28}", shown=7),
    _token(
        "huggingface-token", rb"hf_", rb"(?<![\w-]...)[A-Za-z0-9]{34}(?![\w-])", shown=3, confirm=_is_mixed
    ),
    _token("digitalocean-token", rb"do[opr]_v1_", rb"[0-9a-f]{64}", shown=7),
    _token("vercel-token", rb"vc[piark]_", rb"(?<![\w-]....)[A-Za-z0-9]{56}(?![\w-])"),
    _token("telegram-token", rb"\d:AA", rb"(?<=\d{8}:AA)[\w-]{33}(?![\w-])", shown=0),
    GuardRule(
        "url-password", _URL_WITH_PASSWORD, _URL_HINT, confirm=lambda url: _signs_of_a_real_login(url) == 2
    ),
    # Doubtful: often an example, or public by design.
    GuardRule("partial-private-key", _KEY, b"PRIVATE KEY", blocks=False, confirm=_is_cut_short),
    _token("google-api-key", rb"AIza", rb"(?<![\w+/-]....)[\w-]{35}(?![\w+/-])", blocks=False),
    _token("stripe-test-key", rb"[sr]k_test_", rb"[A-Za-z0-9]{24,255}", shown=8, blocks=False),
    _token("json-web-token", rb"\.eyJ", rb"[\w-]{10,4000}\.[\w-]{20}", shown=0, blocks=False),
    GuardRule(
        "url-password",
        _URL_WITH_PASSWORD,
        _URL_HINT,
        blocks=False,
        confirm=lambda url: _signs_of_a_real_login(url) == 1,
    ),
    _token(
        "url-password",
        rb"[?&; ][Pp]assword=",  # in a query, or in the connection string of a database
        rb"""(?=[\w%.~!+-]{0,127}\d)[\w%.~!+-]{8,128}(?=[\s&;"'<]|\Z)""",
        shown=0,
        blocks=False,
        confirm=lambda found: _is_real(found) and looks_random(unquote(found.partition(b"=")[2])),
    ),
    _token(
        SOURCE_MAP,
        rb"sourceMappingURL=data:",
        rb"[\w/;=-]{1,60};base64,eyJ[\w+/]{40}",
        shown=22,
        blocks=False,
    ),
)


# The rules that come from release.toml: the preview host, and the operator's own patterns.

PREVIEW_LINK = "preview-link"
_FIXED_ESCAPE = re.compile(r"\\[\WbBs]")
_WILDCARD = re.compile(r"[.\[\\]")


def preview_rules(config: Config) -> list[GuardRule]:
    return [
        GuardRule(
            PREVIEW_LINK, link.regex.encode(), link.hint.encode(), blocks=link.is_certain, is_secret=False
        )
        for link in config.deploy.preview_links(config.site.live_url)
    ]


def operator_rule(pattern: GuardPattern) -> GuardRule:
    regex = (
        f"(?m){pattern.regex}" if pattern.regex else "(?i)" + "".join(map(_any_spelling, pattern.text or ""))
    )
    return GuardRule(pattern.name, regex.encode(), blocks=pattern.block, is_secret=_is_secret(pattern))


def _is_secret(pattern: GuardPattern) -> bool:
    """Fixed text stands in release.toml already. A pattern with wildcards may be the shape of a token."""
    if pattern.secret is not None:
        return pattern.secret
    return bool(pattern.regex and _WILDCARD.search(_FIXED_ESCAPE.sub("", pattern.regex)))


def _any_spelling(char: str) -> str:
    if char == "/":
        return SLASH
    # Rules match bytes, where (?i) knows ASCII only.
    cases = sorted({char, char.lower(), char.upper()})
    return re.escape(char) if char.isascii() else f"(?:{'|'.join(map(re.escape, cases))})"
