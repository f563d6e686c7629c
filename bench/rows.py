"""What every row of the benchmark is given, and what it gives back."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bench.inputs import write_media, write_pages
from tests.support.launcher import REAL_START
from tests.support.nginx_site import nginx_site
from tests.support.project import Project
from tests.support.servers import readable_folder


class Target(NamedTuple):
    what: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        figure = f"{self.what}: {self.value:,.{0 if self.value >= 100 else 2}f}"
        if self.at_most is not None:
            return f"{figure} (at most {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'})"
        if self.at_least is not None:
            return (
                f"{figure} (at least {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'})"
            )
        return figure


class Site(NamedTuple):
    folder: Path
    names: list[str]


@dataclass
class Inputs:
    folder: Path
    pages: int
    media_files: int
    installed_manual: Path

    @cached_property
    def manual(self) -> Path:
        """A copy with no symbolic links, since Debian's lead out of the folder."""
        return shutil.copytree(self.installed_manual, self.folder / "manual")

    @cached_property
    def site(self) -> Site:
        return self.site_of(self.pages)

    @cached_property
    def one_page(self) -> Site:
        return self.site_of(1)

    @cached_property
    def media(self) -> tuple[Path, dict[str, int]]:
        """The folder, and the size of each file."""
        return self.folder / "media", write_media(self.folder / "media", self.media_files)

    def site_of(self, pages: int) -> Site:
        folder = self.folder / f"site-{pages}"
        return Site(folder, write_pages(folder, pages))


@contextmanager
def project_of(site: Site, **nginx_blocks: str) -> Iterator[Project]:
    """A release of the site to an nginx of its own, on which nothing is live yet."""
    with readable_folder() as folder, nginx_site(folder, **nginx_blocks) as served:
        settings = {"name": "bench", "site": {"dir": site.folder, "live_url": served.live_url}}
        with Project(
            folder / "project", {**settings, "deploy": served.deploy_table}, env=REAL_START
        ) as project:
            project.served = served
            yield project
