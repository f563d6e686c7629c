"""The seal: a release, and what was observed when it was sealed."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from runner.machine.actions import Sealed
from runner.release.changes.commits import Receipt
from runner.release.changes.comparison import Comparison
from runner.release.deployment import Deployment
from runner.release.difference import Differences
from runner.release.mapping_rows import Destination
from runner.release.release import Release, canonical_with
from runner.system import formats
from runner.system.errors import Mismatch
from runner.system.files import read_if_present
from runner.system.formats import checked, reading

# The other fields of a receipt are kept under "commits", where an older release-runner ignores them.
_RECEIPT_KEYS = ("output_digest", "built", "commit", "dirty")


@dataclass(frozen=True)
class Seal:
    name: str
    release: Release
    title: str
    receipt: Receipt
    base: Deployment | None
    base_files: int | None  # None: what the base holds is unknown
    base_pages: int  # those of them that are HTML
    differences: Differences
    footprint: dict[str, str]  # what must not move before the cutover
    row_changes: dict[str, Destination]  # the old value of each row that may change
    step_plans: dict[str, str]  # a step that was done already, or has its own gate, has none
    earlier_endings: int  # how many endings the release had when sealed; one more finishes this seal
    comparison: Comparison | None = None  # absent from older seals, and until the checks have passed
    retargeted: dict[str, str] = field(default_factory=dict)  # old targets that only a person may change

    def summary(self) -> Sealed:
        site = self.differences.site
        new, changed = ({name: self.release.site[name].sha256 for name in names} for names in site[:2])
        commit = self.receipt.commit or ""
        known = Sealed(
            self.name, self.release.id, self.base, self.earlier_endings, self.title, commit, new, changed
        )
        return replace(known, sources=self.receipt.sources)

    def to_bytes(self) -> bytes:
        receipt = self.receipt._asdict()
        document = {
            "name": self.name,
            "release": self.release.id,
            "title": self.title,
            "receipt": {key: receipt.pop(key) for key in _RECEIPT_KEYS},
            "commits": receipt,
            "comparison": self.comparison and self.comparison.to_json(),
            "retargeted": self.retargeted,
            "base": self.base and asdict(self.base),
            "base_files": self.base_files,
            "base_pages": self.base_pages,
            "differences": {part: found._asdict() for part, found in self.differences._asdict().items()},
            "footprint": self.footprint,
            "row_changes": self.row_changes,
            "step_plans": self.step_plans,
            "earlier_endings": self.earlier_endings,
        }
        return canonical_with(formats.SEAL.stamp(document), ships=self.release.to_bytes()) + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes | str, place: str, remedy: str) -> Self:
        document = formats.SEAL.parse(data, place, remedy)
        with reading(place, remedy):
            comparison = document.get("comparison")
            stored_otherwise = {
                "release": Release.from_json(document["ships"]),
                "receipt": {**document["receipt"], **document.get("commits", {})},
                "comparison": comparison and Comparison.from_json(comparison),
            }
            seal = checked(cls, document | stored_otherwise)
            if seal.release.id != document["release"]:
                raise Mismatch(f"{place} was edited: what it lists does not hash to its release ID", remedy)
        return seal


def read_seal(path: Path, reseal_command: str) -> Seal | None:
    if (data := read_if_present(path)) is None:
        return None
    place, remedy = str(path), f"seal again: {reseal_command}"
    with reading(place, remedy):
        text = data.decode("utf-8-sig")
    del data  # a large seal is then in memory once as it is parsed, not twice
    return Seal.from_bytes(text, place, remedy)
