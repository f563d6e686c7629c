"""The one way from a page's bytes to its tree, and which pages are safe to take it.

The algorithm of the HTML standard takes quadratic time on deep nesting and on crowded tags, and quadratic
memory on formatting tags that are never closed. The limits here look at the bytes alone and never at a clock,
so a page is parsed on every machine or on none.
"""

import codecs
import re
from collections import Counter
from contextlib import suppress

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

LARGEST_PAGE = 16_000_000
MOST_TAGS = 1_000_000
DEEPEST = 4_000
MOST_ATTRIBUTES = 2_000
_MOST_TAG_NAMES = 5_000
_MOST_REOPENED = 500_000  # each open formatting tag is copied into every later paragraph
_HARMLESS_TAGS = 1_000
_WINDOW = 32 << 10
_SAMPLE = 512

_MARKUP = re.compile(rb"""[<>"'!/-]""")
_TAG = re.compile(rb"</?[A-Za-z][\w:-]*+(?=[\s>])")
_CROWDED_TAG = re.compile(
    rb"""<[A-Za-z][\w:-]*+(?:\s++[^\s>"'=]++(?>(?:=(?>"[^"]*"|'[^']*'|[^\s>]*))?)){%d}""" % MOST_ATTRIBUTES
)
_FORMATTING = frozenset(b"b big code em font i nobr s small strike strong tt u".split())
# Void elements, those whose end tag is optional, and SVG's shapes, which usually close themselves.
_NEVER_NESTED = frozenset(
    b"area base br col embed hr img input link meta param source track wbr "
    b"a dd dt li option p rp rt tbody td tfoot th thead tr "
    b"circle ellipse image line path polygon polyline rect stop use".split()
)


def parse_page(page: bytes) -> LexborHTMLParser:
    """The tree of a browser that runs scripts, so a <noscript> holds text. Ask `past_limits` first.

    The parser obeys charsets that browsers ignore, such as UTF-7, which could hide a script from it.
    So a declared charset counts only if it leaves the markup as it is.
    """
    options = LexborDocumentOptions.WO_EVENTS
    with suppress(UnicodeError):
        tree = LexborHTMLParser(page, encoding=True, scripting=True, options=options)
        is_certain = tree.raw_html == page or page.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if is_certain or _MARKUP.findall(tree.raw_html) == _MARKUP.findall(page):
            return tree
    return LexborHTMLParser(page, scripting=True, options=options)


def past_limits(page: bytes) -> str | None:
    """Why `page` must not be parsed, or None if it may be."""
    if len(page) > LARGEST_PAGE:
        return f"it is larger than {LARGEST_PAGE // 1_000_000} MB"
    for start in range(0, len(page) - _WINDOW, _WINDOW):
        if (last := page.rfind(b"<", start, start + _WINDOW)) >= 0 and _CROWDED_TAG.match(page, last):
            return f"a tag has more than {MOST_ATTRIBUTES:,} attributes"
    tags = page.count(b"<")
    if tags > MOST_TAGS:
        return f"it has more than {MOST_TAGS:,} tags"
    if tags <= _HARMLESS_TAGS:
        return None
    # Counting every tag costs almost as much as parsing, so a sample decides whether that is needed.
    sample = b"".join(page[start : start + _SAMPLE] for start in range(0, len(page), 8 * _SAMPLE))
    return _nesting_past_limits(sample, stricter=16) and _nesting_past_limits(page)


def _nesting_past_limits(page: bytes, stricter: int = 1) -> str | None:
    """Counts the open tags of each name after each stretch of the page."""
    unclosed: dict[bytes, int] = {}
    start = reopened = 0
    while 0 <= start < len(page):
        end = page.find(b"<", start + _WINDOW)
        tags = Counter(_TAG.findall(page[start : end if end >= 0 else None].lower()))
        for tag, opened in tags.items():
            if tag[1:2] != b"/" and tag[1:] not in _NEVER_NESTED:
                unclosed[tag[1:]] = unclosed.get(tag[1:], 0) + opened
        for tag, closed in tags.items():
            if tag[1:2] == b"/" and tag[2:] in unclosed:
                unclosed[tag[2:]] = max(0, unclosed[tag[2:]] - closed)
        if stricter * sum(unclosed.values()) > DEEPEST or stricter * len(unclosed) > _MOST_TAG_NAMES:
            return f"its tags nest more than {DEEPEST:,} deep, or have more than {_MOST_TAG_NAMES:,} names"
        # A few are simply open where the stretch ends.
        reopened += max(0, sum(unclosed.get(name, 0) for name in _FORMATTING) - 16) * tags.total()
        if stricter**2 * reopened > _MOST_REOPENED:
            return "too many of its formatting tags, such as <b> or <font>, are never closed"
        start = end
    return None
