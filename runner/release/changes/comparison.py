"""What a release changes for visitors, compared with its base. The seal holds it, and each HOLD tells it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from runner.system.formats import checked

# What an edit changes. The values are shown to the reviewer, and stored in seals.
FOREIGN_SCRIPT, FORM, FRAME = "third-party script", "form target", "third-party frame"
BASE_ADDRESS, FORWARDING, PAGE_HEADER = "base address", "forwarding", "http-equiv header"
INLINE_SCRIPT, ROBOTS_FILE, HEADER_RULE = "inline script", "robots.txt", "header rule"
TEXT, TITLE, DESCRIPTION, CANONICAL, ROBOTS_TAG = "text", "title", "description", "canonical", "robots tag"
LINK, IMAGE, SCRIPT, STYLESHEET, DATA = "link", "image", "script", "stylesheet", "embedded data"
REDIRECT, SETTING, CODE, BUNDLE = "redirect", "setting", "code", "renamed bundle"
PLAYED, FIELD, HIDDEN, LINK_PREVIEW = "video or audio", "form field", "hidden element", "link preview"
STYLE, MENU_ENTRY, OUTSIDE_ADDRESS = "style rule", "menu entry", "outside address"
UNDECODED = "bytes"

# These run code, send visitors or their data elsewhere, or hide the site. No summary may leave one out.
CRITICAL = (
    *(FOREIGN_SCRIPT, FORM, FRAME, BASE_ADDRESS, FORWARDING),
    *(INLINE_SCRIPT, PAGE_HEADER, ROBOTS_FILE, HEADER_RULE),
)
Blocks = Callable[[str], str | None]  # asks the content guard: the kind of leak in a text, if any
WITHHELD = "[withheld by the content guard]"
UNREADABLE = "could not be read"
SAME_DECLARATIONS = " { … }"  # follows a selector that is all that changed of its rule
MAY_BE_OLD = "(possibly new: the base could not be read) "
LARGEST_CODE = 1_000_000  # bytes. A larger script or stylesheet is not compared
# Files that a generator derives from the pages.
GENERATED = re.compile(
    r"(?:.*/)?(?:(?:index|feed|rss|atom|sitemap[\w-]*|search[\w-]*)\.(?:xml|json)(?:\.gz)?|searchindex\.js)"
    r"|(?:.*/)?(?:hashmap\.json|@localSearchIndex[\w.-]*)"
    r"|(?P<folder>(?:.*/)?pagefind/)(?:.*\.pf_\w+|pagefind-entry\.json)"
)


class Edit(NamedTuple):
    kind: str
    removed: str
    added: str
    before: str = ""  # the unchanged words on either side
    after: str = ""


class Change(NamedTuple):
    """One edit, however many pages share it."""

    edit: Edit
    pages: int  # 0 for a rule of the whole site
    places: tuple[str, ...]  # the URL paths of the first few


class NewPage(NamedTuple):
    path: str
    title: str
    words: int
    text: str


class PageMove(NamedTuple):
    old: str
    new: str  # empty if the page is gone
    old_answers: str  # what the old path gives from now on, as in "301 to /new/"; empty for a 404


@dataclass(frozen=True)
class Comparison:
    title: str = ""  # of the page that the release is about
    changed_pages: int = 0
    changes: tuple[Change, ...] = ()
    new_pages: tuple[NewPage, ...] = ()
    unread_new_pages: int = 0  # of a large site with no base, only some are read
    moves: tuple[PageMove, ...] = ()
    gone_pages: tuple[PageMove, ...] = ()
    # Files other than pages, under labels such as "Changed images".
    files: dict[str, list[str]] = field(default_factory=dict)
    markup_only: tuple[str, ...] = ()  # pages with other bytes, and no edit of any kind above
    not_compared: dict[str, list[str]] = field(default_factory=dict)  # paths, by the reason
    is_base_known: bool = True

    def __post_init__(self) -> None:
        # A stored seal has sorted keys. Sort here too, so that the text is the same before and after storing.
        for name in ("files", "not_compared"):
            object.__setattr__(self, name, dict(sorted(getattr(self, name).items())))

    @property
    def has_unread_files(self) -> bool:
        """Whether another try might compare more."""
        return not self.is_base_known or any(why.endswith(UNREADABLE) for why in self.not_compared)

    @property
    def gaps(self) -> list[str]:
        """Why there was nothing to compare with, if so."""
        unknown = "the base's files are unknown, so every page counts as new"
        unread = f"with no base, {self.unread_new_pages:,} of the new pages were not read"
        return [unknown] * (not self.is_base_known) + [unread] * bool(self.unread_new_pages)

    def to_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "changes": [
                {**change.edit._asdict(), "pages": change.pages, "places": change.places}
                for change in self.changes
            ],
            **{
                key: [row._asdict() for row in getattr(self, key)]
                for key in ("new_pages", "moves", "gone_pages")
            },
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        # A stored change has the fields of its edit beside its own.
        changes = [
            ([row[key] for key in Edit._fields], row["pages"], row["places"]) for row in data["changes"]
        ]
        return checked(cls, {**data, "changes": changes})
