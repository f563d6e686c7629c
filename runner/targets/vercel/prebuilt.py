"""A site that is Vercel build output already: what its own files say, and what could not ship."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from runner.release.release import Release
from runner.system.errors import BadInput, Refused, RunnerError
from runner.system.files import read_sealed
from runner.system.text import one_line, some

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
