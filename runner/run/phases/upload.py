"""Media goes to the object store. An object that has been live is never replaced."""

from collections.abc import Sequence

from runner.machine import budget
from runner.release.release import MediaObject
from runner.release.settings.stores import MediaConfig
from runner.run.phases.progress import Progress
from runner.run.phases.reporting import Reporter
from runner.run.workspace import Workspace
from runner.stores.objects import upload
from runner.stores.seal import Seal
from runner.system import console
from runner.system.errors import raise_all
from runner.system.text import count


def survey(workspace: Workspace, media: Sequence[MediaObject], progress: Progress) -> Sequence[MediaObject]:
    """The objects that are to be uploaded. Raises on a conflict, and writes nothing."""
    found = workspace.objects.survey(media)
    corrected = {draft.key for draft in _replaceable(workspace, found.conflicting)}
    found.missing += [item for item in found.conflicting if item.key in corrected]
    found.conflicting = [item for item in found.conflicting if item.key not in corrected]
    found.require_no_conflict(workspace.objects.describe())
    progress.refuse_if_skipped("upload", found.missing, f"{count(len(found.missing), 'object')} missing")
    progress.work["upload"] = budget.units(item.size for item in found.missing)
    return found.missing


def _replaceable(workspace: Workspace, wanted: Sequence[MediaObject]) -> list[MediaObject]:
    """Invariant 11: the site's own drafts under these keys, which neither live nor any way back uses."""
    drafts = workspace.ledger.draft_objects() if wanted else {}
    other = [draft for item in wanted if (draft := drafts.get(item.key)) and draft.sha256 != item.sha256]
    if not other:
        return []
    ledger, live, used = workspace.ledger.read(), workspace.target.current(), set[str]()
    held = {*workspace.target.deployments(), live}
    for one in {*held, *(entry.deployment for entry in ledger.newest_first())}:
        entry = one and ledger.entry(one)
        is_draft = one != live and entry and not entry.arrival and "unknown" not in entry.endings
        if one and one.release and not is_draft:
            manifest = workspace.ledger.manifest(one.release)
            if manifest is None and one in held:  # it may use any of them
                return []
            used.update(item.key for item in (manifest.media if manifest else ()))
    return [draft for draft in other if draft.key not in used and workspace.objects.is_own(draft)]


def _make_room(workspace: Workspace, seal: Seal, missing: Sequence[MediaObject]) -> None:
    """Remove the drafts that are corrected, and note the new ones before they are written."""
    for draft in _replaceable(workspace, missing):
        workspace.objects.remove(draft)
    before, base = workspace.ledger.draft_objects(), workspace.contents(seal.base)
    drafts = {**before, **{item.key: item for item in missing}}
    for item in base.media if base else ():
        drafts.pop(item.key, None)
    if drafts != before:
        workspace.ledger.keep_draft_objects(drafts)


def apply(
    workspace: Workspace,
    settings: MediaConfig,
    seal: Seal,
    missing: Sequence[MediaObject],
    reporter: Reporter,
) -> None:
    _make_room(workspace, seal, missing)
    result = upload(workspace.objects, missing, settings.dir, settings.concurrency)
    skipped = len(seal.release.media) - len(missing) + result.skipped
    summary = f"{result.uploaded} uploaded, {skipped} skipped, {result.failed} failed"
    console.say(f"upload: {summary}")
    if missing:
        counts = {"uploaded": result.uploaded, "skipped": skipped, "failed": result.failed}
        reporter.record("write", what="objects", summary=summary, settled=result.settled, **counts)
    raise_all(result.errors)
