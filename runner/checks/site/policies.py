"""What the site's own Content-Security-Policy makes browsers refuse. Only a page that has one is read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode

from runner.checks.site.addresses import Address, address_of, folder_of, resolve
from runner.checks.site.comparison import SitePair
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
    "event handler": ("script-src-attr", "script-src", "default-src"),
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
_HANDLERS = ("onclick", "onload", "onerror", "onchange", "oninput", "onsubmit")
_STAND_FOR_A_TEMPLATE = 20

ContentSecurityPolicy = dict[str, list[str]]


def refused_by_policy(sites: SitePair) -> Iterator[SiteFinding]:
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
    tree = parse_page(page)
    for node in tree.css(_ELEMENTS):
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
        if not all(_allows(one, node, address, hosts) for one in _sources(policies, kind)):
            yield (
                f"the {kind} {address.origin}{without_hash(address.path)}" if address else f"an inline {kind}"
            )
    for name in _HANDLERS:
        for code in (node.attrs[name] for node in tree.css(f"[{name}]")):
            if code and not all(
                _runs(one, code, is_handler=True) for one in _sources(policies, "event handler")
            ):
                yield f"an {name} attribute"


def _sources(policies: list[ContentSecurityPolicy], kind: str) -> Iterator[list[str]]:
    """Of each policy that limits this kind."""
    for policy in policies:
        yield from [policy[name] for name in _DIRECTIVES[kind] if name in policy][:1]


def _policy(text: str) -> ContentSecurityPolicy:
    """Of a directive that is repeated, the first counts."""
    return {words[0].lower(): words[1:] for words in map(str.split, reversed(text.split(";"))) if words}


def _allows(sources: list[str], node: LexborNode, address: Address | None, hosts: Hosts) -> bool:
    if f"'nonce-{node.attrs.get('nonce')}'" in sources:
        return True
    if address is None:
        return _runs(sources, node.text(), is_script=node.tag == "script")
    if (integrity := hashes_in((node.attrs.get("integrity") or "").split())) and integrity <= hashes_in(
        sources
    ):
        return True
    is_strict = node.tag == "script" and "'strict-dynamic'" in map(str.lower, sources)
    return not is_strict and any(_covers(source, address, hosts) for source in sources)


def _runs(sources: list[str], code: str, *, is_script: bool = True, is_handler: bool = False) -> bool:
    """Whether inline code with no nonce is allowed."""
    hashes, words = hashes_in([one for one in sources if one[0] == "'"]), set(map(str.lower, sources))
    if (
        hashes
        or (is_script and "'strict-dynamic'" in words)
        or any(one.startswith("'nonce-") for one in words)
    ):
        is_listed = any(hash_of(one, code.encode()) in hashes for one in ALGORITHMS)
        return is_listed and (not is_handler or "'unsafe-hashes'" in words)
    return "'unsafe-inline'" in words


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
