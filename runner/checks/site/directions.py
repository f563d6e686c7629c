"""Addresses that each work, or cannot be tried, but that together now lead the wrong way."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher

from runner.checks.site.addresses import address_of
from runner.checks.site.comparison import SitePair, Versions
from runner.checks.site.facts import Role
from runner.checks.site.findings import SiteFinding
from runner.checks.site.site import Hosts, Site
from runner.release.urls import site_name

_PATTERN = 3  # fewer pages may agree by chance
_LONGEST_CHAIN = 10
_MINIFIED_NAME = re.compile(rb"(?<![\w$])[\w$]{1,3}+(?![\w$])")  # which differs from build to build
_LEAD = 20  # bytes before a string, by which its place is known again


def moved_links(sites: SitePair) -> Iterator[SiteFinding]:
    """One link to localhost is an instruction. Several that led to the site's own pages are a wrong build."""
    new, hosts = sites.new, sites.hosts
    now, before = new.uses[Role.LINK], sites.old.uses[Role.LINK] if sites.old else Counter[str]()
    gained: dict[str, Counter[str]] = defaultdict(Counter)  # by origin
    for target, pages in now.items():
        if target.startswith(("http", "//")) and pages > before[target]:
            gained[address_of(target).origin][target] = pages - before[target]
    lost: Counter[str] = Counter()  # by path
    for target in before if gained else ():
        if before[target] > now[target] and hosts.is_own((address := address_of(target)).origin):
            lost[address.path] += before[target] - now[target]
    for origin, targets in sorted(gained.items()):
        moved = {one: min(pages, lost[address_of(one).path]) for one, pages in targets.items()}
        total, links = sum(moved.values()), {(Role.LINK, target) for target in targets}
        if hosts.is_private(origin):
            if sum(map(bool, moved.values())) > 1 or _is_most(max(targets.values()), new):
                cause = f"the site's links now lead to {origin}, which visitors cannot reach"
                yield SiteFinding("private_host", origin + "/", cause, new.places(links))
        elif total >= _PATTERN and hosts.url and not hosts.is_own(origin):
            staying = [one for one in moved if moved[one] and new.file_at(address_of(one).path, hosts)]
            if _is_most(len(staying), new):
                cause = f"the links to most of the site's pages now lead to {origin}"
                yield SiteFinding("other_host", origin + "/", cause, new.places(links))


def moved_endpoints(sites: SitePair, old: Site) -> Iterator[SiteFinding]:
    """Libraries name localhost too, so it counts only in place of a public address or an empty one."""
    new, hosts = sites.new, sites.hosts
    named = {*new.uses[Role.ENDPOINT], *(one for name in sites.in_use for one in _endpoints(new, name))}
    private = {target for target in named if hosts.is_private(address_of(target).origin)}
    names = {*new.places({(Role.ENDPOINT, target) for target in private})}
    names.update(name for name in sites.in_use if private & _endpoints(new, name).keys())
    names.intersection_update(sites.changed)
    earlier = {name: sites.name_in_base(name) for name in names}
    had = dict(old.facts(filter(None, earlier.values()), with_references=True))
    places: dict[str, dict[str, str]] = defaultdict(dict)
    read: set[str] = set()  # one file stands for all that have an address
    for name, facts in new.facts(names, with_references=True):
        now = facts.references[Role.ENDPOINT]
        gone = [earlier[name]]
        if earlier[name] in had:
            before = list(had[earlier[name]].references.get(Role.ENDPOINT, ()))
        elif name in new.pages:
            continue
        else:  # a bundle whose name is all hash stands for those that are gone
            gone = sorted(old.others.keys() - new.paths.keys())
            before = [one for name in gone for one in _endpoints(old, name)]
        lost, replaced = set(before) - now.keys(), _replaced(before, list(now))
        for target in sorted(private.intersection(now).difference(before)):
            has_moved = any(
                _may_replace(target, one, hosts, in_place=one == replaced.get(target)) for one in lost
            )
            if not has_moved and target not in read:
                read.add(target)
                was = b"".join(data or b"" for _, data in old.files(gone))
                has_moved = _fills_a_blank(now[target], new.read(name) or b"", was)
            if has_moved:
                places[address_of(target).origin].setdefault(name, now[target])
    for origin, files in places.items():
        cause = f"it now names {origin}, which visitors cannot reach, in place of a public address"
        yield SiteFinding("private_host", origin + "/", cause, files)


def _fills_a_blank(address: str, code: bytes, earlier: bytes) -> bool:
    """Whether the address stands where an empty string stood, and under no condition."""
    written, now, before = (_MINIFIED_NAME.sub(b"_", one) for one in (address.encode(), code, earlier))
    leads = (part[-_LEAD:] for part in now.split(written)[:-1])
    blanks = (lead + lead[-1:] for lead in leads if not re.search(rb"\?|\|\||&&|\b_ ?\(", lead))
    return any(before.count(blank) > now.count(blank) for blank in blanks)


def _replaced(before: list[str], now: list[str]) -> dict[str, str]:
    """Each address that stands alone where one other stood, among those of a file in their order."""
    edits = SequenceMatcher(None, before, now, autojunk=False).get_opcodes()
    return {now[at]: before[was] for _, was, end, at, stop in edits if end - was == stop - at == 1}


def _may_replace(private: str, lost: str, hosts: Hosts, *, in_place: bool) -> bool:
    """Not so if what is lost elsewhere in the file is a route, or a page such as a library's manual."""
    origin, path, _ = address_of(lost)
    is_ours = origin and hosts.url and site_name(origin).endswith(site_name(hosts.url))
    is_alike = bool(origin) if path == "/" else path == address_of(private).path
    return not hosts.is_private(origin) and bool(in_place or is_ours or is_alike)


def _endpoints(site: Site, name: str) -> dict[str, str]:
    return site.others[name].references.get(Role.ENDPOINT, {})


class DirectionCheck:
    """Is shown each changed page, and then says which now lead to one place, or in a circle."""

    def __init__(self, sites: SitePair) -> None:
        self._sites = sites
        self._forwards: dict[str, str] = {}
        files = sites.new.release.site
        self._commonest = Counter(files[name] for name in sites.new.pages).most_common(1)
        # By what pages now have in common: each page, and what it had in its place.
        self._alike: dict[str, dict[str, str]] = defaultdict(dict)

    def see(self, page: Versions) -> None:
        (name, now, before), new, old = page, self._sites.new, self._sites.old
        if now.forward:
            self._forwards[name] = now.forward
        if not (before and old and name in old.pages):
            return
        if now.forward and now.forward != before.forward:
            self._alike[f"forward to {address_of(now.forward)}"][name] = before.forward or name
        elif any(new.release.site[name] == file and copies > 1 for file, copies in self._commonest):
            self._alike["are now copies of one page"][name] = old.release.site[name].sha256
        elif now.canonical and now.canonical != before.canonical:
            self._alike[f"have the canonical {address_of(now.canonical)}"][name] = before.canonical or name
        if now.distinct_links + 1 < before.distinct_links and now.repeated_links > before.repeated_links + 1:
            self._alike["have links that led to different pages, and now lead to one"][name] = name

    def findings(self) -> Iterator[SiteFinding]:
        new, old, hosts = self._sites.new, self._sites.old, self._sites.hosts
        for what, pages in self._alike.items():
            if old and _is_most(len(set(pages.values())), old):
                cause = f"{len(pages):,} of {len(new.pages):,} pages {what}"
                yield SiteFinding("misdirected", "/", cause, dict.fromkeys(pages, ""))
        for name, target in self._forwards.items():
            if hosts.is_private(address_of(target).origin) and not (old and old.forwards.get(name) == target):
                cause = f"it forwards to {address_of(target)}, which visitors cannot reach"
                yield SiteFinding("private_host", new.pages[name], cause, {name: ""})
        circling = _circling(new, self._forwards, hosts)
        if old and circling:
            before = {name: facts.forward for name, facts in old.facts(circling & old.pages.keys())}
            circling -= _circling(old, before, hosts)
        for name in circling:
            cause = "it forwards to itself, or in a circle, so visitors never arrive"
            unknown = self._sites.is_unknown_in_base(name)
            yield SiteFinding("empty_page", new.pages[name], cause, {name: ""}, may_be_old=unknown)


def _is_most(pages: int, site: Site) -> bool:
    return pages >= _PATTERN and 2 * pages > len(site.pages)


def _circling(site: Site, forwards: dict[str, str], hosts: Hosts) -> set[str]:
    """Those of the pages that still forward after many steps."""
    page_at = {path: name for name, path in site.pages.items()} if forwards else {}
    at = {name: target for name, target in forwards.items() if target}
    for _ in range(_LONGEST_CHAIN):
        pages = {name: page_at.get(target) or site.file_behind(target, hosts) for name, target in at.items()}
        at = {name: site.forwards[page] for name, page in pages.items() if page in site.forwards}
    return set(at)
