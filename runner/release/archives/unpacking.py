"""Unpacks an archive that nobody vouches for. Its whole table of contents is checked before any write."""

import hashlib
import io
import os
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from runner.release.archives import layout
from runner.release.archives.layout import ArchiveDescription
from runner.release.archives.packing import require_within_limits
from runner.release.changes.commits import Receipt
from runner.release.files.listing import MAX_DEPTH
from runner.release.settings import Config
from runner.system import formats, stopping
from runner.system.errors import BadInput, Mismatch, Refused
from runner.system.files import sync_folder
from runner.system.text import one_line, size

_LARGEST_TABLE_OF_CONTENTS = 100 << 20
_LARGEST_DESCRIPTION = 64 << 10
_SELECTED = "current"
_OWN_FOLDER = re.compile(r"(\.old-)?[0-9a-f]{64}")
_LONGEST_NAME = 255  # bytes, as in most file systems
_PACK_AGAIN = "make it again with `release-runner pack`, and copy it whole"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


class UnpackedArchives:
    """A folder for each archive, named by its SHA-256. If the folder exists, it is completely unpacked."""

    def __init__(self, evidence: Path) -> None:
        self._folder = evidence / "unpacked"
        self.link = self._folder / _SELECTED

    def folder_of(self, sha256: str | None) -> Path | None:
        return self._folder / sha256 if sha256 and (self._folder / sha256).is_dir() else None

    def selected(self) -> Path | None:
        """The folder of the archive that stands in for the inputs, under a name that never changes."""
        return self.link if os.path.isdir(self.link) else None

    def description(self, config: Config) -> ArchiveDescription | None:
        """None unless these settings take their inputs from the selected archive."""
        if config.site.dir.parent != self.selected():
            return None
        return ArchiveDescription.model_validate_json((self.link / layout.DESCRIPTION).read_bytes())

    def receipt(self, config: Config) -> Receipt | None:
        if (said := self.description(config)) is None:
            return None
        receipt = Receipt("", commit=said.commit, dirty=said.dirty, subject=said.subject)
        sha256 = os.readlink(self.link)
        return receipt._replace(archive=sha256, ci_url=said.ci_url or "", committed_at=said.committed_at)

    def select(self, sha256: str | None) -> None:
        """Removes every other archive."""
        link, partial = self.link, self._folder / ".link"
        if sha256:
            partial.unlink(missing_ok=True)
            partial.symlink_to(sha256)
            partial.replace(link)
            sync_folder(self._folder)
        elif os.path.islink(link):
            link.unlink()
        self.remove_unselected()

    def unpack(self, path: Path, config: Config | None, *, follow_link: bool = True) -> str:
        """Returns the archive's SHA-256. With no `config`, only its site is unpacked."""
        with _opened(path, follow_link) as (file, archive):
            entries = _checked_entries(path, archive, config)
            sha256 = _sha256_of(file)
            if self.folder_of(sha256) is None:
                self._extract(archive, entries, self._folder / sha256)
        return sha256

    def remove_unselected(self) -> None:
        selected = self.selected()
        for folder in sorted(self._folder.glob("*")):
            is_ours = _OWN_FOLDER.fullmatch(folder.name) and folder.is_dir() and not folder.is_symlink()
            if is_ours and not (selected and folder.samefile(selected)):
                # Renamed first, so that a kill leaves no folder that looks whole.
                shutil.rmtree(folder.rename(folder.with_name(f".old-{folder.name[-64:]}")))

    def _extract(self, archive: zipfile.ZipFile, entries: list[zipfile.ZipInfo], folder: Path) -> None:
        partial = self._folder / ".partial"
        shutil.rmtree(partial, ignore_errors=True)
        (partial / layout.MEDIA).mkdir(parents=True)
        try:
            needed, free = sum(entry.file_size for entry in entries), shutil.disk_usage(partial).free
            if needed > free:
                cause = f"the archive needs {size(needed)} in {self._folder}, and {size(free)} are free"
                raise Refused(cause, "free some space, and start again")
            for entry in entries:
                stopping.safe_point()
                (partial / entry.filename).parent.mkdir(parents=True, exist_ok=True)
                # zipfile gives no more bytes than the table of contents declares, and checks their CRC.
                with archive.open(entry) as packed, (partial / entry.filename).open("xb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            os.sync()
            partial.rename(folder)
            sync_folder(self._folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def is_whole(path: Path) -> bool:
    """A ZIP file ends with its table of contents, so one that is still being copied has none."""
    try:
        with _opened(path, follow_link=False) as (_, archive):
            # A copy that has got just past a ZIP file among the media ends with that file's table.
            return any(entry.header_offset == 0 for entry in archive.infolist())
    except BadInput:
        return False


def describe(path: Path, config: Config, *, follow_link: bool = True) -> ArchiveDescription:
    """Read the whole archive, and raise if it could not be unpacked. Writes nothing."""
    with _opened(path, follow_link) as (_, archive):
        _checked_entries(path, archive, config)
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"bad CRC-32 for {damaged}")
        return _description(path, archive)


def _sha256_of(file: io.BufferedReader) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


class _BoundedReader(io.BufferedReader):
    """zipfile reads the table of contents in one piece, however large the archive says it is."""

    def read(self, size: int | None = -1, /) -> bytes:
        if (size or 0) > _LARGEST_TABLE_OF_CONTENTS:
            raise zipfile.BadZipFile("its table of contents is over the limit of 100 MB")
        return super().read(size)


@contextmanager
def _opened(path: Path, follow_link: bool) -> Iterator[tuple[io.BufferedReader, zipfile.ZipFile]]:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow_link else os.O_NOFOLLOW))
    except OSError as error:
        remedy = "check that it is a file, not a link, and that this account may read it"
        raise BadInput(f"{path}: cannot read it: {error.strerror}", remedy) from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise BadInput(f"{path} is not a file", "name the archive that `release-runner pack` wrote")
    try:
        with _BoundedReader(io.FileIO(descriptor)) as file, zipfile.ZipFile(file) as archive:
            if not all(0 <= entry.header_offset < archive.start_dir for entry in archive.infolist()):
                raise zipfile.BadZipFile("its table of contents points outside it")
            yield file, archive
    except _DAMAGE as error:
        cause = f"{path} is cut short, damaged or not an archive: {one_line(str(error))[:200]}"
        raise BadInput(cause, _PACK_AGAIN) from None


def _checked_entries(path: Path, archive: zipfile.ZipFile, config: Config | None) -> list[zipfile.ZipInfo]:
    entries = archive.infolist()
    require_within_limits(path, len(entries) - 1, sum(entry.file_size for entry in entries))
    description = _description(path, archive)
    names: set[str] = set()
    for entry in entries:
        name = entry.filename
        if problem := "is there twice" if name in names else _problem_with(entry):
            raise BadInput(f"{path}: the entry {one_line(name)[:200]} {problem}", _PACK_AGAIN)
        names.add(name)
    innermost = {name[: name.rfind("/") + 1] for name in names}
    parents = {name[:end] for name in innermost for end in range(len(name)) if name[end] == "/"}
    if both := min(names & parents, default=None):
        raise BadInput(f"{path}: {one_line(both)[:200]} is both a file and a folder", _PACK_AGAIN)
    if config is None:
        return [entry for entry in entries if entry.filename.startswith(f"{layout.SITE}/")]
    redirects = set(layout.redirect_files(config).values())
    folders = (f"{layout.SITE}/", *([f"{layout.MEDIA}/"] if config.media else []))
    others = (name for name in names - {layout.DESCRIPTION, *redirects} if not name.startswith(folders))
    if stray := min(others, default=None):
        raise _differs(
            path, f"holds {one_line(stray)[:200]}, which is not one of the release's inputs", config
        )
    if lacking := min(redirects - names, default=None):
        raise _differs(path, f"lacks {lacking}, which is one of the inputs", config)
    if config.media and not description.has_media:
        raise _differs(path, "has no media, which is one of the inputs", config)
    return entries


def _differs(path: Path, how: str, config: Config) -> BadInput:
    return BadInput(
        f"{path} {how} that {config.file} names",
        "make it with `release-runner pack`, from a release.toml with the same [media] and [mappings] file",
    )


def _problem_with(entry: zipfile.ZipInfo) -> str | None:
    parts = entry.filename.split("/")
    if {"", ".", ".."} & set(parts) or entry.filename != entry.orig_filename:
        return "is not the path of a file inside the archive"
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
        return "is a link or a device, not a file"
    if len(parts) > MAX_DEPTH + 2 or any(len(part.encode()) > _LONGEST_NAME for part in parts):
        return "has too long a name"
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is compressed in a way that `pack` does not use"
    return None


def _description(path: Path, archive: zipfile.ZipFile) -> ArchiveDescription:
    try:
        with archive.open(layout.DESCRIPTION) as packed:
            data = packed.read(_LARGEST_DESCRIPTION)
        formats.ARCHIVE.parse(data, path)
        if archive.getinfo(layout.DESCRIPTION).file_size == len(data):
            return ArchiveDescription.model_validate_json(data)
    except (KeyError, Mismatch, ValidationError):
        pass
    raise BadInput(f"{path} has no valid {layout.DESCRIPTION}, so `pack` did not make it", _PACK_AGAIN)
