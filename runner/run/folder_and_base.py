"""A folder and its base, named on the command line: what `diff` and `inspect` work on with no release."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from pydantic import ValidationError

from runner.checks.site.findings import ServerQuestion
from runner.checks.site.inspection import Inspection, inspect
from runner.checks.site.live_copy import LiveCopy
from runner.checks.site.questions import ask
from runner.checks.site.site import BuiltSite, Hosts
from runner.checks.site.verdict import SiteVerdict
from runner.checks.sweep.site_client import SiteClient
from runner.release import urls
from runner.release.archives.layout import SITE, with_inputs_from
from runner.release.archives.unpacking import UnpackedArchives
from runner.release.deployment import Endpoint
from runner.release.reading import read_release
from runner.release.settings import Config
from runner.release.settings.site import SiteConfig
from runner.run.release_file import load_config
from runner.stores.contents.reader import Folder, Reader
from runner.system import stopping
from runner.system.cache import Cache
from runner.system.errors import BadInput
from runner.system.text import some

if TYPE_CHECKING:
    from runner.checks.guard.guard import Guard

_POLITE_RATE = 50  # requests a second, unless [verify] max_rate says otherwise


@contextmanager
def opened_with_base(
    folder: Path, base: str | None, url: str | None, rules: Path | None
) -> Iterator["FolderAndBase"]:
    """`base` is a URL, a folder or an archive."""
    given = load_config(rules) if rules else None
    with stopping.stop_on_signals(), TemporaryDirectory(prefix="release-runner-") as scratch:
        yield FolderAndBase(folder, base, url, given, Path(scratch))


class FolderAndBase:
    def __init__(
        self, folder: Path, base: str | None, url: str | None, given: Config | None, scratch: Path
    ) -> None:
        self.given = given
        self.old: BuiltSite | None = None
        self.unread: dict[str, list[str]] = {}  # paths of the base, by the reason
        self.notes: list[str] = []  # what this kind of base cannot show
        self.server: SiteClient | None = None
        live = (
            config_for_folder(folder, base, given, "--base") if base and urls.ABSOLUTE.match(base) else None
        )
        self.config = live if live and not (url or given) else config_for_folder(folder, url, given)
        self._hosts = Hosts.of(self.config) if url or given or live else Hosts()
        self.new = _build(self.config)
        if live:
            self._read_live(live, scratch)
        elif base and Path(base).is_file():
            archives = UnpackedArchives(scratch)
            archives.select(archives.unpack(Path(base), given))
            packed = given and with_inputs_from(archives.link, given)
            self.old = _build(config_for_folder(archives.link / SITE, url, packed))
        elif base and not Path(base).exists():
            remedy = "give --base a URL that starts with https://, a folder, or an archive from `pack`"
            raise BadInput(f"{base} does not exist", remedy)
        elif base:
            self.old = _build(config_for_folder(Path(base), url, given))

    def _read_live(self, live: Config, scratch: Path) -> None:
        if live.site.base != self.config.site.base:
            cause = f"--base {live.site.url} has another path than the site, {self.config.site.url}"
            raise BadInput(cause, "give both the same path")
        origin = live.site.live_url
        self.server = SiteClient(Endpoint(origin), live.verify, rate=_POLITE_RATE)
        copy = LiveCopy(self.server, self.new, self._hosts.also_at(origin), scratch)
        tree = dict(sorted(copy.tree.items()))
        copies = Folder(scratch, {file.sha256: file for file in tree.values()})
        files = Reader(tree, [copies, Folder(self.config.site.dir, copy.release.site)])
        # No server shows its rules, so the base gets the build's.
        self.new, self.old = (
            BuiltSite(copy.release, self.new.files),
            BuiltSite(replace(copy.release, site=tree), files),
        )
        self.unread = {why: sorted(paths) for why, paths in sorted(copy.unread.items())}
        hidden = some(["redirects", "headers", *sorted(copy.unserved)], 12)
        leads = (
            "that its sitemap leaves out" if copy.has_sitemap else "that no link leads to (it has no sitemap)"
        )
        self.notes = [f"Not seen on live: {hidden}, and dropped pages {leads}"]

    @cached_property
    def inspection(self) -> Inspection:
        return inspect(self.new, self.old, self._hosts, Cache(None))

    @cached_property
    def _guard(self) -> "Guard":
        from runner.checks.guard.guard import Guard  # slow to import, and a sound site needs none

        return Guard(self.given)

    def blocks(self, text: str) -> str | None:
        return self._guard.blocks(text)

    def verdict(self) -> SiteVerdict:
        """Live is asked about the paths that neither build has, as in a release."""
        answered = set[ServerQuestion]()
        if self.server:
            questions = {question for question in self.inspection.questions if question.live_knows}
            server = partial(self.server.spot_check, patient=True)
            answered, _ = ask(server, questions, self.config.site.base)
        return SiteVerdict(self.inspection, self.config.inspect, answered, blocks=self.blocks)


def _build(config: Config) -> BuiltSite:
    release = read_release(config).release
    return BuiltSite(release, Reader(release.site, [Folder(config.site.dir, release.site)]))


# Settings for a site folder that is named on the command line, so that it is read as a release's is.

_NOWHERE = Path(os.devnull) / "release.toml"  # so that no folder holds the state or the evidence
_NO_URL = "https://site.invalid"


def config_for_folder(folder: Path, url: str | None, given: Config | None, option: str = "--url") -> Config:
    """`given`, with this folder and URL. Without it, the defaults. `option` is where the URL was typed."""
    if not folder.is_dir() or not any(folder.iterdir()):
        cause = "is empty" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
        raise BadInput(f"{folder} {cause}", "name the folder that the site was built into")
    folder = folder.absolute()
    site = {"dir": folder, "live_url": url or _NO_URL}
    try:
        named = SiteConfig.model_validate(site, context={"file": _NOWHERE})
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise BadInput(f"{option} {cause}", "give the address at which visitors find the site") from None
    if given:
        others = {key: value for key, value in given.site if key not in site}
        moved = (named if url else given.site).model_copy(update={**others, "dir": named.dir})
        return given.model_copy(update={"site": moved})
    settings = {"name": "site", "site": site, "deploy": {"target": "none"}}
    return Config.model_validate(settings, context={"file": _NOWHERE})
