"""Many objects at once, into any object store."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from runner.release.release import MediaObject
from runner.stores.objects import in_threads
from runner.stores.protocols import ObjectStore, Put
from runner.system import console
from runner.system.errors import RunnerError, Stopped


@dataclass
class Uploaded:
    """Objects that a stop or an error kept from finishing or starting are in no count."""

    uploaded: int = 0
    skipped: int = 0
    failed: int = 0
    errors: list[RunnerError] = field(default_factory=list)
    # The keys whose write had to be settled by reading, and whether each held the runner's own write.
    settled: dict[str, bool] = field(default_factory=dict, compare=False)


def upload(store: ObjectStore, objects: Sequence[MediaObject], media_dir: Path, concurrency: int) -> Uploaded:
    """Put each object. After an error or a stop, those under way end and no more start."""
    result, counting = Uploaded(), Lock()

    def put(item: MediaObject) -> None:
        try:
            outcome = store.put(item, media_dir / item.path)
        except Stopped:
            raise
        except RunnerError as error:
            with counting:
                result.failed += 1
                result.errors.append(error)
            raise
        created = outcome in (Put.CREATED, Put.RECOVERED)
        with counting:
            if outcome != Put.CREATED:
                result.settled[item.key] = outcome != Put.FOUND_FOREIGN
            result.uploaded += created
            result.skipped += not created
        advance(1)

    with console.progress("upload", len(objects)) as advance:
        try:
            if objects:
                store.honours_create_only()  # if it does, no key needs a look before its write
            in_threads(put, objects, concurrency)
        except RunnerError as error:
            if error not in result.errors:
                result.errors.append(error)
    return result
