"""Which new page is which old one, and which new page the release is about."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from runner.approval.review.pages import Outline

_TELLING_LENGTH = 40  # two pages may share a shorter piece of text by chance
_LISTING = re.compile(r"/(?:tags?|categor(?:y|ies)|authors?|series|topics?|archives?|page/\d+)(?:[/.]|$)")
_TITLE_PARTS = re.compile(r" [|·•–—-] ")

Outlines = Mapping[str, Outline]  # by URL path


def find_moves(gone: Outlines, new: Outlines, redirects: Mapping[str, str]) -> dict[str, str]:
    """The new path of each page that moved. `redirects` says where old paths lead now."""
    signs: list[tuple[Callable[[str], Hashable], Callable[[str], Hashable]]] = [
        (lambda path: redirects.get(path, "").rstrip("/"), lambda path: path.rstrip("/")),
        (lambda path: gone[path].text_digest, lambda path: new[path].text_digest),
        (lambda path: _telling(gone[path]), lambda path: _telling(new[path])),
        (lambda path: gone[path].title, lambda path: new[path].title),
    ]
    moves: dict[str, str] = {}
    for old_sign, new_sign in signs:
        taken = set(moves.values())
        olds = _unique([path for path in gone if path not in moves], old_sign)
        news = _unique([path for path in new if path not in taken and not new[path].forwards_to], new_sign)
        moves |= {path: news[sign] for sign, path in olds.items() if sign in news}
    return dict(sorted(moves.items()))


def _telling(page: Outline) -> str:
    return page.longest_piece if len(page.longest_piece) >= _TELLING_LENGTH else ""


def _unique(paths: list[str], sign_of: Callable[[str], Hashable]) -> dict[Hashable, str]:
    """A sign that several pages have says nothing."""
    found = defaultdict(list)
    for path in paths:
        found[sign_of(path)].append(path)
    return {sign: pages[0] for sign, pages in found.items() if sign and len(pages) == 1}


def most_like_a_post(pages: Outlines) -> str:
    """A post also brings pages that list it, and those may well be longer than it is."""
    return max(pages, key=lambda path: (not _LISTING.search(path), path.count("/"), pages[path].words))


def name_of(page: Outline, home: Outline | None) -> str:
    """Some themes give every page the site's title, or say the site's name twice."""
    if page.heading and (not page.title or (home and page != home and page.title == home.title)):
        return page.heading
    parts = _TITLE_PARTS.split(page.title)
    return parts[0] if len(set(parts)) == 1 else page.title
