"""From inputs and observations to a plan."""

import glob
import html
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from runner.errors import Refused, RunnerError, collect
from runner.gates.files import archive_other_releases
from runner.inputs.locations import Locations
from runner.model import difference
from runner.model.config import Config
from runner.model.evidence import count_pages
from runner.model.ledger import Ledger
from runner.model.plan import Plan, Receipt
from runner.model.register import Promise, permitted_changes
from runner.model.release import Release, digest
from runner.records.audit import AuditLog
from runner.records.seals import read_seal
from runner.stores.protocols import MappingStore
from runner.system import console, processes
from runner.system.files import write_atomic
from runner.workspace import Workspace

_TITLE = re.compile(r"<title[^>]*>([^<]{1,300})</title>", re.IGNORECASE)
_MOST_PAGES_OF_A_POST = 20
_TITLE_WITHIN_BYTES = 64 << 10
_UNFINISHED_BUILD = "build-unfinished"


def needs_first_build(config: Config, paths: Locations) -> bool:
    """A site folder that a failed or killed build left behind is no site folder."""
    return not config.site.dir.is_dir() or (paths.state / _UNFINISHED_BUILD).exists()


def build(config: Config, paths: Locations) -> Receipt | None:
    """Run `[site] build`, if there is one. `make_plan` fills in the digest."""
    site = config.site
    if site.build is None:
        return None
    receipt = Receipt("", True, *_commit_and_dirt(config, paths))
    console.warn(f"build: {' '.join(site.build)}")
    unfinished = paths.state / _UNFINISHED_BUILD
    write_atomic(unfinished, b"")
    built = processes.run(site.build, cwd=config.folder, timeout=site.build_timeout)
    if built.exit_code:
        raise Refused(f"the build failed: {built.describe()}", "correct it, then seal or start again")
    unfinished.unlink(missing_ok=True)
    return receipt


def _commit_and_dirt(config: Config, paths: Locations) -> tuple[str | None, bool | None]:
    if shutil.which("git") is None:
        return None, None
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false"]
    head = processes.run([*git, "rev-parse", "--verify", "HEAD"], cwd=config.folder)
    if head.exit_code:
        return None, None
    outputs = (config.site.dir, paths.state, paths.evidence, config.store_folder)
    inside = [path.relative_to(config.folder) for path in outputs if path and config.folder in path.parents]
    excluded = [f":(exclude,literal){path}" for path in inside]
    # With the lock and the reserve that lie beside each.
    databases = [
        file.relative_to(config.folder)
        for file in (config.database_file, config.ledger_file)
        if file and config.folder in file.parents
    ]
    excluded += [f":(exclude){glob.escape(str(path))}*" for path in databases]
    changes = processes.run([*git, "status", "--porcelain", "--", ":/", *excluded], cwd=config.folder)
    return head.stdout.strip(), None if changes.exit_code else bool(changes.stdout.strip())


def readable_seal(paths: Locations) -> Plan | None:
    """For those who are about to replace it, or must go on without it."""
    with suppress(RunnerError, OSError):
        return read_seal(paths.seal_file, paths.command("seal"))
    return None


def make_plan(
    workspace: Workspace,
    release: Release,
    previous: Plan | None,
    receipt: Receipt | None,
    errors: list[RunnerError],
    *,
    steps: bool = True,
) -> Plan:
    """Observe the remotes. Writes nothing, and runs the steps' commands only if `steps`.

    If it adds to `errors`, the plan is good for finding more of them, and must not be sealed.
    """
    config, ledger, live = workspace.config, workspace.ledger.read(), workspace.target.current()
    is_live = live is not None and live.release == release.id
    # What this release's own writes have hidden since, the earlier seal remembers: so approvals stand.
    same = previous if previous and previous.release.id == release.id else None
    if same and is_live:
        return same
    base = ledger.came_from(live) if is_live else live
    served = workspace.contents(base)
    row_changes: dict[str, Promise] = {}
    with collect(errors):
        row_changes = _row_changes(workspace.mappings, config, release, served, ledger, same)
    step_plans = _step_plans(config, same, errors) if steps else {}
    return replace(
        offline_plan(config, release, served, receipt or (same.receipt if same else None)),
        base=base,
        footprint=workspace.target.footprint(),
        row_changes=row_changes,
        step_plans=step_plans,
        earlier_endings=len(ledger.endings(release.id)),
    )


def offline_plan(config: Config, release: Release, served: Release | None, receipt: Receipt | None) -> Plan:
    differences = difference.compare(served, release)
    return Plan(
        name=config.name,
        release=release,
        title=config.title or _title(config.site.dir, differences.site) or config.name,
        receipt=(receipt or Receipt(""))._replace(output_digest=digest(release.site)),
        base=None,
        base_files=len(served.site) if served else None,
        base_pages=count_pages(list(served.site)) if served else 0,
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
    same: Plan | None,
) -> dict[str, Promise]:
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


def _step_plans(config: Config, same: Plan | None, errors: list[RunnerError]) -> dict[str, str]:
    plans = {}
    for step in config.steps:
        from runner.steps.step import capture_plan, is_done

        with collect(errors):
            if step.after_upload:
                continue
            if not is_done(step, config.folder):
                plans[step.name] = capture_plan(step, config.folder)
            elif same and step.name in same.step_plans:
                plans[step.name] = same.step_plans[step.name]
    return plans


def _title(folder: Path, site: difference.Difference) -> str | None:
    """A new post names its release: the largest new page is more likely the post than a tag's index."""
    new, changed = ([name for name in names if name.endswith(".html")] for names in (site.new, site.changed))
    pages = new or changed
    is_whole_site = "index.html" in new or len(pages) > _MOST_PAGES_OF_A_POST
    with suppress(OSError, ValueError):
        name = "index.html" if is_whole_site else max(pages, key=lambda page: (folder / page).stat().st_size)
        with (folder / name).open(encoding="utf-8", errors="replace") as page:
            found = _TITLE.search(page.read(_TITLE_WITHIN_BYTES))
        return found and " ".join(html.unescape(found[1]).split())
    return None


def write_seal(paths: Locations, audit: AuditLog, plan: Plan) -> None:
    data = plan.to_bytes()
    facts = {"base": plan.base and str(plan.base), "title": plan.title, "receipt": plan.receipt._asdict()}
    audit.append("seal", plan.release.id, {"plan.json": data}, **facts)
    archive_other_releases(paths.state, plan.release.id)
    write_atomic(paths.seal_file, data)
    console.warn(f"sealed release {plan.release.id}, over {plan.base or 'no base'}")
