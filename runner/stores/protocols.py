"""What the stores do. Methods raise RunnerError only, and retry passing faults themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from runner.release.mapping_rows import Row, RowWrite
from runner.release.release import MediaObject
from runner.system.errors import Mismatch, RunnerError, raise_all
from runner.system.text import count, listed


@dataclass
class ObjectSurvey:
    present: list[MediaObject] = field(default_factory=list)  # same bytes, whoever put them there
    missing: list[MediaObject] = field(default_factory=list)
    conflicting: list[MediaObject] = field(default_factory=list)  # other bytes, or in `changed`
    # The right bytes, but not served as they were at this start's earlier surveys. By key: what changed.
    changed: dict[str, str] = field(default_factory=dict)

    def require_no_conflict(self, store: str) -> None:
        errors = []
        if keys := [item.key for item in self.conflicting if item.key not in self.changed]:
            cause = f"{store} holds other bytes under {count(len(keys), 'key')}:{listed(keys)}"
            remedy = 'rename the file, or set [media] keys = "content"; then seal'
            errors.append(
                Mismatch(cause, f"only the site's own objects that were never live are replaced: {remedy}")
            )
        if changes := [f"{key}: {how}" for key, how in sorted(self.changed.items())]:
            cause = f"in {store}, {count(len(changes), 'object')} changed during this run:{listed(changes)}"
            errors.append(
                Mismatch(cause, "undo that unless it was meant; then start again, which verifies anew")
            )
        raise_all(errors)


class Put(Enum):
    """How an object came to be in the store. Its reservation ID tells the runner's writes from others'."""

    CREATED = auto()
    RECOVERED = auto()  # the reply was lost, and the write had landed
    FOUND_OWN = auto()  # an earlier start or another runner wrote it
    FOUND_FOREIGN = auto()  # another program wrote the same bytes


class ObjectStore(Protocol):
    def describe(self) -> str:
        """One line of evidence: where the objects go."""

    def check(self, objects: Sequence[MediaObject]) -> list[RunnerError]:
        """Every reason why these could not be stored, such as keys that would collide. Writes nothing."""

    def survey(self, objects: Sequence[MediaObject]) -> ObjectSurvey:
        """Read the store. Writes nothing."""

    def put(self, item: MediaObject, source: Path) -> Put:
        """Create the object, unless the same bytes are there already. Other bytes are a Mismatch.

        Any thread may call it. The source is hashed as it is read, and only sealed bytes are stored.
        """

    def is_own(self, item: MediaObject) -> bool:
        """Whether the key holds these bytes, as a runner wrote them."""

    def remove(self, item: MediaObject) -> None:
        """Only for a draft that is about to be replaced."""

    def honours_create_only(self) -> bool:
        """Probe a reserved key. This writes, so it comes after GO-1."""


class MappingStore(Protocol):
    def describe(self) -> str:
        """One line of evidence: where the rows go."""

    def check(self) -> list[RunnerError]:
        """Every reason why rows could not be written. Writes nothing."""

    def rows(self) -> dict[str, Row]:
        """Every row, by source. Creates nothing: a store that does not exist yet is empty."""

    def apply(self, writes: Sequence[RowWrite], release_id: str) -> None:
        """All in one transaction, or none and a Mismatch. A row that holds the new value is fine."""

    def take_back(self, release_id: str, earlier: dict[str, Row | None]) -> None:
        """Put these rows back as they were, or delete them for None, unless they were changed since."""


class SiteLock(Protocol):
    def take(self) -> None:
        """Take the lock, or prove that it is still held; else raise Refused."""

    def is_held_by_another(self) -> bool: ...

    def release(self) -> None: ...


class LedgerStore(Protocol):
    """Documents that belong to the site and must outlive this host, and the site's two locks."""

    @property
    def excludes_other_hosts(self) -> bool:
        """Whether `lock` keeps out every runner that can reach the target."""

    @property
    def is_on_this_machine(self) -> bool: ...

    def read(self, key: str) -> bytes | None:
        """Creates nothing. A key is letters, digits, - and _."""

    def write(self, key: str, document: bytes) -> None:
        """Whole and durable."""

    def update(self, key: str, change: Callable[[bytes | None], bytes]) -> bytes:
        """Replace the document by `change(document)`, atomically among writers, and return the result.

        `change` may be called again, also on its own result after a lost reply.
        """

    def delete(self, key: str) -> None: ...

    def free_reserve(self) -> None:
        """Give up the space that was set aside for writing on a full disk."""

    def lock(self) -> None:
        """Keep out other runners' writes, or raise Refused. Call again to prove that it is still held."""

    def unlock(self) -> None: ...

    def lock_preview(self) -> None:
        """Keep out other releases until `close` or death, or raise Refused. A rollback ignores this lock."""

    def is_locked_by_another(self) -> bool:
        """Either lock. Creates nothing."""

    def close(self) -> None:
        """Give up both locks."""
