"""A release's routing as `_redirects` and `_headers`, for the hosts that read those files. No I/O."""

from urllib.parse import quote

from runner.release.release import Mapping, Release
from runner.release.routing.rules import GROUP, OPTIONAL_REST, OPTIONAL_SLASH, REST, SEGMENT, HeaderRule, Rule
from runner.system.text import one_line

_SPLATS = {REST: "*", OPTIONAL_REST: "/*", OPTIONAL_SLASH + REST: "*"}


def redirects_file(release: Release, rows: list[Mapping]) -> str:
    """`rows` are the mappings, most specific first."""
    early = [_rule_line(rule) for rule in release.rules if rule.early]
    late = [_rule_line(rule) for rule in release.rules if not rule.early]
    plain = [
        f"{_text(row.source.removesuffix('*'))}{'*' * row.is_splat} {row.target} {row.status}" for row in rows
    ]
    return "".join(line + "\n" for line in [*early, *plain, *late])


def headers_file(release: Release) -> str:
    lines = []
    for rule in release.headers:
        if source := _source(rule, []):
            lines += [
                source,
                *(f"  {name}: {value}" if value else f"  ! {name}" for name, value in rule.headers),
            ]
        else:
            lines.append(_left_out(rule))
    return "".join(line + "\n" for line in lines)


def _rule_line(rule: Rule) -> str:
    names: list[str] = []
    source = _source(rule, names)
    # There is one name for all splats, and a splat must end its segment.
    if not source or names.count(":splat") > 1 or "*" in source.replace("*/", "").removesuffix("*"):
        return _left_out(rule)
    conditions = []
    for name, value in rule.query:
        names += [f":v{len(names) + 1}"] if value is None else []
        conditions.append(f"{name}={names[-1] if value is None else value}")
    target = GROUP.sub(lambda number: names[int(number[1]) - 1], rule.target)
    return " ".join([source, *conditions, target, f"{rule.status}{'!' * rule.force}"])


def _source(rule: Rule | HeaderRule, names: list[str]) -> str | None:
    """None if the file has no way to say it. Adds the name of each group to `names`."""
    source = f"https://{rule.host}" if rule.host else ""
    for at, part in enumerate(rule.pattern):
        after = "".join(rule.pattern[at + 1 :])
        if at % 2 == 0:
            source += _text(part)
        elif part in _SPLATS:
            names.append(":splat")
            source += _SPLATS[part]
        elif (
            part == SEGMENT and source.endswith("/") and after.startswith(("/", OPTIONAL_REST)) == bool(after)
        ):
            names.append(f":v{len(names) + 1}")
            source += names[-1]
        elif part != OPTIONAL_SLASH:
            return None
    return source


def _text(path: str) -> str:
    return quote(path, safe="/!$&'()+,;=@")  # `:` and `*` would start a pattern


def _left_out(rule: Rule | HeaderRule) -> str:
    return f"# This file has no way to say the rule for {one_line(rule.name)}. It is in release.json."
