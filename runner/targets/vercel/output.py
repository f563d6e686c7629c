"""The folder that the CLI deploys."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from runner.release.release import MARKER_PATH, STATIC, Release, Tree, canonical, marker_bytes
from runner.system import stopping
from runner.system.errors import BadInput, Refused, RunnerError
from runner.system.files import read_sealed
from runner.system.text import one_line, some
from runner.targets.vercel.layout import Layout, lay_out

# A site that is Vercel build output already: what its own files say, and what could not ship.

OUTPUT = ".vercel/output/"
CONFIG = "config.json"
_BUILDS = "builds.json"
_REBUILD = "build the site again"
Shape = TypeVar("Shape", bound=BaseModel)


class _Override(BaseModel, extra="allow"):
    path: str | None = None


class _Config(BaseModel, extra="allow"):
    routes: list[dict[str, Any]] | None = None
    overrides: dict[str, _Override] | None = None


class _Builds(BaseModel):
    target: str | None = None
    error: Any = None
    builds: list[dict[str, Any]] | None = None


class _Function(BaseModel):
    files: dict[str, str] | None = Field(None, alias="filePathMap")


def own_config(release: Release, site_dir: Path) -> dict[str, Any]:
    return _read(release, site_dir, CONFIG, _Config).model_dump(exclude_unset=True)


def faults(release: Release, site_dir: Path) -> Iterator[RunnerError]:
    """What the CLI would refuse, or leave out, long after the first write."""
    if _BUILDS in release.site:
        record = _read(release, site_dir, _BUILDS, _Builds)
        if record.error or any("error" in build for build in record.builds or []):
            yield Refused(f"{site_dir} is the output of a build that failed", _REBUILD)
        if record.target not in (None, "production"):
            yield Refused(f"{site_dir} was built for {record.target}", "build it with `vercel build --prod`")
    unsealed = {
        path
        for name in release.site
        if name.endswith(".func/.vc-config.json")
        for path in (_read(release, site_dir, name, _Function).files or {}).values()
        if not path.startswith(OUTPUT)
    }
    if unsealed:
        yield Refused(
            f"{site_dir}: its functions need files from outside it: {some(sorted(unsealed))}",
            "build it with `vercel build --prod --standalone`, so that the seal covers them",
        )


def _read(release: Release, site_dir: Path, name: str, shape: type[Shape]) -> Shape:
    path = site_dir / name
    try:
        return shape.model_validate(json.loads(b"".join(read_sealed(path, release.site[name].sha256))))
    except ValidationError as error:
        place = one_line(".".join(map(str, error.errors()[0]["loc"]))) or "the file"
        raise BadInput(f"{path}:1: {place} is not as the Build Output API has it", _REBUILD) from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}:{getattr(error, 'lineno', 1)}: {error}", _REBUILD) from None


# Assembles, from sealed bytes only, the folder that the CLI deploys.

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
