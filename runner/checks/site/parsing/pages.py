"""What a page loads and links to, whether it has content, and what it tells crawlers."""

import hashlib
import json
import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

from selectolax.lexbor import LexborHTMLParser, LexborNode

from runner.checks.site.addresses import folder_of, resolve
from runner.checks.site.facts import Collector, Content, FileFacts, Role, is_mapped
from runner.checks.site.parsing.elements import element_of
from runner.checks.site.parsing.pieces import pieces_of
from runner.checks.site.parsing.scripts import collect_script
from runner.checks.site.parsing.styles import collect_styles
from runner.release.files.markup import parse_page

# `:not` only saves time: most elements are one of those, and are then spared the long list.
_OTHER_THAN_LINKS = (
    ":is([style],[data-src],:not(span,a,div,code,li)"
    ":is([src],[srcset],link,meta,script,noscript,style,base,area,video,object,use,image,form,astro-island))"
)
_MEDIA = frozenset({"img", "svg", "video", "audio", "iframe", "canvas", "object", "embed", "input"})
_UNSEEN = frozenset({"script", "style", "noscript", "template"})
_MOUNT_POINTS = "#app,#root,#__next,#__nuxt,#___gatsby,#svelte,app-root,[data-sveltekit-preload-data]"
_SENDS_AWAY = re.compile(r"\blocation(?:\.href)?\s*=[^=]|\blocation\.(?:replace|assign)\(")
_SENDS_TO = re.compile(
    r"""\s*+(?:\w+\.)?location(?:(?:\.href)?\s*=|\.(?:replace|assign)\()\s*["']([^"']+)["']\s*(?:[;)]|$)"""
)
_ERROR_PAGE = re.compile(r"/404(?:\.html|/)?$")
_LARGEST_FORWARDING_PAGE = 2_000


def page_facts(data: bytes, path: str) -> FileFacts:
    page = _Page(path)
    for piece in pieces_of(data):
        page.read(parse_page(piece))
    return page.facts()


@lru_cache(maxsize=8)  # a theme puts the same <noscript> into every page
def _without_scripts(markup: str) -> LexborHTMLParser:
    """What the <noscript> elements of a page hold. The mark keeps a <meta> in there from naming a charset."""
    return parse_page(markup.encode("utf-8-sig"))


class _Page:
    def __init__(self, path: str) -> None:
        self._path, self._found = path, Collector(path)
        self._forward = ""
        self._anchors = 0
        self._symbols: set[str] = set()
        self._mapped: list[str] = []
        self._noindex = self._forwards = self._has_script = self._has_base = self._has_broken_json = False
        self._ids: set[str | None] = set()
        self._hrefs: dict[str | None, None] = {}
        self._content: Content | None = None
        self._title = ""
        self._scripts: list[str] = []

    def read(self, tree: LexborHTMLParser) -> None:
        trees, nodes = [tree], tree.css(_OTHER_THAN_LINKS)
        if hidden := "".join([node.text() for node in nodes if node.tag == "noscript"]):
            trees.append(_without_scripts(hidden))
            nodes += trees[1].css(_OTHER_THAN_LINKS)
        elements = [element_of(node.tag or "", tuple(node.attributes.items())) for node in nodes]
        found = self._found
        if not self._has_base and (base := next((one.base for one in elements if one.base), "")):
            self._has_base = True
            found.folder = folder_of(resolve(found.folder, base.partition("#")[0]) or found.folder)
        for node, element in zip(nodes, elements, strict=True):
            for role, written in element.references:
                found.add(role, written)
            for role, written, what in element.demands:
                found.demand(role, written, what)
                if written.startswith("#"):
                    self._symbols.add(what)
            self._noindex |= element.noindex
            if refresh := element.refresh:
                self._forwards |= bool(refresh["to"])
                # A page may well reload itself now and then, or for a visitor without scripts.
                if refresh["soon"] and (refresh["to"] or refresh["soon"] == "0") and node.parser is tree:
                    self._forward_to(refresh["to"] or "")
            self._has_script |= element.is_script
            if element.style or element.tag == "style":
                collect_styles(element.style or node.text(), found)
            if element.is_script and element.inline_script:
                is_module = collect_script(code := node.text(), found, is_inline=True)
                if is_module and element.inline_script != "module":
                    found.add(Role.INLINE_MODULE, "/", code.strip().partition("\n")[0][:40])
                if sent := _SENDS_TO.match(code):
                    self._forward_to(sent[1])
            elif element.inline_script in ("application/json", "application/ld+json"):
                self._data(node.text())
            elif element.inline_script == "importmap":
                self._import_map(node.text())
        for each in trees:
            named = each.css("[id],a[name]")
            self._ids.update([node.id for node in named])
            self._ids.update([node.attrs.get("name") for node in named if node.tag == "a"])
            hrefs = [node.attrs.get("href") for node in each.tags("a")]
            self._anchors += len(hrefs)
            self._hrefs |= dict.fromkeys(hrefs)
        if self._content is None:
            self._content = self._content_of(tree)
            if self._content in (Content.SHELL, Content.EMPTY):
                scripts = (node for node, one in zip(nodes, elements, strict=True) if one.is_script)
                self._scripts = list(map(self._script_name, scripts))
            titles = tree.head.css("title") if tree.head else []
            self._title = " ".join(titles[0].text()[:300].split()) if titles else ""
        elif self._content != Content.FORWARD:
            self._content = Content.FULL  # it has come in several pieces

    def facts(self) -> FileFacts:
        ids = set(filter(None, self._ids))
        links, folder = self._found.references.setdefault(Role.LINK, {}), self._found.folder
        fragments: dict[str, list[str]] = defaultdict(list)
        for href in filter(None, self._hrefs):
            written, _, fragment = href.partition("#")
            if not written:
                if not (self._has_base or names_a_place(fragment, ids)):
                    fragments[""].append(fragment)
            elif target := resolve(folder, written):
                links.setdefault(target, written)
                if fragment:
                    fragments[target].append(fragment)
        self._demand_imports()
        references = self._found.references
        if _ERROR_PAGE.search(self._path):  # it is shown at any address, and its own is of no use
            references.pop(Role.CANONICAL, None)
            references.pop(Role.HREFLANG, None)
        return FileFacts(
            references,
            content=self._content or "",
            noindex=self._noindex,
            title=self._title,
            ids="\n".join(sorted(ids)),
            fragments={target: "\n".join(names) for target, names in fragments.items()},
            scripts=self._scripts,
            canonical=next(iter(references.get(Role.CANONICAL, ())), ""),
            forward=self._forward,
            distinct_links=len(self._hrefs),
            repeated_links=self._anchors - len(self._hrefs),
            has_broken_json=self._has_broken_json,
            absent_symbols=sorted(self._symbols - ids),
        )

    def _forward_to(self, written: str) -> None:
        if "#" not in written:  # to go to a fragment of itself does not load a page again
            self._forward = (resolve(self._found.folder, written) or "") if written.strip() else self._path

    def _demand_imports(self) -> None:
        found = self._found
        for written in found.references.get(Role.MODULE, {}).values():
            found.demand(Role.IMPORTER, written, " ".join(self._mapped))
        for specifier in found.bare_imports:
            if not is_mapped(specifier, self._mapped):
                found.demand(Role.BARE_IMPORT, "/", specifier, specifier)

    def _script_name(self, node: LexborNode) -> str:
        source = (node.attrs.get("src") or "").partition("#")[0]
        return resolve(self._found.folder, source) or hashlib.sha256(node.text().encode()).hexdigest()

    def _data(self, text: str) -> None:
        collect_script(text, self._found, is_inline=True)
        try:
            json.loads(text.strip() or "{}", strict=False)  # Google forgives a line break in a string
        except (ValueError, RecursionError):
            self._has_broken_json = True

    def _import_map(self, text: str) -> None:
        with suppress(ValueError, RecursionError, AttributeError):
            imports = json.loads(text)
            for table in (imports.get("imports", {}), *imports.get("scopes", {}).values()):
                for key, address in table.items():
                    self._mapped.append(key)
                    self._found.add(Role.REMAPPED, key)
                    self._found.add(Role.REMAPPED if address.endswith("/") else Role.MODULE, address)
            for address, hashes in imports.get("integrity", {}).items():
                self._found.demand(Role.INTEGRITY, address, str(hashes))

    def _content_of(self, tree: LexborHTMLParser) -> Content:
        if self._forwards:
            return Content.FORWARD
        if (body := tree.body) is None:  # a frameset
            return Content.FULL
        main = body.css_first("main")
        if _shows_something(main or body) or (main and _is_streamed(main, body)):
            return Content.FULL
        if self._has_script and (main or body).css_first(_MOUNT_POINTS):
            return Content.SHELL
        is_small = len(tree.raw_html) < _LARGEST_FORWARDING_PAGE
        if is_small and any(_SENDS_AWAY.search(node.text()) for node in tree.tags("script")):
            return Content.FORWARD
        return Content.FRAME if main and _shows_something(body) else Content.EMPTY


def _is_streamed(main: LexborNode, body: LexborNode) -> bool:
    """Whether a script names both a place in <main> and hidden content, as React's does to move it there."""
    named = set(re.findall(r"[\w:-]+", " ".join(node.text() for node in body.css("script"))))
    has_place = any(node.id in named for node in main.css("[id]"))
    return has_place and any(node.id in named and _shows_something(node) for node in body.css("[hidden][id]"))


def _shows_something(top: LexborNode) -> bool:
    waiting = [top.first_child]
    while waiting:
        if (node := waiting.pop()) is None:
            continue
        waiting.append(node.next)
        if node.is_text_node:
            if (node.text_content or "").strip():
                return True
        elif node.tag in _MEDIA or (
            node.is_element_node and "-" in (node.tag or "") and node.tag != "app-root"
        ):
            return True  # a custom element draws itself
        elif node.tag not in _UNSEEN:
            waiting.append(node.first_child)
    return False


def names_a_place(fragment: str, ids: set[str]) -> bool:
    """Also true of what is no id at all: the top, an app's route, quoted text and a range of lines."""
    return (
        fragment in ids
        or unquote(fragment) in ids
        or fragment.lower() in ("", "top")
        or fragment.startswith(("/", "!"))
        or "=" in fragment
        or re.fullmatch(r"L?\d+-L?\d+", fragment) is not None
    )
