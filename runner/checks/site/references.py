"""Addresses that lead nowhere, or to the wrong host, and which of those faults the base has too."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from runner.checks.site.addresses import Address, address_of, folder_of, is_loopback, resolve
from runner.checks.site.comparison import SitePair
from runner.checks.site.facts import ASSETS, CODE, NOT_FETCHED, UPGRADE, FileFacts, Role, is_mapped
from runner.checks.site.findings import SiteFinding
from runner.checks.site.parsing.elements import POLICY
from runner.checks.site.questions import is_catch_all, question_about
from runner.checks.site.shards import Shard
from runner.checks.site.site import Hosts, Site
from runner.release.files.hashed_names import is_hashed_asset, without_hash
from runner.release.routing.router import Why
from runner.release.settings.inspect import SiteCheckKind
from runner.release.urls import site_name
from runner.system.parallel import map_batches
from runner.system.text import count

_NAMING_THE_SITE = frozenset({Role.CANONICAL, Role.SITEMAP, Role.LISTED})
_MAY_BE_PAGES = frozenset({Role.LINK, Role.CANONICAL, Role.LISTED, Role.HREFLANG})
_LOADED = ASSETS | {Role.FRAME, Role.REQUEST}
_KIND_IF_MISSING: dict[str, SiteCheckKind] = {
    **dict.fromkeys(ASSETS, "missing_asset"),
    Role.MENTIONED: "missing_asset",
    Role.LINK: "broken_link",
    Role.FEED: "broken_link",
    Role.SITEMAP: "missing_sitemap",
}
_MISSING = frozenset({*_KIND_IF_MISSING.values(), "dead_entry"})
_PAGES_OF_A_PATTERN = 3
_PAGES_WORTH_A_FORK = 2_000


class FaultId(NamedTuple):
    """Identifies one fault, whichever pages have it."""

    kind: SiteCheckKind
    key: str


class Use(NamedTuple):
    role: str
    target: str


Places = dict[str, str]  # the words that name a target, by file
WrittenReferences = list[tuple[str, str, str]]  # of one file: the role, the target and its spelling


class Faults:
    """Every faulty reference of one site."""

    def __init__(self, site: Site, hosts: Hosts, others: dict[str, FileFacts], older: Site | None) -> None:
        self._site, self._hosts, self._others, self._older = site, hosts, others, older
        self._served = {*site.paths.values(), *(resolve("/", item.url) for item in site.release.media)}
        self._remapped = site.uses[Role.REMAPPED]
        self.uses: dict[FaultId, Counter[Use]] = defaultdict(Counter)  # by how many files
        for role, targets in site.uses.items():
            self._count(role, targets)
        for facts in self._others.values():
            for role, spellings in facts.references.items():
                self._count(role, dict.fromkeys(spellings, 1))

    @cached_property
    def bundles(self) -> set[str]:
        """The served assets with hashed names, each without its hash."""
        return {without_hash(path) for path in self._site.paths.values() if is_hashed_asset(path)}

    @cached_property
    def _upgrades(self) -> bool:
        policy = self._site.header(self._site.release.serving.base + "/", POLICY)
        return UPGRADE in policy or f"/{UPGRADE}" in self._site.uses.get(Role.POLICY, ())

    def _count(self, role: str, files_by_target: dict[str, int]) -> None:
        for target in files_by_target.keys() - self._served if role not in NOT_FETCHED else ():
            for fault in self._faults_of(role, target):
                self.uses[fault][Use(role, target)] += files_by_target[target]

    def _faults_of(self, role: str, target: str) -> Iterator[FaultId]:
        address, hosts = address_of(target), self._hosts
        if role == Role.MENTIONED and not (self._older and self._older.file_at(target, hosts)):
            return
        if role in (Role.FRAME, Role.REQUEST):
            if hosts.is_private(address.origin) or self._upgrades:
                return
        elif hosts.is_own(address.origin):
            if self._is_missing(role, target, address):
                yield FaultId(_KIND_IF_MISSING.get(role, "dead_entry"), without_hash(address.path))
        elif role == Role.LINK:
            return
        elif hosts.is_private(address.origin):
            which = without_hash(address.path) if role in ASSETS else f" {role}"
            yield FaultId("private_host", address.origin + which)
            return
        elif role in _NAMING_THE_SITE and hosts.url:
            yield FaultId("other_host", f"{site_name(address.origin)} {role}")
        if role in _LOADED and address.origin.startswith("http:") and hosts.url.startswith("https:"):
            yield FaultId("insecure_asset", address.origin + without_hash(address.path))

    def _is_missing(self, role: str, target: str, address: Address) -> bool:
        if address.path in self._served or (role == Role.MODULE and is_mapped(target, self._remapped)):
            return False
        if role == Role.WORKER and any(path and path.endswith(address.path) for path in self._served):
            return False
        answer = self._site.answer(address)
        if is_catch_all(answer) or (
            answer.location and self._site.file_behind(target, self._hosts) in self._site.pages
        ):
            return role not in _MAY_BE_PAGES
        return not 200 <= answer.status < 400

    def places(self, faults: list[FaultId]) -> dict[Use, Places]:
        wanted: dict[str, set[str]] = defaultdict(set)
        for fault in faults:
            for role, target in self.uses[fault]:
                wanted[role].add(target)
        found: dict[Use, Places] = defaultdict(dict)
        spellings: dict[str, str] = {}  # thousands of pages may share one
        in_others = ((name, _among(facts, wanted)) for name, facts in self._others.items())
        for name, uses in chain(self._in_pages(wanted), in_others):
            for role, target, written in uses:
                found[Use(role, target)][name] = spellings.setdefault(written, written)
        return found

    def _in_pages(self, wanted: dict[str, set[str]]) -> Iterator[tuple[str, WrittenReferences]]:
        """Unpacking the references of a whole site takes long enough to use every core."""
        site = self._site
        targets = {target for role in wanted for target in wanted[role] if target in site.uses[role]}

        def search(shards: list[Shard]) -> list[tuple[str, WrittenReferences]]:
            return [
                (name, uses)
                for shard in shards
                if shard.names_any(targets)
                for name, facts in shard.facts().items()
                if name in site.pages and (uses := _among(facts, wanted))
            ]

        shards = [site.layout.shards[key] for key in site.layout.members] if targets else []
        few = len(shards) if len(site.pages) < _PAGES_WORTH_A_FORK else 1
        return chain.from_iterable(map_batches(search, shards, label="locating findings", few=few))


def _among(facts: FileFacts, wanted: dict[str, set[str]]) -> WrittenReferences:
    return [
        (role, target, targets[target])
        for role, targets in facts.references.items()
        for target in wanted[role].intersection(targets)
    ]


class ReferenceCheck:
    def __init__(self, sites: SitePair) -> None:
        self._sites = sites
        self._new = Faults(sites.new, sites.hosts, sites.in_use, sites.old)
        # The faults that the base has too; filled by `findings`.
        self.inherited: Counter[SiteCheckKind] = Counter()

    def findings(self) -> Iterator[SiteFinding]:
        worse = sorted(fault for fault in self._new.uses if self._is_worse(fault))
        places = self._new.places(worse)
        brought = set()
        for fault in worse:
            if finding := self._finding(fault, places):
                brought.add(fault)
                yield finding
        self.inherited.update(
            fault.kind for fault in self._new.uses.keys() - brought if fault.kind != "other_host"
        )

    @cached_property
    def _old(self) -> Faults | None:
        old, hosts = self._sites.old, self._sites.hosts
        return Faults(old, hosts, old.others_in_use(hosts, None), None) if old else None

    def _is_worse(self, fault: FaultId) -> bool:
        if not self._old or fault not in self._old.uses:
            return True
        now, before = self._new.uses[fault], self._old.uses[fault]
        if fault.kind in _MISSING and any(self._was_a_file(use.target) for use in now if use not in before):
            return True
        # An old page may already name a missing build of this bundle. That does not excuse a new reference.
        is_renamed = fault.kind in _MISSING and now.keys() - before.keys() and fault.key in self._old.bundles
        if is_renamed and (fault.key not in self._new.bundles or now.total() > before.total()):
            return True
        # A fault is also new if it has spread from a few pages to most, as through a template.
        has_spread = now.total() >= _PAGES_OF_A_PATTERN * before.total()
        return has_spread and 2 * now.total() > len(self._sites.new.pages) >= 2 * before.total()

    def _was_a_file(self, target: str) -> bool:
        return bool(self._sites.old and self._sites.old.file_at(target, self._sites.hosts))

    def _finding(self, fault: FaultId, all_places: dict[Use, Places]) -> SiteFinding | None:
        sites, uses = self._sites, sorted(self._new.uses[fault])
        if fault.kind in _MISSING and self._old and fault.key in self._old.bundles:
            uses = [use for use in uses if use not in self._old.uses.get(fault, ())] or uses
        (role, target), address = uses[0], address_of(uses[0].target)
        places = {name: written for use in reversed(uses) for name, written in all_places[use].items()}
        was_there = fault.kind in _MISSING and any(self._was_a_file(use.target) for use in uses)
        if fault.kind in _MISSING and not was_there:
            places = {name: words for name, words in places.items() if not self._came_along(name, words)}
        elif (
            fault.kind == "other_host" and role == Role.CANONICAL and 2 * len(places) <= len(sites.new.pages)
        ):
            # A new article may well name where it first appeared.
            places = {name: words for name, words in places.items() if not sites.is_new_page(name)}
        if not places:
            return None
        may_be_old = not was_there and all(map(sites.is_unknown_in_base, places))
        if fault.kind not in _MISSING:
            cause = _wrong_host(fault.kind, role, address, len(uses))
            return SiteFinding(fault.kind, str(address), cause, places, may_be_old=may_be_old)
        other_case = self._by_lower_case.get(address.path.lower().rstrip("/"), address.path)
        hint = "" if other_case.rstrip("/") == address.path.rstrip("/") else f"the build has {other_case}"
        is_proved = fault.kind == "missing_asset" and self._files_prove_it(
            role, target, was_there, bool(hint)
        )
        wants = "page" if role in _MAY_BE_PAGES else "asset"
        question = None if is_proved else question_about(address, wants, sites)
        cause = f"the {role} {address.path} is not in the build"
        if role == Role.LINK:
            cause = f"the link to {address.path} leads nowhere"
        return SiteFinding(fault.kind, address.path, cause, places, hint, question, may_be_old, role in CODE)

    def _files_prove_it(self, role: str, target: str, was_there: bool, differs_in_case: bool) -> bool:
        """Whether the asset plainly belongs to the build, so that no server need be asked.

        A candidate would even answer a hashed name that was dropped, but only for as long as it is kept.
        """
        address, new = address_of(target), self._sites.new
        is_hashed, is_among_files = is_hashed_asset(address.path), folder_of(address.path) in new.folders
        if is_hashed and (was_there or is_among_files):
            return True
        if new.release.serving.has_own_routes or new.answer(address).why is Why.OUTSIDE:
            return False
        return differs_in_case or (was_there and (is_among_files or role in CODE))

    @cached_property
    def _by_lower_case(self) -> dict[str, str]:
        new = self._sites.new
        spelled_out = (path + "index.html" for path in new.paths.values() if path.endswith("/"))
        return {path.lower().rstrip("/"): path for path in sorted((*new.paths.values(), *spelled_out))}

    def _came_along(self, name: str, written: str) -> bool:
        """Whether a file at a new place has a relative address that was just as broken in the base.

        Its target is new, but the fault is not: the file has moved, or is one more from a faulty template.
        """
        sites = self._sites
        if not sites.old or name in sites.old.paths or written.startswith(("/", "http:", "https:")):
            return False
        broken_in = self._broken_in_base.get(written, set())
        if name in sites.came_from:
            return sites.came_from[name] in broken_in
        if not broken_in.isdisjoint(self._vanished):
            return True
        return len(broken_in) >= _PAGES_OF_A_PATTERN and written not in self._working_in_base

    @cached_property
    def _vanished(self) -> set[str]:
        """Files of the base that may have moved, though it cannot be told where."""
        sites = self._sites
        return sites.old.paths.keys() - sites.new.paths.keys() - sites.moved.keys() if sites.old else set()

    @cached_property
    def _broken_in_base(self) -> dict[str, set[str]]:
        """The files that have each broken address, by its spelling."""
        assert self._old
        files = defaultdict(set)
        for places in self._old.places(
            [fault for fault in self._old.uses if fault.kind in _MISSING]
        ).values():
            for name, written in places.items():
                files[written].add(name)
        return files

    @cached_property
    def _working_in_base(self) -> set[str]:
        """Those of the broken spellings that work on some other page."""
        old, broken = self._sites.old, self._broken_in_base
        assert old
        return {
            written
            for name, facts in old.facts(old.pages, with_references=True)
            for written in _spellings(facts) & broken.keys()
            if name not in broken[written]
        }


def _spellings(facts: FileFacts) -> set[str]:
    return {written for targets in facts.references.values() for written in targets.values()}


def _wrong_host(kind: SiteCheckKind, role: str, address: Address, addresses: int) -> str:
    more = f", with {count(addresses - 1, 'more address', 'more addresses')} there" if addresses > 1 else ""
    if kind == "insecure_asset":
        return f"the {role} {address} is loaded over http:, on an https: site"
    where = "another host than the site"
    if kind == "private_host":
        where = "localhost" if is_loopback(address.origin) else "the preview's host or a private network"
    return f"the {role} {address} is on {where}{more}"
