"""The bytes of the old assets that a release keeps, in a temporary folder of this process."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.release.files.file_reader import FileReader
from runner.release.release import KeptAsset


class KeptFiles:
    def __init__(self) -> None:
        self._held: dict[str, str] = {}  # SHA-256 by name

    @cached_property
    def _temporary(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="release-runner-kept-")

    @property
    def folder(self) -> Path:
        return Path(self._temporary.name)

    def held(self, kept: dict[str, KeptAsset]) -> dict[str, KeptAsset]:
        """Those of `kept` whose bytes are in the folder."""
        return {name: asset for name, asset in kept.items() if self._held.get(name) == asset.sha256}

    def fetch(self, kept: dict[str, KeptAsset], read: FileReader) -> None:
        """`read` must check what it gives against the hashes of `kept`."""
        for name, data in read(sorted(kept.keys() - self.held(kept).keys())):
            if data is not None:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_bytes(data)
                self._held[name] = kept[name].sha256

    @contextmanager
    def joined_with(self, site_dir: Path, names: Collection[str]) -> Iterator[Path]:
        """A folder that has both the site and these kept assets, so that no target need know of them."""
        if not names:
            yield site_dir
            return
        with TemporaryDirectory(prefix="release-runner-site-") as joined:
            _link_both(Path(joined), site_dir.absolute(), self.folder, (name.split("/") for name in names))
            yield Path(joined)


def _link_both(joined: Path, site: Path, kept: Path, names: Iterable[list[str]]) -> None:
    """Only the folders that lead to a kept asset are made. Everything else is a link."""
    below: dict[str, list[list[str]]] = {}
    for first, *rest in names:
        below.setdefault(first, []).extend([rest] if rest else [])
    for name in os.listdir(site) if site.is_dir() else ():
        if name not in below:
            (joined / name).symlink_to(site / name)
    for name, rests in below.items():
        if rests:
            (joined / name).mkdir()
            _link_both(joined / name, site / name, kept / name, rests)
        else:
            (joined / name).symlink_to(kept / name)
