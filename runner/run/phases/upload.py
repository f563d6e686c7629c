"""Media goes to the object store. Objects are only ever added."""

from collections.abc import Sequence

from runner.machine import budget
from runner.release.release import MediaObject
from runner.release.settings.stores import MediaConfig
from runner.run.phases.progress import Progress
from runner.run.phases.reporting import Reporter
from runner.stores.objects import upload
from runner.stores.protocols import ObjectStore
from runner.system import console
from runner.system.errors import raise_all
from runner.system.text import count


def survey(store: ObjectStore, media: Sequence[MediaObject], progress: Progress) -> Sequence[MediaObject]:
    """The objects that are missing. Raises on a conflict, and writes nothing."""
    found = store.survey(media)
    found.require_no_conflict(store.describe())
    progress.refuse_if_skipped("upload", found.missing, f"{count(len(found.missing), 'object')} missing")
    progress.work["upload"] = budget.units(item.size for item in found.missing)
    return found.missing


def apply(
    store: ObjectStore, settings: MediaConfig, total: int, missing: Sequence[MediaObject], reporter: Reporter
) -> None:
    result = upload(store, missing, settings.dir, settings.concurrency)
    skipped = total - len(missing) + result.skipped
    summary = f"{result.uploaded} uploaded, {skipped} skipped, {result.failed} failed"
    console.say(f"upload: {summary}")
    if missing:
        counts = {"uploaded": result.uploaded, "skipped": skipped, "failed": result.failed}
        reporter.record("write", what="objects", summary=summary, settled=result.settled, **counts)
    raise_all(result.errors)
