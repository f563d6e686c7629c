"""The addresses in one element's attributes, and why it names each."""

import re
from collections.abc import Iterator
from functools import lru_cache

from runner.checks.site.facts import Role

_ROLE_OF_SRC = {
    **dict.fromkeys(("img", "input"), Role.IMAGE),
    **dict.fromkeys(("iframe", "frame"), Role.LINK),
    **dict.fromkeys(("source", "video", "audio", "track", "embed"), Role.MEDIA),
}
_ROLE_OF_REL = {
    "stylesheet": Role.STYLESHEET,
    "modulepreload": Role.MODULE,
    "manifest": Role.MANIFEST,
    "canonical": Role.CANONICAL,
    "sitemap": Role.SITEMAP,
    **dict.fromkeys(("icon", "apple-touch-icon", "apple-touch-icon-precomposed", "mask-icon"), Role.IMAGE),
    **dict.fromkeys(("alternate", "next", "prev", "search", "prefetch"), Role.LINK),
}
_ROLE_OF_PRELOAD = {"style": Role.STYLESHEET, "script": Role.SCRIPT, "font": Role.FONT, "image": Role.IMAGE}
_SRCSET = re.compile(r"[\s,]*+(\S*[^\s,])(?:,+|[^,]*)")
_REFRESH = re.compile(r"""\s*[\d.]+\s*[;,]\s*(?:url\s*=\s*)?["']?([^"']+)""", re.IGNORECASE)
_NOINDEX = re.compile(r"\bnoindex\b|(?:^|,)\s*none\s*(?:$|,)", re.IGNORECASE)

Attributes = dict[str, str]


class Element:
    def __init__(self, tag: str, attributes: Attributes) -> None:
        self.tag, self._attributes = tag, attributes
        self.style = attributes.get("style", "")
        self.base = attributes.get("href", "") if tag == "base" else ""
        kind = attributes.get("type", "javascript").strip().lower() if tag == "script" else ""
        self.is_script = kind == "module" or kind.endswith(("javascript", "ecmascript"))
        self.inline_script = "" if "src" in attributes else kind
        name = attributes.get("name") or attributes.get("property") or attributes.get("http-equiv") or ""
        self._meta = name.strip().lower() if tag == "meta" else ""
        content = attributes.get("content", "")
        self.noindex = self._meta in ("robots", "googlebot", "bingbot") and says_noindex(content)
        self.forwards_to = _REFRESH.match(content) if self._meta == "refresh" else None
        self.references = [(role, written) for role, written in self._references(kind) if written]

    def _references(self, script_type: str) -> Iterator[tuple[Role, str | None]]:
        tag, get = self.tag, self._attributes.get
        if tag == "link":
            yield from self._of_link()
        elif self.is_script:
            yield Role.MODULE if script_type == "module" else Role.SCRIPT, get("src")
        elif tag in _ROLE_OF_SRC:
            yield _ROLE_OF_SRC[tag], get("src")
            yield Role.IMAGE, get("poster")
            yield from _of_srcset(get("srcset", ""))
        elif tag in ("use", "image"):
            yield Role.IMAGE, get("href") or get("xlink:href")
        elif tag == "object":
            yield Role.MEDIA, get("data")
        elif tag == "area":
            yield Role.LINK, get("href")
        elif self._meta in ("og:image", "twitter:image"):
            yield Role.IMAGE_ENTRY, get("content")
        elif self.forwards_to:
            yield Role.LINK, self.forwards_to[1]

    def _of_link(self) -> Iterator[tuple[Role, str | None]]:
        get = self._attributes.get
        relations = get("rel", "").lower().split()
        roles = [_ROLE_OF_REL[name] for name in relations if name in _ROLE_OF_REL]
        if "preload" in relations:
            roles.append(_ROLE_OF_PRELOAD.get(get("as", "").lower(), Role.PRELOAD))
            yield from _of_srcset(get("imagesrcset", ""))
        if "alternate" in relations and get("hreflang"):
            roles.append(Role.HREFLANG)
        if roles:  # `alternate stylesheet` is a stylesheet
            yield next((role for role in roles if role != Role.LINK), Role.LINK), get("href")


@lru_cache(maxsize=256)  # a theme puts the same elements into every page
def element_of(tag: str, attributes: tuple[tuple[str, str | None], ...]) -> Element:
    return Element(tag, {name: value for name, value in attributes if value})


def _of_srcset(candidates: str) -> Iterator[tuple[Role, str]]:
    return ((Role.IMAGE, written) for written in _SRCSET.findall(candidates.rstrip(", \t\r\n\f")))


def says_noindex(directives: str) -> bool:
    return _NOINDEX.search(directives) is not None
