"""What the site's own Content-Security-Policy makes browsers refuse. Only a page that has one is read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode

from runner.checks.site.addresses import Address, address_of, folder_of, resolve
from runner.checks.site.comparison import Comparison
from runner.checks.site.demands import ALGORITHMS, hash_of, hashes_in
from runner.checks.site.facts import Role
from runner.checks.site.findings import SiteFinding
from runner.checks.site.parsing.elements import POLICY, element_of
from runner.checks.site.site import Hosts, Site
from runner.release.files.hashed_names import without_hash
from runner.release.files.markup import parse_page
from runner.system.globs import glob_matcher

# For each kind of element, the first of these directives that a policy has decides.
_DIRECTIVES = {
    "script": ("script-src-elem", "script-src", "default-src"),
    "stylesheet": ("style-src-elem", "style-src", "default-src"),
    "image": ("img-src", "default-src"),
    "frame": ("frame-src", "child-src", "default-src"),
}
_KIND_OF_TAG = {
    "script": "script",
    "style": "stylesheet",
    "link": "stylesheet",
    "img": "image",
    "iframe": "frame",
}
_ELEMENTS = ":is(head>meta[http-equiv],base[href],script,style,link[rel~=stylesheet],img[src],iframe[src])"
_STAND_FOR_A_TEMPLATE = 20

Policy = dict[str, list[str]]


def refused_by_policy(sites: Comparison) -> Iterator[SiteFinding]:
    new, old = sites.new, sites.old
    names = set(new.places([(Role.POLICY, "/")]))
    if any(name.lower() == POLICY for rule in new.release.headers for name, _ in rule.headers):
        names.update(new.pages)
    if old:
        changed, has_other_rules = set(sites.changed), old.release.headers != new.release.headers
        names = {
            name
            for name in names
            if name in changed
            or (
                has_other_rules and old.header(new.pages[name], POLICY) != new.header(new.pages[name], POLICY)
            )
        }
    if not (now := _refusals(new, names, sites.hosts)):
        return
    before: dict[str, Counter[str]] = {}
    if old:
        sample = sorted(old.pages)[:: 1 + len(old.pages) // _STAND_FOR_A_TEMPLATE]
        before = _refusals(old, {*sample, *(now.keys() & old.pages.keys())}, sites.hosts)
    on_any_page: Counter[str] = Counter()
    for refused in before.values():
        on_any_page |= refused
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for name, refused in sorted(now.items()):
        for what in refused - (before.get(name, Counter()) if old and name in old.pages else on_any_page):
            places[what][name] = ""
    for what, pages in places.items():
        cause = f"the site's Content-Security-Policy does not allow {what}"
        unknown = all(map(sites.is_unknown_in_base, pages))
        yield SiteFinding("refused_asset", new.pages[min(pages)], cause, pages, may_be_old=unknown)


def _refusals(site: Site, names: Collection[str], hosts: Hosts) -> dict[str, Counter[str]]:
    return {
        name: refused
        for name, data in site.files(name for name in names if name not in site.unparsed)
        if data and (refused := Counter(_refused_in(data, site.pages[name], site, hosts)))
    }


def _refused_in(page: bytes, path: str, site: Site, hosts: Hosts) -> Iterator[str]:
    policies, folder = list(map(_policy, site.header(path, POLICY).split(","))), folder_of(path)
    for node in parse_page(page).css(_ELEMENTS):
        element = element_of(node.tag or "", tuple(node.attributes.items()))
        if element.policy:  # it holds for what follows it
            policies.append(_policy(element.policy))
        elif element.base:
            folder = folder_of(resolve(folder, element.base) or folder)
        if not (kind := _KIND_OF_TAG.get(element.tag)):
            continue
        if kind == "script" and not (element.is_script or element.inline_script == "importmap"):
            continue
        written = node.attrs.get("href" if element.tag == "link" else "src") or ""
        target = resolve(folder, written.partition("#")[0])
        if not target and (written or not node.text().strip()):
            continue
        address = address_of(target) if target else None
        for policy in policies:
            sources = next((policy[name] for name in _DIRECTIVES[kind] if name in policy), None)
            if sources is not None and not _allows(sources, node, address, hosts):
                yield (
                    f"the {kind} {address.origin}{without_hash(address.path)}"
                    if address
                    else f"an inline {kind}"
                )
                break


def _policy(text: str) -> Policy:
    """Of a directive that is repeated, the first counts."""
    return {words[0].lower(): words[1:] for words in map(str.split, reversed(text.split(";"))) if words}


def _allows(sources: list[str], node: LexborNode, address: Address | None, hosts: Hosts) -> bool:
    hashes, words = hashes_in([one for one in sources if one[0] == "'"]), set(map(str.lower, sources))
    if f"'nonce-{node.attrs.get('nonce')}'" in sources:
        return True
    is_strict = node.tag == "script" and "'strict-dynamic'" in words
    if address is None:
        if hashes or is_strict or any(word.startswith("'nonce-") for word in words):
            return any(hash_of(one, node.text().encode()) in hashes for one in ALGORITHMS)
        return "'unsafe-inline'" in words
    if (integrity := hashes_in((node.attrs.get("integrity") or "").split())) and integrity <= hashes:
        return True
    return not is_strict and any(_covers(source, address, hosts) for source in sources)


def _covers(source: str, address: Address, hosts: Hosts) -> bool:
    """Schemes and ports are not compared, so in doubt it does."""
    if source.lower() in ("*", "http:", "https:"):
        return True
    if source[0] == "'" or source[-1] == ":":
        return source.lower() == "'self'" and hosts.is_own(address.origin)
    place, slash, path = source.rpartition("://")[2].partition("/")
    host = urlsplit(address.origin or hosts.url).hostname
    is_there = not host or glob_matcher(place.partition(":")[0].lower())(host)
    return bool(is_there) and address.path.startswith(slash + path)
