"""The writes before the deploy: media, mappings and steps. Each is observed, applied, and observed again."""

from collections.abc import Sequence

from runner.machine import budget
from runner.machine.actions import StepPlan, Written
from runner.machine.concerns import Concerns
from runner.machine.facts import CommandLine
from runner.machine.ledger import Ledger
from runner.release.mapping_rows import RowWrite, destination_of, reconcile
from runner.release.release import MediaObject, Release, digest
from runner.release.settings import Config
from runner.release.settings.steps import StepConfig
from runner.release.settings.stores import MappingsConfig, MediaConfig
from runner.run import plan_text
from runner.run.phases.candidate import Prepared
from runner.run.phases.progress import Progress
from runner.run.phases.reporting import Reporter
from runner.run.steps.authorisation import show_plan
from runner.run.steps.step import apply_step, capture_plan, is_done
from runner.run.workspace import Workspace
from runner.stores.objects import upload
from runner.stores.protocols import MappingStore
from runner.stores.seal import Seal
from runner.system import console
from runner.system.errors import Mismatch, Refused, RunnerError, collect, raise_all
from runner.system.text import count, listed, some


def write(
    workspace: Workspace,
    reporter: Reporter,
    progress: Progress,
    prepared: Prepared,
    ledger: Ledger,
    approved_steps: Sequence[StepPlan],
) -> Written:
    seal, description = prepared.seal, prepared.description
    config, release, command = workspace.config, seal.release, workspace.paths.command

    def is_due(phase: str, to_do: Sequence[object]) -> bool:
        return not progress.skips(phase) and bool(to_do or phase not in progress.entered)

    def missing() -> Sequence[MediaObject]:
        return survey_media(workspace, release.media, progress) if release.media else []

    def rows() -> Sequence[RowWrite]:
        return survey_rows(workspace.mappings, seal, ledger, progress, command) if release.mappings else []

    # Both first, so that a conflict in one store stops the run before it writes to any.
    objects, writes = missing(), rows()
    if is_due("upload", objects):
        with progress.doing("upload"):
            if config.media and release.media:
                _upload_media(workspace, config.media, seal, objects, reporter)
        if objects:
            _require_done("upload", missing(), "missing objects")
            writes = rows()
    if is_due("mappings", writes):
        with progress.doing("mappings"):
            if release.mappings:
                _write_rows(workspace.mappings, release, writes, reporter)
        _require_done("mappings", writes and rows(), "rows to write")
    if is_due("steps", to_do := survey_steps(config, seal, progress, command)):
        with progress.doing("steps"):
            if waiting := _run_steps(config, seal, to_do, approved_steps, reporter):
                return Written(waiting_step=waiting)
        _require_done("steps", to_do and survey_steps(config, seal, progress, command), "steps to do")
    lines = plan_text.the_writes(
        seal,
        workspace.destinations(release, description.place),
        create_only=not release.media or workspace.objects.honours_create_only(),
    )
    return Written(Concerns(evidence=tuple(lines)) + description.concerns)


def _require_done(phase: str, left: Sequence[object], what: str) -> None:
    if left:
        raise Mismatch(
            f"{phase} was applied, but reading back still finds {what}: {len(left):,}",
            "find out who else writes there, then start again",
        )


# Media goes to the object store. An object that has been live is never replaced.


def survey_media(
    workspace: Workspace, media: Sequence[MediaObject], progress: Progress
) -> Sequence[MediaObject]:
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


def _upload_media(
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


# Redirects go to the mapping table, in one transaction.


def survey_rows(
    store: MappingStore, seal: Seal, ledger: Ledger, progress: Progress, command: CommandLine
) -> Sequence[RowWrite]:
    """The rows that are to be written. Raises on a conflict, and writes nothing."""
    owners = {seal.release.id, *ledger.standing()}
    found = reconcile(seal.release.mappings, store.rows(), seal.row_changes, owners)
    if found.mismatches:
        rows = [
            f"{row.source}: holds {held}, release has {destination_of(row)}" for row, held in found.mismatches
        ]
        raise Mismatch(
            f"{store.describe()} disagrees on {count(len(rows), 'mapping')}:{listed(rows)}",
            f"correct the redirect file, or set [mappings] allow_changes = true; then {command('seal')}",
        )
    writes = found.writes + found.claims
    progress.refuse_if_skipped("mappings", writes, f"{count(len(writes), 'row')} to write")
    progress.work["mappings"] = len(found.writes)
    return writes


def visible_to_others(settings: MappingsConfig, writes: Sequence[RowWrite]) -> list[RowWrite]:
    """Whoever names a store other than the default one does so because something else reads it."""
    is_shared = settings.store != MappingsConfig.model_fields["store"].default
    return [write for write in writes if is_shared and write.old != destination_of(write.mapping)]


def _write_rows(
    store: MappingStore, release: Release, writes: Sequence[RowWrite], reporter: Reporter
) -> None:
    added = sum(write.old is None for write in writes)
    changed = sum(write.old not in (None, destination_of(write.mapping)) for write in writes)
    summary = f"{added} added, {changed} changed, {len(release.mappings) - added - changed} applied already"
    if writes:
        store.apply(writes, release.id)
        reporter.record("write", what="mappings", summary=summary, added=added, changed=changed)
    console.say(f"mappings: {summary}")


# Outside commands, each under exact authorisation.

FIRST_OWN_GATE = 5


def survey_steps(
    config: Config, seal: Seal, progress: Progress, command: CommandLine
) -> Sequence[StepConfig]:
    """The steps that are to do. Runs only their checks."""
    errors: list[RunnerError] = []
    to_do = []
    for step in config.steps:
        with collect(errors):
            if is_done(step, config.folder):
                continue
            if not step.after_upload and step.name not in seal.step_plans:
                raise Refused(
                    f"step {step.name} is to do, but the seal holds no plan for it",
                    f"capture its plan: {command('seal')}",
                )
            to_do.append(step)
    raise_all(errors)
    progress.refuse_if_skipped("steps", to_do, f"{some([step.name for step in to_do])} to do")
    progress.work["steps"] = len(to_do)
    return to_do


def _run_steps(
    config: Config, seal: Seal, to_do: Sequence[StepConfig], approved: Sequence[StepPlan], reporter: Reporter
) -> StepPlan | None:
    """Run them in order, as far as the first whose plan nobody has approved yet. Returns that plan."""
    plans = {**seal.step_plans, **{step.name: step.plan for step in approved}}
    for step in to_do:
        if step.after_upload and step.name not in (one.name for one in approved):
            return _captured(config, step, reporter)

        def keep(transcript: str, name: str = step.name) -> None:
            reporter.record("write", {f"step-{name}.txt": transcript.encode()}, what="step", summary=name)

        apply_step(step, config.folder, plans[step.name], keep)
        console.say(f"step {step.name}: done")
    return None


def own_gate(config: Config, step: StepConfig) -> int:
    return FIRST_OWN_GATE + [other for other in config.steps if other.after_upload].index(step)


def _captured(config: Config, step: StepConfig, reporter: Reporter) -> StepPlan:
    plan = capture_plan(step, config.folder)
    name, data = f"step-{step.name}-plan.json", plan.encode()
    reporter.record("plan", {name: data}, step=step.name)
    lines = (
        f"Step {step.name}: {' '.join(step.command)}",
        *(f"  {line}" for line in show_plan(plan)),
        f"Full plan: {reporter.kept_path(name, data).name}, digest {digest(plan)}",
    )
    return StepPlan(own_gate(config, step), step.name, plan, lines)
