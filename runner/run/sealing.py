"""Makes a seal from the inputs and from what is observed."""

import hashlib
from contextlib import suppress
from dataclasses import replace

from runner.approval.gates.files import archive_other_releases
from runner.machine.ledger import Ledger
from runner.release import difference
from runner.release.archives.unpacking import UnpackedArchives
from runner.release.changes.commits import Receipt
from runner.release.changes.comparison_text import DIFF_FILE, full_diff
from runner.release.files.content_types import is_page
from runner.release.git import checkout
from runner.release.locations import Locations
from runner.release.mapping_rows import Destination, permitted_changes, retargeted
from runner.release.release import Release
from runner.release.settings import Config
from runner.run.workspace import Workspace
from runner.stores.protocols import MappingStore
from runner.stores.records.audit import AuditLog
from runner.stores.seal import Seal, read_seal
from runner.system import console
from runner.system.errors import RunnerError, collect
from runner.system.files import write_atomic


def readable_seal(paths: Locations) -> Seal | None:
    """The seal, or None if it is missing or damaged. For callers that replace it or can do without it."""
    with suppress(RunnerError, OSError):
        return read_seal(paths.seal_file, paths.command("seal"))
    return None


def make_seal(
    workspace: Workspace,
    release: Release,
    previous: Seal | None,
    receipt: Receipt | None,
    errors: list[RunnerError],
    *,
    steps: bool = True,
) -> Seal:
    """Observe the remotes. Writes nothing, and runs the steps' commands only if `steps`.

    If it adds to `errors`, the result is only good for finding more of them, and must not be written.
    """
    config, ledger, live = workspace.config, workspace.ledger.read(), workspace.target.current()
    is_live = live is not None and live.release == release.id
    # This release's own writes may have changed what was observed. The earlier seal has the old values, and
    # reusing them keeps the approvals valid.
    same = previous if previous and previous.release.id == release.id else None
    if same and is_live:
        return same
    base = ledger.came_from(live) if is_live else live
    served = workspace.contents(base)
    row_changes: dict[str, Destination] = {}
    asked = (
        retargeted(release.mappings, served.mappings) if served and not config.mappings.allow_changes else {}
    )
    with collect(errors):
        row_changes = _row_changes(workspace.mappings, config, release, served, ledger, same)
    step_plans = _step_plans(config, same, errors) if steps else {}
    if receipt is None:  # nothing was built now
        receipt = same.receipt if same and same.receipt.built else _unbuilt_receipt(config, workspace.paths)
    return replace(
        offline_seal(config, release, served, receipt),
        base=base,
        footprint=workspace.target.footprint(),
        row_changes=row_changes,
        retargeted={
            **(same.retargeted if same else {}),
            **{source: old.target for source, old in asked.items()},
        },
        step_plans=step_plans,
        earlier_endings=len(ledger.endings(release.id)),
    )


def _unbuilt_receipt(config: Config, paths: Locations) -> Receipt:
    return UnpackedArchives(paths.evidence).receipt(config) or checkout(config)


def offline_seal(config: Config, release: Release, served: Release | None, receipt: Receipt | None) -> Seal:
    differences = difference.compare(served, release)
    output_digest = hashlib.sha256(release.site_bytes).hexdigest()
    return Seal(
        name=config.name,
        release=release,
        title=config.title or config.name,
        receipt=(receipt or Receipt(""))._replace(output_digest=output_digest),
        base=None,
        base_files=len(served.site) if served else None,
        base_pages=sum(map(is_page, served.site)) if served else 0,
        differences=differences,
        footprint={},
        row_changes={},
        step_plans={},
        earlier_endings=0,
    )


def _row_changes(
    store: MappingStore,
    config: Config,
    release: Release,
    served: Release | None,
    ledger: Ledger,
    same: Seal | None,
) -> dict[str, Destination]:
    if not release.mappings:
        return {}
    changes = permitted_changes(
        release.mappings,
        store.rows(),
        served=served.mappings if served else (),
        standing=ledger.standing(),
        allow_changes=config.mappings.allow_changes,
    )
    return {**(same.row_changes if same else {}), **changes}


def _step_plans(config: Config, same: Seal | None, errors: list[RunnerError]) -> dict[str, str]:
    plans = {}
    for step in config.steps:
        from runner.run.steps.step import capture_plan, is_done

        with collect(errors):
            if step.after_upload:
                continue
            if not is_done(step, config.folder):
                plans[step.name] = capture_plan(step, config.folder)
            elif same and step.name in same.step_plans:
                plans[step.name] = same.step_plans[step.name]
    return plans


def write_seal(paths: Locations, audit: AuditLog, seal: Seal) -> None:
    data = seal.to_bytes()
    facts = {"base": seal.base and str(seal.base), "title": seal.title, "receipt": seal.receipt._asdict()}
    diff = {DIFF_FILE: full_diff(seal.comparison)} if seal.comparison else {}
    audit.append("seal", seal.release.id, {"plan.json": data, **diff}, **facts)
    archive_other_releases(paths.state, seal.release.id)
    write_atomic(paths.seal_file, data)
    console.warn(f"sealed release {seal.release.id}, over {seal.base or 'no base'}")
