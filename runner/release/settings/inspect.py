"""`[inspect]`: the kinds of site finding, their levels, and excuses."""

from typing import Literal, get_args

from pydantic import Field

from runner.release.settings.fields import Reason, Section
from runner.release.settings.verify import PathPattern

LevelSetting = Literal["block", "person", "warning", "note", "off"]
SiteCheckKind = Literal[
    "missing_asset",
    "private_host",
    "robots",
    "noindex_site",
    "empty_page",
    "damaged_file",
    "refused_asset",
    "most_dropped",
    "misdirected",
    "lost_to_outsiders",
    "other_host",
    "insecure_asset",
    "noindex_page",
    "gone_page",
    "broken_link",
    "missing_sitemap",
    "dead_entry",
    "broken_fragment",
]
# The kinds stand in the order of their weight.
KINDS: tuple[SiteCheckKind, ...] = get_args(SiteCheckKind)
_BLOCKING = KINDS[: KINDS.index("most_dropped")]


class Excuse(Section):
    kind: SiteCheckKind
    """The kind of finding."""
    path: PathPattern
    """A pattern of the page, or of what it names."""
    reason: Reason
    """Why."""


class InspectConfig(Section):
    levels: dict[SiteCheckKind, LevelSetting] = Field(default_factory=dict)
    """By kind: `"block"`, `"person"`, `"warning"`, `"note"` or `"off"`."""
    allow: list[Excuse] = Field(default_factory=list)
    """Findings to excuse."""

    def level_of(self, kind: SiteCheckKind) -> LevelSetting:
        if kind in self.levels:
            return self.levels[kind]
        if kind == "broken_fragment":
            return "note"
        return "block" if kind in _BLOCKING else "person"
