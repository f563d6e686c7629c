"""A rule's pattern and conditions as one PCRE expression.

nginx can decode a path but cannot encode one. So a redirect that copies part of the path into its target
is matched against the path as it was sent. Every other rule is matched against the decoded and normalised
path, where no other spelling of a URL gets past it.

Groups are named, because nginx escapes a numbered one whenever the request held an escape.
"""

import re
from itertools import count
from typing import NamedTuple

from runner.release.routing.rules import GROUP, HeaderRule, Pattern, Rule, group_count, spellings

# The subjects of rules with conditions. Neither a host nor a query holds a space.
SUBJECTS = ['set $rr_whole_path "$host $args $rr_path";', 'set $rr_whole_sent "$host $args $rr_sent";']
_NORMALISED_AWAY = re.compile(r"//|/\.\.?(/|\Z)")
_GROUP_OR_OTHER = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|(\((?!\?))", re.DOTALL)


class Test(NamedTuple):
    subject: str
    expression: str


def is_normal(pattern: Pattern) -> bool:
    """False if only the path as it was sent can match, since nginx would normalise its text away."""
    return not _NORMALISED_AWAY.search("x".join(pattern[::2]) + "x" * (len(pattern) % 2 == 0))


def target_parts(rule: Rule) -> list[str]:
    """Text and the numbers of groups alternate, text first."""
    has_groups = len(rule.pattern) > 1 or rule.query
    return GROUP.split(rule.target) if has_groups else [rule.target]


def test_of(rule: Rule | HeaderRule) -> Test:
    """A match sets $rr_1, $rr_2 and so on to the rule's groups."""
    numbers = count(1)

    def named(found: re.Match[str]) -> str:
        return f"(?<rr_{next(numbers)}>" if found[1] else found[0]

    as_sent = _needs_path_as_sent(rule)
    text = spellings if as_sent else re.escape
    parts = (_GROUP_OR_OTHER.sub(named, part) if n % 2 else text(part) for n, part in enumerate(rule.pattern))
    path, form = f"(?=/)(?s){''.join(parts)}\\z", "sent" if as_sent else "path"
    query = rule.query if isinstance(rule, Rule) else ()
    if not (rule.host or query):
        return Test(f"$rr_{form}", f"^{path}")
    conditions = (
        last_parameter(name, f"(?<rr_{next(numbers)}>[^& ]*+)" if value is None else re.escape(value))
        for name, value in query
    )
    host = re.escape(rule.host) or "[^ ]*+"
    return Test(f"$rr_whole_{form}", f"^{host} {''.join(conditions)}[^ ]*+ {path}")


def last_parameter(name: str, value: str) -> str:
    """Looks ahead from the start of a query: the last parameter of that name must match `value`."""
    return f"(?=(?:[^ ]*&)?{re.escape(name)}={value}(?![^& ])(?![^ ]*&{re.escape(name)}=))"


def _needs_path_as_sent(rule: Rule | HeaderRule) -> bool:
    if not is_normal(rule.pattern) or any("%" in expression for expression in rule.pattern[1::2]):
        return True
    if isinstance(rule, HeaderRule) or not rule.is_redirect:
        return False
    return any(int(number) <= group_count(rule.pattern) for number in target_parts(rule)[1::2])
