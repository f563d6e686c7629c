"""What nginx cannot express."""

import json
import re
from collections.abc import Iterator

from runner.release.release import Release
from runner.release.routing.rules import HeaderRule, Rule
from runner.system.errors import BadInput, RunnerError
from runner.system.text import one_line, some
from runner.targets.nginx import matching
from runner.targets.nginx.headers import CONTENT_TYPE
from runner.targets.nginx.syntax import LONGEST_PARAMETER, quoted, to_bytes

# Every request tries each of them.
MOST_PATTERNS = 2000
_LONGEST_TYPE = 200
# nginx writes these itself, and `add_header` would repeat them, or remove them from every other path.
_OWN_HEADERS = re.compile(
    "connection|content-length|content-range|date|etag|keep-alive|last-modified|server|transfer-encoding",
    re.IGNORECASE,
)
_SENDABLE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f]*")


def check(release: Release) -> list[RunnerError]:
    tried: list[Rule | HeaderRule] = [rule for _, rule in matching.sort_rules(release).one_by_one]
    tried += release.headers
    if len(tried) > MOST_PATTERNS:
        return [
            BadInput(
                f"{len(tried):,} rules need a regular expression each, which nginx tries on every request,"
                f" and the limit is {MOST_PATTERNS:,}: {some([rule.name for rule in tried])}",
                "merge header rules and rules with placeholders, hosts or several conditions into fewer;"
                " redirects from one path, or from a folder with /*, have no limit",
            )
        ]
    return [
        BadInput(f"nginx cannot express the rule for {one_line(rule.name[:80])}: {cause}", remedy)
        for rule in tried
        for cause, remedy in _faults(rule)
    ]


def _faults(rule: Rule | HeaderRule) -> Iterator[tuple[str, str]]:
    if len(to_bytes(quoted(matching.test_of(rule).expression))) > LONGEST_PARAMETER:
        yield "it is too long for an nginx pattern", "shorten its source"
    for name, value in rule.headers if isinstance(rule, HeaderRule) else ():
        if _OWN_HEADERS.fullmatch(name):
            yield (
                f"nginx writes the header {name} itself",
                "remove that header from the rule; or add this to mappings.set_aside in release.toml:"
                f' {{ source = {json.dumps(rule.source)}, target = "{name}", reason = "..." }}',
            )
        elif not _SENDABLE.fullmatch(value):
            yield f"the value of {one_line(name)} holds a control character", "remove it"
        elif name.lower() == CONTENT_TYPE and len(value) > _LONGEST_TYPE:
            yield f"its Content-Type has more than {_LONGEST_TYPE} characters", "shorten it"
