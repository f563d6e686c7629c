"""The URLs that a new build lists in its own sitemaps, and the routes of functions that no URL reaches."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from runner.checks.site.addresses import is_loopback
from runner.checks.site.parsing.robots import Robots
from runner.checks.sweep.chains import ELSEWHERE
from runner.checks.sweep.comparing import location_of, usable
from runner.checks.sweep.exchange import REDIRECTS, TEXT, Conversation, HttpRequest, follow, within
from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.findings import Fault, UrlCheck, UrlFinding, UrlKind, UrlOutcome
from runner.release import sitemaps, urls
from runner.release.build_output import function_routes
from runner.release.release import Release
from runner.release.routing.router import encode_path

_ROBOTS = "/robots.txt"
_SITEMAP_NAME = re.compile(r"/[^/]*sitemap[^/]*\.xml(\.gz)?")


class _Source(NamedTuple):
    target: str
    required: bool  # an index names it; otherwise it may well not exist


class Discovery:
    def __init__(self, expectations: Expectations, site: urls.ServedSite, live_urls: list[str]) -> None:
        self.targets: set[str] = set()  # that no other check covers
        self.findings: list[UrlFinding] = []
        self._expectations = expectations
        self._site = site
        self._names = set(map(urls.site_name, (site.url, *live_urls)))
        # Until it has a public address, a site on localhost already names that in its sitemap.
        self._is_local = any(map(is_loopback, live_urls))
        self.read: set[str] = set()  # the sitemaps themselves

    def explore(
        self, run: Callable[[Iterable[Conversation[list[_Source]]]], Iterator[list[_Source]]]
    ) -> None:
        """Read the sitemaps as the server gives them, since a function may render them."""
        pages, base = self._expectations.pages, self._expectations.release.serving.base
        roots = [path for path in pages if "sitemap" in path and _SITEMAP_NAME.fullmatch(path, len(base))]
        if self._expectations.release.serving.has_own_routes:
            roots += ["/sitemap.xml", _ROBOTS]
        elif base + _ROBOTS in pages:
            roots.append(base + _ROBOTS)
        sources = [_Source(encode_path(path), False) for path in roots]
        for _ in range(sitemaps.MAX_NESTING + 1):
            level = {source.target: source for source in sorted(sources) if source.target not in self.read}
            self.read.update(level)
            if len(self.read) > sitemaps.MAX_FILES:
                self._note(min(level), Fault(f"passes the limit of {sitemaps.MAX_FILES:,} sitemaps"))
                return
            sources = [child for children in run(map(self._read, level.values())) for child in children]
        for target in {source.target for source in sources} - self.read:
            self._note(target, Fault(f"lies deeper than the limit of {sitemaps.MAX_NESTING} sitemaps"))

    def _read(self, source: _Source) -> Conversation[list[_Source]]:
        try:
            body = yield from self._fetch(source)
            if source.target == self._expectations.base + _ROBOTS:
                named = filter(None, Robots(body.decode("utf-8-sig", errors="replace")).sitemaps)
                return [_Source(target, False) for target in self._on_site(named)]
            return self._take(body)
        except sitemaps.Unreadable as error:
            # robots.txt may name a feed, and a style sheet may have "sitemap" in its name.
            if source.required or not isinstance(error, sitemaps.OtherDocument):
                self._note(source.target, Fault("is no readable sitemap", f"line {error.line}: {error}"))
        except Fault as fault:
            self._note(source.target, fault)
        return []

    def _fetch(self, source: _Source) -> Conversation[bytes]:
        request = HttpRequest(self._site.url + source.target, sitemaps.MAX_BYTES, TEXT)
        end = yield from follow(request, within(self._site))
        reply = usable(end.reply)
        if reply.status in REDIRECTS and not end.loops:
            raise Fault(ELSEWHERE, urls.parts_of(location_of(end.request.url, reply))[0], UrlOutcome.UNPROVEN)
        if reply.status == 200 and not reply.sha256:
            raise sitemaps.Unreadable(f"it is longer than the limit of {sitemaps.MAX_BYTES // 1_000_000} MB")
        if reply.status == 200 and (not reply.type.startswith("text/html") or b"<loc>" in reply.body):
            return reply.body
        if source.required or reply.status >= 500:
            raise Fault(f"answers {reply.status} where a sitemap should be")
        return b""

    def _take(self, body: bytes) -> list[_Source]:
        body = sitemaps.unpack(body)
        if sitemaps.is_xml(body):
            sitemap = sitemaps.parse(body)
            listed = [url for _, url in sitemap.urls]
            if sitemap.is_index:
                return [_Source(target, True) for target in self._on_site(listed)]
        else:
            listed = re.findall(r"^https?://\S+", body.decode("utf-8-sig", errors="replace"), re.MULTILINE)
        if len(self.targets) + len(listed) > sitemaps.MAX_URLS:
            raise Fault(f"passes the limit of {sitemaps.MAX_URLS:,} URLs in sitemaps")
        self.targets.update(
            target for target in self._on_site(listed) if not self._expectations.covers(target)
        )
        return []

    def _on_site(self, listed: Iterable[str]) -> Iterator[str]:
        for url in listed:
            target = url.partition("#")[0] if url.startswith("/") else None
            with suppress(ValueError):
                start, rest = urls.split_url(url)
                is_built = self._is_local and self._expectations.covers(rest)
                if target is None and (is_built or urls.site_name(start) in self._names):
                    target = rest
            if target is None:
                self._note(urls.sendable(url), Fault(ELSEWHERE, outcome=UrlOutcome.UNPROVEN))
            else:
                yield urls.sendable(target)

    def _note(self, target: str, fault: Fault) -> None:
        self.findings.append(fault.finding(UrlCheck(UrlKind.SITEMAP, target), self._site))


def unchecked_routes(release: Release, targets: Iterable[str]) -> list[str]:
    """The site's functions that none of the targets names. `[slug]` is any one segment."""
    if not (routes := function_routes(release)):
        return []
    paths = {urls.clean_stem(urls.path_of(target)) for target in targets}
    rest = paths - {urls.clean_stem(route) for route in routes}
    return sorted(
        route
        for route in routes
        if urls.clean_stem(route) not in paths and not ("[" in route and any(map(_matcher(route), rest)))
    )


def _matcher(route: str) -> Callable[[str], object]:
    def pattern(segment: str) -> str:
        if segment.startswith("[[..."):
            return "(/.*)?"
        if segment.startswith("[..."):
            return "/.+"
        return "/[^/]+" if re.fullmatch(r"\[.*\]", segment) else "/" + re.escape(segment)

    return re.compile("".join(map(pattern, urls.clean_stem(route).split("/")[1:]))).fullmatch
