"""What a JavaScript module imports by a literal address.

Only as much of the language is read as it takes to tell code from comments, strings and regular
expressions. If that fails, the module counts as importing nothing, so a mistake here raises no alarm.
"""

import re

from runner.checks.site.facts import Collector, Role

_MAY_IMPORT = re.compile(r"""(?:import|from)[\s(]*+(?:["'`](?:\.{0,2}/|https?:)|/\*)""")
_GAP = r"(?>(?:\s|/\*[^*]*+\*/)*)"
_ADDRESS = r"""(?P<quote>["'`])(?P<address>(?:\.{0,2}/|https?://)[^"'`\\\n$]*+)(?P=quote)"""
_TOKEN = re.compile(
    rf"""
      (?<![\w$.])(?:from|import(?P<call>{_GAP}\()?){_GAP}{_ADDRESS}(?(call)(?={_GAP}[,)]))
    | //[^\n]*+ | /\*.*?(?:\*/|\Z)
    | "(?>(?:[^"\\\n]++|\\\r?.)*)" | '(?>(?:[^'\\\n]++|\\\r?.)*)'
    | (?P<mark>[`{{}}/"'])
    """,
    re.VERBOSE | re.DOTALL,
)
_TEMPLATE_TEXT = re.compile(r"(?>(?:[^`\\$]++|\\.|\$(?!\{))*)(`|\$\{)", re.DOTALL)
_REGULAR_EXPRESSION = re.compile(r"(?>(?:[^/\\\[\n]++|\\.|\[(?>(?:[^\]\\\n]++|\\.)*)\])+)/")
_BEFORE_A_VALUE = re.compile(
    r"(?:^|[(,=:\[!&|?{};*%<>~^]|(?<!\+)\+|(?<!-)-|(?<![\w$.])(?:return|typeof|case|in|of|else|void|yield))\s*\Z"
)
# Vite lists here the stylesheets of lazy routes, and fails a route whose stylesheet is missing.
_VITE_DEPENDENCIES = re.compile(
    r"const __vite__mapDeps=\(i,m=__vite__mapDeps,d=\(m\.f\|\|\(m\.f=\[([^\]]*)\]"
)


def collect_imports(code: str, found: Collector) -> None:
    if _MAY_IMPORT.search(code):
        for address in _imports(code):
            found.add(Role.MODULE, address)
    if listed := _VITE_DEPENDENCIES.match(code):
        for name in re.findall(r'"([^"]+\.css)"', listed[1]):
            # A name is relative to the module, or else to the top of the build.
            top, is_inside, _ = found.folder.rpartition(f"/{name.partition('/')[0]}/")
            if name.startswith(".") or is_inside:
                found.add(Role.STYLESHEET, name if name.startswith(".") else f"{top}/{name}")


def _imports(code: str) -> list[str]:
    addresses: list[str] = []
    braces: list[bool] = []  # for each that is open, whether it is the `${` of a template
    at = 0
    while token := _TOKEN.search(code, at):
        at, mark = token.end(), token["mark"]
        if token["address"]:
            addresses.append(token["address"])
        elif mark == "{":
            braces.append(False)
        elif mark == "`" or (mark == "}" and braces and braces.pop()):
            if not (text := _TEMPLATE_TEXT.match(code, at)):
                return []
            at = text.end()
            braces += [True] * (text[1] == "${")
        elif mark == "/" and _BEFORE_A_VALUE.search(code[max(0, at - 80) : at - 1]):
            if not (expression := _REGULAR_EXPRESSION.match(code, at)):
                return []
            at = expression.end()
        elif mark in ('"', "'"):
            return []
    return addresses
