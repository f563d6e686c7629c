"""The literal addresses in a script.

Patterns find the strings that may be addresses. Then only as much of the language is read as it takes to tell
code from comments, strings and regular expressions. If that fails, the script counts as naming nothing, so a
mistake here raises no alarm.
"""

import hashlib
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache

from runner.checks.site.facts import CLASSIC, Collector, Role
from runner.release.routing.router import ASSET_EXTENSIONS, is_asset

_GAP = r"(?>(?:\s|/\*[^*]*+\*/){0,200})"
_QUOTE, _REST = "[\"'`]", r"""[^"'`\\\s$]{1,2000}+"""
_STRING = rf"(?P<quote>{_QUOTE})(?P<address>{_REST})(?P=quote)"
_RELATIVE_FILE = rf"(?=[\w/-]*+\.)[\w.][\w./-]{{0,200}}(?<![./])\.(?:{'|'.join(ASSET_EXTENSIONS)})"
_ARGUMENT = rf"{_GAP}\({_GAP}{_STRING}(?={_GAP}[,)])"


def _word(word: str) -> str:
    """No method, and no part of a name. With the letters first, the search is many times faster."""
    return rf"{word}(?<![\w$.]{word})"


# Where two forms find one string, the first counts. `re` compiles each when it is first needed.
_FORMS = [
    ("static", _word("from") + _GAP + _STRING),
    ("static", _word("import") + _GAP + _STRING),
    ("dynamic", _word("import") + _ARGUMENT),
    ("beside", rf"URL\({_GAP}{_STRING}{_GAP},{_GAP}import\.meta\.url"),
    ("beside", rf"import\.meta\.resolve{_ARGUMENT}"),
    ("precached", rf"""url["']?\s?:\s?{_STRING},\s*+["']?revision\b"""),
    ("precached", rf"""revision["']?\s?:\s?[\w"'-]{{1,80}}+,\s*+["']?url["']?\s?:\s?{_STRING}"""),
    ("worker", rf"Work(?:er|box|er\??\.register|let\.addModule){_ARGUMENT}"),
    ("fetched", _word("fetch") + _ARGUMENT),
    # Not a piece of a longer address, nor the dummy base in `new URL(path, "http://localhost")`.
    ("mentioned", rf"(?P<address>/(?<={_QUOTE}/)(?<![+\\]./)(?<!\+ ./){_REST}){_QUOTE}(?!\s?\+)"),
    ("mentioned", rf"{_QUOTE}(?<![+\\].)(?<!\+ .)(?P<address>{_RELATIVE_FILE}){_QUOTE}(?!\s?\+)"),
    ("origin", rf"(?P<address>http(?<={_QUOTE}http)(?<!\\.http)s?://(?!\w+/?{_QUOTE}){_REST})"),
    ("origin", rf"(?P<address>ws(?<={_QUOTE}ws)s?://{_REST})"),
]
_ONLY_IN_MODULES = [
    re.compile(_word("export") + r"(?:\s*+\{|\s++(?:default|const|let|var|function|class|async)\b)"),
    re.compile(_word("import") + r"\.meta\b"),
]
_STARTS_A_WORKER = re.compile(r"Work(?:er|er\??\.register|let\.addModule)\s*+\(\s*+(?:new URL\(\s*+)?\Z")
_HAS_NO_OPTIONS = re.compile(r".(?>(?:\s*+,\s*+import\.meta\.url\s*+\))?)\s*+\)")
# Libraries import by a bare name what only Node has, or what they can do without.
_MAY_DO_WITHOUT = re.compile(
    r"catch|process\b|typeof (?:window|document|self)|[nN]ode(?:JS)?\b|Deno|importmap|[iI]gnore"
    r"""|import\(["'](?:fs|path|url|os|module|crypto|worker_threads)\b"""
)
# A pattern that starts with a choice of words is many times slower than one for each word.
_PRECACHING = (r"addAll\(", r"precache\w{0,9}\(")
_LISTS = [
    ("importScripts", r"importScripts\(([^)]*+)"),
    *(("precached", call + r"\s*+\[([^\]]*+)") for call in _PRECACHING),
]
_LISTS_BY_NAME = [re.compile(call + r"[\s\[.]*+([\w$]{1,80}+)") for call in _PRECACHING]
_MOST_NAMED_LISTS = 5
# Sets have an `add` too, so this asks for a name that a cache may have, and for a string like a path.
_CACHE_ADD = r"(?:\b\w\w?|[cC]ache|\))\.add\(\s*+(?:new Request\(\s*+)?"
_PATH = rf"(?={_QUOTE}[\w-]*+[./]){_STRING}(?=\s*+[,;)]|[ \t]*+\r?\n\s*+\w)"
_ITEM = re.compile(rf"(?<![:+])(?<![:+] ){_STRING}(?=\s*+(?:,|/[/*]|\Z))")
_INLINE_URLS = ("data:", "blob:")
_IS_URL = re.compile(r"\.{0,2}/|https?://")

_QUOTED = r""""(?>(?:[^"\\\n]++|\\\r?.)*)"|'(?>(?:[^'\\\n]++|\\\r?.)*)'"""
_TOKEN = re.compile(rf"""//[^\n]*+|/\*.*?(?:\*/|\Z)|{_QUOTED}|(?P<mark>[`{{}}/"'])""", re.DOTALL)
_PLAIN_CODE = re.compile(rf"""(?:[^"'`/]++|{_QUOTED}){{0,1000}}""", re.DOTALL)
_TEMPLATE_TEXT = re.compile(r"(?>(?:[^`\\$]++|\\.|\$(?!\{))*)(`|\$\{)", re.DOTALL)
_REGULAR_EXPRESSION = re.compile(r"(?>(?:[^/\\\[\n]++|\\.|\[(?>(?:[^\]\\\n]++|\\.)*)\])+)/")
_BEFORE_A_VALUE = re.compile(
    r"(?:^|[(,=:\[!&|?{};*%<>~^]|(?<!\+)\+|(?<!-)-|(?<![\w$.])(?:return|typeof|case|in|of|else|void|yield))\s*\Z"
)
# Vite lists here the stylesheets of lazy routes, and fails a route whose stylesheet is missing.
_VITE_DEPENDENCIES = re.compile(
    r"const __vite__mapDeps=\(i,m=__vite__mapDeps,d=\(m\.f\|\|\(m\.f=\[([^\]]*)\]"
)
_MOST_REMEMBERED = 1_000
_literals_by_hash: dict[bytes, list[tuple[str, str]]] = {}


def collect_script(code: str, found: Collector, *, is_inline: bool = False) -> bool:
    """Returns whether it has syntax that only a module may."""
    literals = _remembered_literals(code)
    for form, address in literals:
        is_file = is_asset(re.split("[?#]", address)[0])
        if form == "fetched" and address.startswith("http:"):
            found.add(Role.REQUEST, address)
        if form == "module syntax":
            continue
        if form in (CLASSIC, "started"):
            is_from_page = not is_inline and ("worker", address) in literals and ":" not in address
            found.demand(Role.STARTED, "/" + address.lstrip("/") if is_from_page else address, form, address)
        elif form in ("static", "needed") and not (
            _IS_URL.match(address) or address.startswith(_INLINE_URLS)
        ):
            found.bare_imports.append(address)
        elif form in ("static", "dynamic"):
            found.add(Role.MODULE, address if _IS_URL.match(address) else None)
        elif form == "importScripts":
            found.add(Role.SCRIPT, address)
        elif form != "precached" and address.startswith(("http", "ws")) and "://" in address:
            found.add(Role.ENDPOINT, re.sub("^ws", "http", address), address)
            found.add(Role.MENTIONED, address if is_file else None)
        elif not is_file and (form == "precached" or address[0] == "/"):
            found.add(Role.LINK if form == "precached" else Role.ENDPOINT, address)
        elif not is_file:
            continue
        elif form in ("beside", "precached") or (form == "worker" and (is_inline or address[0] == "/")):
            found.add(Role.FILE, address)
        else:
            found.add(Role.MENTIONED, address)
            if not is_inline and address[0] != "/":  # relative to a page, which is most often at the top
                found.add(Role.MENTIONED, "/" + address, address)
                found.add(Role.WORKER, "/" + address if form == "worker" else None, address)
    if listed := _VITE_DEPENDENCIES.match(code):
        for name in re.findall(r'"([^"]+\.css)"', listed[1]):
            # A name is relative to the module, or else to the top of the build.
            top, is_inside, _ = found.folder.rpartition(f"/{name.partition('/')[0]}/")
            if name.startswith(".") or is_inside:
                found.add(Role.STYLESHEET, name if name.startswith(".") else f"{top}/{name}")
    return any(form in ("static", "module syntax") for form, _ in literals)


def _remembered_literals(code: str) -> list[tuple[str, str]]:
    """A theme puts the same scripts into every page, and each part of a manual has its copy of a library."""
    key = hashlib.sha256(code.encode(errors="surrogatepass")).digest()
    if (literals := _literals_by_hash.get(key)) is None:
        if len(_literals_by_hash) >= _MOST_REMEMBERED:
            _literals_by_hash.clear()
        literals = _literals_by_hash[key] = _literals(code)
    return literals


def _literals(code: str) -> list[tuple[str, str]]:
    """Each address with its form. That of a worker comes again, with how it is started."""
    candidates: dict[int, tuple[str, str]] = {}
    for form, string in _candidates(code):
        candidates.setdefault(string.start("address") - 1, (form, string["address"]))
    for expression in _ONLY_IN_MODULES:
        candidates |= {word.start(): ("module syntax", "") for word in expression.finditer(code)}
    literals = []
    may_do_without = cache(lambda: _MAY_DO_WITHOUT.search(code))
    for start in _in_code(code, sorted(candidates)) if candidates else ():
        form, address = candidates[start]
        if form == "dynamic" and not (_IS_URL.match(address) or ":" in address or may_do_without()):
            form = "needed"  # a bare name, and the script has no other way
        literals.append((form, address))
        call = form in ("worker", "beside") and _STARTS_A_WORKER.search(code, max(0, start - 80), start)
        if call:
            is_classic = "Worklet" not in call[0] and _HAS_NO_OPTIONS.match(code, start + len(address) + 1)
            literals.append((CLASSIC if is_classic else "started", address))
    return literals


def _candidates(code: str) -> Iterator[tuple[str, re.Match[str]]]:
    calls = _LISTS_BY_NAME if "cache" in code else []
    names = [name for call in calls for name in call.findall(code)[:_MOST_NAMED_LISTS]]
    named = [("precached", _word(re.escape(name)) + r"\s*+=\s*+\[([^\]]*+)") for name in names]
    for form, pattern in (*_LISTS, *named):
        for items in re.finditer(pattern, code):
            yield from ((form, string) for string in _ITEM.finditer(code, *items.span(1)))
    if calls and "caches.open" in code:
        names = re.findall(_CACHE_ADD + r"(\w{3,80}+)\s*+[,)]", code)[:_MOST_NAMED_LISTS]
        for before in (_CACHE_ADD, *(_word(name) + r"\s*+=\s*+" for name in names)):
            yield from (("precached", string) for string in re.finditer(before + _PATH, code))
    for form, pattern in _FORMS:
        yield from ((form, string) for string in re.finditer(pattern, code))


def _in_code(code: str, wanted: list[int]) -> list[int]:
    """Those of the places that are inside no comment, string or regular expression."""
    places: list[int] = []
    braces: list[bool] = []  # for each that is open in a template, whether it is the `${` itself
    at = 0
    while token := _TOKEN.search(code, at):
        places += wanted[bisect_left(wanted, at) : bisect_right(wanted, token.start())]
        at, mark = token.end(), token["mark"]
        if mark == "{" and braces:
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
        if not braces:  # a search index has millions of tokens, and few of them matter
            end = wanted[index] if (index := bisect_left(wanted, at)) < len(wanted) else len(code)
            at = plain.end() if (plain := _PLAIN_CODE.match(code, at, end)) else at
    return places + wanted[bisect_left(wanted, at) :]
