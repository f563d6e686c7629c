"""The rows of an nginx `map` of redirects, `/old /new;`, with or without the block round them."""

import re

from runner.release.redirects.addresses import MAX_SOURCE_BYTES, BadRule, CannotHonour, decoded, trimmed
from runner.release.redirects.patterns import PatternBuilder, checked
from runner.release.redirects.rules import RuleCollector
from runner.release.routing.rules import Rule

STATUS = 301

_WORD = r""""(?>(?:[^"\\]++|\\.)*)"|'(?>(?:[^'\\]++|\\.)*)'|[^\s;"'#][^\s;]*+"""
_ROW = re.compile(rf"({_WORD})\s++({_WORD})\s*+;\s*+")
_OPENING = re.compile(r"map\s++\S++\s++\$\w++\s*+\{\s*+")
_NO_ROW = re.compile(r"(?:\}|volatile;|map_hash_\w++\s++\w++;)?\s*+(?:#.*)?")
_START = re.compile(r"""map\s.*\{|default\s.*;|["']?(?:/|~|https?://)""")
_VARIABLE = re.compile(r"\$(\d|[A-Za-z_]\w*)|\$\{(\w+)\}")
_NAMED_GROUP = re.compile(r"\\.|\[(?>(?:\\.|[^]\\]++)*)\]|\((?:\?P?<(\w+)>|(?!\?))")
_PLAIN_START = re.compile(r"(?>(?:(?:[\w/-]|\\[./-])(?![*+?{]))*)", re.ASCII)


def is_map(lines: list[str]) -> bool:
    """Its first row decides. A CSV row such as `/a, /b;` or `/a; /b;` has its separator in the first word."""
    first = next((line for line in map(trimmed, lines) if _START.match(line)), "")
    row = _ROW.match(first)
    return bool(
        _OPENING.match(first)
        or (
            row
            and not row[1].endswith((",", "|"))
            and (_NO_ROW.fullmatch(first, row.end()) or _ROW.match(first, row.end()))
        )
    )


def parse(lines: list[str], rules: RuleCollector) -> None:
    rows = []
    for number, line in enumerate(map(trimmed, lines), 1):
        at = opening.end() if (opening := _OPENING.match(line)) else 0
        while row := _ROW.match(line, at):
            rows.append((number, _unquoted(row[1]), _unquoted(row[2])))
            at = row.end()
        if not _NO_ROW.fullmatch(line, at):
            rules.refuse(
                number, "this is not a row of an nginx map", "write it as /old /new; with the semicolon"
            )
    # nginx tries the regular expressions last, in their order.
    for number, source, target in sorted(rows, key=lambda row: row[1].startswith("~")):
        if target not in ("", "0") and not source.startswith("map_hash_"):
            with rules.reading(number, source, target):
                _add(source, target, rules)


def _unquoted(word: str) -> str:
    return re.sub(r"""\\(["'\\])""", r"\1", word[1:-1] if word[0] in "\"'" else word)


def _add(source: str, target: str, rules: RuleCollector) -> None:
    if source in ("default", "include"):
        raise CannotHonour(f"{source} cannot be honoured", "list each file in mappings.file, with rows only")
    built = _expression(source) if source.startswith("~") else PatternBuilder()
    for variable in _VARIABLE.finditer(target):
        if (variable[1] or variable[2]) not in built.groups:
            raise CannotHonour(f"the variable {variable[0]} cannot be honoured", "write the target out")
    path, _, query = source.partition("?")
    if source.startswith("~"):
        rules.add(
            Rule(
                source,
                built.pattern(),
                rules.addresses.template(target, _VARIABLE, built.groups, STATUS),
                STATUS,
            )
        )
    elif query:
        pairs = [pair.partition("=") for pair in query.split("&")]
        if not all(name and equals and (name + value).isascii() for name, equals, value in pairs):
            raise CannotHonour("only a query of NAME=VALUE pairs can be honoured", "remove the query")
        host, path = rules.addresses.host_and_path(path)
        template = rules.addresses.template(target, _VARIABLE, {}, STATUS)
        conditions = tuple((name, value) for name, _, value in pairs)
        rules.add(Rule(path, (decoded(path),), template, STATUS, query=conditions, host=host), ordered=False)
    elif "*" in source:
        raise BadRule(
            "nginx takes this * literally", "write a regular expression, such as ~^/old/(.*)$ /new/$1;"
        )
    else:
        rules.add_row(source, target, STATUS)


def _expression(source: str) -> PatternBuilder:
    if len(source) > MAX_SOURCE_BYTES:
        raise BadRule(f"the source is over the limit of {MAX_SOURCE_BYTES:,} bytes", "shorten it")
    if source.startswith("~*"):
        raise CannotHonour("a pattern that ignores letter case cannot be honoured", "write ~ in place of ~*")
    if "\\?" in source:
        raise CannotHonour("a pattern for the query cannot be honoured", "list its addresses one by one")
    built, names = PatternBuilder(), list[str]()

    def numbered(found: re.Match[str]) -> str:
        if found[0][0] != "(":
            return found[0]
        names.append(found[1] or "")
        return "("

    expression = _NAMED_GROUP.sub(numbered, source[1:])
    is_anchored = expression.startswith("^")
    expression = checked(expression.removeprefix("^"))
    if _has_alternatives(expression):
        raise CannotHonour("a | outside brackets cannot be honoured", "write a row for each side")
    start = _PLAIN_START.match(expression if is_anchored else "")
    assert start is not None
    built.text(start[0].replace("\\", ""))
    rest = expression[start.end() :]
    rest = rest[:-1] if re.search(r"(?<!\\)\$\Z", rest) else rest + ".*"
    if rest := rest if is_anchored else ".*?" + rest:
        built.expression(rest)
    for number, name in enumerate(names, 1):
        built.name_next_group(name)
        built.groups[str(number)] = number
    return built


def _has_alternatives(expression: str) -> bool:
    depth = 0
    for token in re.findall(r"\\.|\[(?>(?:\\.|[^]\\]++)*)\]|[()|]", expression):
        depth += {"(": 1, ")": -1}.get(token, 0)
        if token == "|" and not depth:
            return True
    return False
