"""Writes an archive. The same files and description give the same bytes, whatever their times and modes."""

import hashlib
import os
import shutil
import stat
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from runner.release.archives import layout
from runner.release.archives.layout import ArchiveDescription
from runner.release.files.listing import list_tree
from runner.release.files.output_folder import OutputFolder
from runner.release.reading import read_release
from runner.release.release import canonical
from runner.release.settings import Config
from runner.system import stopping
from runner.system.errors import BadInput, Refused
from runner.system.text import size, some


def write_archive(config: Config, description: ArchiveDescription, output: Path) -> tuple[str, str]:
    """Returns its SHA-256 and its release ID. Raises if an input changes meanwhile."""
    for folder in (config.site.dir, *([config.media.dir] if config.media else [])):
        if output.resolve().is_relative_to(folder.resolve()):
            raise BadInput(f"{output} lies in {folder}, so it would ship", "name another --output")
    files = _files(config)
    release = read_release(config).release
    require_within_limits(output, len(files), sum(found.size for found in files.values()))

    described = description.model_dump() | {"has_media": config.media is not None}
    partial = output.with_name(f".{output.name}.{os.getpid()}.partial")
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr(_entry(layout.DESCRIPTION, 0), canonical(described))
            for name, found in sorted(files.items()):
                stopping.safe_point()
                with (
                    suppress(FileNotFoundError),  # it is reported below
                    found.path.open("rb") as source,
                    archive.open(_entry(name, found.size), "w") as packed,
                ):
                    shutil.copyfileobj(source, packed)
        if changed := sorted({name for name, _ in files.items() ^ _files(config).items()}):
            raise Refused(
                f"the inputs changed while they were packed: {some(changed)}",
                "wait until nothing writes to them any more, and pack again",
            )
        with partial.open("rb") as written:
            sha256 = hashlib.file_digest(written, "sha256").hexdigest()
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)
    return sha256, release.id


class _Found(NamedTuple):
    path: Path
    size: int
    changed_at: int  # the ctime, which no program can set back


def _files(config: Config) -> dict[str, _Found]:
    """By their names in the archive. `read_release` reports whatever cannot be read."""
    paths = {name: file for file, name in layout.redirect_files(config).items()}
    site = list_tree(config.site.dir, OutputFolder(config).left_out())
    paths |= {f"{layout.SITE}/{name}": config.site.dir / name for name in site.files}
    if media := config.media:
        paths |= {f"{layout.MEDIA}/{name}": media.dir / name for name in list_tree(media.dir).files}
    files = {}
    for name, path in paths.items():
        with suppress(OSError):
            files[name] = _Found(path, (found := path.stat()).st_size, found.st_ctime_ns)
    return files


def require_within_limits(archive: object, files: int, unpacked_bytes: int) -> None:
    if files > layout.MOST_FILES or unpacked_bytes > layout.MOST_BYTES:
        raise BadInput(
            f"{archive}: {files:,} files of {size(unpacked_bytes)} in all are over the limit for an archive, "
            f"{layout.MOST_FILES:,} files and {size(layout.MOST_BYTES)}",
            "copy the folders to the release host, and release them from there",
        )


def ci_run_url(environment: Mapping[str, str]) -> str | None:
    """As GitHub Actions, GitLab, CircleCI, Buildkite and Jenkins give it."""
    github = [environment.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID")]
    if all(github):
        return "{}/{}/actions/runs/{}".format(*github)
    names = ("CI_PIPELINE_URL", "CIRCLE_BUILD_URL", "BUILDKITE_BUILD_URL", "BUILD_URL")
    return next(filter(None, map(environment.get, names)), None)


def _entry(name: str, file_size: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # dated 1980
    entry.external_attr, entry.file_size = (stat.S_IFREG | 0o644) << 16, file_size
    # Media is compressed already.
    entry.compress_type = zipfile.ZIP_STORED if name.startswith(f"{layout.MEDIA}/") else zipfile.ZIP_DEFLATED
    return entry
