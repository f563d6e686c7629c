"""One side of a comparison: what a release answers, and what its files refer to."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

from runner.checks.site.addresses import Address, address_of, folder_of, is_loopback, is_on_a_lan, resolve
from runner.checks.site.facts import ASSETS, FileFacts, Role
from runner.checks.site.parsing.files import ROBOTS_PATH
from runner.checks.site.shards import UNREAD, ShardLayout, Summary
from runner.release.files.content_types import is_page
from runner.release.files.file_reader import Files
from runner.release.files.hashed_names import is_hashed_asset
from runner.release.release import Release
from runner.release.routing.router import Answer, Router, Why
from runner.release.routing.rules import MAX_HOPS
from runner.release.settings import Config
from runner.release.urls import LinkPattern, site_name
from runner.system.cache import Cache

_FOLLOWED = (Role.STYLESHEET, Role.MODULE, Role.MANIFEST, Role.SCRIPT, Role.FILE, Role.MENTIONED, Role.FEED)


class BuiltSite(NamedTuple):
    release: Release
    files: Files


class Hosts:
    """The addresses at which visitors find the site, and those at which they cannot."""

    def __init__(self, own: Iterable[str] = (), previews: Iterable[LinkPattern] = ()) -> None:
        self._given = own, previews = list(own), list(previews)
        self.url = own[0] if own else ""
        self._own = set(map(site_name, own))
        self._previews = [re.compile(link.regex) for link in previews if link.is_certain]

    @classmethod
    def of(cls, config: Config) -> Self:
        live = config.site.live_url
        aliases = [*config.deploy.aliases(), *(f"//{host}" for host in config.site.aliases)]
        return cls([live, *aliases], config.deploy.preview_links(live))

    def also_at(self, url: str) -> "Hosts":
        own, previews = self._given
        return Hosts([url, *own], previews)

    def is_own(self, origin: str) -> bool:
        return not origin or site_name(origin) in self._own

    def is_private(self, origin: str) -> bool:
        is_preview = any(pattern.search(origin + "/") for pattern in self._previews)
        is_site_public = self.url and not (is_loopback(self.url) or is_on_a_lan(self.url))
        is_hidden = is_preview or is_loopback(origin) or bool(is_site_public and is_on_a_lan(origin))
        return not self.is_own(origin) and is_hidden


class Site:
    def __init__(self, build: BuiltSite, cache: Cache) -> None:
        self.release, self.files = build
        self.router = Router(build.release)
        self.paths = {name: path for path, name in self.router.pages.items()}
        self.pages = {name: path for name, path in self.paths.items() if is_page(name)}
        self.layout = ShardLayout(build.release.site, self.paths, build.files, cache)
        self.facts = self.layout.facts
        self.home = self.router.answer(build.release.serving.base + "/").file
        self.uses: dict[str, Counter[str]] = defaultdict(Counter)  # by role, how many pages name each target
        self.others: dict[str, FileFacts] = {}
        self.unparsed: dict[str, str] = {}
        self.forwards: dict[str, str] = {}

    def add(self, summary: Summary) -> None:
        for role, targets in summary.uses.items():
            self.uses[role].update(targets)
        self.others |= summary.others
        self.unparsed |= summary.unparsed
        self.forwards |= summary.forwards

    @cached_property
    def unread(self) -> set[str]:
        return {name for name, cause in self.unparsed.items() if cause == UNREAD.unparsed}

    @cached_property
    def folders(self) -> set[str]:
        """The path of each folder that holds a served file, however deep."""
        inmost = set(map(folder_of, self.paths.values()))
        return {path[: end + 1] for path in inmost for end, mark in enumerate(path) if mark == "/"}

    @property
    def robots(self) -> str:
        return self.others.get(self.router.answer(ROBOTS_PATH).file or "", FileFacts({})).robots

    def answer(self, address: Address) -> Answer:
        return self.router.answer(address.path, address.query, address.origin.partition("//")[2])

    def header(self, path: str, name: str) -> str:
        """What the release's rules give for a header, named in lower case."""
        return next((value for one, value in self.router.answer(path).headers if one.lower() == name), "")

    def read(self, name: str) -> bytes | None:
        return dict(self.files([name]))[name]

    def file_at(self, target: str, hosts: Hosts) -> str | None:
        """The file that a visitor ends at, if no redirect leads there."""
        address = address_of(target)
        if not hosts.is_own(address.origin):
            return None
        answer = self.answer(address)
        if answer.why is Why.FOLDER:
            answer = self.router.answer(address.path + "/")
        return answer.file if answer.status == 200 and answer.why is not Why.FALLBACK else None

    def pages_naming(self, targets: Collection[str]) -> Iterator[str]:
        """At least every page that refers to one of `targets`."""
        for key, names in self.layout.members.items() if targets else ():
            if self.layout.shards[key].names_any(targets):
                yield from (name for name in names if name in self.pages)

    def places(self, uses: Collection[tuple[str, str]]) -> dict[str, str]:
        """The pages that have one of these roles and targets, each with the words that name it."""
        targets = {target for role, target in uses if target in self.uses[role]}
        return {
            name: words
            for name, facts in self.facts(self.pages_naming(targets), with_references=True)
            for role, named in facts.references.items()
            for target, words in named.items()
            if target in targets and (role, target) in uses
        }

    def others_in_use(self, hosts: Hosts, older: "Site | None") -> dict[str, FileFacts]:
        """The files besides pages whose references count: a stylesheet that nothing loads breaks nothing."""
        roots = {self.file_behind(target, hosts) for role in _FOLLOWED for target in self.uses[role]}
        for name, facts in self.others.items():
            # A bundler loads its stylesheets from code. One that the base has too may be a leftover.
            is_bundled = name.endswith(".css") and is_hashed_asset(name)
            is_for_crawlers = facts.robots or {Role.LISTED, Role.SITEMAP} & facts.references.keys()
            if is_for_crawlers or (is_bundled and not (older and name in older.release.site)):
                roots.add(name)
        return {name: self.others[name] for name in sorted(self.reached(roots, hosts))}

    def loaded_by(self, names: Collection[str], hosts: Hosts) -> set[str]:
        """What these files load, also through others: keys of `release.site`, and URLs of media."""

        def assets(all_facts: Iterable[FileFacts]) -> set[str]:
            return {one for facts in all_facts for role in ASSETS for one in facts.references.get(role, ())}

        targets = assets(facts for _, facts in self.facts(self.pages.keys() & names, with_references=True))
        reached = self.reached([*names, *(self.file_behind(target, hosts) for target in targets)], hosts)
        targets |= assets(self.others[name] for name in reached)
        addresses = set(map(address_of, targets))
        urls = {self.answer(one).location for one in addresses if hosts.is_own(one.origin)}
        places = {address_of(resolve("/", url) or "/").path for url in urls if url}
        places.update(address.path for address in addresses)
        media = {item.url for item in self.release.media if unquote(urlsplit(item.url).path) in places}
        files = {name for target in targets if (name := self.file_behind(target, hosts))}
        unparsed = self.unparsed.keys() & {*names, *files}
        if any(is_page(name) or name.endswith(".css") for name in unparsed):  # it may load anything
            return {*self.release.site, *(item.url for item in self.release.media)}
        return media | files

    def file_behind(self, target: str, hosts: Hosts) -> str | None:
        """As `file_at`, but at the end of any redirects."""
        for _ in range(MAX_HOPS):
            address = address_of(target)
            if not (hosts.is_own(address.origin) and (location := self.answer(address).location)):
                break
            target = resolve(folder_of(address.path), location) or target
        return self.file_at(target, hosts)

    def reached(
        self, roots: Iterable[str | None], hosts: Hosts, roles: Collection[Role] = _FOLLOWED
    ) -> set[str]:
        reached, waiting = set(), list(roots)
        while waiting:
            if (name := waiting.pop()) and name in self.others and name not in reached:
                reached.add(name)
                references = self.others[name].references
                waiting += (
                    self.file_behind(one, hosts) for role in roles for one in references.get(role, ())
                )
        return reached


def read_sites(build: BuiltSite, base: BuiltSite | None, cache: Cache) -> tuple[Site, Site | None]:
    """Parse what the cache lacks of both, and no file twice."""
    new, old = Site(build, cache), Site(base, cache) if base else None
    if old:
        old.layout.take_known(None)
    new.layout.take_known(old.layout if old else None)
    new.layout.parse_the_rest(old.layout if old else None)
    if old:
        old.layout.take_known(new.layout)
        old.layout.parse_the_rest(new.layout)
    sites = [new, old] if old else [new]
    # Most shards belong to both sites, so those are added up once.
    shared = new.layout.members.keys() & (old or new).layout.members.keys()
    for key in new.layout.members:
        if key in shared:
            new.add(new.layout.shards[key].summary())
    if old:
        old.add(Summary(new.uses, new.others, new.unparsed, new.forwards))
    for site in sites:
        for key in site.layout.members:
            if key not in shared:
                site.add(site.layout.shards[key].summary())
    cache.keep_only({key for site in sites for key in site.layout.members})
    return new, old
