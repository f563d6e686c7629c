"""The rules that come from release.toml: the preview host, and the operator's own patterns."""

import re

from runner.checks.guard.rules import Rule
from runner.release.link_patterns import SLASH
from runner.release.settings import Config
from runner.release.settings.guard import GuardPattern

PREVIEW_LINK = "preview-link"
_FIXED_ESCAPE = re.compile(r"\\[\WbBs]")
_WILDCARD = re.compile(r"[.\[\\]")


def preview_rules(config: Config) -> list[Rule]:
    return [
        Rule(PREVIEW_LINK, link.regex.encode(), link.hint.encode(), blocks=link.is_certain, is_secret=False)
        for link in config.deploy.preview_links(config.site.live_url)
    ]


def operator_rule(pattern: GuardPattern) -> Rule:
    regex = (
        f"(?m){pattern.regex}" if pattern.regex else "(?i)" + "".join(map(_any_spelling, pattern.text or ""))
    )
    return Rule(pattern.name, regex.encode(), blocks=pattern.block, is_secret=_is_secret(pattern))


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
