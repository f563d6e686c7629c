"""What a page demands of a file that is served: a hash, a type, a symbol, or imports that it can resolve."""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from runner.checks.site.addresses import address_of
from runner.checks.site.comparison import SitePair, Versions
from runner.checks.site.facts import CLASSIC, CODE, DEMANDS, NO_CORS, FileFacts, Role, is_mapped
from runner.checks.site.findings import SiteFinding
from runner.checks.site.site import Hosts, Site
from runner.release.files.hashed_names import without_hash
from runner.release.settings.inspect import SiteCheckKind

ALGORITHMS = ("sha512", "sha384", "sha256")  # the strongest first
_SOURCES = (".ts", ".tsx", ".jsx", ".vue", ".svelte", ".scss", ".sass", ".less")
_ID = re.compile(r"""\sid\s?=\s?["']([^"']*+)""")
_SPREAD = 3
_NO_MODULE = 'has `import`, `export` or `import.meta`, and is not loaded with the type "module"'


class Unmet(NamedTuple):
    kind: SiteCheckKind
    subject: str
    cause: str

    @property
    def in_any_build(self) -> tuple[str, str]:
        return without_hash(self.subject), self.cause


def unmet_demands(sites: SitePair) -> Iterator[SiteFinding]:
    new, old = sites.new, sites.old
    if not (now := _Demands(new, sites.hosts).unmet(sites.in_use)):
        return
    before: Counter[tuple[str, str]] = Counter()
    if old:
        for unmet, uses in _Demands(old, sites.hosts).unmet(old.others_in_use(sites.hosts, None)).items():
            before[unmet.in_any_build] += uses.total()
    for unmet, uses in now.items():
        if uses.total() >= _SPREAD * before[unmet.in_any_build]:
            places, cause = new.places(uses), f"{unmet.subject} {unmet.cause}"
            for name, facts in sites.in_use.items():
                places.update((name, words) for use, words in _scripts_run_by(facts).items() if use in uses)
            unknown = all(map(sites.is_unknown_in_base, places))
            yield SiteFinding(unmet.kind, unmet.subject, cause, places, may_be_old=unknown)


def _scripts_run_by(script: FileFacts) -> dict[tuple[str, str], str]:
    return {
        (role, target): words
        for role in (Role.SCRIPT, Role.STARTED)
        for target, words in script.references.get(role, {}).items()
    }


def lost_symbols(sites: SitePair, page: Versions) -> Iterator[SiteFinding]:
    """Of a sprite in the page itself. One that the page never had may come from a script."""
    if page.before and page.now.absent_symbols:
        for symbol in sorted(set(page.now.absent_symbols).intersection(page.before.ids.split("\n"))):
            cause = f"the page no longer has the symbol #{symbol}"
            yield SiteFinding("missing_asset", sites.new.pages[page.name], cause, {page.name: f"#{symbol}"})


def hash_of(algorithm: str, data: bytes) -> str:
    return f"{algorithm}-{base64.b64encode(hashlib.new(algorithm, data).digest()).decode().rstrip('=')}"


def hashes_in(words: list[str]) -> set[str]:
    """As `hash_of` spells them. Browsers take both alphabets of base64."""
    parts = (word.strip("'").partition("?")[0].rstrip("=").partition("-") for word in words)
    return {
        f"{name.lower()}-{value.replace('-', '+').replace('_', '/')}"
        for name, _, value in parts
        if name.lower() in ALGORITHMS
    }


class _Demands:
    def __init__(self, site: Site, hosts: Hosts) -> None:
        self._site, self._hosts = site, hosts
        self._read = cache(site.read)
        self._has_bare_imports = any(facts.bare_imports for facts in site.others.values())

    def unmet(self, others: dict[str, FileFacts]) -> dict[Unmet, Counter[tuple[str, str]]]:
        """Each with its roles and targets, and how many files have those."""
        found: dict[Unmet, Counter[tuple[str, str]]] = defaultdict(Counter)
        uses = Counter(use for facts in others.values() for use in _scripts_run_by(facts))
        for role in (*sorted(CODE), *DEMANDS):
            uses.update({(role, target): pages for target, pages in self._site.uses[role].items()})
        for use, files in uses.items():
            for unmet in self._of(*use):
                found[unmet][use] = files
        return found

    def _of(self, role: str, target: str) -> Iterator[Unmet]:
        site, (origin, path, demand) = self._site, address_of(target)
        if role == Role.BARE_IMPORT:
            yield _unresolved(demand)
        elif role == Role.INLINE_MODULE:
            yield Unmet("refused_asset", "/", f"has an inline script that {_NO_MODULE}")
        elif role == Role.INTEGRITY and not self._hosts.is_own(origin) and NO_CORS in demand.split():
            yield Unmet("refused_asset", origin + path, "has `integrity`, and lacks `crossorigin`")
        elif not (name := site.file_behind(target, self._hosts)):
            return
        elif role == Role.IMPORTER:
            yield from (_unresolved(one) for one in self._bare(name) if not is_mapped(one, demand.split()))
        elif role == Role.SCRIPT or (role == Role.STARTED and demand == CLASSIC):
            if name in site.others and site.others[name].is_module:
                yield Unmet("refused_asset", path, _NO_MODULE)
            elif not site.uses[Role.REMAPPED]:
                yield from map(_unresolved, self._bare(name))
        elif role == Role.STARTED:
            cause = "is imported by a bare name in a worker, where no import map holds"
            yield from (Unmet("refused_asset", one, cause) for one in self._bare(name))
        elif role in CODE:  # browsers run a classic script of almost any type
            if cause := self._wrong_type(role, name):
                yield Unmet("refused_asset", path, cause)
        elif (data := self._read(name)) is None:
            return
        elif role == Role.SYMBOL:
            if name.endswith(".svg") and demand not in _ids(data):
                yield Unmet("missing_asset", path, f"has no symbol #{demand}")
        elif hashes := hashes_in(demand.split()):
            strongest = next(one for one in ALGORITHMS if any(listed.startswith(one) for listed in hashes))
            if hash_of(strongest, data) not in hashes:
                yield Unmet("refused_asset", path, "does not match its `integrity` hash")

    def _bare(self, name: str) -> list[str]:
        """The bare names that a script imports, also through others."""
        reached = self._site.reached([name], self._hosts, [Role.MODULE]) if self._has_bare_imports else ()
        return [one for module in reached for one in self._site.others[module].bare_imports or ()]

    def _wrong_type(self, role: str, name: str) -> str:
        site = self._site
        given = site.header(site.paths.get(name, "/"), "content-type").lower()
        if given and ("css" if role == Role.STYLESHEET else "script") not in given:
            return f"is served as {given}, which is no {role}"
        return f"is a source file, and no {role}" if not given and name.endswith(_SOURCES) else ""


def _unresolved(specifier: str) -> Unmet:
    return Unmet(
        "refused_asset", specifier, "is imported by a bare name, which no import map of the page has"
    )


@lru_cache(maxsize=4)
def _ids(sprite: bytes) -> set[str]:
    return set(_ID.findall(sprite.decode(errors="replace")))
