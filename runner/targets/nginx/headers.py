"""Header rules: a variable for each header's name, which `add_header` leaves out while it is empty."""

from collections.abc import Iterable

from runner.release.files.hashed_names import is_hashed_asset
from runner.release.release import Release
from runner.release.routing.router import is_about_caching
from runner.targets.nginx import matching, table
from runner.targets.nginx.scope import Scope, declaring, on_match
from runner.targets.nginx.syntax import quoted

CONTENT_TYPE = "content-type"


class NginxHeaders:
    def __init__(self, release: Release) -> None:
        self._rules = release.headers
        self._spelling = {name.lower(): name for rule in self._rules for name, _ in rule.headers}
        self._numbers = {name: number for number, name in enumerate(self._spelling)}

    def variable(self, name: str) -> str | None:
        """The variable that holds this header's value. `name` is in lower case."""
        return f"$rr_h{self._numbers[name]}" if name in self._numbers else None

    def values(self, name: str) -> list[str]:
        given = (value for rule in self._rules for own, value in rule.headers if own.lower() == name)
        return sorted(set(filter(None, given)))

    def lines(self, scope: Scope) -> list[str]:
        """Each value is gathered in $rr_gN with ", " before it, and the first of those is then cut off."""
        numbers = self._numbers.values()
        found = [declaring(f"rr_g{number}", f"rr_h{number}") for number in numbers]
        for rule in self._rules:
            actions = ""
            for name, value in rule.headers:
                gathered = f"rr_g{self._numbers[name.lower()]}"
                if not (rule.adds and value) or name.lower() == CONTENT_TYPE:
                    actions += f' set ${gathered} "";'
                actions += scope.appending(gathered, value and f", {value}")
            found.append(on_match(*matching.test_of(rule), actions))
        return found + [on_match(f"$rr_g{number}", f"^, (?<rr_h{number}>.*)") for number in numbers]

    def adding(self) -> list[str]:
        """`add_header` would send a second Content-Type, so `file_types` sees to that one.

        Without `always`, nginx leaves a header off its errors.
        """
        return [
            f"add_header {quoted(spelling)} {self.variable(name)}{' always' * (not is_about_caching(name))};"
            for name, spelling in self._spelling.items()
            if name != CONTENT_TYPE
        ]

    def taking_back(self, name: str) -> str:
        """Directives that empty this header. Unlike `clearing`, they last through an internal redirect."""
        return " ".join(f'set $rr_{kind}{self._numbers[name]} "";' for kind in "gh")

    def clearing(self) -> str:
        return " ".join(f'set {self.variable(name)} "";' for name in self._numbers)


# Cache-Control on the runner's own nginx, wherever no header rule gives one.

ADDING_CACHE_CONTROL = "add_header Cache-Control $rr_cache;"  # not `always`: no error may be kept


def cache_lines(names: Iterable[str], headers: NginxHeaders, scope: Scope) -> list[str]:
    """A hashed asset is kept for a year. A cache must ask again for all else, so a switch shows at once.

    They follow `Pages.lines`. A hashed file that answers for another path, through a rule, is not kept.
    """
    found = ["set $rr_cache no-cache;"]
    if rows := [(f"/{name}", "") for name in sorted(names) if is_hashed_asset(name) and table.can_hold(name)]:
        bucket = table.bucket_of("$rr_asset", rows, scope)
        found += [
            'set $rr_ask "";',
            on_match("$rr_file", r"^(?<rr_asset>[^\t\n]+)\z", f"set $rr_ask {bucket};"),
            'if ($rr_file != $rr_name) { set $rr_ask ""; }',
            on_match("$rr_ask", table.ROW, 'set $rr_cache "max-age=31536000, immutable";'),
        ]
    if of_rules := headers.variable("cache-control"):
        found.append(f'if ({of_rules}) {{ set $rr_cache ""; }}')
    return found
