"""Which files are parsed, and as what."""

import json
import re
from collections.abc import Callable

from runner.checks.site.facts import Collector, FileFacts, Role
from runner.checks.site.parsing.pages import page_facts
from runner.checks.site.parsing.robots import Robots
from runner.checks.site.parsing.scripts import collect_script
from runner.checks.site.parsing.styles import LARGEST_STYLESHEET, collect_styles
from runner.release import sitemaps
from runner.release.files.content_types import is_page
from runner.release.files.markup import LARGEST_PAGE, past_limits

ROBOTS_PATH = "/robots.txt"
_ROBOTS_BYTES_THAT_CRAWLERS_READ = 500 << 10
_MANIFEST = re.compile(r"(?:\.webmanifest|manifest[^/]*\.json)$")
_SETTINGS = re.compile(r"(?:config|settings|\benv)[^/]*\.json$")  # which an app reads as it starts
_NAMED_IN_A_FEED = re.compile(rb"""<(?:enclosure|\?xml-stylesheet)\s[^>]*?(?:url|href)=["']([^"']++)""")

Parser = Callable[[bytes, str], FileFacts]


def parser_for(name: str, path: str) -> Parser | None:
    name = name.lower()
    if is_page(name):
        return _page
    if name.endswith((".js", ".mjs")) or _SETTINGS.search(name):
        return _script
    if name.endswith(".css"):
        return _stylesheet
    if name.endswith((".xml", ".xml.gz")):
        return _sitemap
    if path == ROBOTS_PATH:
        return _robots
    return _manifest if _MANIFEST.search(name) else None


def too_large(parser: Parser, size: int) -> FileFacts | None:
    limits: dict[Parser, int] = {_stylesheet: LARGEST_STYLESHEET, _sitemap: sitemaps.MAX_BYTES}
    limit = limits.get(parser, LARGEST_PAGE)
    return FileFacts({}, f"it is larger than {limit // 1_000_000} MB") if size > limit else None


def parse(parser: Parser, data: bytes, path: str) -> FileFacts:
    try:
        return parser(data, path)
    except RecursionError:
        return FileFacts({}, "its brackets nest too deeply")


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def _page(data: bytes, path: str) -> FileFacts:
    return FileFacts({}, cause) if (cause := past_limits(data)) else page_facts(data, path)


def _script(data: bytes, path: str) -> FileFacts:
    found = Collector(path)
    is_module = collect_script(_text(data), found)
    return FileFacts(found.references, is_module=is_module, bare_imports=found.bare_imports)


def _stylesheet(data: bytes, path: str) -> FileFacts:
    found = Collector(path)
    collect_styles(_text(data), found)
    return FileFacts(found.references)


def _manifest(data: bytes, path: str) -> FileFacts:
    found = Collector(path)
    try:
        manifest = json.loads(data)
        shortcuts = [icon for shortcut in manifest.get("shortcuts", []) for icon in shortcut.get("icons", [])]
        for image in (*manifest.get("icons", []), *manifest.get("screenshots", []), *shortcuts):
            found.add(Role.IMAGE, image.get("src"))
        found.add(Role.LINK, manifest.get("start_url"))
    except (ValueError, AttributeError, TypeError):
        return FileFacts({}, "it is not a well-formed web manifest")
    return FileFacts(found.references)


def is_sitemap(data: bytes) -> bool:
    return re.search(rb"<(?:\w+:)?(?:urlset|sitemapindex)\b", data[:4096]) is not None


def _sitemap(data: bytes, path: str) -> FileFacts:
    found = Collector(path)
    try:
        data = sitemaps.unpack(data)
        if not is_sitemap(data):
            for address in _NAMED_IN_A_FEED.findall(data):
                found.add(Role.MENTIONED, _text(address))
            return FileFacts(found.references)
        sitemap = sitemaps.parse(data)
    except sitemaps.OtherDocument:
        return FileFacts({})
    except sitemaps.Unreadable as error:
        return FileFacts({}, str(error))
    for _, url in sitemap.urls:
        found.add(Role.SITEMAP if sitemap.is_index else Role.LISTED, url)
    for url in sitemap.images:
        found.add(Role.IMAGE_ENTRY, url)
    for url in sitemap.translations:
        found.add(Role.HREFLANG, url)
    return FileFacts(found.references)


def _robots(data: bytes, path: str) -> FileFacts:
    found, text = Collector(path), _text(data[:_ROBOTS_BYTES_THAT_CRAWLERS_READ])
    for url in Robots(text).sitemaps:
        found.add(Role.SITEMAP, url)
    return FileFacts(found.references, robots=text)
