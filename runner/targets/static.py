"""Shared by the targets that serve plain files."""

from collections.abc import Iterator
from pathlib import Path

from runner.errors import BadInput, RunnerError
from runner.model.release import MARKER_PATH, File, Release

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


def sealed_files(release: Release, site_dir: Path, kept_dir: Path | None) -> Iterator[tuple[str, File, Path]]:
    """Every file that a deployment serves: its name, its sealed hash, and where its bytes are."""
    for name, file in release.as_served().site.items():
        yield name, file, (kept_dir if kept_dir and name in release.kept else site_dir) / name
