"""What visitors could get from the base, and no longer can."""

from collections.abc import Iterable, Iterator

from runner.checks.site.addresses import Address, address_of, resolve
from runner.checks.site.comparison import SitePair, Versions
from runner.checks.site.facts import Content, FileFacts, Role
from runner.checks.site.findings import SiteFinding
from runner.checks.site.questions import gathers_from, is_catch_all, is_lost, question_about
from runner.checks.site.site import Hosts, Site
from runner.release.files.content_types import is_page
from runner.release.files.hashed_names import is_hashed_asset
from runner.release.routing.router import Why

_EMPTIED = {
    (Content.FULL, Content.EMPTY): "it had content, and is now empty",
    (Content.FRAME, Content.EMPTY): "it had content, and is now empty",
    (Content.SHELL, Content.EMPTY): "it loaded an app, and is now empty",
    (Content.FORWARD, Content.EMPTY): "it sent visitors to another page, and is now empty",
    (Content.FULL, Content.FRAME): "its <main> had content, and is now empty",
}


def emptied(sites: SitePair, page: Versions) -> Iterator[SiteFinding]:
    if not page.before:
        return
    cause = _EMPTIED.get((Content(page.before.content), Content(page.now.content)))
    if not cause and _has_lost_its_app(page.before, page.now, sites.hosts):
        cause = "it loaded an app, and now has no script of the site and shows nothing"
    if cause:
        words = "<main" if page.now.content == Content.FRAME else "<body"
        yield SiteFinding("empty_page", sites.new.pages[page.name], cause, {page.name: words})


def _has_lost_its_app(before: FileFacts, now: FileFacts, hosts: Hosts) -> bool:
    """Whether a page with no content of its own has lost all of the site's scripts, and gained no other.

    A third-party script that stays, such as one for analytics, does not draw the app. A new script might.
    """
    if now.content not in (Content.SHELL, Content.EMPTY):
        return False
    had, has = set(before.scripts or ()), set(now.scripts or ())
    own = {one for one in had if "/" in one and hosts.is_own(address_of(one).origin)}
    return bool(own) and has <= had - own


def gone_pages(sites: SitePair, old: Site) -> Iterator[SiteFinding]:
    new, served = sites.new, set(sites.new.paths.values())
    # Nobody visits the page for errors at its own address.
    errors = {old.router.answer(f"{old.release.serving.base}/{name}").file for name in _error_pages(old)}
    addresses = {Address("", path, ""): name for name, path in old.pages.items() if path not in served}
    for address in _listed(sites, old, served):
        if (answer := old.answer(address)).status in range(200, 400) and not is_catch_all(answer):
            addresses.setdefault(address, answer.file or "")
        elif (
            old.release.serving.has_own_routes
            and answer.why is Why.MISSING
            and not new.release.serving.has_own_routes
        ):
            addresses.setdefault(address, "")  # a function may have served it; the release has none
    for address, name in sorted(addresses.items()):
        answer = new.answer(address)
        # A section's own catch-all, if it was there before, was not written for this page.
        is_swallowed = answer.location and gathers_from(answer) and answer.rule in old.release.rules
        if name not in errors and (is_lost(answer) or is_swallowed):
            moved_to = new.pages.get(sites.moved.get(name, name))
            hint = f"redirect it to {moved_to}, where its content is now" if moved_to else ""
            yield _gone(sites, address, hint)


def gone_from_live(sites: SitePair, listed: Iterable[str]) -> Iterator[SiteFinding]:
    """Where the base's files are unknown, the URLs of live's sitemap stand for them."""
    targets = {target for url in listed if (target := resolve("/", url.partition("#")[0]))}
    for origin, path, query in map(address_of, sorted(targets)):
        answer = sites.new.answer(address := Address("", path, query))
        if sites.hosts.is_own(origin) and answer.why is not Why.OUTSIDE and is_lost(answer):
            yield _gone(sites, address)


def _gone(sites: SitePair, address: Address, hint: str = "") -> SiteFinding:
    cause = f"{address} is live now, and would be gone, with no redirect or 410"
    question = question_about(address, "anything", sites)
    return SiteFinding("gone_page", address.path, cause, hint=hint, question=question, needs_no_base=True)


def _error_pages(site: Site) -> set[str]:
    return {"404.html", site.release.serving.not_found or "404.html"} - {site.home}


def _listed(sites: SitePair, old: Site, served: set[str]) -> Iterator[Address]:
    for facts in old.others.values():
        for origin, path, query in map(address_of, facts.references.get(Role.LISTED, ())):
            if path not in served and sites.hosts.is_own(origin):
                yield Address("", path, query)


def most_dropped(sites: SitePair, old: Site) -> Iterator[SiteFinding]:
    """A file with a redirect of its own has moved. Many that lead to one place have not."""
    new, served = sites.new, set(sites.new.paths.values())
    dropped, destinations = [], set()
    for name, path in old.paths.items():
        if path not in served and not is_hashed_asset(name):
            answer = new.router.answer(path)
            if answer.location and answer.location not in destinations and not is_catch_all(answer):
                destinations.add(answer.location)
            elif answer.status != 200 or is_catch_all(answer):
                dropped.append(name)
    if not dropped:
        return
    pages, files = sum(map(is_page, dropped)), sum(not is_hashed_asset(name) for name in old.paths)
    if 2 * len(dropped) > files:
        cause = f"this release drops most of the live site: {len(dropped):,} of {files:,} files"
        yield SiteFinding("most_dropped", "/", cause)
    elif 2 * pages > len(old.pages):
        cause = f"this release drops most of the live pages: {pages:,} of {len(old.pages):,}"
        yield SiteFinding("most_dropped", "/", cause)
