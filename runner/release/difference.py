"""How one release differs from another."""

from collections.abc import Container, Iterator, Sequence
from collections.abc import Mapping as Table
from typing import NamedTuple
from unicodedata import normalize

from runner.release.release import MARKER_PATH, Release
from runner.release.routing.router import Router, encode_path, page_paths, spelled_out, twin_of
from runner.release.routing.rules import HeaderRule, Rule, is_exact
from runner.system.text import some


class Difference(NamedTuple):
    new: list[str]
    changed: list[str]
    dropped: list[str]

    def but_for(self, kept: Container[str]) -> "Difference":
        """A file that stays served is not to be called dropped."""
        return self._replace(dropped=[name for name in self.dropped if name not in kept])

    def summary(self) -> str:
        return ", ".join(f"{len(names):,} {kind}" for kind, names in self._asdict().items())


class Differences(NamedTuple):
    site: Difference
    media: Difference
    mappings: Difference


def _compare(old: Table[str, object], new: Table[str, object]) -> Difference:
    return Difference(
        new=[name for name in new if name not in old],
        changed=[name for name, value in new.items() if old.get(name, value) != value],
        dropped=[name for name in old if name not in new],
    )


def compare(old: Release | None, new: Release) -> Differences:
    old = old or Release(site={})

    def media(release: Release) -> dict[str, object]:
        return {item.path: (item.sha256, item.url) for item in release.media}

    def mappings(release: Release) -> dict[str, object]:
        return {row.source: (row.target, row.status, row.either_slash) for row in release.mappings}

    return Differences(
        _compare(old.site, new.site), _compare(media(old), media(new)), _compare(mappings(old), mappings(new))
    )


def name_edits(sealed: Release, inputs: Release) -> list[str]:
    """What was edited since the seal, a line each."""
    lines = [
        f"{part} {kind}: {some(names, 10)}"
        for part, difference in compare(sealed, inputs)._asdict().items()
        for kind, names in difference._asdict().items()
        if names
    ]
    if sealed.serving._replace(renamed=None) != inputs.serving._replace(renamed=None):
        lines.append("[site] clean_urls, not_found or fallback, aliases, or the path of live_url")
    lines += _rule_edits("rules", sealed.rules, inputs.rules)
    lines += _rule_edits("header rules", sealed.headers, inputs.headers)
    if sealed.withdrawn != inputs.withdrawn:
        lines.append("[site] withdraw")
    if sealed.steps != inputs.steps:
        lines.append("[[steps]]")
    return lines


def _rule_edits(kind: str, old: Sequence[Rule | HeaderRule], new: Sequence[Rule | HeaderRule]) -> list[str]:
    names = sorted({rule.name for rule in set(old) ^ set(new)})
    return [f"{kind}: {some(names, 10) or 'their order'}"] if old != new else []


def changed_paths(old: Release | None, new: Release | None) -> list[str]:
    """The encoded URL paths that a cache may hold wrongly once live moves between the two.

    They are those that either release names. A pattern's other paths cannot be listed.
    """
    releases = [release for release in (old, new) if release]
    routers = [Router(release) for release in releases]

    def answer(router: Router, path: str) -> object:
        found = router.answer(path)
        return found.status, found.location, router.release.site.get(found.file or ""), found.headers

    named = {path for release in releases for path in _named_paths(release)}
    paths = (path for path in named if len(routers) == 1 or len({answer(one, path) for one in routers}) > 1)
    markers = sorted({router.marker_path for router in routers}) or [MARKER_PATH]
    return [*map(encode_path, markers), *sorted(map(encode_path, paths))]


def _named_paths(release: Release) -> Iterator[str]:
    pages = page_paths(release)
    yield from pages
    yield from (normalize("NFC", path) for path in pages if not path.isascii())
    if release.serving.either_slash:
        yield from filter(None, map(twin_of, pages))
    yield from (row.source for row in spelled_out(release.mappings) if not row.is_splat)
    for rule in release.rules:
        if is_exact(rule.pattern):
            yield from (rule.pattern[0], rule.pattern[0] + "/")[: len(rule.pattern)]
