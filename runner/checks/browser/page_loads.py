"""What a browser is asked, what it sees, and which of the faults that it meets are this release's doing."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from runner.checks.findings import Finding, Level, concerns_of
from runner.machine.concerns import Concerns
from runner.release.changes.comparison import WITHHELD, Blocks, Comparison
from runner.release.deployment import Endpoint
from runner.release.files.file_reader import FileReader
from runner.release.release import Release
from runner.release.settings.trials import BrowserAllowance, BrowserConfig
from runner.system.globs import glob_matcher
from runner.system.text import count, one_line, some

SCREENS = {"desktop": (1280, 800), "phone": (360, 740)}
READABLE = 0.5  # a page with this share of its passages legible needs no further look
_LONGEST_CAPTION = 200  # a page with less text may be a picture whose words are meant for screen readers
_LONGEST_MESSAGE = 200
_QUERY = re.compile(r"(?<=[\w/])\?[^\s'\")]+")
# Times, counters and random IDs, which differ from one load to the next.
_CHANGING = re.compile(r"\b(?=[\da-f.-]*\d)[\da-f.-]{8,}\b|\d{4,}", re.IGNORECASE)
# Hashes in file names and a minifier's short names, which differ from one build to the next.
_NAME_HASH = re.compile(r"[.-](?:[\w-]{8}|\w{9,})(?=(?:\.\w+)+(?![\w.-]))")
_SHORT_NAME = re.compile(r"(?<![\w$/-])[A-Za-z_$][\w$]?(?![\w$])")
_LACKS_SCRIPT_OR_DATA = re.compile(r"is not defined|Failed to fetch|Network ?Error|Failed to load")
_REMEDY = (
    "open that page on the preview with the browser's console. Correct the site, `seal` it and "
    "start again; or, if this is intended, add a [browser] allow entry with a path and a reason"
)


@dataclass(frozen=True, kw_only=True)
class BrowserJob:
    """Each side is a server, with every header that it needs, or else the files of `release` or `base`."""

    settings: BrowserConfig
    folder: Path  # a relative path to Chromium starts here
    url: str  # the live site's origin, which the browser asks whichever side answers
    release: Release
    read: FileReader  # of `release`
    base: Release | None  # None if its files are unknown
    has_base: bool  # False if nothing is live
    comparison: Comparison
    candidate: Endpoint | FileReader
    live: Endpoint | FileReader
    blocks: Blocks  # the content guard
    aliases: Sequence[str] = ()  # the site's other domains, as URLs
    ca_file: Path | None = None


@dataclass(frozen=True, order=True)
class PageFault:
    """Two faults are equal if they are the same defect, even in different builds."""

    key: str
    text: str = field(compare=False)

    @property
    def is_request(self) -> bool:
        return self.key.startswith("request ")


BLANK = PageFault("blank", "the page is blank, and on live it has content")
UNREADABLE = PageFault("unreadable", "the page's text cannot be seen, and on live it can")
HANGS = PageFault("hangs", "the page does not finish loading")
NOT_LOADED = PageFault("not loaded", "the browser cannot show the page")


def uncaught_error(message: str) -> PageFault:
    text = _steady(message.partition("\n")[0])
    return PageFault(f"error {_SHORT_NAME.sub('_', _NAME_HASH.sub('', text))}", f"uncaught {text}")


def failed_request(path: str, outcome: str) -> PageFault:
    """The fault is identified by the file's name alone, since a relative URL moves with its page."""
    name = _NAME_HASH.sub("", posixpath.basename(path.rstrip("/")))
    return PageFault(f"request {_steady(name)}", f"the request for {_steady(path)} {outcome}")


def _steady(text: str) -> str:
    return one_line(_CHANGING.sub("#", _QUERY.sub("", text[:2000]))[:_LONGEST_MESSAGE])


@dataclass(frozen=True)
class Sight:
    """A page on one screen."""

    screenshot: bytes  # PNG
    passages: frozenset[str]  # its longest pieces of text
    legible: set[str]
    shows_picture: bool

    @property
    def legible_share(self) -> float:
        return sum(map(len, self.legible)) / (sum(map(len, self.passages)) or 1)

    @property
    def is_blank(self) -> bool:
        return not (self.legible or self.shows_picture)

    @property
    def is_fine(self) -> bool:
        return self.legible_share >= READABLE if self.passages else self.shows_picture

    def loss_beside(self, live: "Sight") -> PageFault | None:
        if self.is_blank and not live.is_blank:
            return BLANK
        is_meant_to_be_read = self.passages & live.legible or sum(map(len, self.passages)) > _LONGEST_CAPTION
        is_lost = self.legible_share < min(READABLE, live.legible_share) / 2
        return UNREADABLE if is_meant_to_be_read and is_lost else None


@dataclass(frozen=True)
class Load:
    """What the browser saw when it loaded one page once."""

    status: int = 200
    faults: frozenset[PageFault] = frozenset()
    refused: frozenset[str] = frozenset()  # the other hosts that it asked for a script or for data
    sights: Mapping[str, Sight] = field(default_factory=dict)  # by screen

    @property
    def is_page(self) -> bool:
        return 0 < self.status < 400

    def faults_beside(self, live: "Load") -> frozenset[PageFault]:
        for screen, sight in self.sights.items():
            if live.is_page and screen in live.sights and (loss := sight.loss_beside(live.sights[screen])):
                where = "" if screen == "desktop" else f"on a {screen}, "
                return self.faults | {PageFault(loss.key, where + loss.text)}
        return self.faults


@dataclass(frozen=True)
class PageResult:
    path: str
    new: frozenset[PageFault] = frozenset()  # seen in two loads of the candidate, and never on live
    old: frozenset[PageFault] = frozenset()  # seen on live too
    refused: frozenset[str] = frozenset()
    refused_on_live: frozenset[str] = frozenset()
    is_compared: bool = True  # False if live could not be read
    is_missing: bool = False  # named in the settings, but neither the candidate nor live has it


def judge_pages(results: Sequence[PageResult], allow: Sequence[BrowserAllowance], blocks: Blocks) -> Concerns:
    """A fault quotes an address or a script's words, so one that the guard `blocks` is withheld."""
    paths_with: dict[tuple[Level, str], list[str]] = defaultdict(list)
    excused: dict[str, list[str]] = defaultdict(list)
    for page in results:
        for fault in sorted(page.new):
            text = WITHHELD if blocks(fault.text) else fault.text
            if entry := next((entry for entry in allow if _excuses(entry, page.path, fault)), None):
                excused[f"{text} ({one_line(entry.reason)})"].append(page.path)
            else:
                level, reason = _weighed(fault, page)
                paths_with[level, text + reason].append(page.path)
    # Each is a kind of its own, so that all are shown.
    findings = [
        Finding(text, level, f"in the browser, on {some(on)}", text, _REMEDY if level == "block" else "")
        for (level, text), on in paths_with.items()
    ]
    if missing := [page.path for page in results if page.is_missing]:
        cause = f"the browser found no page at {some(missing)}, on live either"
        findings.append(Finding("missing", "warning", "", cause))
    paths = [page.path for page in results if not page.is_missing]
    old = {fault for page in results if not page.is_missing for fault in page.old}
    evidence = [f"Browser: loaded {count(len(paths), 'page')}: {some(paths, 5)}"]
    evidence += [f"Browser: {count(len(old), 'fault')} that live has too"] if old else []
    evidence += [f"Browser: allowed on {some(on)}: {text}" for text, on in excused.items()]
    return Concerns(evidence=tuple(evidence)) + concerns_of(findings)


def _weighed(fault: PageFault, page: PageResult) -> tuple[Level, str]:
    """Its level, and the words that say why it does not block."""
    if not page.is_compared:
        return "warning", ". There is no live page to compare with"
    if hosts := some(sorted(_hosts_that_may_explain(fault, page))):
        return "person", f"; the check does not contact {hosts}, which may be the cause. Look at the preview"
    return "block", ""


def _excuses(entry: BrowserAllowance, path: str, fault: PageFault) -> bool:
    return entry.finding in fault.text and bool(glob_matcher(unquote(entry.path), also="?[")(unquote(path)))


def _hosts_that_may_explain(fault: PageFault, page: PageResult) -> frozenset[str]:
    """Visitors get scripts and data from other hosts, and the check does not. That may be the only fault."""
    if fault.is_request:
        return frozenset()
    if _LACKS_SCRIPT_OR_DATA.search(fault.text):
        # A module of the site that failed to load has a failed request of its own, which blocks.
        return page.refused
    return page.refused - page.refused_on_live
