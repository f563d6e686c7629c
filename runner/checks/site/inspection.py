"""The file checks of a release: what it makes worse than the base."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from runner.checks.site.addresses import address_of, is_loopback
from runner.checks.site.comparison import SitePair
from runner.checks.site.crawlers import NoindexCheck, shut_out
from runner.checks.site.damage import damaged_data, damaged_files, stale_copies
from runner.checks.site.demands import lost_symbols, unmet_demands
from runner.checks.site.directions import DirectionCheck, moved_endpoints, moved_links
from runner.checks.site.facts import Role
from runner.checks.site.findings import ServerQuestion, SiteFinding
from runner.checks.site.fragments import FragmentCheck
from runner.checks.site.losses import emptied, gone_from_live, gone_pages, most_dropped
from runner.checks.site.outsiders import lost_to_outsiders
from runner.checks.site.policies import refused_by_policy
from runner.checks.site.references import ReferenceCheck
from runner.checks.site.site import BuiltSite, Hosts, Site, read_sites
from runner.release.files.file_reader import Files
from runner.release.routing.router import Why
from runner.release.settings.inspect import SiteCheckKind
from runner.system.cache import Cache
from runner.system.files import changed_since_seal


@dataclass(frozen=True)
class Inspection:
    """Small, and independent of levels, excuses and servers: `Verdict` brings those in."""

    findings: list[SiteFinding]
    inherited: Counter[SiteCheckKind]  # faults that the base has too
    pages: int
    paths: dict[str, str]  # where each file with a finding is served
    unparsed: dict[str, str]  # why, by file
    has_base: bool
    unread_in_base: int
    files: Files
    url: str = ""  # the site's origin, as given or as its files say
    # With `trace_loads`: what the changed files load, as keys of `release.site` and URLs of media.
    loaded: frozenset[str] = frozenset()

    @property
    def questions(self) -> set[ServerQuestion]:
        return {finding.question for finding in self.findings if finding.question}


def inspect(
    build: BuiltSite,
    base: BuiltSite | None,
    hosts: Hosts,
    cache: Cache,
    *,
    trace_loads: bool = False,
    live_urls: Iterable[str] = (),
) -> Inspection:
    """`live_urls` are pages that must not be lost, for a base whose files are unknown."""
    new, old = read_sites(build, base, cache)
    if new.unread:
        raise changed_since_seal(min(new.unread))
    sites = SitePair(new, old, _with_public_url(hosts, old or new))
    references, noindex, fragments = ReferenceCheck(sites), NoindexCheck(sites), FragmentCheck(sites)
    directions = DirectionCheck(sites)
    findings = [*references.findings(), *gone_from_live(sites, live_urls)]
    for check in (shut_out, damaged_files, stale_copies, unmet_demands, refused_by_policy, moved_links):
        findings += check(sites)
    for page in sites.changed_pages():
        findings += [*emptied(sites, page), *lost_symbols(sites, page), *damaged_data(sites, page)]
        directions.see(page)
        noindex.see(page)
        fragments.see(page)
    findings += [*noindex.findings(), *fragments.findings(), *directions.findings()]
    if old:
        for comparing in (gone_pages, most_dropped, lost_to_outsiders, moved_endpoints):
            findings += comparing(sites, old)
    loaded: set[str] = set()
    if old and trace_loads:
        loaded = new.loaded_by(sites.changed, hosts)
    return Inspection(
        findings=sorted(findings, key=lambda finding: (finding.subject, finding.cause)),
        inherited=references.inherited,
        pages=len(new.pages),
        paths={name: new.paths[name] for finding in findings for name in finding.places},
        unparsed=new.unparsed,
        has_base=old is not None,
        unread_in_base=len(old.unread) if old else 0,
        files=build.files,
        url=sites.hosts.url,
        loaded=frozenset(loaded),
    )


def _with_public_url(hosts: Hosts, site: Site) -> Hosts:
    """With no URL, or a rehearsal's on localhost, the site is where its canonical or its sitemap says."""
    if hosts.url and not is_loopback(hosts.url):
        return hosts
    home = site.facts(site.pages.keys() & {site.home}, with_references=True)
    named = [target for _, facts in home for target in facts.references.get(Role.CANONICAL, ())]
    for _, facts in sorted(site.others.items()):
        named += list(facts.references.get(Role.LISTED, ()))[:1]
    for address in map(address_of, named):
        if address.origin and not is_loopback(address.origin) and site.answer(address).why is Why.FILE:
            return hosts.also_at(address.origin)
    return hosts
