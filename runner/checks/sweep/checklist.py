"""The checks that a release calls for, made one at a time: there may be a million."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from urllib.parse import unquote

from runner.checks.sweep.chains import IMPOSSIBLE
from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.findings import UrlCheck, UrlKind
from runner.release import urls
from runner.release.deployment import Behaviour
from runner.release.release import File, Mapping, Release
from runner.release.routing.router import (
    SPLAT,
    Request,
    Why,
    as_rule,
    composed_names,
    encode_path,
    is_about_caching,
    twin_of,
)
from runner.release.routing.rule_examples import examples, header_examples
from runner.release.routing.rules import GROUP

# Deep, and in need of escapes, so that a host that decodes or cuts what `*` matched is caught.
_INVENTED_RESTS = ("release-runner/Splat test-é.html", "splat-test")
_EXAMPLES_TRIED = 20
_MOST_REVISITS = 100
_NEEDS_NO_ESCAPE = re.compile(r"[A-Za-z0-9/._-]*").fullmatch


class Checklist:
    def __init__(self, expectations: Expectations, site: urls.ServedSite, behaviour: Behaviour) -> None:
        self._expectations = expectations
        self._release = expectations.release
        self._router = expectations.router
        self._site = site
        self._behaviour = behaviour

    def first(self, *, has_marker: bool) -> Iterator[UrlCheck]:
        """The marker, and the self-tests: checks that must fail."""
        if has_marker:
            yield UrlCheck(UrlKind.MARKER, self._expectations.marker)
        yield UrlCheck(UrlKind.SELF_TEST, self._expectations.marker, file=File("0" * 64, 0))
        impossible = f"{self._expectations.base}/{IMPOSSIBLE}"
        is_missing = self._expectations.answer(impossible).status in (404, 410)
        if has_marker and is_missing and self._is_foreseeable(Request(unquote(impossible))):
            yield UrlCheck(UrlKind.SELF_TEST, impossible)

    def pages(self, left_out: Container[str] = ()) -> Iterator[UrlCheck]:
        site, has_headers = self._release.site, bool(self._release.headers)
        for path, name in self._expectations.pages.items():
            if name in left_out:
                continue
            target = path if _NEEDS_NO_ESCAPE(path) else encode_path(path)
            headers = self._router.headers(Request(path)) if has_headers else ()
            yield UrlCheck(UrlKind.PAGE, target, name, site[name], headers)

    def kept(self) -> Iterator[UrlCheck]:
        assets = {name: asset.file for name, asset in self._release.kept.items()}
        for path, name in Release(assets, serving=self._release.serving).page_paths.items():
            yield UrlCheck(UrlKind.KEPT, encode_path(path), name, assets[name])

    def media(self) -> Iterator[UrlCheck]:
        for item in self._release.media:
            yield UrlCheck(UrlKind.MEDIA, urls.resolve(item.url, ""), item.path, File(item.sha256, item.size))

    def routes(self) -> Iterator[UrlCheck]:
        """Every redirect, rule and header rule that answers some request."""
        for row in self._release.mappings:
            yield from self._splat_checks(row) if row.is_splat else self._exact_checks(row)
            if row.either_slash and (twin := twin_of(row.source)) and self._answers(row, twin):
                yield UrlCheck(UrlKind.SPELLING, encode_path(twin))
        for rule in self._release.rules:
            kind = UrlKind.MAPPING if rule.is_redirect else UrlKind.RULE
            for request in filter(self._is_foreseeable, examples(self._router, rule)):
                invented = bool(GROUP.search(rule.target))
                yield UrlCheck(kind, _target_of(request), rule=rule, invented=invented, host=request.host)
        requests = (one for rule in self._release.headers for one in header_examples(self._router, rule))
        for request in filter(self._is_foreseeable, dict.fromkeys(requests)):
            # Other hosts label even their 404 with the rule's Content-Encoding, and it is then unreadable.
            left_off = set(self._router.headers(request)) - set(self._router.answer(*request).headers)
            if all(is_about_caching(name) for name, _ in left_off):
                yield UrlCheck(UrlKind.HEADER_RULE, _target_of(request), host=request.host)

    def extras(self) -> Iterator[UrlCheck]:
        """Names with accents as people type them, and a script that does not exist."""
        if self._release.serving.has_own_routes:
            return
        composed = set(composed_names(self._release).values())
        for path, name in self._expectations.pages.items() if composed else ():
            typed = unicodedata.normalize("NFC", path) if name in composed else None
            if typed and self._router.answer(typed).file == name:
                yield UrlCheck(UrlKind.ACCENTS, encode_path(typed))
        script = f"{self._expectations.base}/{IMPOSSIBLE}.js"
        if self._expectations.fallback and self._expectations.answer(script).why is Why.MISSING:
            yield UrlCheck(UrlKind.MISSING_ASSET, script)

    def revisits(self, base: Expectations) -> Iterator[UrlCheck]:
        """Changed files. Those of the same size come first, since nginx's ETag holds the size."""
        site = self._release.site
        changed = sorted(
            (old.size != site[name].size, path, name)
            for path, name in self._expectations.changed_from(base).items()
            if (old := base.file_at(path))
        )
        for _, path, name in changed[:_MOST_REVISITS]:
            yield UrlCheck(UrlKind.REVISIT, encode_path(path), name, site[name])

    def _is_foreseeable(self, request: Request) -> bool:
        """False for a rewrite that finds no file, on a host that then goes on in its own way."""
        if not self._behaviour.rewrites_fall_through:
            return True
        answer = self._router.answer(*request)
        return answer.rule is None or (answer.rule.status, answer.status) != (200, 404)

    def _answers(self, row: Mapping, path: str) -> bool:
        return self._router.answer(path).rule == as_rule(row)

    def _exact_checks(self, row: Mapping) -> Iterator[UrlCheck]:
        if self._answers(row, row.source):
            yield UrlCheck(UrlKind.MAPPING, encode_path(row.source), rule=row)

    def _splat_checks(self, row: Mapping) -> Iterator[UrlCheck]:
        """One invented path, and one that should lead to a real file if there is such a path."""
        for rests, invented in ((_INVENTED_RESTS, SPLAT in row.target), (self._real_rests(row), False)):
            paths = (row.source[:-1] + rest for rest in rests)
            if path := next((path for path in paths if self._answers(row, path)), None):
                yield UrlCheck(UrlKind.MAPPING, encode_path(path), rule=row, invented=invented)

    def _real_rests(self, row: Mapping) -> Iterable[str]:
        address = urls.parts_of(row.target)[0]
        if address.count(SPLAT) != 1:
            return []
        before, after = map(unquote, address.split(SPLAT))
        return [
            found[len(start) : len(found) - len(after)]
            for start in dict.fromkeys((before, self._site.relative(before)))
            for at in [bisect_left(self._destinations, start)]
            for found in self._destinations[at : at + _EXAMPLES_TRIED]
            if found.startswith(start) and found[len(start) :].endswith(after)
        ]

    @cached_property
    def _destinations(self) -> list[str]:
        return sorted([*self._expectations.pages, *(unquote(item.url) for item in self._release.media)])


def _target_of(request: Request) -> str:
    return encode_path(request.path) + (f"?{request.query}" if request.query else "")
