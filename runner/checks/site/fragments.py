"""Links to a #fragment that their page lacks."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from runner.checks.site.comparison import SitePair, Versions
from runner.checks.site.facts import Content, FileFacts
from runner.checks.site.findings import SiteFinding
from runner.checks.site.parsing.pages import names_a_place
from runner.checks.site.site import Hosts, Site


class FragmentCheck:
    """Is shown each changed page. Only links that are new, and ids that are lost, can have broken."""

    def __init__(self, sites: SitePair) -> None:
        self._sites = sites
        self._page_at = cache(lambda target: _page_at(sites.new, target, sites.hosts))
        # By the page that is linked to: each fragment, and the first page by name that has the link.
        self._links: dict[str, dict[str, str]] = defaultdict(dict)
        self._lost_ids: dict[str, set[str]] = {}

    def see(self, page: Versions) -> None:
        before = (page.before and page.before.fragments) or {}
        for target, names in (page.now.fragments or {}).items():
            if names != before.get(target):
                self._note(page.name, target, _lines(names) - _lines(before.get(target, "")))
        has_other_ids = page.before and page.before.ids != page.now.ids
        if page.before and has_other_ids and (lost := _lines(page.before.ids) - _lines(page.now.ids)):
            self._lost_ids[page.name] = lost
            dead = _lines((page.now.fragments or {}).get("", ""))
            self._note(page.name, "", {name for name in dead if name in lost})

    def _note(self, source: str, target: str, fragments: set[str]) -> None:
        if page := self._page_at(target) if target else source:
            links = self._links[page]
            for fragment in fragments:
                links[fragment] = min(links.get(fragment, source), source)

    def findings(self) -> Iterator[SiteFinding]:
        new = self._sites.new
        for source, target, page, fragments in _links_to(new, set(self._lost_ids), self._sites.hosts):
            lost = self._lost_ids[page]
            self._note(source, target, {one for one in fragments if names_a_place(one, lost)})
        broken = {
            page: found
            for page, facts in new.facts(self._links)
            if (found := _dead(facts, self._links[page]))
        }
        self._drop_old_faults(broken)
        for page, fragments in sorted(broken.items()):
            for fragment in sorted(fragments):
                source = self._links[page][fragment]
                cause = f"{new.pages[page]} has no #{fragment}"
                yield SiteFinding("broken_fragment", new.pages[page], cause, {source: f"#{fragment}"})

    def _drop_old_faults(self, broken: dict[str, set[str]]) -> None:
        if not (old := self._sites.old):
            return
        dead_before = {
            page: _dead(facts, broken[page]) for page, facts in old.facts(broken.keys() & old.pages)
        }
        suspects = {page for page, fragments in dead_before.items() if fragments}
        for _, _, page, fragments in _links_to(old, suspects, self._sites.hosts):
            broken[page] -= fragments & dead_before[page]


def _dead(page: FileFacts, fragments: set[str] | dict[str, str]) -> set[str]:
    if page.content not in (Content.FULL, Content.FRAME):  # its ids are made later, or lie elsewhere
        return set()
    ids = _lines(page.ids)
    return {fragment for fragment in fragments if not names_a_place(fragment, ids)}


def _links_to(site: Site, pages: set[str], hosts: Hosts) -> Iterator[tuple[str, str, str, set[str]]]:
    """Each page that links to fragments of `pages`, with the target, the page there and the fragments."""
    if not pages:
        return
    targets = {
        target: page for target in site.uses["link"] if (page := _page_at(site, target, hosts)) in pages
    }
    for source, facts in site.facts(site.pages_naming(targets.keys())):
        for target, names in (facts.fragments or {}).items():
            if page := targets.get(target):
                yield source, target, page, _lines(names)


def _page_at(site: Site, target: str, hosts: Hosts) -> str | None:
    name = site.file_at(target, hosts)
    return name if name in site.pages else None


def _lines(text: str) -> set[str]:
    return set(text.split("\n"))
