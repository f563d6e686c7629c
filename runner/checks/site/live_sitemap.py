"""The pages that a live site says it has."""

from contextlib import suppress

from runner.checks.site.addresses import address_of, resolve
from runner.checks.site.parsing.files import ROBOTS_PATH
from runner.checks.site.parsing.robots import Robots
from runner.checks.sweep.exchange import TEXT, HttpRequest
from runner.checks.sweep.site_client import SiteClient
from runner.release import sitemaps
from runner.release.routing.router import encode_path

_USUAL_NAMES = ("/sitemap.xml", "/sitemap_index.xml", "/sitemap-index.xml")


def listed_on(live: SiteClient, base: str) -> set[str]:
    """The URLs of its sitemaps, as far as they can be read. Each sitemap is asked of `live`, by its path."""
    listed: set[str] = set()
    asked: set[str] = set()
    paths = {ROBOTS_PATH, *(encode_path(base) + name for name in _USUAL_NAMES)}
    for _ in range(sitemaps.MAX_NESTING + 1):
        level = sorted(paths - asked)[: sitemaps.MAX_FILES - len(asked)]
        asked.update(level)
        requests = {
            path: HttpRequest(live.site.absolute(path), sitemaps.MAX_BYTES, TEXT, patient=False)
            for path in level
        }
        named: list[str] = []
        for path, reply in live.fetch(requests, at_once=4):
            if reply.status == 200 and path == ROBOTS_PATH:
                named += Robots(reply.body.decode("utf-8-sig", errors="replace")).sitemaps
            elif reply.status == 200 and len(listed) < sitemaps.MAX_URLS:
                with suppress(sitemaps.Unreadable):
                    sitemap = sitemaps.parse(sitemaps.unpack(reply.body))
                    (named.extend if sitemap.is_index else listed.update)(url for _, url in sitemap.urls)
        paths = {address_of(target).sendable for url in named if (target := resolve("/", url))}
    return listed
