"""What a stylesheet loads."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import tinycss2
from tinycss2.ast import AtRule, Declaration, QualifiedRule

from runner.checks.site.facts import Collector, Role
from runner.release.files.content_types import content_type
from runner.release.files.css import css_tokens

LARGEST_STYLESHEET = 4_000_000
_MAY_LOAD = re.compile(r"url\(|@import|image-set\(", re.IGNORECASE)
_FONTS_FOR_BROWSERS_OF_THE_PAST = re.compile(r"\.(?:eot|svg)(?:[?#]|$)", re.IGNORECASE)
_NOT_LOADED = frozenset({"behavior", "-ms-behavior", "-moz-binding"})


def collect_styles(css: str, found: Collector) -> None:
    """`css` is a stylesheet, or the value of a `style` attribute."""
    if len(css) <= LARGEST_STYLESHEET and _MAY_LOAD.search(css):
        for role, written in _loads(css):
            found.add(role, written)


@lru_cache(maxsize=8)  # a theme puts the same <style> into every page
def _loads(css: str) -> list[tuple[Role, str]]:
    return list(_in_block(css_tokens(css), is_font_face=False))


def _in_block(block: Any, *, is_font_face: bool) -> Iterator[tuple[Role, str]]:
    for item in tinycss2.parse_blocks_contents(block, skip_comments=True, skip_whitespace=True):
        keyword = item.lower_at_keyword if isinstance(item, AtRule) else ""
        if isinstance(item, AtRule) and keyword == "import":
            first = [token for token in item.prelude if token.type not in ("whitespace", "comment")][:1]
            yield from ((Role.STYLESHEET, url) for url in _urls(first, strings=True))
        elif isinstance(item, Declaration):
            yield from _in_declaration(item.lower_name, item.value, is_font_face=is_font_face)
        elif isinstance(item, AtRule | QualifiedRule) and item.content:
            yield from _in_block(item.content, is_font_face=keyword == "font-face")


def _in_declaration(name: str, value: list[Any], *, is_font_face: bool) -> Iterator[tuple[Role, str]]:
    for url in _urls(value, strings=False):
        if is_font_face:
            if not _FONTS_FOR_BROWSERS_OF_THE_PAST.search(url):
                yield Role.FONT, url
                return  # browsers ask for the later sources only if this one fails
        elif name.startswith("--") and not url.startswith(("/", "http")):
            continue  # relative to the stylesheet that uses the variable, which may be another
        elif name not in _NOT_LOADED:
            yield Role.FONT if content_type(url).startswith("font/") else Role.IMAGE, url


def _urls(tokens: Iterable[Any], *, strings: bool) -> Iterator[str]:
    for token in tokens:
        if token.type == "url" or (strings and token.type == "string"):
            yield token.value
        elif token.type == "function":
            yield from _urls(token.arguments, strings=token.lower_name.endswith(("url", "image-set")))
