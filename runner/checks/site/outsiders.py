"""What others rely on, though no visitor would miss it: feeds, sitemaps and files at agreed addresses."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree

from runner.checks.site.addresses import Address, address_of, folder_of, resolve
from runner.checks.site.comparison import SitePair
from runner.checks.site.facts import Role
from runner.checks.site.findings import SiteFinding
from runner.checks.site.questions import is_lost, question_about
from runner.checks.site.site import Hosts, Site

# A challenge for a certificate is answered once.
_AGREED = re.compile(
    r"/(?:\.well-known/(?!acme-challenge/|pki-validation/|(?:.*/)?\.).+|(?:app-)?ads\.txt|security\.txt"
    r"|apple-app-site-association|BingSiteAuth\.xml|sellers\.json|keybase\.txt|CNAME)"
)
_FEED_NAME = re.compile(r"(?:feed|rss|atom)[^/]*\.(?:xml|json)$|\.(?:rss|atom)$")


class _Item(NamedTuple):
    id: str
    title: str
    link: str


def lost_to_outsiders(sites: SitePair, old: Site) -> Iterator[SiteFinding]:
    new = sites.new
    for path in old.paths.values():
        if _AGREED.fullmatch(path, len(old.release.serving.base)):
            yield from _gone(sites, path)
    linked = (target for target in old.uses[Role.LINK] if target.endswith((".xml", ".json", ".rss", ".atom")))
    advertised = [*old.uses[Role.FEED], *filter(_FEED_NAME.search, linked)]
    for name in sorted({feed for one in advertised if (feed := old.file_behind(one, sites.hosts))}):
        path = old.paths.get(name, "/")
        # The feed of a tag goes with the tag's page.
        if new.file_at(folder_of(path), sites.hosts) or not old.file_at(folder_of(path), sites.hosts):
            yield from _gone(sites, path)
        now = new.file_behind(path, sites.hosts)
        if now in new.paths and new.release.site[now] != old.release.site[name]:
            yield from _changed_feed(sites, old, now, _items(old.read(name)), _items(new.read(now)))
    yield from _emptied_sitemap(sites, old)


def _gone(sites: SitePair, path: str) -> Iterator[SiteFinding]:
    address = Address("", path, "")
    if is_lost(sites.new.answer(address)):
        cause = f"{path}, which other sites or programs read, would be gone, with no redirect or 410"
        yield SiteFinding(
            "lost_to_outsiders", path, cause, question=question_about(address, "anything", sites)
        )


def _changed_feed(
    sites: SitePair, old: Site, name: str, before: list[_Item] | None, now: list[_Item] | None
) -> Iterator[SiteFinding]:
    if not before or now is None:
        return
    ids, marks = {item.id for item in now}, {mark for item in now for mark in (item.title, item.link)}
    # An item is known again by a title or a link that only it had.
    uses = Counter(mark for item in before for mark in {item.title, item.link} - {""})
    marks = {mark for mark in marks if uses[mark] == 1}
    staying = [item for item in before if item.id in ids or marks & {item.title, item.link}]
    renamed = [item for item in staying if item.id not in ids]
    cause, hosts = "", sites.hosts
    if not now:
        cause = "the feed had items, and now has none"
    elif 2 * len(renamed) > len(staying) > 1:
        cause = f"{len(renamed):,} items have new IDs, so subscribers get them again; one was {renamed[0].id}"
    elif _link_faults(now, sites.new, hosts) - _link_faults(before, old, hosts):
        cause = f"most of the feed's links no longer lead to the site's pages; one is {now[0].link}"
    elif len({item.link for item in now}) == 1 < min(len(now), len({item.link for item in before})):
        cause = "the feed's items now all have the same link"
    if cause:
        yield SiteFinding("lost_to_outsiders", sites.new.paths[name], cause, {name: ""})


def _link_faults(items: list[_Item], site: Site, hosts: Hosts) -> set[str]:
    """The ways in which most of their links go wrong."""
    targets = [resolve("/", item.link.partition("#")[0]) or "/" for item in items]
    ways = Counter("private" for target in targets if hosts.is_private(address_of(target).origin))
    ways.update("no page" for target in targets if not site.file_behind(target, hosts))
    return {way for way, links in ways.items() if 2 * links > len(items)}


def _items(feed: bytes | None) -> list[_Item] | None:
    """Of RSS, Atom or a JSON Feed. None if it does not parse."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        items = json.loads(feed or b"")["items"]
        return [_Item(*(str(item.get(key, "")) for key in ("id", "title", "url"))) for item in items]
    with suppress(ValueError, LookupError, ElementTree.ParseError):
        root = ElementTree.fromstring(feed or b"")
        return list(map(_item, [*root.iterfind(".//{*}item"), *root.iterfind("{*}entry")]))
    return None


def _item(element: ElementTree.Element) -> _Item:
    fields = {
        one.tag.rpartition("}")[2]: (one.text or "").strip() or one.get("href", "")
        for one in reversed(element)
    }
    link = fields.get("link", "")
    title = fields.get("title") or fields.get("pubDate") or link
    return _Item(fields.get("guid") or fields.get("id") or link, title, link)


def _emptied_sitemap(sites: SitePair, old: Site) -> Iterator[SiteFinding]:
    new = sites.new
    # Crawlers no longer find a sitemap that has left its index.
    orphans = _indexed(old, sites.hosts) - _indexed(new, sites.hosts) - {"sitemap.xml"}
    before, now = _listed(old, set()), _listed(new, orphans)
    sitemaps = [name for name, facts in sorted(old.others.items()) if Role.LISTED in facts.references]
    if before <= now or new.unparsed.keys() & sitemaps:
        return
    staying, listed = (
        {new.file_behind(path, sites.hosts) for path in paths} - {None} for paths in (before, now)
    )
    if 2 * len(staying - listed) > len(staying):
        cause = f"no sitemap lists {len(staying - listed):,} of the {len(staying):,} pages that one listed"
        path = old.paths[sitemaps[0]]
        question = None if sitemaps[0] in new.paths else question_about(Address("", path, ""), "asset", sites)
        yield SiteFinding("lost_to_outsiders", path, cause, question=question)


def _indexed(site: Site, hosts: Hosts) -> set[str | None]:
    named = [*site.uses[Role.SITEMAP]]
    named += (one for facts in site.others.values() for one in facts.references.get(Role.SITEMAP, ()))
    return {site.file_behind(target, hosts) for target in named}


def _listed(site: Site, left_out: set[str | None]) -> set[str]:
    """Crawlers take only whole URLs."""
    sitemaps = (facts for name, facts in site.others.items() if name not in left_out)
    addresses = (address_of(one) for facts in sitemaps for one in facts.references.get(Role.LISTED, ()))
    return {path for origin, path, _ in addresses if origin}
