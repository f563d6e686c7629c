"""`_headers`, as Netlify and Cloudflare read it: a path, then a line for each of its headers."""

import re
from collections.abc import Iterable

from runner.release.notes import brief
from runner.release.redirects.addresses import BadRule, CannotHonour, MalformedLine, Unused, trimmed
from runner.release.redirects.netlify import NEVER_MATCHED
from runner.release.redirects.patterns import wildcard_pattern
from runner.release.redirects.redirects_file import matched_path
from runner.release.redirects.rules import RuleCollector
from runner.release.routing.rules import OPTIONAL_REST, OPTIONAL_SLASH, HeaderRule

MAX_VALUE_BYTES = 16_000

Header = tuple[int, str, str]  # line, name and value. "" takes the header back
Block = tuple[int, str, list[Header]]  # line, path and headers

_PATH = re.compile(r"/|https?://", re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,199}")
_SERVERS_OWN = {
    *("accept-ranges", "age", "connection", "content-length", "content-range", "date", "keep-alive"),
    *("location", "server", "trailer", "transfer-encoding", "upgrade"),
}


def parse(lines: list[str], rules: RuleCollector) -> None:
    rules.pass_over_unreadable_lines()
    blocks: list[Block] = []
    for number, line in enumerate(map(trimmed, lines), 1):
        name, _, value = map(str.strip, line.partition(":"))
        if not line or line.startswith("#"):
            continue
        if _PATH.match(line):
            blocks.append((number, line, []))
        elif blocks and (value or line.startswith("! ")):
            blocks[-1][2].append((number, name, value) if value else (number, name[1:].strip(), ""))
        else:
            # Netlify gives the headers below such a line to the path above it, and so do we.
            with rules.reading(number, name):
                raise MalformedLine(
                    "this line is not a path, nor a header with a value below a path",
                    "write a path that starts with /, and below it each header as Name: value",
                )
    is_netlify = rules.config.old_host == "netlify"
    if not is_netlify:
        blocks = _merged_and_sorted(blocks)
    for number, path, headers in blocks:
        add_headers(rules, number, path, headers, is_netlify=is_netlify)


def _merged_and_sorted(blocks: list[Block]) -> list[Block]:
    """Cloudflare's Workers apply one block for each path, in the order of the paths."""
    merged: dict[str, Block] = {}
    for line, path, headers in blocks:
        merged.setdefault(path, (line, path, []))[2].extend(headers)
    return [merged[path] for path in sorted(merged)]


def add_headers(
    rules: RuleCollector, line: int, source: str, headers: Iterable[Header], *, is_netlify: bool = True
) -> None:
    with rules.reading(line, source):
        host, path = rules.addresses.host_and_path(source)
        if not is_netlify:
            path = matched_path(path)
        elif "?" in path or "#" in path:
            raise Unused(NEVER_MATCHED)
        if is_netlify and path != "/":
            built = wildcard_pattern(path[:-2] if path.endswith("/*") else path.removesuffix("/"))
            built.expression(OPTIONAL_REST if path.endswith("/*") else OPTIONAL_SLASH)
        else:
            built = wildcard_pattern(path)
        pattern, names = built.pattern(), () if is_netlify else built.groups
        usable = usable_headers(rules, source, headers, names)
        # Cloudflare takes back first, so that a rule can replace what an earlier one gave.
        for group in ([one for one in usable if not one[1]], [one for one in usable if one[1]]):
            if group:
                rule = HeaderRule(path, pattern, _joined(group), host, adds=not is_netlify)
                rules.add_headers(line, source, rule)


def usable_headers(
    rules: RuleCollector, source: str, headers: Iterable[Header], placeholders: Iterable[str]
) -> list[tuple[str, str]]:
    """Those that are sound. Each of the others is reported, or set aside, on its own."""
    usable = []
    for line, name, value in headers:
        with rules.reading(line, source, name):
            if not rules.sets_aside_header():
                _check(name, value, placeholders)
                usable.append((name, value))
    return usable


def _check(name: str, value: str, placeholders: Iterable[str]) -> None:
    """No message quotes a value, which may be a secret."""
    if not _NAME.fullmatch(name):
        raise BadRule(f"{brief(name)} is not a header's name", "use letters, digits and hyphens")
    if name.lower() == "basic-auth":
        raise CannotHonour(
            "Basic-Auth asks Netlify for a password prompt, which cannot be honoured",
            "protect these paths in the server's own configuration, then remove this line",
        )
    if name.lower() in _SERVERS_OWN:
        raise Unused(f"only the server may set {name.title()}")
    if not re.sub("[\t\N{NO-BREAK SPACE}]", " ", value).isprintable():
        raise BadRule(f"the value of {name} holds a line break or another control character", "remove it")
    if len(value.encode()) > MAX_VALUE_BYTES:
        raise BadRule(f"the value of {name} is over the limit of {MAX_VALUE_BYTES:,} bytes", "shorten it")
    if any(re.search(rf":{re.escape(one)}(?!\w)", value) for one in placeholders if not one.isdigit()):
        raise CannotHonour(f"a placeholder in the value of {name} cannot be honoured", "write the value out")


def _joined(headers: list[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    values: dict[str, tuple[str, list[str]]] = {}
    for name, value in headers:
        values.setdefault(name.lower(), (name, []))[1].append(value)
    return tuple((name, ", ".join(filter(None, parts))) for name, parts in values.values())
