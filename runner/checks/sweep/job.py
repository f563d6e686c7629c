"""What a sweep is asked to do."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from runner.checks.sweep.compared_urls import ComparedUrls
from runner.checks.sweep.expectations import Expectations
from runner.release.deployment import Behaviour, Endpoint
from runner.release.release import Release
from runner.release.settings.verify import VerifyConfig
from runner.release.urls import ServedSite


class SweepScope(NamedTuple):
    """For `scope = "changed"`."""

    base_id: str  # of the release that the changes are from; beside any other base, every URL is swept
    needed: Sequence[str]  # site files and media URLs that are swept even if they did not change


@dataclass(frozen=True, kw_only=True)
class Sweep:
    release: Release
    endpoint: Endpoint  # the server under test
    live: Endpoint  # absolute targets on this origin are followed on `endpoint`
    settings: VerifyConfig
    behaviour: Behaviour
    aliases: Sequence[str] = ()  # the site's other domains, as URLs; followed on `endpoint` too
    hosts: Sequence[str] = ()  # further URLs that release.toml names
    base: Release | None = None
    base_is_foreign: bool = False  # release-runner did not release it, so only its files are known
    keep: Sequence[str] = ()
    after_switch: bool = False
    monitors: bool = False  # as after the switch, a failure must show twice; but the sweep goes on to its end
    has_marker: bool = True  # False for an adopted site, of which only the files are known
    excused: Collection[str] = ()  # Report.excused of the approved sweep
    extras: bool = True  # False to replay a recording of format 1, which did not ask for `findings.EXTRAS`
    scope: SweepScope | None = None  # None is every URL
    sample: int | None = None  # check only so many URLs, and the marker
    # None draws the sample afresh. Seeds 0, 1, 2... give samples that rotate until they cover the site.
    seed: int | None = None
    media: bool = True
    will_compare: bool = False  # keep in the report what `compare_with_live` would otherwise ask again
    differences: Path | None = None  # where that comparison lists all that it finds
    observations: Path | None = None  # where to keep every reply, for a replay
    on_disk: Callable[[str], bytes | None] = lambda _name: None  # a file of the release, if it is at hand

    def original(self, sha256: str) -> bytes | None:
        return self.on_disk(self._names[sha256]) if sha256 in self._names else None

    @cached_property
    def _names(self) -> dict[str, str]:
        return {file.sha256: name for name, file in self.release.site.items()}

    @cached_property
    def expectations(self) -> Expectations:
        return Expectations(self.release)

    @cached_property
    def base_expectations(self) -> Expectations | None:
        return Expectations(self.base) if self.base else None

    @property
    def site_urls(self) -> list[str]:
        """The site's own address, which is not `live.url` when that names one server of several."""
        return [url for url in (self.live.url, self.live.asked_as, self.endpoint.asked_as) if url]

    @cached_property
    def site(self) -> ServedSite:
        return ServedSite(self.endpoint.url, *self.site_urls)

    @property
    def is_of_live(self) -> bool:
        return self.after_switch or self.monitors or ServedSite(self.live.url).url == self.site.url

    @cached_property
    def compared(self) -> ComparedUrls:
        return ComparedUrls(
            self.expectations,
            self.base_expectations,
            self.settings.protected,
            base_is_foreign=self.base_is_foreign,
        )

    @cached_property
    def remember(self) -> Collection[str]:
        return self.compared.swept() if self.will_compare else ()
