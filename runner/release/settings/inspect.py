from typing import Literal

from pydantic import Field

from runner.release.settings.fields import Reason, Section
from runner.release.settings.verify import PathPattern

Level = Literal["block", "person", "warning", "note", "off"]
Kind = Literal[
    "missing_asset",
    "private_host",
    "robots",
    "noindex_site",
    "empty_page",
    "most_dropped",
    "other_host",
    "insecure_asset",
    "noindex_page",
    "gone_page",
    "broken_link",
    "missing_sitemap",
    "dead_entry",
    "broken_fragment",
]
_BLOCKING: tuple[Kind, ...] = ("missing_asset", "private_host", "robots", "noindex_site", "empty_page")


class Excuse(Section):
    kind: Kind
    path: PathPattern  # of the page with the fault, or of what it names
    reason: Reason


class InspectConfig(Section):
    levels: dict[Kind, Level] = Field(default_factory=dict)
    allow: list[Excuse] = Field(default_factory=list)

    def level_of(self, kind: Kind) -> Level:
        if kind in self.levels:
            return self.levels[kind]
        if kind == "broken_fragment":
            return "note"
        return "block" if kind in _BLOCKING else "person"
