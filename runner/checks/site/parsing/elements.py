"""The addresses in one element's attributes, and why it names each."""

import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

from runner.checks.site.facts import CODE, NO_CORS, UPGRADE, Role
from runner.checks.site.parsing.robots import SEARCH_ENGINES, says_noindex
from runner.release.routing.router import is_asset

POLICY = "content-security-policy"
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
_ROLE_OF_PRELOAD = {"style": Role.STYLESHEET, "font": Role.FONT, "image": Role.IMAGE}
_SRCSET = re.compile(r"[\s,]*+(\S*[^\s,])(?:,+|[^,]*)")
_REFRESH = re.compile(
    r"""\s*(?P<soon>\d(?!\d))?[\d.]*+\s*(?:$|[;,]\s*(?:url\s*=\s*)?["']?(?P<to>[^"']*))""", re.IGNORECASE
)
_FEED_TYPE = re.compile(r"rss|atom|feed", re.IGNORECASE)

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
        self.noindex = self._meta in ("robots", *SEARCH_ENGINES) and says_noindex(content)
        self.refresh = _REFRESH.match(content) if content and self._meta == "refresh" else None
        self.policy = content if self._meta == POLICY else ""
        self.references = [(role, written) for role, written in self._references(kind) if written]
        self.demands = list(self._demands())

    def _demands(self) -> Iterator[tuple[Role, str, str]]:
        get = self._attributes.get
        for role, written in self.references:
            if self.tag == "use" and (symbol := written.partition("#")[2]):
                yield Role.SYMBOL, written, unquote(symbol)
            elif role in CODE and (hashes := get("integrity", "").strip()):
                has_cors = role == Role.MODULE or "crossorigin" in self._attributes
                yield Role.INTEGRITY, written, hashes if has_cors else f"{hashes} {NO_CORS}"

    def _references(self, script_type: str) -> Iterator[tuple[Role, str | None]]:
        tag, get = self.tag, self._attributes.get
        for name, value in self._attributes.items():  # a script may load these
            if name.startswith("data-") or name.endswith("-url"):
                yield Role.MENTIONED, value if is_asset(value) else None
        if tag == "link":
            yield from self._of_link()
        elif self.is_script:
            yield Role.MODULE if script_type == "module" else Role.SCRIPT, get("src")
        elif tag in _ROLE_OF_SRC:
            yield _ROLE_OF_SRC[tag], get("src")
            if tag.endswith("frame") and get("src", "").lstrip().lower().startswith("http:"):
                yield Role.FRAME, get("src")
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
        elif tag == "form" or self._meta == "og:url":
            yield Role.ENDPOINT, get("action") or get("content")
        elif self.policy:
            yield Role.POLICY, "/"
            yield Role.POLICY, f"/{UPGRADE}" if UPGRADE in self.policy else None
        elif self.refresh:
            yield Role.LINK, self.refresh["to"]

    def _of_link(self) -> Iterator[tuple[Role, str | None]]:
        get = self._attributes.get
        relations = get("rel", "").lower().split()
        roles = [_ROLE_OF_REL[name] for name in relations if name in _ROLE_OF_REL]
        if "preload" in relations:
            roles.append(_ROLE_OF_PRELOAD.get(get("as", "").lower(), Role.PRELOAD))
            yield from _of_srcset(get("imagesrcset", ""))
        if "alternate" in relations and _FEED_TYPE.search(get("type", "")):
            roles.append(Role.FEED)
        elif "alternate" in relations and get("hreflang"):
            roles.append(Role.HREFLANG)
        if roles:  # `alternate stylesheet` is a stylesheet
            yield next((role for role in roles if role != Role.LINK), Role.LINK), get("href")


@lru_cache(maxsize=256)  # a theme puts the same elements into every page
def element_of(tag: str, attributes: tuple[tuple[str, str | None], ...]) -> Element:
    return Element(tag, {name: value or "" for name, value in attributes if value or name == "crossorigin"})


def _of_srcset(candidates: str) -> Iterator[tuple[Role, str]]:
    return ((Role.IMAGE, written) for written in _SRCSET.findall(candidates.rstrip(", \t\r\n\f")))
