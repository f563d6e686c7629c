"""What a rule of Netlify means, whether `_redirects` or netlify.toml holds it."""

import re
from collections.abc import Mapping as Table
from urllib.parse import quote, unquote

from runner.release.notes import brief
from runner.release.redirects.addresses import BadRule, CannotHonour, Unused, decoded
from runner.release.redirects.patterns import PatternBuilder
from runner.release.redirects.rules import RuleCollector, status_of
from runner.release.release import Mapping
from runner.release.routing.router import SPLAT, target_for, twin_of
from runner.release.routing.rule_index import path_groups
from runner.release.routing.rules import OPTIONAL_REST, OPTIONAL_SLASH, REDIRECT_STATUSES, REST, SEGMENT, Rule

NEVER_MATCHED = "the old host never matched such a source"
_NO_NAME = re.compile("(?!)")


def add_rule(
    rules: RuleCollector, source: str, target: str, typed_status: str, query: Table[str, str]
) -> None:
    """`typed_status` may be empty, and ends in ! to force the rule. The caller has refused its conditions."""
    force, code = typed_status.endswith("!"), typed_status.removesuffix("!")
    status = status_of(code, pages=True) if code else 301
    host, path = rules.addresses.host_and_path(source, target)
    is_plain = status in REDIRECT_STATUSES and not host and not query
    if "?" in path or "#" in path or re.search(r"//|\*[^/]", path):
        raise Unused(NEVER_MATCHED)
    if not target and status == 200 and path.endswith("/*"):
        target = path[:-1] + SPLAT
    built = _netlify_pattern(path)
    spared = _spared(rules, built, target, force) if "*" in path and status in REDIRECT_STATUSES else ""
    if spared:
        built.except_below(spared)
    elif is_plain and (row := _row_for_either_slash(rules, path, target, status)):
        rules.add(row, force=force)
        return
    conditions = tuple((_as_sent(name), _value(value, built)) for name, value in query.items())
    rules.add(rule_of(rules, path, built, target, status)._replace(force=force, query=conditions, host=host))


def rule_of(rules: RuleCollector, path: str, built: PatternBuilder, target: str, status: int) -> Rule:
    # Longest first, so that :id does not take the start of :idea.
    names = "|".join(map(re.escape, sorted(built.groups, key=len, reverse=True)))
    template = rules.addresses.template(
        target, re.compile(f":({names})") if names else _NO_NAME, built.groups, status
    )
    return Rule(path, built.pattern(), template, status)


def refuse_conditions(rules: RuleCollector, source: str, names: list[str]) -> None:
    if names:
        rules.addresses.host_and_path(source)  # a rule for another domain is set aside, whatever else it has
        raise CannotHonour(
            f"the condition {brief(names[0])} cannot be honoured",
            "remove the condition to apply the rule to every visitor",
        )


def _spared(rules: RuleCollector, built: PatternBuilder, target: str, force: bool) -> str:
    """Netlify keeps /* to /en/:splat from looping: it does not match paths that start with /en."""
    start = unquote((rules.addresses.on_site(target) or "").partition("/" + SPLAT)[0])
    pattern = built.pattern()
    if not start.startswith("/") or all(path_groups(pattern, start + rest) is None for rest in ("", "/x")):
        return ""
    if (pattern[0] + "/").startswith(start):
        if force:
            raise Unused(NEVER_MATCHED)
        return ""  # such as /* to /, which is meant for the paths that have no file
    return start


def plain_row(rules: RuleCollector, path: str, target: str, status: int) -> Mapping | None:
    """None if a row of the mapping table cannot say it."""
    try:
        return Mapping(rules.addresses.source(path), rules.addresses.target(target, path), status)
    except BadRule:
        return None


def _row_for_either_slash(rules: RuleCollector, path: str, target: str, status: int) -> Mapping | None:
    if path.endswith("*") and not path.endswith("/*") and SPLAT in target:
        return None  # Netlify's /blog* leaves out a / that follows, and a mapping's does not
    if "/:" in path or not (row := plain_row(rules, path, target, status)):
        return None
    twin = twin_of(row.source)
    leads_to_twin = _decoded_path(rules, target_for(row, twin)) == twin
    return row._replace(either_slash=bool(twin) and not leads_to_twin)


def _decoded_path(rules: RuleCollector, target: str) -> str:
    return unquote(re.split("[?#]", rules.addresses.on_site(target) or "")[0])


def _netlify_pattern(path: str) -> PatternBuilder:
    """A placeholder is a whole segment, and a splat ends one. A final / makes no difference."""
    built = PatternBuilder()
    segments = path.removesuffix("/").split("/")[1:]
    for segment in segments:
        if segment == "*":
            built.group(OPTIONAL_REST, "splat")
        elif segment.startswith(":") and segment != ":":
            built.text("/")
            built.group(SEGMENT, segment[1:])
        elif segment.endswith("*"):
            built.text("/" + decoded(segment[:-1]))
            built.group(OPTIONAL_SLASH + REST, "splat")
        else:
            built.text("/" + decoded(segment))
    if not segments:
        built.text("/")
    elif segments[-1].startswith(":") or not segments[-1].endswith("*"):
        built.expression(OPTIONAL_SLASH)
    return built


def _value(typed: str, built: PatternBuilder) -> str | None:
    if typed.startswith(":") and typed != ":":
        built.name_next_group(typed[1:])
        return None
    return _as_sent(typed)


def _as_sent(typed: str) -> str:
    return quote(typed, safe="%/?[]!$()*+,:;@", errors="replace")
