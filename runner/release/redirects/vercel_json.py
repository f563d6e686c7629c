"""The routing of vercel.json. Vercel tries its own redirects, yours, the files, and then the rewrites."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from runner.release.notes import brief
from runner.release.redirects.addresses import BadRule, CannotHonour, Unused, trimmed
from runner.release.redirects.headers_file import usable_headers
from runner.release.redirects.netlify import NEVER_MATCHED
from runner.release.redirects.rules import RuleCollector, status_of
from runner.release.redirects.vercel_patterns import vercel_pattern
from runner.release.release import Mapping
from runner.release.routing.router import SPLAT, encode_path
from runner.release.routing.rules import HeaderRule, Rule
from runner.release.settings import KeyPath
from runner.release.settings.key_lines import MAX_NESTING, json_places

_KEYS = {
    "redirects": {"source", "destination", "permanent", "statusCode"},
    "rewrites": {"source", "destination", "statusCode"},
    "headers": {"source", "headers"},
}
_SWITCHES = ("cleanUrls", "trailingSlash")
_NOT_READ = ("routes", "bulkRedirectsPath")
_PLAIN_SOURCE = re.compile(
    r"(?P<literal>(?:https?://[^/]*)?(?>(?:\\[^?]|[^\\:(){}*+?])*))"
    r"(?P<splat>(?::(?P<name>\w+))?\(\.\*\))?",
    re.ASCII,
)
_IN_DESTINATION = re.compile(r"\$(\d+)|:([A-Za-z_]\w*)(?:\([^()]*\))?[*+]?", re.ASCII)
_EXAMPLE = 'write {"redirects": [{"source": "/old", "destination": "/new"}]}'
_NOT_WELL_KNOWN = r"(?!\.well-known(?:/|$))"


def parse(text: str, rules: RuleCollector) -> None:
    try:
        document = json.loads(text)
        lines = _lines(text, rules)
    except RecursionError:
        raise rules.error(1, f"nested over the limit of {MAX_NESTING} levels", "flatten it") from None
    except ValueError as error:
        cause = f"not valid JSON: {getattr(error, 'msg', 'a number is too long')}"
        line = getattr(error, "lineno", 1)
        raise rules.error(line, cause, "JSON has no comments and no final commas") from None

    if not isinstance(document, dict) or document.keys().isdisjoint([*_KEYS, *_SWITCHES, *_NOT_READ]):
        raise rules.error(1, 'there is no list named "redirects"', _EXAMPLE)
    _refuse_others(document, lines, rules)
    _add_switches(document, lines, rules)
    for line, rule in _listed(document, "headers", lines, rules):
        with rules.reading(line, _typed(rule, "source")):
            _add_headers(line, _checked(rule, "headers"), rules)
    for line, rule in _listed(document, "redirects", lines, rules):
        with rules.reading(line, _typed(rule, "source"), _typed(rule, "destination")):
            _add_redirect(_checked(rule, "redirects"), rules)
    for line, rule in _listed(document, "rewrites", lines, rules):
        with rules.reading(line, _typed(rule, "source"), _typed(rule, "destination")):
            status = status_of(str(_checked(rule, "rewrites").get("statusCode", 200)), pages=True)
            _add_rule(_text(rule, "source"), _text(rule, "destination"), status, rules, force=False)


def _lines(text: str, rules: RuleCollector) -> dict[KeyPath, int]:
    """The lines of the top-level keys and their items. Refuses a repeated key, which would drop a rule."""
    lines: dict[KeyPath, int] = {}
    repeated: KeyPath = ()
    for key, line in json_places(text):
        if key in lines and not (repeated and key[: len(repeated)] == repeated):
            repeated = key
            rules.refuse(line, f"the key {brief(str(key[-1]))} is also on line {lines[key]}", "keep one")
        if len(key) <= 2 or (len(key) == 3 and key[0] in _KEYS):
            lines[key] = line
    return lines


def _listed(
    document: dict[str, Any], name: str, lines: dict[KeyPath, int], rules: RuleCollector
) -> Iterator[tuple[int, Any]]:
    items = document.get(name) or []
    if not isinstance(items, list):
        raise rules.error(lines[name,], f'there is no list named "{name}"', _EXAMPLE)
    return ((lines[name, index], item) for index, item in enumerate(items))


def _refuse_others(document: dict[str, Any], lines: dict[KeyPath, int], rules: RuleCollector) -> None:
    for line, route in _listed(document, "routes", lines, rules):
        with rules.reading(line, _typed(route, "src") or "routes"):
            raise CannotHonour("routes cannot be honoured", "write it under redirects, rewrites or headers")
    if document.get("bulkRedirectsPath"):
        with rules.reading(lines["bulkRedirectsPath",], "bulkRedirectsPath"):
            raise CannotHonour(
                "bulkRedirectsPath is not followed", "list its CSV file in mappings.file instead"
            )


def _add_switches(document: dict[str, Any], lines: dict[KeyPath, int], rules: RuleCollector) -> None:
    """`cleanUrls` and `trailingSlash` are redirects, to the one spelling of each page."""
    for name in _SWITCHES:
        if not isinstance(document.get(name), bool | None):
            raise rules.error(lines[name,], f"{name} must be true or false", "write it without quotes")
    clean, slash = map(document.get, _SWITCHES)
    rules.serving = rules.serving._replace(
        either_slash=True, clean_urls=rules.serving.clean_urls or bool(clean)
    )
    root = rules.serving.base + "/"
    bare, slashed = encode_path(root) + "{1}", encode_path(root) + "{1}/"
    redirects = []
    if clean:
        redirects += [
            ("cleanUrls", r"index(?:\.html)?/?", encode_path(root)),
            ("cleanUrls", r"(.+)/index(?:\.html)?/?", slashed if slash else bare),
            ("cleanUrls", r"(.*)\.html/?", slashed if slash else bare),
        ]
    if slash:
        redirects += [
            ("trailingSlash", _NOT_WELL_KNOWN + r"((?:[^/]+/)*[^/.]+)", slashed),
            ("trailingSlash", _NOT_WELL_KNOWN + r"((?:[^/]+/)*[^/]+\.\w+)/", bare),
        ]
    elif slash is not None:
        redirects.append(("trailingSlash", r"(.*)/", bare))
    for name, expression, target in redirects:
        with rules.reading(lines[name,], name):
            rules.add(Rule(name, (root, expression), target, 308))


def _typed(rule: object, key: str) -> str:
    value = rule.get(key) if isinstance(rule, dict) else None
    return value if isinstance(value, str) else ""


def _checked(rule: object, kind: str) -> dict[str, Any]:
    if not isinstance(rule, dict):
        raise BadRule("this rule is not an object", 'write {"source": "/old", "destination": "/new"}')
    if rule.get("has") or rule.get("missing"):
        raise CannotHonour(
            "a condition (has or missing) cannot be honoured",
            "remove the condition to apply the rule to every request",
        )
    if unknown := sorted(rule.keys() - _KEYS[kind] - {"has", "missing"}):
        raise BadRule(f"unknown key {brief(unknown[0])}", f"use only {', '.join(sorted(_KEYS[kind]))}")
    return rule


def _add_headers(line: int, rule: dict[str, Any], rules: RuleCollector) -> None:
    host, path = rules.addresses.host_and_path(_text(rule, "source"))
    built, pairs = vercel_pattern(path), rule.get("headers")
    if not isinstance(pairs, list) or not all(isinstance(pair, dict) for pair in pairs):
        raise BadRule(
            "headers is not a list of objects", 'write "headers": [{"key": "Name", "value": "text"}]'
        )
    pattern, typed = built.pattern(), [(line, _text(pair, "key"), _text(pair, "value")) for pair in pairs]
    usable = usable_headers(rules, rule["source"], typed, built.groups)
    if last_wins := {name.lower(): (name, value) for name, value in usable}:
        rules.add_headers(line, rule["source"], HeaderRule(path, pattern, tuple(last_wins.values()), host))


def _add_redirect(rule: dict[str, Any], rules: RuleCollector) -> None:
    source, destination, status = _text(rule, "source"), _text(rule, "destination"), _status(rule)
    # /a/:path* is not plain: it does not match a final /, and a mapping's splat does.
    if found := _PLAIN_SOURCE.fullmatch(source):
        with suppress(BadRule):
            rules.add(_plain_row(found, destination, status, rules))
            return
    _add_rule(source, destination, status, rules, force=True)


def _plain_row(found: re.Match[str], target: str, status: int, rules: RuleCollector) -> Mapping:
    source = re.sub(r"\\(.)", lambda escaped: quote(escaped[1], errors="replace"), found["literal"])
    if found["splat"]:
        source, target = source + "*", _with_splat(target, found["name"])
    return Mapping(rules.addresses.source(source), rules.addresses.target(target, source), status)


def _add_rule(source: str, destination: str, status: int, rules: RuleCollector, *, force: bool) -> None:
    host, path = rules.addresses.host_and_path(source)
    built = vercel_pattern(path)
    if re.search("#|//", "\0".join(built.pattern()[::2])):
        raise Unused(NEVER_MATCHED)
    groups = {**{str(number): number for number in range(1, built.group_count + 1)}, **built.groups}
    if any(number not in groups for number in re.findall(r"\$(\d+)", destination)):
        raise BadRule("the destination names a group that the source does not have", "use $1")
    target = rules.addresses.template(destination, _IN_DESTINATION, groups, status)
    rules.add(Rule(path, built.pattern(), target, status, force, host=host))


def _text(rule: dict[str, Any], key: str) -> str:
    value = rule.get(key)
    if not isinstance(value, str):
        raise BadRule(f"{key} is missing, or is not text", f'write "{key}": "/path"')
    return trimmed(value)


def _status(rule: dict[str, Any]) -> int:
    permanent = rule.get("permanent", True)
    if not isinstance(permanent, bool):
        raise BadRule("permanent must be true or false", "write it without quotes")
    if "statusCode" not in rule:
        return 308 if permanent else 307
    status = status_of(str(rule["statusCode"]))
    if "permanent" in rule and permanent != (status in (301, 308)):
        raise BadRule("permanent and statusCode disagree", "keep one")
    return status


def _with_splat(destination: str, name: str | None) -> str:
    named = rf"|:{name}\b(?:[*+]|\(\.\*\))?" if name else ""
    target = re.sub(rf"\$1(?!\d){named}", SPLAT, destination)
    if re.search(r"\$\d", target):
        raise BadRule("the destination names a group that the source does not have", "use $1")
    return target
