"""What ships, and the ID that hashes it."""

import hashlib
import json
import uuid
from collections.abc import Hashable, Iterator
from collections.abc import Mapping as Table
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from runner.release.routing.rules import HeaderRule, Rule

MARKER_PATH = "/.well-known/release-runner.json"
STATIC = "static/"  # of build output
ID_LENGTH = 24
_FILES_A_SLICE = 2000
_RESERVATIONS = uuid.UUID("6f1d3c52-8a0e-5b7c-9d41-2e6b0c7a9f13")


class File(NamedTuple):
    sha256: str
    size: int


# By relative POSIX path, sorted.
Tree = dict[str, File]


class KeptAsset(NamedTuple):
    """A file of an earlier release that stays served, for tabs that were opened before the switch."""

    sha256: str
    size: int
    dropped_at: int | None = None  # seconds since 1970. None: this very release drops it

    @property
    def file(self) -> File:
        return File(self.sha256, self.size)


class MediaObject(NamedTuple):
    path: str  # in the media folder
    key: str  # in the store, below its prefix
    url: str  # public, percent-encoded
    sha256: str
    md5: str  # to check objects against one S3 listing, without a request for each
    size: int

    @property
    def reservation(self) -> str:
        return str(uuid.uuid5(_RESERVATIONS, f"{self.key}\n{self.sha256}"))


class Mapping(NamedTuple):
    """A redirect. A source that ends in `*` matches every path with that prefix."""

    source: str  # a path, percent-decoded once
    target: str  # a path or an http(s) URL, percent-encoded; `:splat` stands for what `*` matched
    status: int
    from_site_path: bool = False
    either_slash: bool = False  # as on Netlify, /a and /a/ are one source, and /a/* matches /a

    @property
    def is_splat(self) -> bool:
        return self.source.endswith("*")


class Serving(NamedTuple):
    clean_urls: bool = False
    not_found: str | None = None
    fallback: str | None = None
    prebuilt: bool = False  # the site is build output (build_output.py). Only a target asks this by name
    renamed: dict[str, str] | None = None  # its overrides: a file under static/, and the name that serves it
    base: str = ""  # the path that the site lies under, such as "/docs": decoded, with no final /
    aliases: tuple[str, ...] = ()  # other hosts that the site answers for
    either_slash: bool = False  # as on Vercel, a page answers with and without a final /

    @property
    def public_folder(self) -> str:
        """How the name of each file starts that visitors can download."""
        return STATIC if self.prebuilt else ""

    @property
    def has_own_routes(self) -> bool:
        """Whether the site brings routes and functions, so that its files do not tell every answer."""
        return self.prebuilt

    def path_in_build_output(self, name: str) -> str:
        """Build output says for itself where its files are served, so `clean_urls` has no part in it."""
        renamed, own = self.renamed or {}, name.removeprefix(STATIC)
        folder, _, last = ("/" + renamed.get(own, own).lstrip("/")).rpartition("/")
        is_index = last == "index.html" or (last == "index" and own in renamed)
        return f"{folder}/{'' if is_index else last}"

    def to_json(self) -> dict[str, Any]:
        """What format 1 did not have is left out while it is empty, so that its release IDs stay."""
        return {name: value for name, value in self._asdict().items() if value or name in _FIRST_SERVING}


_FIRST_SERVING = ("clean_urls", "not_found", "fallback", "prebuilt", "renamed")


class StepCommands(NamedTuple):
    name: str
    command: tuple[str, ...]
    check: tuple[str, ...]


@dataclass(frozen=True)
class Release:
    site: Tree
    media: tuple[MediaObject, ...] = ()
    mappings: tuple[Mapping, ...] = ()  # sorted by source
    serving: Serving = field(default_factory=Serving)
    steps: tuple[StepCommands, ...] = ()
    rules: tuple[Rule, ...] = ()  # the first that matches wins
    headers: tuple[HeaderRule, ...] = ()
    withdrawn: tuple[str, ...] = ()  # patterns for the assets that must not be kept
    # The seal chooses these from what is live. They are no input, so the ID leaves them out.
    kept: dict[str, KeptAsset] = field(default_factory=dict)

    def as_served(self) -> Self:
        """The same release, with its kept assets among the files of `site`."""
        kept = {name: asset.file for name, asset in self.kept.items() if name not in self.site}
        return replace(self, site=dict(sorted((self.site | kept).items()))) if kept else self

    def keeping(self, kept: dict[str, KeptAsset]) -> Self:
        """Not a copy if nothing changes, since a copy would work out its ID again."""
        return self if kept == self.kept else replace(self, kept=kept)

    def files_differing_from(self, other: "Release") -> set[str]:
        """The site files that are new, changed or dropped. Remembered, since most steps of a run ask."""
        for site, names in self._compared:
            if site is other.site:
                return names
        self._compared[:] = [(other.site, differing(other.site, self.site))]
        return self._compared[0][1]

    @cached_property
    def _compared(self) -> list[tuple[Tree, set[str]]]:
        return []

    @cached_property
    def page_paths(self) -> dict[str, str]:
        """Each URL path that has a file, with that file's key in `site`. Rules may hide some."""
        if self.serving.has_own_routes:
            public = (name for name in self.site if name.startswith(STATIC))
            return {self.serving.path_in_build_output(name): name for name in public}
        paths = {}
        for name in self.site:
            path = f"{self.serving.base}/{name}"
            if path.endswith("/index.html"):
                path = path.removesuffix("index.html")
            elif self.serving.clean_urls and self._has_clean_url(name):
                path = path.removesuffix(".html")
            paths[path] = name
        return paths

    def _has_clean_url(self, name: str) -> bool:
        return name.endswith(".html") and not ("/" + name).endswith("/.html") and name[:-5] not in self.site

    @cached_property
    def id(self) -> str:
        """The start of `digest(self.to_json())` less the kept assets.

        The site is hashed in slices. As one text it would add 150 MB, a quarter, to a sweep of 800,000 pages.
        """
        inputs = replace(self, site={}, kept={}).to_json()
        before, opening, after = canonical(inputs).rpartition(b',"site":{')
        sha256 = hashlib.sha256(before + opening)
        names = sorted(name for name in self.site if name not in self.kept)
        for start in range(0, len(names), _FILES_A_SLICE):
            files = {name: self.site[name] for name in names[start : start + _FILES_A_SLICE]}
            sha256.update((b"," if start else b"") + canonical(files)[1:-1])
        sha256.update(after)
        return sha256.hexdigest()[:ID_LENGTH]

    def to_json(self) -> dict[str, Any]:
        rules = [rule.to_json() for rule in self.rules]
        later = {"rules": rules, "headers": self.headers, "withdrawn": self.withdrawn, "kept": self.kept}
        return {
            "site": self.site,
            "media": self.media,
            "mappings": [row if row.either_slash else row[:-1] for row in self.mappings],
            "serving": self.serving.to_json(),
            "steps": self.steps,
            **{name: value for name, value in later.items() if value},
        }

    @cached_property
    def site_bytes(self) -> bytes:
        """`canonical(self.site)`, which the receipt, the seal and the manifest all need."""
        return canonical(self.site)

    def to_bytes(self) -> bytes:
        return canonical_with(self.to_json(), site=self.site_bytes)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Changes and reuses `data`, since a copy of a large site would double the memory."""
        site = data["site"]
        for path, file in site.items():
            site[path] = File._make(file)
        return cls(
            site=site,
            media=tuple(MediaObject(*item) for item in data["media"]),
            mappings=tuple(Mapping(*row) for row in data["mappings"]),
            serving=Serving(**{**data["serving"], "aliases": tuple(data["serving"].get("aliases", ()))}),
            steps=tuple(StepCommands(name, tuple(run), tuple(check)) for name, run, check in data["steps"]),
            rules=tuple(map(Rule.from_json, data.get("rules", ()))),
            headers=tuple(map(HeaderRule.from_json, data.get("headers", ()))),
            withdrawn=tuple(data.get("withdrawn", ())),
            kept={name: KeptAsset(*asset) for name, asset in data.get("kept", {}).items()},
        )


def differing(old: Table[str, Hashable], new: Table[str, Hashable]) -> set[str]:
    """The names that are new, changed or dropped."""
    return {name for name, _ in old.items() ^ new.items()}


def folders_of(name: str) -> Iterator[str]:
    """The folders that a file of a tree lies in, innermost first."""
    while name := name.rpartition("/")[0]:
        yield name


def marker_bytes(release_id: str) -> bytes:
    return json.dumps({"release": release_id}).encode() + b"\n"


def canonical(value: object) -> bytes:
    """JSON in one fixed spelling, so that equal values give equal bytes."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), check_circular=False).encode()


def canonical_with(document: dict[str, Any], **encoded: bytes) -> bytes:
    """`canonical(document)`, but with these values, which are canonical already."""
    keys = sorted({*document, *encoded})
    pairs = (b"%s:%s" % (canonical(key), encoded.get(key) or canonical(document[key])) for key in keys)
    return b"{%s}" % b",".join(pairs)


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()
