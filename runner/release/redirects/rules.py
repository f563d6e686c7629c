"""The rules of a release's files as they are read: each with its place, and every error with its line."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from runner.release.notes import SET_ASIDE, Notes, brief
from runner.release.redirects.addresses import Addresses, BadRule, CannotHonour, MalformedLine, Unused
from runner.release.release import Mapping, Serving
from runner.release.routing.router import as_rule
from runner.release.routing.rules import PAGE_STATUSES, REDIRECT_STATUSES, HeaderRule, Rule
from runner.release.settings import Config
from runner.release.settings.stores import SetAside
from runner.system import stopping
from runner.system.errors import BadInput, raise_all

MOST_ERRORS = 1_000
UNREADABLE = "the old host could not read them either"

_STATUS = re.compile(r"([0-9]{3})(?:[.,]0+)?!?(?:\s+[-(A-Za-z].*)?")
_RULES_BETWEEN_SAFE_POINTS = 10_000


def is_status(typed: str) -> bool:
    return bool(_STATUS.fullmatch(typed))


def status_of(typed: str, *, pages: bool = False) -> int:
    """Read 301, also as `301!`, `301.0` or `301 Moved Permanently`. With `pages`, also 200, 404 and 410."""
    found = _STATUS.fullmatch(typed)
    status = int(found[1]) if found else 0
    if status in REDIRECT_STATUSES or (pages and status in PAGE_STATUSES):
        return status
    if pages:
        raise CannotHonour(
            f"the status {brief(typed)} cannot be honoured", "use 301, 302, 303, 307, 308, 200, 404 or 410"
        )
    if status in PAGE_STATUSES:
        raise BadRule(
            "status 200 is a rewrite, not a redirect"
            if status == 200
            else f"{status} is not a redirect status",
            "move the rule to a _redirects file, and add that to mappings.file",
        )
    raise BadRule(f"{brief(typed)} is not a redirect status", "use 301, 302, 303, 307 or 308")


class Place(NamedTuple):
    file: Path  # as messages show it
    line: int
    source: str = ""  # of the rule, as it was typed
    target: str = ""

    def __str__(self) -> str:
        """For evidence, which must not depend on where the project lies."""
        return f"{self.source} ({self.file.name}:{self.line})"


class PlacedRule(NamedTuple):
    place: Place
    item: Mapping | Rule
    ordered: bool  # False for a row of a table, where the most specific wins
    force: bool = True


class RuleCollector:
    def __init__(self, config: Config, serving: Serving, notes: Notes) -> None:
        self.config, self.settings, self.notes = config, config.mappings, notes
        self.serving = serving  # a file may change it
        self.addresses = Addresses(config.site.live_url, notes, serving)
        self.shown = config.shown(config.file)
        self.place = Place(self.shown, 0)  # of the rule that is being read
        self.entries: list[PlacedRule] = []
        self._headers: list[tuple[Place, HeaderRule]] = []
        self._table: dict[tuple[str, str], tuple[Place, Mapping]] = {}  # by host and source
        self._files: list[Path] = []
        self._errors: list[tuple[Place, BadInput]] = []
        self._rules_read = 0  # in this file
        self._unreadable: list[tuple[Place, str, str]] = []
        self._passes_over = False
        self._set_aside: dict[str, list[SetAside]] = {}
        for one in self.settings.set_aside:
            self._set_aside.setdefault(one.source, []).append(one)
        self._excusing: set[SetAside] = set()  # the `set_aside` entries that matched a rule with an error

    def open(self, file: Path) -> None:
        self.shown, self._rules_read, self._unreadable = self.config.shown(file), 0, []
        self._files.append(self.shown)
        self._passes_over = False

    def pass_over_unreadable_lines(self) -> None:
        """Skip the open file's unreadable lines. For formats whose host does so."""
        self._passes_over = True

    def close(self) -> None:
        if self._unreadable and len(self._unreadable) == self._rules_read:
            self.refuse_at(*self._unreadable[0])  # no line is a rule, so the file is in another format
        if not self._rules_read:
            self.notes.add("Redirect files that hold no rule", self.shown.name)

    @contextmanager
    def reading(self, line: int, source: str = "", target: str = "") -> Iterator[None]:
        """Wraps the reading of one rule. An error is recorded, so that the other rules are checked too."""
        self.place = place = Place(self.shown, line, source, target)
        self._rules_read += 1
        if self._rules_read % _RULES_BETWEEN_SAFE_POINTS == 0:
            stopping.safe_point()
        try:
            yield
        except Unused as unused:
            self.put_aside(place, unused.cause)
        except BadRule as error:
            if isinstance(error, MalformedLine) and self._passes_over:
                self.put_aside(place, UNREADABLE)
                self._unreadable.append((place, error.cause, error.remedy))
            elif setting := self._setting_for(place):
                self._excusing.add(setting)
                self._put_aside_by(setting, place)
            else:
                way_out = way_to_set_aside(place) if isinstance(error, CannotHonour) else ""
                self.refuse_at(place, error.cause, error.remedy + way_out)

    def add(self, item: Mapping | Rule, *, force: bool = True, ordered: bool = True) -> None:
        """`force` is for a Mapping, which has no such field."""
        self.entries.append(
            PlacedRule(self.place, item, ordered, item.force if isinstance(item, Rule) else force)
        )

    def add_headers(self, line: int, source: str, rule: HeaderRule) -> None:
        self._headers.append((Place(self.shown, line, source), rule))

    @property
    def site_path_place(self) -> Place:
        file, _, line = self.config.place("media", "site_path").rpartition(":")
        return Place(Path(file), int(line))

    def add_row(self, source: str, target: str, status: int) -> None:
        """Add a table's row as it was typed. Row order means nothing, so rows for one source must agree."""
        host, path = self.addresses.alias_of(source)
        new = Mapping(self.addresses.source(path), self.addresses.target(target, path), status)
        place, old = self._table.setdefault((host, new.source), (self.place, new))
        if old is new:
            self.entries.append(PlacedRule(place, as_rule(new)._replace(host=host) if host else new, False))
            return
        if not same_address(new.target, old.target):
            differences = f"targets: {brief(new.target)} here, and {brief(old.target)}"
        elif new.status != old.status:
            differences = f"statuses: {new.status} here, and {old.status}"
        else:
            return
        raise BadRule(
            f"{brief(new.source)} has two {differences} on {line_of(place, self.place)}", "keep one"
        )

    def kept(self) -> tuple[list[PlacedRule], list[HeaderRule]]:
        """What was read, without what `set_aside` names. Call it once, after the last file."""
        used = set(self._excusing)

        def stays(place: Place) -> bool:
            setting = self._setting_for(place)
            # A `set_aside` entry that excused an error does not also drop valid rules of the same source.
            if setting is None or setting in self._excusing:
                return True
            used.add(setting)
            self._put_aside_by(setting, place)
            return False

        entries = [entry for entry in self.entries if stays(entry.place)]
        headers = [rule for place, rule in self._headers if stays(place)]
        for setting in set(self.settings.set_aside) - used:
            self.notes.add("Entries of mappings.set_aside that name no rule", setting.source)
        return entries, headers

    def sets_aside_header(self) -> bool:
        """Whether `set_aside` names the very header that is being read. It then leaves the others alone."""
        setting = next(
            (one for one in self._set_aside.get(self.place.source, ()) if one.target == self.place.target),
            None,
        )
        if setting:
            self._excusing.add(setting)
            self._put_aside_by(setting, self.place)
        return setting is not None

    def put_aside(self, place: Place, why: str) -> None:
        self.notes.add(f"{SET_ASIDE}, since {why}", str(place))

    def _put_aside_by(self, setting: SetAside, place: Place) -> None:
        self.notes.add(f"{SET_ASIDE} by mappings.set_aside ({brief(setting.reason)})", str(place))

    def _setting_for(self, place: Place) -> SetAside | None:
        named = self._set_aside.get(place.source)
        return next((one for one in named if one.target in (None, place.target)), None) if named else None

    def error(self, line: int, cause: str, remedy: str = "") -> BadInput:
        return BadInput(f"{self.shown}:{line}: {cause}", remedy)

    def refuse(self, line: int, cause: str, remedy: str) -> None:
        self.refuse_at(Place(self.shown, line), cause, remedy)

    def refuse_at(self, place: Place, cause: str, remedy: str) -> None:
        start = f"{place.file}:{place.line}"
        self._errors.append((place, BadInput(f"{start}: {cause}", remedy)))
        if len(self._errors) == MOST_ERRORS:
            errors, self._errors = self.errors(), []
            raise_all([*errors, BadInput(f"{start}: stopped reading after {MOST_ERRORS:,} errors")])

    def errors(self) -> list[BadInput]:
        order = {file: number for number, file in enumerate(self._files)}
        found = sorted(self._errors, key=lambda one: (order.get(one[0].file, -1), one[0].line))
        return [error for _, error in found]


def way_to_set_aside(place: Place) -> str:
    """Text to append to a remedy, saying how to set this rule aside. Empty if its source is unknown."""
    if not place.source:
        return ""
    source = json.dumps(place.source, ensure_ascii=not place.source.isprintable())
    return f'; or add this to mappings.set_aside in release.toml: {{ source = {source}, reason = "..." }}'


def line_of(place: Place, seen_from: Place) -> str:
    return f"line {place.line}" + (f" of {place.file.name}" if place.file != seen_from.file else "")


def same_address(one: str, other: str) -> bool:
    return one == other or unquote(one, "latin-1") == unquote(other, "latin-1")
