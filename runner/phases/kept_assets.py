"""Old assets that stay served for open tabs: choosing them for a seal, and fetching their bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from runner.errors import Refused
from runner.model.deployment import Deployment
from runner.model.plan import Plan
from runner.model.release import KeptAsset, Release
from runner.model.text import some
from runner.phases.deployed_files import deployment_reader
from runner.workspace import Workspace

if TYPE_CHECKING:
    from runner.guard.findings import Verdict


def scan_with_kept(workspace: Workspace, plan: Plan) -> "Verdict":
    """The content guard's verdict. Only after the deploy may a kept asset be unreadable."""
    release = plan.release
    if not release.kept:
        return workspace.guard.scan_release(release)
    kept = _fetch(workspace, release, plan.base) if plan.base else {}
    if kept != release.kept and not workspace.target.find(release.id):
        _require_bytes(workspace, release)
    return workspace.guard.scan_release(replace(release, kept=kept), workspace.kept_files.folder)


@contextmanager
def folder_to_deploy(workspace: Workspace, release: Release) -> Iterator[Path]:
    """Holds the files of `release.as_served()`. It fetches nothing, so that nothing unscanned can ship."""
    _require_bytes(workspace, release)
    with workspace.kept_files.joined_with(workspace.config.site.dir, release.kept) as folder:
        yield folder


def _fetch(workspace: Workspace, release: Release, base: Deployment) -> dict[str, KeptAsset]:
    files = workspace.kept_files
    if files.held(release.kept) != release.kept:
        wanted = Release({name: asset.file for name, asset in release.kept.items()}, serving=release.serving)
        files.fetch(release.kept, deployment_reader(workspace, base, wanted, release))
    return files.held(release.kept)


def _require_bytes(workspace: Workspace, release: Release) -> None:
    if lacking := sorted(release.kept.keys() - workspace.kept_files.held(release.kept).keys()):
        raise Refused(
            f"the seal keeps old assets for open tabs, and live no longer gives their bytes: {some(lacking)}",
            f"start again once live serves them, or release without them: {workspace.paths.command('seal')}",
        )
