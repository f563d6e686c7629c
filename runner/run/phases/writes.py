"""The writes before the deploy: media, mappings and steps. Each is observed, applied, and observed again."""

from collections.abc import Sequence

from runner.machine.actions import StepPlan, Written
from runner.machine.concerns import Concerns
from runner.machine.ledger import Ledger
from runner.release.mapping_rows import Write
from runner.release.release import MediaObject
from runner.run import plan_text
from runner.run.phases import mappings, steps, upload
from runner.run.phases.progress import Progress
from runner.run.phases.reporting import Reporter
from runner.run.workspace import Workspace
from runner.stores.seal import Seal
from runner.system.errors import Mismatch


def write(
    workspace: Workspace,
    reporter: Reporter,
    progress: Progress,
    seal: Seal,
    ledger: Ledger,
    approved_steps: Sequence[StepPlan],
) -> Written:
    config, release, command = workspace.config, seal.release, workspace.paths.command

    def is_due(phase: str, to_do: Sequence[object]) -> bool:
        return not progress.skips(phase) and bool(to_do or phase not in progress.entered)

    def missing() -> Sequence[MediaObject]:
        return upload.survey(workspace, release.media, progress) if release.media else []

    def rows() -> Sequence[Write]:
        return (
            mappings.survey(workspace.mappings, seal, ledger, progress, command) if release.mappings else []
        )

    # Both first, so that a conflict in one store stops the run before it writes to any.
    objects, writes = missing(), rows()
    if is_due("upload", objects):
        with progress.doing("upload"):
            if config.media and release.media:
                upload.apply(workspace, config.media, seal, objects, reporter)
        if objects:
            _require_done("upload", missing(), "missing objects")
            writes = rows()
    if is_due("mappings", writes):
        with progress.doing("mappings"):
            if release.mappings:
                mappings.apply(workspace.mappings, release, writes, reporter)
        _require_done("mappings", writes and rows(), "rows to write")
    if is_due("steps", to_do := steps.survey(config, seal, progress, command)):
        with progress.doing("steps"):
            if waiting := steps.apply(config, seal, to_do, approved_steps, reporter):
                return Written(waiting_step=waiting)
        _require_done("steps", to_do and steps.survey(config, seal, progress, command), "steps to do")
    lines = plan_text.the_writes(
        seal,
        workspace.destinations(release),
        create_only=not release.media or workspace.objects.honours_create_only(),
    )
    return Written(Concerns(evidence=tuple(lines)) + workspace.target.deploy_concerns(seal))


def _require_done(phase: str, left: Sequence[object], what: str) -> None:
    if left:
        raise Mismatch(
            f"{phase} was applied, but reading back still finds {what}: {len(left):,}",
            "find out who else writes there, then start again",
        )
