"""After a rejection: take back what can be taken back, and say what stays."""

from collections.abc import Callable

from runner.machine.ledger import Ledger
from runner.release.mapping_rows import Row, destination_of
from runner.run.phases import undone_changes
from runner.run.phases.reporting import Reporter
from runner.run.steps.step import is_done
from runner.run.workspace import Workspace
from runner.stores.seal import Seal
from runner.system.errors import RunnerError, result_or_error
from runner.system.text import count


def retract(workspace: Workspace, reporter: Reporter, seal: Seal, ledger: Ledger) -> tuple[str, ...]:
    """What stays. The rejection holds whatever fails here, so a failure is told as something that stays."""
    parts: dict[str, Callable[[], list[str] | None]] = {
        "its preview": lambda: _end_preview(workspace, seal),
        "its mapping rows": lambda: _take_back_rows(workspace, reporter, seal, ledger),
        "its stored objects": lambda: _objects(workspace, seal),
        "what its steps did": lambda: _steps(workspace, seal),
    }
    stays: list[str] = []
    for name, part in parts.items():
        left = result_or_error(part) or []
        stays += [f"perhaps {name} ({left.cause})"] if isinstance(left, RunnerError) else left
    result_or_error(lambda: undone_changes.keep(workspace, seal))  # the audit log has them too
    return tuple(stays)


def _end_preview(workspace: Workspace, seal: Seal) -> list[str]:
    found = workspace.target.find(seal.release.id)
    return [f"its preview at {found.url}"] if found and not workspace.target.end_preview(found) else []


def _take_back_rows(workspace: Workspace, reporter: Reporter, seal: Seal, ledger: Ledger) -> None:
    release = seal.release
    rows = workspace.mappings.rows() if release.mappings else {}
    if not (own := [source for source, row in rows.items() if row.written_for == release.id]):
        return
    base = workspace.contents(seal.base)
    served = {row.source: row for row in base.mappings} if base else {}
    has_been_live = (entry := ledger.entry(release.id)) is not None and entry.arrival > 0
    earlier: dict[str, Row | None] = {}
    for source in own:
        was = seal.row_changes.get(source, rows[source].destination)
        if base and source in served and destination_of(served[source]) == was:
            earlier[source] = Row(was, base.id, served[source].from_site_path)
        elif source in seal.row_changes:
            # Only `allow_changes` lets a release change a row that is not the runner's.
            earlier[source] = Row(was, None if workspace.config.mappings.allow_changes else release.id)
        elif not has_been_live:
            earlier[source] = None
    workspace.mappings.take_back(release.id, earlier)
    reporter.record("write", what="mappings", summary=f"{count(len(earlier), 'row')} taken back")


def _objects(workspace: Workspace, seal: Seal) -> list[str]:
    drafts = workspace.ledger.draft_objects() if seal.release.media else {}
    own = [item for item in seal.release.media if drafts.get(item.key) == item]
    stored = workspace.objects.survey(own).present if own else []
    return (
        [f"{count(len(stored), 'stored object')}, public until a correction replaces them"] if stored else []
    )


def _steps(workspace: Workspace, seal: Seal) -> list[str]:
    config = workspace.config
    planned = (step for step in config.steps if step.name in seal.step_plans or step.after_upload)
    return [f"what step {step.name} did" for step in planned if is_done(step, config.folder)]
