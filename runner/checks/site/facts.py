"""What is remembered of one file. It follows from the file's bytes and the path that serves it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from runner.checks.site.addresses import folder_of, replacing_query, resolve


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
    FILE = "file"  # that a script loads, such as a worker
    WORKER = "worker"  # named relative to whichever page runs the script, so any folder may hold it
    FRAME = "frame"  # only one with http:
    REQUEST = "request"  # likewise, of a `fetch`
    FEED = "feed"
    MENTIONED = "named file"  # by a string of a script. It counts only if the base had that file
    REMAPPED = "key of an import map"
    ENDPOINT = "endpoint"  # a URL in a script, a form's action, or og:url
    POLICY = "policy"  # the page has a Content-Security-Policy of its own
    # In these targets, what is demanded of the file stands in place of the query.
    INTEGRITY = "integrity"  # hashes
    SYMBOL = "symbol"  # an id
    IMPORTER = "importer"  # that it imports no bare name but these
    STARTED = "started"  # as a worker: CLASSIC, unless it may be a module
    BARE_IMPORT = "bare import"  # of an inline module, which the page's import map lacks
    INLINE_MODULE = "inline module"  # that the page runs as a classic script


CODE = frozenset({Role.SCRIPT, Role.MODULE, Role.STYLESHEET})
ASSETS = CODE | {Role.MANIFEST, Role.IMAGE, Role.FONT, Role.MEDIA, Role.PRELOAD, Role.FILE, Role.WORKER}
DEMANDS = (Role.INTEGRITY, Role.SYMBOL, Role.IMPORTER, Role.STARTED, Role.BARE_IMPORT, Role.INLINE_MODULE)
# Other checks judge these, and what they name need not be served.
NOT_FETCHED = frozenset({Role.REMAPPED, Role.ENDPOINT, Role.POLICY, *DEMANDS})
CLASSIC = "classic"
UPGRADE = "upgrade-insecure-requests"  # a policy with this turns http: into https:
NO_CORS = "no-cors"  # among the hashes of an element that has no `crossorigin`

# By role, each target with the words that first name it.
References = dict[str, dict[str, str]]


class Content(StrEnum):
    FULL = "full"
    FRAME = "frame"  # it has text, but its <main> has none
    SHELL = "shell"  # it has no text, but a place for a script to draw an app
    FORWARD = "forward"  # it sends the visitor elsewhere
    EMPTY = "empty"


class FileFacts(NamedTuple):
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
    canonical: str = ""
    forward: str = ""  # where the page sends visitors at once
    distinct_links: int = 0
    repeated_links: int = 0
    absent_symbols: list[str] | None = None  # that the page draws from itself, and lacks
    has_broken_json: bool = False  # in a <script> of the page
    is_module: bool = False  # the script has syntax that only a module may
    bare_imports: list[str] | None = None

    def without_enums(self) -> "FileFacts":
        references = {str(role): targets for role, targets in self.references.items()}
        return self._replace(references=references, content=str(self.content))


class Collector:
    """Gathers the references of the file that is served at `path`."""

    def __init__(self, path: str) -> None:
        self.folder = folder_of(path)
        self.references: References = {}
        self.bare_imports: list[str] = []

    def add(self, role: Role, written: str | None, words: str = "") -> None:
        address = (written or "").partition("#")[0]
        if not address.startswith("data:") and (target := resolve(self.folder, address)):
            self.references.setdefault(role, {}).setdefault(target, words or address.strip())

    def demand(self, role: Role, written: str, what: str, words: str = "") -> None:
        address = written.partition("#")[0]
        if target := resolve(self.folder, address):
            self.references.setdefault(role, {}).setdefault(
                replacing_query(target, what), words or address.strip()
            )


def is_mapped(specifier: str, keys: Iterable[str]) -> bool:
    """Whether an import map with these keys has it."""
    return any(specifier == key or (key.endswith("/") and specifier.startswith(key)) for key in keys)
