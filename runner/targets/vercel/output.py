"""Assembles, from sealed bytes only, the folder that the CLI deploys."""

import os
from collections import defaultdict
from functools import cache
from pathlib import Path

from runner.release.release import MARKER_PATH, STATIC, Release, Tree, canonical, marker_bytes
from runner.system import stopping
from runner.system.files import read_sealed
from runner.targets.vercel.layout import Layout, lay_out
from runner.targets.vercel.prebuilt import CONFIG, OUTPUT, own_config

_BULK_FILE = "bulk-redirects.json"


def read_layout(release: Release, site_dir: Path) -> Layout:
    return lay_out(release, own_config(release, site_dir) if release.serving.prebuilt else None)


def assemble(release: Release, site_dir: Path, folder: Path, root_directory: str) -> None:
    """`root_directory` is the project's setting: the CLI insists on it, and reads vercel.json there."""
    layout = read_layout(release, site_dir)
    output = folder / OUTPUT
    static = output / STATIC / release.serving.base[1:]
    _copy_site(release, site_dir, output if release.serving.prebuilt else static)
    for copy, name in layout.copies.items():
        _write(output / STATIC / copy, (static / name).read_bytes())
    _write(output / CONFIG, canonical(layout.config))
    _write(static / MARKER_PATH[1:], marker_bytes(release.id))
    root = folder / root_directory
    root.mkdir(parents=True, exist_ok=True)
    if layout.bulk:
        _write(root / _BULK_FILE, canonical(layout.bulk))
        _write(root / "vercel.json", canonical({"bulkRedirectsPath": _BULK_FILE}))


def _copy_site(release: Release, site_dir: Path, into: Path) -> None:
    # With kept assets, `site_dir` only links to the build. Its config.json shows where that really lies.
    links = _links(release.site, (site_dir / CONFIG).resolve().parent) if release.serving.prebuilt else {}
    linked = {name for names in links.values() for name in names}
    for name, file in release.site.items():
        stopping.safe_point()
        if name in linked:
            continue
        copy = into / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("xb") as written:
            written.writelines(read_sealed(site_dir / name, file.sha256))
        copy.chmod(0o755 if (site_dir / name).stat().st_mode & 0o111 else 0o644)
    for link, real in links:
        (into / link).parent.mkdir(parents=True, exist_ok=True)
        (into / link).symlink_to(os.path.relpath(into / real, (into / link).parent))


def _links(site: Tree, root: Path) -> dict[tuple[str, str], list[str]]:
    """The symlinks to keep, as (link, where it leads), each with the sealed names that pass through it.

    Copies would turn one function into hundreds, and Node finds a package by its real path.
    A link is kept only if it leads to the sealed bytes; what lies behind any other is copied.
    """

    @cache
    def first_link(name: str) -> tuple[str, str] | None:
        if not name:
            return None
        if above := first_link(name.rpartition("/")[0]):
            return above
        path = root / name
        return (name, os.path.relpath(os.path.realpath(path), root)) if path.is_symlink() else None

    through = defaultdict(list)
    for name in site:
        if "/" in name and not name.startswith(STATIC) and (found := first_link(name)):
            through[found].append(name)
    return {
        (link, real): names
        for (link, real), names in through.items()
        if all(site.get(real + name[len(link) :]) == site[name] for name in names)
    }


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
