"""What a request must get from a release. Targets implement this, and the verifier checks that they do.

`Router.answer` tries, in this order:

1. the marker, which nothing hides;
2. the first of the early rules that matches;
3. the mappings: an exact one, or else the longest splat;
4. the first of the other rules that matches;
5. the files;
6. `fallback`, unless the path names an asset, or else `not_found`.

Paths are those of the host, decoded, and letter case matters.
"""

import re
import unicodedata
from collections.abc import Iterable
from enum import Enum
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from runner.release.files.content_types import BY_EXTENSION
from runner.release.release import MARKER_PATH, Mapping, Release
from runner.release.routing.rule_index import Request as Request
from runner.release.routing.rule_index import RuleIndex
from runner.release.routing.rule_index import encode_path as encode_path
from runner.release.routing.rules import REST, Rule, filled

SPLAT = ":splat"
CONTENT_ENCODING = "content-encoding"
# An error gets none of these, or a script that was missing for a moment would stay so for a year.
_CACHING = ("cache-control", "expires", "surrogate-control")
_UNTYPED_ASSETS = ("bin", "br", "glb", "gltf", "jsx", "tsx", "unityweb", "vue", "zst")
# Any other ending may belong to a page of an app, such as /people/jo.smith. Letter case is ignored.
ASSET_EXTENSIONS = tuple(
    sorted({*_UNTYPED_ASSETS, *(name for name, kind in BY_EXTENSION.items() if "html" not in kind)})
)
_ASSET = re.compile(rf"\.(?:{'|'.join(map(re.escape, ASSET_EXTENSIONS))})\Z", re.IGNORECASE | re.ASCII)


class Why(Enum):
    OUTSIDE = "outside"  # not under `Serving.base`, so the release has no say, and the status is 0
    MARKER = "marker"
    RULE = "rule"  # a rule or a mapping
    FILE = "file"
    FOLDER = "folder"  # a redirect that adds the final /. Some hosts serve the page at once instead
    FALLBACK = "fallback"
    MISSING = "missing"  # a site with routes and functions of its own may still answer


class Answer(NamedTuple):
    why: Why
    status: int
    location: str | None = None  # percent-encoded, with the query
    file: str | None = None  # the key in `release.site` of the body. None: the server's own words
    headers: tuple[tuple[str, str], ...] = ()  # from the header rules alone
    rule: Rule | None = None  # a mapping is given as `as_rule` makes it


class Router:
    """Make one for a release and keep it: each answer then takes nearly constant time."""

    def __init__(self, release: Release) -> None:
        self.release = release
        self.marker_path = release.serving.base + MARKER_PATH
        # There may be a million exact rows, so each stays a row, under its path, until a request names it.
        rows = release.mappings
        self._row_at = {twin_of(row.source): row for row in rows if row.either_slash}
        splats = []
        for row in rows:
            if row.is_splat:
                splats.append(as_rule(row))
            else:
                self._row_at[row.source] = row
        splats.sort(key=lambda rule: -len(rule.source))
        early = sum(rule.early for rule in release.rules)
        self._rules = RuleIndex([*release.rules[:early], *splats, *release.rules[early:]])
        self._headers = RuleIndex(release.headers)

    def answer(self, path: str, query: str = "", host: str = "") -> Answer:
        """The arguments are those of `Request`."""
        if not is_under(path, self.release.serving.base):
            return Answer(Why.OUTSIDE, 0)
        if path == self.marker_path:
            return Answer(Why.MARKER, 200)
        request = Request(path, query, host)
        answer = self._by_rule(request) or self.by_file(path, query) or self._unknown(path)
        if answer.location is None and self.release.headers:
            headers = self.headers(request)
            if not _may_be_encoded(answer):
                headers = tuple(one for one in headers if one[0].lower() != CONTENT_ENCODING)
            if answer.status >= 400:
                headers = tuple(one for one in headers if not is_about_caching(one[0]))
            return answer._replace(headers=headers)
        return answer

    def _by_rule(self, request: Request) -> Answer | None:
        row, rules = self._row_at.get(request.path), self._rules.rules
        needs_rules = rules and (rules[0].early or not row)
        rule, groups = next(self._rules.matches(request), (None, [])) if needs_rules else (None, [])
        if row and not (rule and rule.early):
            rule, groups = as_rule(row), [""]  # at a splat's twin, the splat stands for nothing
        if rule is None or (not rule.force and self.by_file(request.path)):
            return None
        target = filled(rule.target, groups)
        if rule.is_redirect:
            location = with_query(target, "" if rule.drops_query else request.query)
            return Answer(Why.RULE, rule.status, location, rule=rule)
        page = self.page_for(target)
        if page is None and rule.status == 200:
            return Answer(Why.RULE, 404, file=self._named(self.release.serving.not_found), rule=rule)
        return Answer(Why.RULE, rule.status, file=page, rule=rule)

    def by_file(self, path: str, query: str = "") -> Answer | None:
        """What the files alone give, if anything."""
        serving = self.release.serving
        if not is_under(path, serving.base):
            return None
        name = path[len(serving.base) + 1 :]
        if path.endswith("/"):
            found = self._file(name + "index.html")
            if not found and serving.either_slash and name:
                found = self._file_or_clean(name[:-1])
        else:
            found = self._file_or_clean(name)
            index = None if found else self._file(f"{name}/index.html".lstrip("/"))
            if index and not serving.either_slash:
                return Answer(Why.FOLDER, 301, with_query(encode_path(path) + "/", query))
            found = found or index
        return Answer(Why.FILE, 200, file=found) if found else None

    def page_for(self, target: str) -> str | None:
        """The file that the target of a rule with status 200, 404 or 410 names. No rule applies to it."""
        path, base = unquote(target), self.release.serving.base
        if not target or not is_under(path, base):
            return None
        name = path[len(base) :].strip("/")
        names = (name, f"{name}/index.html".lstrip("/"), name + ".html")
        return next(filter(None, map(self._file, names)), None)

    def headers(self, request: Request) -> tuple[tuple[str, str], ...]:
        given: dict[str, tuple[str, str]] = {}
        for rule, _ in self._headers.matches(request):
            for name, value in rule.headers:
                _, earlier = given.get(name.lower(), ("", ""))
                given[name.lower()] = (
                    name,
                    f"{earlier}, {value}" if rule.adds and earlier and value else value,
                )
        return tuple((name, value) for name, value in given.values() if value)

    @cached_property
    def pages(self) -> dict[str, str]:
        """A path that serves each file with status 200, and the file's key. Hidden files are left out."""
        paths = self.release.page_paths
        if not (self.release.mappings or self.release.rules or self.marker_path in paths):
            return paths
        return {shown: name for path, name in paths.items() if (shown := self._path_showing(name, path))}

    def _path_showing(self, name: str, own_path: str) -> str | None:
        if own_path != self.marker_path and not self._by_rule(Request(own_path)):
            return own_path
        others = [twin_of(own_path)] if self.release.serving.either_slash else []
        for spelling in filter(None, [own_path, *others]):
            answer = self.answer(spelling)
            if (answer.status, answer.file) == (200, name):
                return spelling
        return None

    def _unknown(self, path: str) -> Answer:
        serving = self.release.serving
        if serving.fallback and not is_asset(path):
            return Answer(Why.FALLBACK, 200, file=self._named(serving.fallback))
        return Answer(Why.MISSING, 404, file=self._named(serving.not_found))

    def _named(self, name: str | None) -> str | None:
        return self.release.serving.public_folder + name.lstrip("/") if name else None

    def _file_or_clean(self, name: str) -> str | None:
        is_clean = self.release.serving.clean_urls and name and not self.release.serving.has_own_routes
        return self._file(name) or (self._file(name + ".html") if is_clean else None)

    def _file(self, name: str) -> str | None:
        if self.release.serving.has_own_routes:
            path = "/" + name
            return self.release.page_paths.get(
                path.removesuffix("index.html") if path.endswith("/index.html") else path
            )
        if name in self.release.site:
            return name
        return None if name.isascii() else self._composed.get(name)

    @cached_property
    def _composed(self) -> dict[str, str]:
        return composed_names(self.release)


def _may_be_encoded(answer: Answer) -> bool:
    """Whether a rule's Content-Encoding applies. One for /*.gz must not label the page for a missing file."""
    if answer.why is Why.RULE:
        return answer.status == 200 and not (answer.file or "").endswith(".html")
    return answer.why is Why.FILE


def is_about_caching(header: str) -> bool:
    return header.lower().endswith(_CACHING)


def is_under(path: str, base: str) -> bool:
    return path.startswith(base + "/") or path == base != ""


def is_asset(path: str) -> bool:
    return _ASSET.search(path) is not None


def composed_names(release: Release) -> dict[str, str]:
    """Each file with decomposed accents, by the name that people type (NFC). It is served under both."""
    names = ((unicodedata.normalize("NFC", name), name) for name in release.site if not name.isascii())
    return {typed: name for typed, name in names if typed not in release.site}


def with_query(target: str, query: str) -> str:
    """The Location for a request with `query`: after the target's own query, before its fragment."""
    if not query:
        return target
    address, mark, fragment = target.partition("#")
    return f"{address}{'&' if '?' in address else '?'}{query}{mark}{fragment}"


def twin_of(source: str) -> str:
    """The path that differs from a source only by a final /, or "" if there is none."""
    if source.endswith("*"):
        return source[:-2] if source.endswith("/*") else ""
    return source[:-1] if source.endswith("/") else source + "/"


def spelled_out(mappings: Iterable[Mapping]) -> list[Mapping]:
    """The same redirects for a renderer that knows nothing of `either_slash`: each twin is an exact row."""
    rows = {row.source: row for row in mappings}
    for row in reversed(list(rows.values())):  # of two rows with one twin, `Router` takes the last
        if row.either_slash:
            rows[row.source] = row._replace(either_slash=False)
            if twin := twin_of(row.source):
                rows.setdefault(twin, Mapping(twin, target_for(row, twin), row.status, row.from_site_path))
    return sorted(rows.values())


def as_rule(row: Mapping) -> Rule:
    """What a row does for its own source. For its twin too, take the rows of `spelled_out`."""
    if row.is_splat:
        return Rule(row.source, (row.source[:-1], REST), row.target.replace(SPLAT, "{1}"), row.status)
    return Rule(row.source, (row.source,), row.target, row.status)


def target_for(mapping: Mapping, path: str) -> str:
    """Where `mapping` sends the `path` that it matched."""
    if not mapping.is_splat:
        return mapping.target
    return mapping.target.replace(SPLAT, encode_path(path[len(mapping.source) - 1 :]))
