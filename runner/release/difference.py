"""How one release differs from another."""

from collections.abc import Container, Hashable, Iterable, Sequence
from typing import NamedTuple

from runner.release.release import Release, differing
from runner.release.routing.rules import HeaderRule, Rule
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


def _by_kind(names: Iterable[str], old: Container[str], new: Container[str]) -> Difference:
    names = sorted(names)
    return Difference(
        new=[name for name in names if name not in old],
        changed=[name for name in names if name in old and name in new],
        dropped=[name for name in names if name not in new],
    )


def compare(old: Release | None, new: Release) -> Differences:
    old = old or Release(site={})

    def media(release: Release) -> dict[str, Hashable]:
        return {item.path: (item.sha256, item.url) for item in release.media}

    def mappings(release: Release) -> dict[str, Hashable]:
        return {row.source: (row.target, row.status, row.either_slash) for row in release.mappings}

    def between(before: dict[str, Hashable], after: dict[str, Hashable]) -> Difference:
        return _by_kind(differing(before, after), before, after)

    return Differences(
        site=_by_kind(new.files_differing_from(old), old.site, new.site),
        media=between(media(old), media(new)),
        mappings=between(mappings(old), mappings(new)),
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
