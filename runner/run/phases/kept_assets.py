"""Old assets that stay served for open tabs: choosing them for a seal, and fetching their bytes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from runner.release.deployment import Deployment
from runner.release.files import kept_assets
from runner.release.locations import Locations
from runner.release.release import KeptAsset, Release
from runner.run.workspace import Workspace, deployment_reader
from runner.stores.contents.kept import KeptFiles
from runner.stores.seal import Seal
from runner.system import console
from runner.system.errors import Refused, RunnerError
from runner.system.text import some

if TYPE_CHECKING:
    from runner.checks.guard.findings import GuardVerdict


def with_kept(workspace: Workspace, release: Release, previous: Seal | None) -> Release:
    """`release` with the assets that its seal is to keep. `previous` is the seal that this one replaces."""
    days, target = workspace.config.site.keep_assets_days, workspace.target
    same = previous if previous and previous.release.id == release.id else None
    earlier = workspace.ledger.manifest(release.id) or (same.release if same else release)
    if not (days or earlier.kept):
        return release
    live = target.current()
    # A release has one deployment, which never changes. So the choice that it was made with stands.
    if (live and live.release == release.id) or target.find(release.id):
        return release.keeping(earlier.kept)
    if not (live and days and (base := workspace.contents(live))):
        return release
    if same and same.base == live and same.release.kept:
        chosen = same.release.kept  # so that sealing again costs no approval when an old asset expires
    else:
        entry = workspace.ledger.read().entry(live)
        chosen = kept_assets.choose(
            release,
            base,
            days=days,
            base_went_live=entry.live_at if entry else None,
            now=time.time(),
        )
    kept = fetch(workspace, release.keeping(chosen), live)
    if lacking := sorted(chosen.keys() - kept.keys()):
        console.warn(f"these old assets cannot be read from live, so they are not kept: {some(lacking)}")
    names = kept_assets.naming_no_dropped_page(
        kept, release, base, lambda name: (workspace.kept_files.folder / name).read_bytes()
    )
    return release.keeping({name: kept[name] for name in names})


def scan_with_kept(workspace: Workspace, seal: Seal) -> "GuardVerdict":
    """The content guard's verdict. Only after the deploy may a kept asset be unreadable."""
    from runner.checks.guard.novelty import BaseFiles

    release, cache, base = seal.release, workspace.cache(), None
    with suppress(RunnerError):  # other checks report it, and until then every doubt counts as new
        if seal.base and (served := workspace.contents(seal.base)):
            base = BaseFiles(served, deployment_reader(workspace, seal.base, served, release))
    if not release.kept:
        return workspace.guard.scan_release(release, cache=cache, base=base)
    kept = fetch(workspace, release, seal.base) if seal.base else {}
    if kept != release.kept and not workspace.target.find(release.id):
        _require_bytes(workspace.kept_files, workspace.paths, release)
    return workspace.guard.scan_release(release.keeping(kept), workspace.kept_files.folder, cache, base)


@contextmanager
def folder_to_deploy(workspace: Workspace, release: Release) -> Iterator[Path]:
    """Holds the files of `release.as_served()`. It fetches nothing, so that nothing unscanned can ship."""
    _require_bytes(workspace.kept_files, workspace.paths, release)
    with workspace.kept_files.joined_with(workspace.config.site.dir, release.kept) as folder:
        yield folder


def fetch(workspace: Workspace, release: Release, base: Deployment) -> dict[str, KeptAsset]:
    files = workspace.kept_files
    if files.held(release.kept) != release.kept:
        wanted = Release({name: asset.file for name, asset in release.kept.items()}, serving=release.serving)
        files.fetch(release.kept, deployment_reader(workspace, base, wanted, release))
    return files.held(release.kept)


def _require_bytes(kept_files: KeptFiles, paths: Locations, release: Release) -> None:
    if lacking := sorted(release.kept.keys() - kept_files.held(release.kept).keys()):
        raise Refused(
            f"the seal keeps old assets for open tabs, and live no longer gives their bytes: {some(lacking)}",
            f"start again once live serves them, or release without them: {paths.command('seal')}",
        )
