"""Cuts a site's files into shards, so that an edit costs one shard and one parse.

A shard is a run of neighbours by name, since those refer to much the same things. Each file decides for
itself whether it ends a shard, so a new file shifts no other shard. A shard is named by the paths and hashes
of its files, so one that is found under its name is never stale.
"""

import hashlib
import json
import marshal
import sys
import zlib
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import selectolax
import tinycss2

from runner.checks.site.facts import FileFacts
from runner.checks.site.parsing.files import parse, parser_for, too_large
from runner.release import sitemaps, urls
from runner.release.files import content_types, css, markup
from runner.release.files.content_types import is_page
from runner.release.files.file_reader import Files
from runner.release.release import Tree
from runner.release.routing import router
from runner.system.cache import Cache, digest_of_code
from runner.system.parallel import map_batches

_FILES_A_SHARD = 128  # on average
_LARGE_FILE = 256 << 10  # to parse; it ends its shard, so that a small site's bundles go side by side
_BYTES_WORTH_A_FORK = 1 << 20
UNREAD = FileFacts({}, "its bytes could not be read")


class Summary(NamedTuple):
    """Enough to check a whole site that has no new fault, without unpacking the facts of each page."""

    uses: Mapping[str, Mapping[str, int]]  # by role, how many pages name each target
    others: dict[str, FileFacts]  # of files that are no pages and refer to something
    unparsed: dict[str, str]  # why, by name
    forwards: dict[str, str]  # the target of each page that forwards


class Shard:
    """`packed` is a line with three lengths, then three zlib streams.

    They hold the summary, each file's references, and the rest of each file's facts. `marshal` writes a
    target once, however many pages name it. It reads only what `Cache` knows this account to have written.
    """

    def __init__(self, packed: bytes) -> None:
        self.packed = packed

    @classmethod
    def of(cls, all_facts: dict[str, FileFacts]) -> Self:
        all_facts = {name: facts.without_enums() for name, facts in all_facts.items()}
        uses: dict[str, Counter[str]] = defaultdict(Counter)
        others, unparsed = {}, {}
        forwards = {name: facts.forward for name, facts in all_facts.items() if facts.forward}
        for name, facts in all_facts.items():
            if facts.unparsed:
                unparsed[name] = facts.unparsed
            elif is_page(name):
                for role, targets in facts.references.items():
                    uses[role].update(targets.keys())
            elif facts.references or facts.robots or facts.is_module or facts.bare_imports:
                others[name] = tuple(facts)
        summary = {role: dict(counts) for role, counts in uses.items()}, others, unparsed, forwards
        references = {name: facts.references for name, facts in all_facts.items()}
        rest = {name: facts[1:] for name, facts in all_facts.items()}
        parts = [zlib.compress(marshal.dumps(part), 1) for part in (summary, references, rest)]
        return cls(b"".join([b"%d %d %d\n" % tuple(map(len, parts)), *parts]))

    def summary(self) -> Summary:
        uses, others, unparsed, forwards = self._part(0)
        return Summary(uses, {name: FileFacts(*facts) for name, facts in others.items()}, unparsed, forwards)

    def names_any(self, targets: Collection[str]) -> bool:
        """Whether one of its pages refers to one of `targets`."""
        return any(not used.keys().isdisjoint(targets) for used in self.summary().uses.values())

    def facts(self, *, with_references: bool = True) -> dict[str, FileFacts]:
        """By name. The references are most of the bytes, and few checks need them."""
        references = self._part(1) if with_references else {}
        return {name: FileFacts(references.get(name, {}), *rest) for name, rest in self._part(2).items()}

    def _part(self, number: int) -> Any:
        heading = self.packed[: self.packed.index(b"\n") + 1]
        lengths = list(map(int, heading.split()))
        start = len(heading) + sum(lengths[:number])
        return marshal.loads(zlib.decompress(self.packed[start : start + lengths[number]]))


class ShardLayout:
    """Which files of a site lie in which shard, and the shards as far as they are known."""

    def __init__(self, site: Tree, paths: dict[str, str], files: Files, cache: Cache) -> None:
        self._site, self._paths, self._files, self._cache = site, paths, files, cache
        names = sorted(paths)
        ends = [at for at, name in enumerate(names, 1) if self._ends_a_shard(name)]
        runs = [names[start:end] for start, end in pairwise([0, *ends, len(names)]) if start < end]
        self.members = {self._key(run): run for run in runs}  # the names in each shard, by its key
        self._keys, self._first_names = list(self.members), [run[0] for run in runs]
        self.shards: dict[str, Shard] = {}  # by key

    def facts(
        self, names: Iterable[str], *, with_references: bool = False
    ) -> Iterator[tuple[str, FileFacts]]:
        """In the order of the names. Only one shard is unpacked at a time."""
        for key, neighbours in groupby(sorted(set(names)), self._key_of_file):
            found = self.shards[key].facts(with_references=with_references) if key in self.shards else {}
            yield from ((name, found[name]) for name in neighbours if name in found)

    def take_known(self, other: "ShardLayout | None") -> None:
        for key in self.members.keys() - self.shards.keys():
            if other and key in other.shards:
                self.shards[key] = other.shards[key]
            elif packed := self._cache.get(key):
                self.shards[key] = Shard(packed)

    def parse_the_rest(self, other: "ShardLayout | None") -> None:
        """Parse each file of the shards that are not known, unless `other` has the same file."""
        lacking = [key for key in self.members if key not in self.shards]

        def pack(keys: list[str]) -> list[tuple[str, bytes, list[str]]]:
            return [(key, *self._parse_from_disk(self.members[key], other)) for key in keys]

        size = sum(self._site[name].size for key in lacking for name in self.members[key])
        few = len(lacking) if size < _BYTES_WORTH_A_FORK else 1
        all_unread: list[str] = []
        for batch in map_batches(pack, lacking, label="parsing the site", few=few):
            for key, packed, unread in batch:
                self._keep(key, Shard(packed), is_whole=not unread)
                all_unread += unread
        if all_unread:
            self._fetch(all_unread)

    def _parse_from_disk(self, names: list[str], other: "ShardLayout | None") -> tuple[bytes, list[str]]:
        same = (name for name in names if other and other._identity(name) == self._identity(name))
        known = dict(other.facts(same, with_references=True)) if other else {}
        all_facts = {name: known.get(name, UNREAD) for name in names if parser_for(name, self._paths[name])}
        for name, facts in all_facts.items():
            if facts == UNREAD:
                all_facts[name] = self._parsed(name, self._files.on_disk(name))
        return Shard.of(all_facts).packed, [name for name, facts in all_facts.items() if facts == UNREAD]

    def _fetch(self, unread: list[str]) -> None:
        """Fetch and parse files that are not on this machine. Workers have no network, so they cannot."""
        # The facts are held as JSON text, which takes a fifth of the memory.
        fetched = {name: json.dumps(self._parsed(name, data)) for name, data in self._files(unread)}
        for key in set(map(self._key_of_file, unread)):
            all_facts = {
                name: FileFacts(*json.loads(fetched[name])) if name in fetched else facts
                for name, facts in self.shards[key].facts().items()
            }
            self._keep(key, Shard.of(all_facts), is_whole=UNREAD not in all_facts.values())

    def _keep(self, key: str, shard: Shard, *, is_whole: bool) -> None:
        self.shards[key] = shard
        if is_whole:
            self._cache.put(key, shard.packed)

    def _parsed(self, name: str, data: bytes | None) -> FileFacts:
        parser = parser_for(name, self._paths[name])
        assert parser
        if refused := too_large(parser, self._site[name].size):
            return refused
        return UNREAD if data is None else parse(parser, data, self._paths[name])

    def _identity(self, name: str) -> tuple[object, object]:
        return self._paths.get(name), self._site.get(name)

    def _key(self, names: list[str]) -> str:
        site, paths = self._site, self._paths
        files = "\0".join([f"{name}\0{paths[name]}\0{site[name].sha256}" for name in names])
        return hashlib.sha256(_parser_version() + files.encode(errors="surrogateescape")).hexdigest()

    def _key_of_file(self, name: str) -> str:
        return self._keys[bisect_right(self._first_names, name) - 1] if self._keys else ""

    def _ends_a_shard(self, name: str) -> bool:
        if self._site[name].size > _LARGE_FILE and parser_for(name, self._paths[name]):
            return True
        return zlib.crc32(name.encode(errors="surrogateescape")) % _FILES_A_SHARD == 0


@cache
def _parser_version() -> bytes:
    sources = [
        *Path(__file__).parent.rglob("*.py"),
        *(Path(str(one.__file__)) for one in (content_types, css, markup, router, sitemaps, urls)),
    ]
    return digest_of_code(sources) + f"{sys.version} {selectolax.__version__} {tinycss2.__version__}".encode()
