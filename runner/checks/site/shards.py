"""Spreads a site's files over a fixed number of shards, so that an edit costs one shard and one parse.

A shard is named by the paths and hashes of its files, so one that is found under its name is never stale.
"""

import hashlib
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

from runner.checks.site.facts import FileFacts
from runner.checks.site.parsing.files import parse, parser_for, too_large
from runner.release import sitemaps, urls
from runner.release.files import content_types, css, markup
from runner.release.files.content_types import is_page
from runner.release.files.file_reader import Files
from runner.release.release import File, Tree
from runner.release.routing import router
from runner.system.cache import Cache, digest_of_code
from runner.system.parallel import map_batches

SHARDS = 64
_BYTES_WORTH_A_FORK = 1 << 20
UNREAD = FileFacts({}, "its bytes could not be read")


class Member(NamedTuple):
    name: str
    path: str
    file: File


class Summary(NamedTuple):
    """Enough to check a whole site that has no new fault, without unpacking the facts of each page."""

    uses: Mapping[str, Mapping[str, int]]  # by role, how many pages name each target
    others: dict[str, FileFacts]  # of files that are no pages and refer to something
    unparsed: dict[str, str]  # why, by name
    forwards: dict[str, str]  # the target of each page that forwards


class Shard:
    """`packed` is a line with three lengths, then three zlib streams of JSON.

    They hold the summary, each member's references, and the rest of each member's facts.
    """

    def __init__(self, members: Sequence[Member], packed: bytes) -> None:
        self.members, self.packed = members, packed

    @classmethod
    def of(cls, members: Sequence[Member], all_facts: Sequence[FileFacts]) -> Self:
        uses: dict[str, Counter[str]] = defaultdict(Counter)
        others, unparsed = {}, {}
        forwards = {
            member.name: one.forward for member, one in zip(members, all_facts, strict=True) if one.forward
        }
        for member, facts in zip(members, all_facts, strict=True):
            if facts.unparsed:
                unparsed[member.name] = facts.unparsed
            elif is_page(member.name):
                for role, targets in facts.references.items():
                    uses[role].update(targets.keys())
            elif facts.references or facts.robots or facts.is_module or facts.bare_imports:
                others[member.name] = facts
        references, rest = [facts.references for facts in all_facts], [facts[1:] for facts in all_facts]
        texts = (
            json.dumps(part, check_circular=False)
            for part in ([uses, others, unparsed, forwards], references, rest)
        )
        parts = [zlib.compress(text.encode(), 1) for text in texts]
        return cls(members, b"".join([b"%d %d %d\n" % tuple(map(len, parts)), *parts]))

    def summary(self) -> Summary:
        uses, others, unparsed, forwards = self._part(0)
        return Summary(uses, {name: FileFacts(*facts) for name, facts in others.items()}, unparsed, forwards)

    def names_any(self, targets: Collection[str]) -> bool:
        """Whether one of its pages refers to one of `targets`."""
        return any(not used.keys().isdisjoint(targets) for used in self.summary().uses.values())

    def facts(self, *, with_references: bool = True) -> dict[Member, FileFacts]:
        """The references are most of the bytes, and few checks need them."""
        references = self._part(1) if with_references else [{}] * len(self.members)
        rows = zip(self.members, references, self._part(2), strict=True)
        return {member: FileFacts(own, *rest) for member, own, rest in rows}

    def _part(self, number: int) -> Any:
        heading = self.packed[: self.packed.index(b"\n") + 1]
        lengths = list(map(int, heading.split()))
        start = len(heading) + sum(lengths[:number])
        return json.loads(zlib.decompress(self.packed[start : start + lengths[number]]))


def shard_number(name: str) -> int:
    return zlib.crc32(name.encode(errors="surrogateescape")) % SHARDS


class ShardLayout:
    """Which files of a site lie in which shard, and the shards as far as they are known."""

    def __init__(self, site: Tree, paths: dict[str, str], files: Files, cache: Cache) -> None:
        self._files, self._cache = files, cache
        self._members: dict[int, list[Member]] = defaultdict(list)
        for name, path in sorted(paths.items()):
            if parser_for(name, path):
                self._members[shard_number(name)].append(Member(name, path, site[name]))
        self.keys = {number: _key(members) for number, members in self._members.items()}
        self.shards: dict[int, Shard] = {}

    def take_known(self, other: "ShardLayout | None") -> None:
        for number, key in self.keys.items():
            if other and number in other.shards and other.keys[number] == key:
                self.shards[number] = other.shards[number]
            elif number not in self.shards and (packed := self._cache.get(key)):
                self.shards[number] = Shard(self._members[number], packed)

    def parse_the_rest(self, other: "ShardLayout | None") -> None:
        """Parse each file of the shards that are not known, unless `other` has the same file."""
        similar = other.shards if other else {}
        lacking = [number for number in sorted(self._members) if number not in self.shards]

        def pack(numbers: list[int]) -> list[tuple[int, bytes, list[Member]]]:
            return [(number, *self._parse_from_disk(number, similar.get(number))) for number in numbers]

        size = sum(member.file.size for number in lacking for member in self._members[number])
        few = SHARDS if size < _BYTES_WORTH_A_FORK else 1
        all_unread: list[Member] = []
        for batch in map_batches(pack, lacking, label="parsing the site", few=few):
            for number, packed, unread in batch:
                self._keep(number, Shard(self._members[number], packed), is_whole=not unread)
                all_unread += unread
        if all_unread:
            self._fetch({member.name: member for member in all_unread})

    def _parse_from_disk(self, number: int, similar: Shard | None) -> tuple[bytes, list[Member]]:
        known = (
            {member: facts for member, facts in similar.facts().items() if facts != UNREAD} if similar else {}
        )
        members = self._members[number]
        all_facts = [known.get(one) or _parsed(one, self._files.on_disk(one.name)) for one in members]
        unread = [member for member, facts in zip(members, all_facts, strict=True) if facts == UNREAD]
        return Shard.of(members, all_facts).packed, unread

    def _fetch(self, unread: dict[str, Member]) -> None:
        """Fetch and parse files that are not on this machine. Workers have no network, so they cannot."""
        # The facts are held as JSON text, which takes a fifth of the memory.
        fetched = {name: json.dumps(_parsed(unread[name], data)) for name, data in self._files(unread)}
        for number in sorted(set(map(shard_number, unread))):
            all_facts = [
                FileFacts(*json.loads(fetched[member.name])) if member.name in fetched else facts
                for member, facts in self.shards[number].facts().items()
            ]
            self._keep(number, Shard.of(self._members[number], all_facts), is_whole=UNREAD not in all_facts)

    def _keep(self, number: int, shard: Shard, *, is_whole: bool) -> None:
        self.shards[number] = shard
        if is_whole:
            self._cache.put(self.keys[number], shard.packed)


def _parsed(member: Member, data: bytes | None) -> FileFacts:
    parser = parser_for(member.name, member.path)
    assert parser
    if refused := too_large(parser, member.file.size):
        return refused
    return UNREAD if data is None else parse(parser, data, member.path)


def _key(members: list[Member]) -> str:
    files = "\0".join([f"{name}\0{path}\0{file.sha256}" for name, path, file in members])
    return hashlib.sha256(_parser_version() + files.encode(errors="surrogateescape")).hexdigest()


@cache
def _parser_version() -> bytes:
    sources = [
        *Path(__file__).parent.rglob("*.py"),
        *(Path(str(one.__file__)) for one in (content_types, css, markup, router, sitemaps, urls)),
    ]
    return digest_of_code(sources) + " ".join(map(version, ("selectolax", "tinycss2"))).encode()
