"""The facts of a site's files, in a fixed number of shards, so that an edit costs one shard and one file.

A shard is named by the paths and hashes of its files. It holds each file's facts, and a summary that lets
the checks of a whole site run without unpacking those.
"""

import hashlib
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from runner.inspection.cache import Cache
from runner.inspection.facts import Facts
from runner.inspection.parsing.files import is_page, parse, parser_for, too_large
from runner.model import markup_limits, sitemaps
from runner.model.file_reader import Files
from runner.model.release import File, Tree
from runner.system.parallel import map_batches

SHARDS = 64
UNREAD = Facts({}, "its bytes could not be read")
_BYTES_WORTH_A_FORK = 1 << 20


class Member(NamedTuple):
    name: str
    path: str
    file: File


class Summary(NamedTuple):
    uses: dict[str, dict[str, int]]  # by role, how many pages name each target
    others: dict[str, Facts]  # of files that are no pages and refer to something
    unparsed: dict[str, str]  # why, by name


class Shard:
    """`packed` is two zlib streams of JSON: the summary, then a line for each member."""

    def __init__(self, members: list[Member], packed: bytes) -> None:
        self.members, self.packed = members, packed

    def summary(self) -> Summary:
        uses, others, unparsed = json.loads(zlib.decompressobj().decompress(self.packed))
        return Summary(uses, {name: Facts(*facts) for name, facts in others.items()}, unparsed)

    def lines(self) -> dict[Member, bytes]:
        first = zlib.decompressobj()
        first.decompress(self.packed)
        return dict(zip(self.members, zlib.decompress(first.unused_data).splitlines(), strict=True))

    @cached_property
    def unread(self) -> list[str]:
        return [name for name, cause in self.summary().unparsed.items() if cause == UNREAD.unparsed]


def facts_of(line: bytes) -> Facts:
    return Facts(*json.loads(line))


def shard_number(name: str) -> int:
    return zlib.crc32(name.encode()) % SHARDS


class Layout:
    """Which files of a site lie in which shard, and the shards as far as they are known."""

    def __init__(self, site: Tree, paths: dict[str, str], files: Files, cache: Cache) -> None:
        self.files, self._cache = files, cache
        self.members: dict[int, list[Member]] = defaultdict(list)
        for name, path in sorted(paths.items()):
            if parser_for(name, path):
                self.members[shard_number(name)].append(Member(name, path, site[name]))
        self.keys = {number: _key(members) for number, members in self.members.items()}
        self.shards: dict[int, Shard] = {}

    def take_known(self, other: "Layout | None") -> None:
        for number, key in self.keys.items():
            if other and number in other.shards and other.keys[number] == key:
                self.shards[number] = other.shards[number]
            elif number not in self.shards and (packed := self._cache.get(key)):
                self.shards[number] = Shard(self.members[number], packed)

    def parse_the_rest(self, other: "Layout | None") -> None:
        """Parse each file of the shards that are not known, unless `other` has the same file."""
        known = other.shards if other else {}
        lacking = [number for number in sorted(self.members) if number not in self.shards]

        def pack(numbers: list[int]) -> list[tuple[int, bytes, bool]]:
            return [(number, *self._pack(number, known.get(number))) for number in numbers]

        is_small = sum(one.file.size for n in lacking for one in self.members[n]) < _BYTES_WORTH_A_FORK
        unfinished = []
        for batch in map_batches(pack, lacking, label="parsing the site", few=SHARDS if is_small else 1):
            for number, packed, is_whole in batch:
                self._keep(number, packed, is_whole=is_whole)
                unfinished += [] if is_whole else [number]
        self._fetch_unread([self.shards[number] for number in unfinished])

    def _fetch_unread(self, shards: list[Shard]) -> None:
        """What no disk here has. Workers have no network, so this is left to the main process."""
        members = {member.name: member for shard in shards for member in shard.members}
        unread = [name for shard in shards for name in shard.unread]
        fetched = {
            name: json.dumps(_parsed(members[name], data)).encode() for name, data in self.files(unread)
        }
        for shard in shards:
            number = shard_number(shard.members[0].name)
            lines = (fetched.get(member.name, line) for member, line in shard.lines().items())
            packed, is_whole = _pack(shard.members, map(facts_of, lines))
            self._keep(number, packed, is_whole=is_whole)

    def _keep(self, number: int, packed: bytes, *, is_whole: bool) -> None:
        self.shards[number] = Shard(self.members[number], packed)
        if is_whole:
            self._cache.put(self.keys[number], packed)

    def _pack(self, number: int, similar: Shard | None) -> tuple[bytes, bool]:
        lines = similar.lines() if similar else {}

        def facts(member: Member) -> Facts:
            if member in lines and (known := facts_of(lines[member])) != UNREAD:
                return known
            return _parsed(member, self.files.on_disk(member.name))

        return _pack(self.members[number], map(facts, self.members[number]))


def _parsed(member: Member, data: bytes | None) -> Facts:
    parser = parser_for(member.name, member.path)
    assert parser
    return too_large(parser, member.file.size) or (
        UNREAD if data is None else parse(parser, data, member.path)
    )


def _pack(members: Sequence[Member], all_facts: Iterator[Facts]) -> tuple[bytes, bool]:
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    others, unparsed, lines = {}, {}, []
    for member, facts in zip(members, all_facts, strict=True):
        lines.append(json.dumps(facts, check_circular=False))
        if facts.unparsed:
            unparsed[member.name] = facts.unparsed
        elif is_page(member.name):
            for role, targets in facts.references.items():
                uses[role].update(targets.keys())
        elif facts.references or facts.robots:
            others[member.name] = facts
    parts = (json.dumps([uses, others, unparsed]), "\n".join(lines))
    return b"".join(
        zlib.compress(part.encode(), 1) for part in parts
    ), UNREAD.unparsed not in unparsed.values()


def _key(members: list[Member]) -> str:
    files = "\0".join(f"{name}\0{path}\0{file.sha256}" for name, path, file in members)
    return hashlib.sha256(_parser_version() + files.encode()).hexdigest()


@cache
def _parser_version() -> bytes:
    """A digest of the code that makes a shard, so that no result of other code is ever believed."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    sources += [Path(markup_limits.__file__), Path(sitemaps.__file__)]
    libraries = " ".join(map(version, ("selectolax", "tinycss2", "protego")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources) + libraries.encode()).digest()
