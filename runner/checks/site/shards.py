"""The facts of some of a site's files, packed small."""

import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

from runner.checks.site.facts import Facts
from runner.release.files.content_types import is_page
from runner.release.release import File

UNREAD = Facts({}, "its bytes could not be read")


class Member(NamedTuple):
    name: str
    path: str
    file: File


class Summary(NamedTuple):
    """Enough to check a whole site that has no new fault, without unpacking the facts of each page."""

    uses: Mapping[str, Mapping[str, int]]  # by role, how many pages name each target
    others: dict[str, Facts]  # of files that are no pages and refer to something
    unparsed: dict[str, str]  # why, by name


class Shard:
    """`packed` is a line with three lengths, then three zlib streams of JSON.

    They hold the summary, each member's references, and the rest of each member's facts.
    """

    def __init__(self, members: Sequence[Member], packed: bytes) -> None:
        self.members, self.packed = members, packed

    @classmethod
    def of(cls, members: Sequence[Member], all_facts: Sequence[Facts]) -> Self:
        uses: dict[str, Counter[str]] = defaultdict(Counter)
        others, unparsed = {}, {}
        for member, facts in zip(members, all_facts, strict=True):
            if facts.unparsed:
                unparsed[member.name] = facts.unparsed
            elif is_page(member.name):
                for role, targets in facts.references.items():
                    uses[role].update(targets.keys())
            elif facts.references or facts.robots:
                others[member.name] = facts
        references, rest = [facts.references for facts in all_facts], [facts[1:] for facts in all_facts]
        texts = (
            json.dumps(part, check_circular=False) for part in ([uses, others, unparsed], references, rest)
        )
        parts = [zlib.compress(text.encode(), 1) for text in texts]
        return cls(members, b"".join([b"%d %d %d\n" % tuple(map(len, parts)), *parts]))

    def summary(self) -> Summary:
        uses, others, unparsed = self._part(0)
        return Summary(uses, {name: Facts(*facts) for name, facts in others.items()}, unparsed)

    def names_any(self, targets: Collection[str]) -> bool:
        """Whether one of its pages refers to one of `targets`."""
        return any(not used.keys().isdisjoint(targets) for used in self.summary().uses.values())

    def facts(self, *, with_references: bool = True) -> dict[Member, Facts]:
        """The references are most of the bytes, and few checks need them."""
        references = self._part(1) if with_references else [{}] * len(self.members)
        rows = zip(self.members, references, self._part(2), strict=True)
        return {member: Facts(own, *rest) for member, own, rest in rows}

    def _part(self, number: int) -> Any:
        heading = self.packed[: self.packed.index(b"\n") + 1]
        lengths = list(map(int, heading.split()))
        start = len(heading) + sum(lengths[:number])
        return json.loads(zlib.decompress(self.packed[start : start + lengths[number]]))
