"""Which pages the browser loads. The same release over the same base always gives the same ones."""

import posixpath
import re
from collections.abc import Iterable
from itertools import chain, islice, zip_longest
from urllib.parse import unquote

from runner.checks.browser.page_loads import BrowserJob
from runner.release.changes.comparison import LINK, MENU_ENTRY, Comparison
from runner.release.changes.edit_text import FEW_PAGES
from runner.release.changes.pictures import changes_code
from runner.release.files.content_types import is_page
from runner.release.files.markup import parse_page, past_limits
from runner.release.release import Release, digest
from runner.release.routing.router import Router, encode_path

_MOST_RELATIVES = 4
_MOST_READ = 200  # pages among which the layouts are looked for
_FRAMEWORK = "body, header, nav, main, aside, footer, article, section, form, table, body > *, main > div"
_LOADED = "link[rel~=stylesheet], script[src]"


def pages_to_load(job: BrowserJob) -> list[str]:
    """The home page, the named and the edited ones, and one of each layout that a shared edit reaches."""
    release, found, room = job.release, job.comparison, job.settings.sample
    named = [f"{encode_path(release.serving.base)}/", *job.settings.pages]
    taken = {unquote(path) for path in named}
    pages, before = _hashes(release), _hashes(job.base)
    changed = {path for path, sha256 in pages.items() if before.get(path) != sha256}
    edited = _spread((_edited(found) & pages.keys()) - taken, release.id, room)
    reached, loaded = set(pages) if changes_code(found) else changed, taken | set(edited)
    others = _spread(reached - loaded, release.id, _MOST_READ)
    layouts = _one_of_each_layout(job, reached & loaded, others) if others and room else []
    # In turns, so that neither kind crowds the other out.
    picked = set(_in_turns([edited, layouts], room))
    return list(
        dict.fromkeys([*named, *(encode_path(path) for path in (*edited, *layouts) if path in picked)])
    )


def relatives(path: str, release: Release, base: Release | None) -> list[str]:
    """Pages of live to compare a new page with: where it may have moved from, and its neighbours."""
    path, pages, before = unquote(path), _hashes(release), _hashes(base)

    def closeness(old: str) -> tuple[bool, bool, int]:
        is_same = before[old] == pages.get(path)
        return is_same, _last_part(old) == _last_part(path), len(posixpath.commonprefix([old, path]))

    ranked = sorted(sorted(before), key=closeness, reverse=True)
    dropped = islice((old for old in ranked if old not in pages), _MOST_RELATIVES)
    kept = islice((old for old in ranked if old in pages), _MOST_RELATIVES)
    return [encode_path(old) for old in chain(dropped, kept)]


def _edited(found: Comparison) -> set[str]:
    """The pages with a change of their own. A new post changes its neighbours' links, which is none."""
    seen = (change for change in found.changes if change.edit.kind not in (LINK, MENU_ENTRY))
    return {
        *(page.path for page in found.new_pages),
        *(move.new for move in found.moves),
        *(found.markup_only if len(found.markup_only) <= FEW_PAGES else ()),
        *(path for change in seen if change.pages <= FEW_PAGES for path in change.places),
    }


def _one_of_each_layout(job: BrowserJob, loaded: set[str], others: list[str]) -> list[str]:
    """Each time the page with the most parts that no page before it has."""
    names = _names(job.release)
    read = job.read([names[path] for path in (*loaded, *others)])
    parts = {name: _parts_of_layout(page) for name, page in read}
    seen = {part for path in loaded for part in parts[names[path]]}
    chosen = []
    while parts[names[best := max(others, key=lambda path: len(parts[names[path]] - seen))]] - seen:
        chosen.append(best)
        seen |= parts[names[best]]
    return chosen


def _parts_of_layout(page: bytes | None) -> set[str]:
    """Its large elements with their classes, and the files that it loads. `post-12` counts as `post-7`."""
    if page is None or past_limits(page):
        return set()
    tree = parse_page(page)
    addresses = (node.attrs.get("src") or node.attrs.get("href") or "" for node in tree.css(_LOADED))
    elements = (f"{node.tag} {node.attrs.get('class') or ''}" for node in tree.css(_FRAMEWORK))
    return {*map(posixpath.basename, addresses), *(re.sub(r"\d+", "", element) for element in elements)}


def _names(release: Release) -> dict[str, str]:
    """The file of each HTML page, by its path."""
    paths = Router(release).pages.items()
    return {path: name for path, name in paths if is_page(name) and name != release.serving.not_found}


def _hashes(release: Release | None) -> dict[str, str]:
    return {path: release.site[name].sha256 for path, name in _names(release).items()} if release else {}


def _spread(paths: Iterable[str], seed: str, most: int) -> list[str]:
    """One from each top folder and depth in turn, since pages that share both mostly share a template."""
    sections: dict[tuple[str, int], list[str]] = {}
    for path in sorted(paths, key=lambda path: digest([seed, path])):
        folders = path.strip("/").split("/")[:-1]
        sections.setdefault(("".join(folders[:1]), len(folders)), []).append(path)
    return _in_turns(sections.values(), most)


def _in_turns(lists: Iterable[list[str]], most: int) -> list[str]:
    return list(islice(filter(None, chain.from_iterable(zip_longest(*lists))), most))


def _last_part(path: str) -> str:
    return posixpath.basename(path.rstrip("/"))
