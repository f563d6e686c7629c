"""Which pages a browser loads, and which of the faults that it meets are this release's doing."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from pathlib import Path
from urllib.parse import unquote

from runner.machine.concerns import Concerns
from runner.release.deployment import Endpoint
from runner.release.files.content_types import is_page
from runner.release.release import Release, digest
from runner.release.routing.router import Router, encode_path
from runner.release.settings.trials import BrowserAllowance, BrowserConfig
from runner.system.errors import VerificationFailed
from runner.system.globs import glob_matcher
from runner.system.text import count, one_line, some

_LONGEST_MESSAGE = 200
_MOST_RELATIVES = 4
_QUERY = re.compile(r"(?<=[\w/])\?[^\s'\")]+")
# Times, counters and random IDs, which differ from one load to the next.
_CHANGING = re.compile(r"\b(?=[\da-f.-]*\d)[\da-f.-]{8,}\b|\d{4,}", re.IGNORECASE)
# Hashes in file names and a minifier's short names, which differ from one build to the next.
_NAME_HASH = re.compile(r"[.-](?:[\w-]{8}|\w{9,})(?=(?:\.\w+)+(?![\w.-]))")
_SHORT_NAME = re.compile(r"(?<![\w$/-])[A-Za-z_$][\w$]?(?![\w$])")
_LACKS_SCRIPT_OR_DATA = re.compile(r"is not defined|Failed to fetch|Network ?Error|Failed to load")


@dataclass(frozen=True, kw_only=True)
class BrowserJob:
    settings: BrowserConfig
    folder: Path  # of release.toml
    state: Path  # where the screenshots are kept
    release: Release
    base: Release | None  # None if its files are unknown
    has_base: bool  # False if nothing is live
    candidate: Endpoint  # with every header that it needs
    live: Endpoint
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
class Load:
    """What the browser saw when it loaded one page once."""

    status: int = 200
    faults: frozenset[PageFault] = frozenset()
    is_blank: bool = False
    refused: frozenset[str] = frozenset()  # the other hosts that it asked for a script or for data
    screenshot: bytes | None = None

    @property
    def is_page(self) -> bool:
        return 0 < self.status < 400

    def faults_beside(self, live: "Load") -> frozenset[PageFault]:
        has_gone_blank = self.is_blank and live.is_page and not live.is_blank
        return self.faults | {BLANK} if has_gone_blank else self.faults


@dataclass(frozen=True)
class PageResult:
    path: str
    new: frozenset[PageFault] = frozenset()  # seen in two loads of the candidate, and never on live
    old: frozenset[PageFault] = frozenset()  # seen on live too
    refused: frozenset[str] = frozenset()
    refused_on_live: frozenset[str] = frozenset()
    is_compared: bool = True  # False if live could not be read
    is_missing: bool = False  # named in the settings, but neither the candidate nor live has it


def pages_to_load(release: Release, base: Release | None, named: Sequence[str], sample: int) -> list[str]:
    """The named pages, then a sample that the release ID picks: changed pages first, from every section."""
    pages, before = _pages(release), _pages(base) if base else {}
    taken = {unquote(path) for path in named}
    changed = {path for path, sha256 in pages.items() if before.get(path) != sha256} - taken
    picked = _spread(changed, release.id, sample)
    if len(picked) < sample and base and _code(release) != _code(base):
        # A script or a stylesheet can break a page whose own bytes are the same.
        picked += _spread(pages.keys() - changed - taken, release.id, sample - len(picked))
    return list(dict.fromkeys([*named, *map(encode_path, sorted(picked))]))


def relatives(path: str, release: Release, base: Release | None) -> list[str]:
    """Pages of live to compare a new page with: where it may have moved from, and its neighbours."""
    if base is None:
        return []
    path, pages, before = unquote(path), _pages(release), _pages(base)

    def closeness(old: str) -> tuple[bool, bool, int]:
        is_same = before[old] == pages.get(path)
        return is_same, _last_part(old) == _last_part(path), len(posixpath.commonprefix([old, path]))

    ranked = sorted(sorted(before), key=closeness, reverse=True)
    dropped = islice((old for old in ranked if old not in pages), _MOST_RELATIVES)
    kept = islice((old for old in ranked if old in pages), _MOST_RELATIVES)
    return [encode_path(old) for old in chain(dropped, kept)]


def _pages(release: Release) -> dict[str, str]:
    """The hash of each HTML page, by its path."""
    paths = Router(release).pages()
    return {
        path: release.site[name].sha256
        for path, name in paths
        if is_page(name) and name != release.serving.not_found
    }


def _code(release: Release) -> dict[str, str]:
    endings = (".js", ".mjs", ".css", ".wasm")
    return {name: file.sha256 for name, file in release.site.items() if name.endswith(endings)}


def _spread(paths: Iterable[str], seed: str, most: int) -> list[str]:
    """One from each top folder in turn, since pages in one folder mostly share a template."""
    sections: dict[str, list[str]] = {}
    for path in sorted(paths, key=lambda path: digest([seed, path])):
        sections.setdefault(path.strip("/").rpartition("/")[0].partition("/")[0], []).append(path)
    return list(islice(filter(None, chain.from_iterable(zip_longest(*sections.values()))), most))


def _last_part(path: str) -> str:
    return posixpath.basename(path.rstrip("/"))


def concerns_of(results: Sequence[PageResult], allow: Sequence[BrowserAllowance]) -> Concerns:
    blocking: dict[str, list[str]] = {}
    doubtful: dict[str, list[str]] = {}
    uncompared: dict[str, list[str]] = {}
    excused: dict[str, list[str]] = {}
    for page in results:
        for fault in sorted(page.new):
            if entry := next((entry for entry in allow if _excuses(entry, page.path, fault)), None):
                group, text = excused, f"{fault.text} ({one_line(entry.reason)})"
            elif not page.is_compared:
                group, text = uncompared, fault.text
            elif hosts := _hosts_that_may_explain(fault, page):
                group, text = doubtful, f"{fault.text}; the check does not contact {some(sorted(hosts))}"
            else:
                group, text = blocking, fault.text
            group.setdefault(text, []).append(page.path)
    paths = [page.path for page in results if not page.is_missing]
    missing = [page.path for page in results if page.is_missing]
    old = {fault for page in results if not page.is_missing for fault in page.old}
    evidence = [f"Browser: loaded {count(len(paths), 'page')}: {some(paths, 5)}"]
    evidence += [f"Browser: {count(len(old), 'fault')} that live has too"] if old else []
    evidence += [f"Browser: allowed on {some(on)}: {text}" for text, on in excused.items()]
    warnings = [
        f"in the browser, on {some(on)}: {text}. There is no live page to compare with"
        for text, on in uncompared.items()
    ]
    warnings += [f"the browser found no page at {some(missing)}, on live either"] if missing else []
    return Concerns(
        blocks=tuple(
            VerificationFailed(
                f"in the browser, on {some(on)}: {text}",
                "open that page on the preview with the browser's console. Correct the site, `seal` it and "
                "start again; or, if this is intended, add a [browser] allow entry with a path and a reason",
            )
            for text, on in blocking.items()
        ),
        needs_person=tuple(
            f"in the browser, on {some(on)}: {text}, which may be the cause. Look at the preview"
            for text, on in doubtful.items()
        ),
        warnings=tuple(warnings),
        evidence=tuple(evidence),
    )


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
