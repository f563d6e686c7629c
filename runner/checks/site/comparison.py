"""Which page of the base each page of the release stands for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from runner.checks.site.facts import ASSETS, FileFacts, Role
from runner.checks.site.site import Hosts, Site
from runner.release.files.hashed_names import without_hash
from runner.release.routing.router import Why


class Versions(NamedTuple):
    name: str
    now: FileFacts
    before: FileFacts | None  # None: the page is new, or either version could not be parsed


class SitePair:
    def __init__(self, new: Site, old: Site | None, hosts: Hosts) -> None:
        self.new, self.old, self.hosts = new, old, hosts

    @cached_property
    def changed(self) -> list[str]:
        """The served files that are new or edited."""
        names = self.new.release.files_differing_from(self.old.release) if self.old else self.new.paths
        return sorted(name for name in names if name in self.new.paths)

    @cached_property
    def in_use(self) -> dict[str, FileFacts]:
        return self.new.others_in_use(self.hosts, self.old)

    @cached_property
    def loaded(self) -> set[str | None]:
        """The files that a page loads, also through others."""
        return self._loaded_as(*ASSETS, Role.IMAGE_ENTRY, Role.MENTIONED)

    @cached_property
    def shown(self) -> set[str | None]:
        """Those that a browser must decode as they are. A script may be more forgiving."""
        return self._loaded_as(Role.IMAGE, Role.FONT)

    def _loaded_as(self, *roles: Role) -> set[str | None]:
        users: list[Mapping[str, Iterable[str]]] = [
            self.new.uses,
            *(facts.references for facts in self.in_use.values()),
        ]
        targets = {one for uses in users for role in roles for one in uses.get(role, ())}
        return {self.new.file_behind(target, self.hosts) for target in targets}

    def name_in_base(self, name: str) -> str:
        """The same file, or its one earlier build under another hash. Empty if there is none."""
        return name if self.old and name in self.old.paths else self._replaced.get(without_hash(name), "")

    @cached_property
    def _replaced(self) -> dict[str, str]:
        gone = self.old.paths.keys() - self.new.paths.keys() if self.old else ()
        return _unique((without_hash(name), name) for name in gone)

    @cached_property
    def added(self) -> list[str]:
        return [name for name in self.new.pages if not self.old or name not in self.old.pages]

    @cached_property
    def removed(self) -> list[str]:
        return [name for name in self.old.pages if name not in self.new.pages] if self.old else []

    @cached_property
    def edited(self) -> list[str]:
        return [name for name in self.changed if name in self.old.pages] if self.old else []

    @cached_property
    def moved(self) -> dict[str, str]:
        """The new name of each removed page that is recognised by its URL, bytes, title or last segment."""
        old, new = self.old, self.new
        if not (old and self.removed and self.added):
            return {}
        moves, added = {}, set(self.added)
        for name in self.removed:
            answer = new.router.answer(old.pages[name])
            if answer.why is Why.FILE and answer.file in added:
                moves[name] = answer.file
        titles = {
            site: {name: facts.title for name, facts in site.facts(names)}
            for site, names in ((old, self.removed), (new, self.added))
        }
        marks: list[Callable[[Site, str], str]] = [
            lambda site, name: site.release.site[name].sha256,
            lambda site, name: titles[site][name],
            lambda _, name: name.rpartition(".")[0].removesuffix("/index").rpartition("/")[2].lower(),
        ]
        for mark in marks:
            taken = set(moves.values())
            before = _unique((mark(old, name), name) for name in self.removed if name not in moves)
            after = _unique((mark(new, name), name) for name in self.added if name not in taken)
            moves |= {name: after[key] for key, name in before.items() if key in after}
        return moves

    @cached_property
    def came_from(self) -> dict[str, str]:
        return {now: before for before, now in self.moved.items()}

    def is_new_page(self, name: str) -> bool:
        is_in_base = self.old is not None and (name in self.old.pages or name in self.came_from)
        return name in self.new.pages and not is_in_base

    def is_unknown_in_base(self, name: str) -> bool:
        """Whether the base's version of this file, if it has one, could not be read or parsed."""
        if not (old := self.old):
            return False
        if name in old.paths or name in self.came_from:
            return self.came_from.get(name, name) in old.unparsed
        return self._has_lost_unread_files

    @cached_property
    def _has_lost_unread_files(self) -> bool:
        return self.old is not None and not self.old.unread <= self.new.paths.keys()

    def changed_pages(self) -> Iterator[Versions]:
        earlier: dict[str, FileFacts] = {}
        if self.old:
            both = zip(self.new.facts(self.edited), self.old.facts(self.edited), strict=True)
            yield from (_versions(name, now, before) for (name, now), (_, before) in both)
            earlier = {self.moved[name]: one for name, one in self.old.facts(self.moved)}
        yield from (_versions(name, now, earlier.get(name)) for name, now in self.new.facts(self.added))


def _versions(name: str, now: FileFacts, before: FileFacts | None) -> Versions:
    return Versions(name, now, None if now.unparsed or not before or before.unparsed else before)


def _unique(marked: Iterable[tuple[str, str]]) -> dict[str, str]:
    names = defaultdict(list)
    for mark, name in marked:
        names[mark].append(name)
    return {mark: found[0] for mark, found in names.items() if mark and len(found) == 1}
