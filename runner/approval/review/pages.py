"""What a page says, links to and runs: the parts of it that are compared."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from runner.release import urls
from runner.release.changes import comparison as kinds
from runner.release.files.markup import parse_page

# Each kind's values, in the page's order. Text comes in pieces: a paragraph, a cell, an item of a menu.
Parts = dict[str, list[str]]

_ELEMENTS = (
    "script, link, meta, img, form, [formaction], iframe, object, base, template, area, style, video,"
    "source, input, textarea, button[value], option[value], image, [src], [background], [ping],"
    '[style*="url(" i]'
)
_MAY_BE_HIDDEN = '[hidden], [style*="none" i], [style*="hidden" i]'
_HIDING_STYLE = re.compile(r"display\s*+:\s*+none|visibility\s*+:\s*+hidden", re.IGNORECASE)
_LINK_PREVIEW = re.compile(r"(?:og|twitter):(?:title|description|image)")
_HANDLER = re.compile(rb"on[a-z]{3,40}+(?=\s*+=)")
_MOST_HANDLER_NAMES = 200
_CODE_TYPES = ("", "module", "text/javascript", "application/javascript")
_DATA_TYPE = re.compile(r"application/(?:[\w.-]+\+)?json|text/(?:plain|template|x-[\w-]*template)")
_SPACE_AND_CONTROLS = "".join(map(chr, range(0x21)))
_NAMES_A_HOST = re.compile(r"[/\\]{2}|[a-zA-Z][a-zA-Z0-9+.-]*:")
_CSS_ADDRESS = re.compile(r"""url\(\s*+['"]?([^'")]*+)""", re.IGNORECASE)
_REFRESH = re.compile(r"""\s*+\d++\s*+[;,]\s*+(?:url\s*+=\s*+)?['"]?([^'"]++)['"]?\s*+""", re.IGNORECASE)
_INLINE = "a abbr b bdi bdo big cite code data del dfn em font i ins kbd mark nobr q s samp small span strike"
_INLINE += " strong sub sup time tt u var wbr acronym label output"
# These part two words, but end no sentence. In a link, a line break parts a caption from a title.
_GAPS = "br:not(a *), button, img, input, meter, picture, progress, source, svg"
_BLOCKS = f":not({', '.join(_INLINE.split())}, {_GAPS}, svg *:not(text, title, desc))"
_APART = ":is(a, label, button) + :is(a, label, button), :is(input, img) + :is(a, label), br + :is(br, a)"
_WAYS_ON = "nav, a[rel~=prev], a[rel~=next]"
_OWN_PAGE = "(the page itself)"
_ANCHOR_SIGNS = "¶\u200b"  # what themes put after a heading, for a link to it
_NAMED_META = {"description": kinds.DESCRIPTION} | dict.fromkeys(
    ("robots", "googlebot", "bingbot"), kinds.ROBOTS_TAG
)


class Outline(NamedTuple):
    """A page that has no earlier or no later version, in short."""

    title: str
    heading: str
    words: int
    text: str  # a line for each paragraph
    text_digest: str  # this and the longest piece tell the page from others, wherever it moves
    longest_piece: str
    forwards_to: str  # the path that a page such as a Hugo alias sends its visitors to at once
    additions: list[kinds.Edit]  # its scripts, forms, frames, robots tags, images and links to other hosts


class SiteAddress:
    def __init__(self, live_url: str) -> None:
        host = live_url.split("/")[2]
        self._origin = re.compile(rf"(?:https?:)?//{re.escape(host)}(?=[/?#]|$)", re.IGNORECASE)

    def owns(self, address: str) -> bool:
        """In doubt an address is someone else's."""
        return not _NAMES_A_HOST.match(address) or bool(self._origin.match(address))

    def resolve(self, address: str, page: str) -> str:
        """One spelling for an address on the site, from whichever page it is written."""
        address = _tidy(address)
        if not self.owns(address):
            return address
        if origin := self._origin.match(address):
            path = address[origin.end() :] or "/"
            return address if _NAMES_A_HOST.match(path) else path  # //x alone would name the host x
        try:
            return urls.join(page, address)
        except ValueError:
            return address


def read_parts(data: bytes, site: SiteAddress) -> Parts:
    return _parts(_parsed(data), site)


def read_outline(data: bytes, site: SiteAddress, path: str) -> Outline:
    tree = _parsed(data)
    parts = _parts(tree, site)
    parts[kinds.INLINE_SCRIPT] += filter(runs_code, parts[kinds.LINK])
    parts[kinds.LINK] = [
        link for link in parts[kinds.LINK] if not (site.owns(_tidy(link)) or runs_code(link))
    ]
    for node in reversed(dict.fromkeys(tree.css(_WAYS_ON))):
        node.remove()
    heading = tree.css_first("main h1, article h1") or tree.css_first("h1")
    own_part = tree.css_first("main article") or tree.css_first("main, [role=main]") or tree.body
    heading_text, pieces = joined(_pieces(heading)), _pieces(own_part)
    text = joined(pieces)
    forwarding = _REFRESH.fullmatch("".join(parts[kinds.FORWARDING][:1]))
    longest = joined([max(pieces, key=len, default="")])
    return Outline(
        title=joined(parts[kinds.TITLE][:1]),
        heading=heading_text,
        words=text.count(" ") + bool(text),
        text="\n".join(filter(None, (joined([piece]) for piece in pieces))).removeprefix(f"{heading_text}\n"),
        text_digest=text and hashlib.sha256(text.encode()).hexdigest(),
        longest_piece=longest[:200],
        forwards_to=site.resolve(forwarding[1], path) if forwarding else "",
        additions=[
            kinds.Edit(kind, "", spelled(kind, value, site, path))
            for kind in (*kinds.CRITICAL, kinds.ROBOTS_TAG, kinds.IMAGE, kinds.OUTSIDE_ADDRESS, kinds.LINK)
            for value in parts[kind]
        ],
    )


def joined(pieces: Sequence[str]) -> str:
    """Pieces of text as one line."""
    return " ".join(word for piece in pieces for word in piece.rstrip(_ANCHOR_SIGNS).split())


def spelled(kind: str, value: str, site: SiteAddress, page: str) -> str:
    """A value as it is compared and shown. That costs time, so it is done only for those that differ."""
    if kind in (kinds.LINK, kinds.SCRIPT, kinds.STYLESHEET, kinds.FORM, kinds.PLAYED) and value != _OWN_PAGE:
        return site.resolve(value, page)
    if kind == kinds.IMAGE:
        source, _, description = value.partition("\0")
        return joined([source and site.resolve(source, page), description and f"({description})"])
    if kind in (kinds.INLINE_SCRIPT, kinds.CODE):
        # A line break ends a comment, so it is no mere space in a script.
        return " ↵ ".join(" ".join(line.split()) for line in value.splitlines() if line.strip())
    return value if kind == kinds.STYLE else " ".join(value.split())


def _parsed(data: bytes) -> LexborHTMLParser:
    """Where the charset is unknown, bytes that are no UTF-8 are compared as `\\xef`."""
    tree = parse_page(data)
    escaped = tree.raw_html.decode(errors="backslashreplace").encode()
    return tree if escaped == tree.raw_html else parse_page(escaped)


def _parts(tree: LexborHTMLParser, site: SiteAddress) -> Parts:
    """Takes scripts and styles out of `tree`, which leaves its visible text."""
    parts: Parts = defaultdict(list)
    for node in dict.fromkeys(tree.css(_ELEMENTS)):
        for kind, value in _element(node, site):
            parts[kind].append(value)
    parts[kinds.LINK] += [node.attrs["href"] or "" for node in tree.css('a[href]:not([href^="#"])')]
    parts[kinds.INLINE_SCRIPT] += _handlers(tree)
    parts[kinds.HIDDEN] += _hidden_elements(tree)
    parts[kinds.TITLE] = [node.text() for node in tree.css("head > title")]
    tree.strip_tags(["script", "style"])
    _divide(tree.body)
    parts[kinds.TEXT] = _pieces(tree.body)
    return parts


def _divide(body: LexborNode | None) -> None:
    """Put a NUL where a piece ends. The parser has turned the page's own into U+FFFD."""
    if body is None:
        return
    # With no words between them, links or buttons are a menu, and spans are set apart by a style.
    for selector, gap in ((_APART, "\0"), ("span + span:not(pre *, code *)", " ")):
        for node in body.css(selector):
            if (before := node.prev) and not (before.text_content or "").strip():
                node.insert_before(gap)
    for selector, gap in ((_BLOCKS, "\0"), (_GAPS, " ")):
        for node in body.css(selector):
            node.insert_before(gap)
            node.insert_after(gap)


def _pieces(node: LexborNode | None) -> list[str]:
    return list(filter(None, map(str.strip, node.text().split("\0")))) if node else []


def _element(node: LexborNode, site: SiteAddress) -> Iterator[tuple[str, str]]:
    tag, attributes = node.tag, defaultdict(str, {k: v or "" for k, v in node.attributes.items()})
    if tag == "link":
        yield from _link(attributes, site)
    elif tag == "meta":
        yield from _meta(attributes)
    elif tag == "script":
        yield from _script(node, attributes, site)
    elif tag == "style":
        yield kinds.STYLE, node.text()
    elif tag in ("img", "video", "audio", "source", "track"):
        yield from _media(tag, attributes)
    elif tag in ("input", "textarea", "button", "option"):
        yield from _field(tag, attributes)
    elif tag == "area":
        yield kinds.LINK, attributes["href"]
    elif tag == "base" and attributes["href"]:
        yield kinds.BASE_ADDRESS, attributes["href"]
    elif tag == "form":
        yield kinds.FORM, attributes["action"].partition("#")[0] or _OWN_PAGE
    elif tag == "template":
        # Its content is outside the tree, until a script or a shadow root brings it in.
        if re.search(r"<(?:script|form|iframe)\b", markup := node.html or ""):
            yield kinds.INLINE_SCRIPT, markup
        else:
            yield kinds.DATA, re.sub(r"<[^<>]*+>", " ", markup)
    elif tag in ("iframe", "object") or attributes["src"]:  # whatever else has a source may be a page
        if attributes["srcdoc"]:
            yield kinds.INLINE_SCRIPT, attributes["srcdoc"]
        source = _tidy(attributes["data" if tag == "object" else "src"])
        yield kinds.LINK if site.owns(source) else kinds.FRAME, source
    if attributes["formaction"]:
        yield kinds.FORM, attributes["formaction"]
    addresses = [attributes["background"], *attributes["ping"].split()]
    addresses += _CSS_ADDRESS.findall(attributes["style"])
    addresses += [attributes[name] for name in ("href", "xlink:href") if tag == "image"]
    addresses += [attributes["src"]] * (tag == "input")
    yield from ((kinds.OUTSIDE_ADDRESS, address) for address in addresses if _is_outside(address, site))


def _is_outside(address: str, site: SiteAddress) -> bool:
    address = _tidy(address)
    return not (site.owns(address) or address.startswith("data:"))


def _media(tag: str, attributes: dict[str, str]) -> Iterator[tuple[str, str]]:
    if tag == "img":
        yield kinds.IMAGE, f"{attributes['src']}\0{attributes['alt']}"
    elif attributes["src"]:
        yield kinds.PLAYED, attributes["src"]
    yield from ((kinds.IMAGE, attributes[name]) for name in ("srcset", "poster") if attributes[name])


def _field(tag: str, attributes: dict[str, str]) -> Iterator[tuple[str, str]]:
    """What a form sends without being typed, such as a price or an account, and its prompts."""
    value, prompt = attributes["value"], attributes["placeholder"]
    if value or prompt:
        yield kinds.FIELD, f"{attributes['name'] or tag}{value and f' = {value}'}{prompt and f' ({prompt})'}"


def _hidden_elements(tree: LexborHTMLParser) -> Iterator[str]:
    for node in dict.fromkeys(tree.css(_MAY_BE_HIDDEN)):
        if "hidden" in node.attrs or _HIDING_STYLE.search(node.attrs.get("style") or ""):
            yield "#".join(filter(None, (node.tag, node.id)))


def _link(attributes: dict[str, str], site: SiteAddress) -> Iterator[tuple[str, str]]:
    relations, address = attributes["rel"].lower().split(), _tidy(attributes["href"])
    if "canonical" in relations:
        yield kinds.CANONICAL, address
    if "stylesheet" in relations:
        yield kinds.STYLESHEET, address
    if "modulepreload" in relations and not site.owns(address):
        yield kinds.FOREIGN_SCRIPT, address
    elif not {"canonical", "stylesheet"} & {*relations} and _is_outside(address, site):
        yield kinds.OUTSIDE_ADDRESS, address


def _meta(attributes: dict[str, str]) -> Iterator[tuple[str, str]]:
    header, content = attributes["http-equiv"].strip().lower(), attributes["content"]
    if kind := _NAMED_META.get(attributes["name"].strip().lower()):
        yield kind, content
    elif _LINK_PREVIEW.fullmatch(attributes["property"] or attributes["name"]):
        yield kinds.LINK_PREVIEW, content
    if header == "refresh":
        yield kinds.FORWARDING, content
    elif header and header not in ("content-type", "x-ua-compatible"):
        yield kinds.PAGE_HEADER, f"{header}: {content}"


def _script(node: LexborNode, attributes: dict[str, str], site: SiteAddress) -> Iterator[tuple[str, str]]:
    # Another type, or a hash that is taken away, can let a script run that did not.
    kind = attributes["type"].strip().lower()
    terms = f" (type {kind})" * (kind not in _CODE_TYPES) + " (with integrity)" * bool(
        attributes["integrity"]
    )
    for source in (attributes["src"], attributes["href"], attributes["xlink:href"]):  # the last two in SVG
        if source := _tidy(source):
            yield (kinds.SCRIPT, source) if site.owns(source) else (kinds.FOREIGN_SCRIPT, source + terms)
    if (code := node.text()).strip():
        yield (kinds.DATA, code) if _DATA_TYPE.fullmatch(kind) else (kinds.INLINE_SCRIPT, code + terms)


def _handlers(tree: LexborHTMLParser) -> list[str]:
    """Attributes such as `onclick`. No selector matches them all, so the bytes say which to ask for."""
    names = {name.decode() for name in _HANDLER.findall(tree.raw_html.lower())}
    names.discard("ontent")  # the pattern finds that in `content=`
    if not names:
        return []
    selector = "*" if len(names) > _MOST_HANDLER_NAMES else ", ".join(f"[{name}]" for name in sorted(names))
    return [
        f"{name}={code}"
        for node in dict.fromkeys(tree.css(selector))
        for name, code in node.attributes.items()
        if name in names and code
    ]


def runs_code(address: str) -> bool:
    return _tidy(address).lower().startswith("javascript:")


def _tidy(address: str) -> str:
    """Browsers drop these characters from an address, so `java\\nscript:` runs."""
    return address.strip(_SPACE_AND_CONTROLS).replace("\t", "").replace("\n", "").replace("\r", "")
