"""Shared by the targets that serve plain files."""

from pathlib import Path

from runner.release.release import MARKER_PATH, Release
from runner.system.errors import BadInput, RunnerError

MARKER_FILE = MARKER_PATH.removeprefix("/")


def check_static_site(release: Release, site_dir: Path) -> list[RunnerError]:
    if release.serving.prebuilt:
        return [
            BadInput(
                f"{site_dir}: this is prebuilt Vercel output, which only the Vercel target can serve",
                'point [site] dir at a folder of plain files, or set target = "vercel"',
            )
        ]
    return []
