"""What is remembered of one file. It follows from the file's bytes and the path that serves it."""

from enum import StrEnum
from typing import NamedTuple

from runner.checks.site.addresses import folder_of, resolve


class Role(StrEnum):
    """Why a file names an address. The values appear in findings."""

    SCRIPT = "script"
    MODULE = "module"
    STYLESHEET = "stylesheet"
    MANIFEST = "web manifest"
    IMAGE = "image"
    FONT = "font"
    MEDIA = "media file"
    PRELOAD = "preloaded file"
    LINK = "link"
    CANONICAL = "canonical"
    HREFLANG = "hreflang entry"
    IMAGE_ENTRY = "image entry"
    SITEMAP = "sitemap"
    LISTED = "sitemap entry"
    REMAPPED = "key of an import map"


CODE = frozenset({Role.SCRIPT, Role.MODULE, Role.STYLESHEET})
ASSETS = CODE | {Role.MANIFEST, Role.IMAGE, Role.FONT, Role.MEDIA, Role.PRELOAD}

# By role, each target with the words that first name it.
References = dict[str, dict[str, str]]


class Content(StrEnum):
    FULL = "full"
    FRAME = "frame"  # it has text, but its <main> has none
    SHELL = "shell"  # it has no text, but a place for a script to draw an app
    FORWARD = "forward"  # it sends the visitor elsewhere
    EMPTY = "empty"


class Facts(NamedTuple):
    references: References
    unparsed: str = ""  # why nothing is known of the file
    content: str = ""  # a `Content`, and only for a page
    noindex: bool = False
    title: str = ""
    ids: str = ""  # a line each, since a page may have thousands and they are seldom needed
    fragments: dict[str, str] | None = None  # by target, a line each; "" for the page's own dead ones
    robots: str = ""  # the text of robots.txt
    # Only of a page that shows nothing by itself: each script's target, or an inline one's digest.
    scripts: list[str] | None = None


class Collector:
    """Gathers the references of the file that is served at `path`."""

    def __init__(self, path: str) -> None:
        self.folder = folder_of(path)
        self.references: References = {}

    def add(self, role: Role, written: str | None) -> None:
        address = (written or "").partition("#")[0]
        if not address.startswith("data:") and (target := resolve(self.folder, address)):
            self.references.setdefault(role, {}).setdefault(target, address.strip())
