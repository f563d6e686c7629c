"""The `[[redirects]]` and `[[headers]]` of netlify.toml."""

from pathlib import Path
from typing import Any

from runner.release.redirects import netlify
from runner.release.redirects.addresses import BadRule, CannotHonour, trimmed
from runner.release.redirects.headers_file import add_headers
from runner.release.redirects.rules import RuleCollector
from runner.release.settings import line_of
from runner.release.settings.toml_files import Lines, parse_rows
from runner.release.text_files import Limits, read_lines

LIMITS = Limits(megabytes=10, lines=500_000, line_length=100_000)
# Netlify still reads the older names.
_SOURCE, _TARGET, _QUERY = ("from", "origin"), ("to", "destination"), ("query", "params", "parameters")
_FOR_PROXIES = ("signed", "sign", "signing", "rate_limit")


def parse(file: Path, rules: RuleCollector) -> None:
    rules.pass_over_unreadable_lines()
    document, lines = parse_rows(rules.shown, read_lines(file, rules.shown, LIMITS))
    for index, rule in _tables(document, "redirects", lines, rules):
        source, target = _first(rule, _SOURCE, ""), _first(rule, _TARGET, "")
        with rules.reading(lines["redirects", index], str(source), str(target)):
            _add_redirect(rule, source, target, rules)
    for index, rule in _tables(document, "headers", lines, rules):
        source, values = rule.get("for"), rule.get("values", {})
        if not isinstance(source, str) or not isinstance(values, dict) or None in map(_text, values.values()):
            with rules.reading(lines["headers", index], str(source or "")):
                raise BadRule(
                    "a header rule needs a path and headers, all as text",
                    'write for = "/path", and under [headers.values] each as Name = "value"',
                )
            continue
        headers = [
            (line_of(("headers", index, "values", name), lines), name.strip(), _text(value) or "")
            for name, value in values.items()
        ]
        add_headers(rules, lines["headers", index], trimmed(source), headers)
    if document.get("edge_functions"):
        rules.notes.add("Settings beside the redirects that are not applied", "edge_functions")


def _tables(
    document: dict[str, Any], name: str, lines: Lines, rules: RuleCollector
) -> list[tuple[int, dict[str, Any]]]:
    tables = document.get(name, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise rules.error(lines[name,], f"{name} is not a list of tables", f"start each rule with [[{name}]]")
    return list(enumerate(tables))


def _first(rule: dict[str, Any], names: tuple[str, ...], otherwise: object) -> Any:
    return next((rule[name] for name in names if name in rule), otherwise)


def _add_redirect(rule: dict[str, Any], source: object, target: object, rules: RuleCollector) -> None:
    query, conditions, force = _first(rule, _QUERY, {}), rule.get("conditions", {}), rule.get("force", False)
    if not isinstance(source, str) or not isinstance(target, str):
        raise BadRule("from and to must be text", 'write from = "/old" and to = "/new"')
    if not isinstance(query, dict) or not isinstance(conditions, dict):
        raise BadRule("query and conditions must be tables", 'write query = { id = ":id" }')
    if str(force).lower() not in ("true", "false"):
        raise BadRule("force must be true or false", "write force = true")
    source, target = trimmed(source), trimmed(target)
    netlify.refuse_conditions(rules, source, list(conditions))
    status = str(rule.get("status", "")).removesuffix("!") + "!" * (str(force).lower() == "true")
    if name := next((name for name in _FOR_PROXIES if rule.get(name)), None):
        raise CannotHonour(f"{name} cannot be honoured", "remove it")
    netlify.add_rule(rules, source, target, status, {name: str(value) for name, value in query.items()})


def _text(value: object) -> str | None:
    """A list, or a text of several lines, is one header."""
    if isinstance(value, list) and all(isinstance(one, str) for one in value):
        value = ", ".join(one.strip() for one in value)
    return " ".join(filter(None, map(str.strip, value.split("\n")))) if isinstance(value, str) else None
