"""The config.json of a release (Build Output API v3), and its bulk redirects. No I/O.

Vercel goes through the routes until one without `continue` matches, then looks for a file, and only without
one goes through the routes after {"handle": "filesystem"}. Rules that yield to files stand there.
"""

import re
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import unquote

from runner.release.release import MARKER_PATH, Release
from runner.release.routing.router import (
    ASSET_EXTENSIONS,
    Router,
    as_rule,
    composed_names,
    encode_path,
    spelled_out,
)
from runner.release.routing.rule_index import path_groups
from runner.release.routing.rules import GROUP, Rule, spellings
from runner.system.errors import Refused, raise_all
from runner.targets.vercel import rule_routes
from runner.targets.vercel.folding import Route, fit, literal

MOST_ROUTES = 2048
_SPARE_ROUTES = 8  # for those that Vercel adds itself
_COPIES = ".release-runner-clean-urls"
_FILES = {"handle": "filesystem"}


class Layout(NamedTuple):
    config: dict[str, Any]
    bulk: list[dict[str, Any]]
    copies: dict[str, str]  # more files for static/, each with the key in `release.site` of its original


def lay_out(release: Release, own: dict[str, Any] | None) -> Layout:
    """`own` is the configuration of a site that is build output already. Our routes go before its own."""
    _refuse_too_many(len(release.rules) + len(release.headers))
    raise_all(rule_routes.faults(release))
    site = _Site(release)
    config = site.config() if own is None else own
    marker_path = release.serving.base + MARKER_PATH
    # First and final, so that no splat, middleware or rewrite can hide the marker.
    marker = {**_rewrite(marker_path, marker_path), "headers": {"Cache-Control": "no-store"}}
    early, late = site.before_files()
    headers = [rule_routes.header_route(rule) for rule in release.headers]
    routes = config.get("routes") or []
    needed = len(early) + len(late) + len(headers) + len(routes)
    _refuse_too_many(needed)
    redirects = fit(site.mappings, max(0, MOST_ROUTES - 1 - needed - _SPARE_ROUTES))
    _refuse_overtaken(release, redirects.bulk)

    ours = [*early, *redirects.routes, *late]
    # As late as they can be, so that few redirects get them.
    at = next((at for at, route in enumerate(ours) if "Location" not in route.get("headers", ())), len(ours))
    every = [marker, *ours[:at], *headers, *ours[at:], *routes]
    if _sets_caching(release) and own is None:
        never = {"headers": {"Cache-Control": "no-store"}}
        every = [route | never if route.get("status", 0) >= 400 else route for route in every]
    return Layout({**config, "routes": every}, redirects.bulk, site.copies)


def _sets_caching(release: Release) -> bool:
    """If so, errors must take it back: header routes apply before Vercel knows that a file is missing."""
    return any(name.lower() == "cache-control" for rule in release.headers for name, _ in rule.headers)


def _refuse_too_many(needed: int) -> None:
    if needed >= MOST_ROUTES:
        raise Refused(
            f"the site needs {needed:,} routes and its marker one; Vercel allows {MOST_ROUTES:,}",
            "move the site's own redirects to the redirect file as plain ones, which can be folded",
        )


def _refuse_overtaken(release: Release, bulk: list[dict[str, Any]]) -> None:
    raise_all(
        rule_routes.inexpressible(
            rule,
            f"it must come before {taken}, a bulk redirect, and Vercel tries those first",
            "replace exact redirects with splats until all fit in routes, or set the rule aside",
        )
        for rule in release.rules
        if rule.early
        for sources in [(row["source"] for row in bulk)]
        if (
            taken := next(
                (one for one in sources if path_groups(rule.pattern, unquote(one)) is not None), None
            )
        )
    )


class _Site:
    def __init__(self, release: Release) -> None:
        self._release, self._router = release, Router(release)
        self._base = release.serving.base
        self.mappings = spelled_out(release.mappings)
        self._pages = {} if release.serving.prebuilt else release.page_paths
        self._cleaned = {
            name: path for path, name in self._pages.items() if f"{self._base}/{name}" == path + ".html"
        }
        # An override takes a file's own name away, and old links still use it. A route can give it back, but
        # spoils the path for the routes below it. So where rules follow, the override goes to a copy.
        self.copies = {f"{_COPIES}/{name}": name for name in self._cleaned} if release.rules else {}

    def before_files(self) -> tuple[list[Route], list[Route]]:
        """The routes of the early rules, and of the others."""
        early: list[Route] = []
        late: list[Route] = []
        rules = self._release.rules
        mappings = [as_rule(row) for row in self.mappings] if rules and rules[0].early else []
        for at, rule in enumerate(rules):
            below = chain(rules[at + 1 :], mappings if rule.early else ())
            if rule.force:
                (early if rule.early else late).extend(self._routes(rule))
            elif any(other.force and rule_routes.may_overlap(rule.pattern, other.pattern) for other in below):
                # The first match wins, so what is below must not get this rule's requests.
                (early if rule.early else late).append(rule_routes.matching(rule))
        return early, late

    def config(self) -> dict[str, Any]:
        serving, cleaned = self._release.serving, self._cleaned
        # Vercel takes /a and /a/ for one page, so a/index.html beside a.html needs a route.
        routes = [_rewrite(f"{p}/", f"{p}/index.html") for p in cleaned.values() if f"{p}/" in self._pages]
        routes.append(_FILES)
        if cleaned and not self.copies:
            routes.append({"src": r"^/(.+)\.html$", "dest": "/$1", "check": True})
        routes += [self._composed(typed, name) for typed, name in composed_names(self._release).items()]
        yielding = [route for rule in self._release.rules if not rule.force for route in self._routes(rule)]
        # Without `check`, a rewrite that finds no file would end at Vercel's own 404 page.
        routes += [route if "status" in route else {**route, "check": True} for route in yielding]
        if serving.fallback or (_sets_caching(self._release) and not serving.not_found):
            routes.append({"src": rf"^/.*\.(?:{'|'.join(map(re.escape, ASSET_EXTENSIONS))})$", "status": 404})
        if unknown := serving.not_found or serving.fallback:
            last: Route = {"src": "^/.*$", "dest": literal(self._address(unknown.lstrip("/")))}
            routes.append({**last, "status": 404} if serving.not_found else last)
        html = "text/html; charset=utf-8"
        folder = _COPIES if self.copies else self._base
        overrides = {
            f"{folder}/{name}".lstrip("/"): {"path": path[1:], "contentType": html}
            for name, path in cleaned.items()
        }
        return {"version": 3, "routes": routes, "overrides": overrides}

    def _routes(self, rule: Rule) -> list[Route]:
        if rule.is_redirect or GROUP.search(rule.target):
            return rule_routes.routes_of(rule)
        if page := self._router.page_for(rule.target):
            return rule_routes.routes_of(rule, self._address(page))
        if rule.status == 410:
            why = f"status 410 needs a page, and {rule.target} is not in the site"
            raise rule_routes.inexpressible(rule, why, "point the rule at a file of the site")
        serving = self._release.serving
        unknown = serving.not_found or serving.fallback
        return rule_routes.routes_of(rule._replace(status=404), self._address(unknown) if unknown else None)

    def _composed(self, typed: str, name: str) -> Route:
        """The name as people type it, in each form that the file answers to."""
        path, ending = f"{self._base}/{typed}", ""
        if path.endswith("/index.html"):
            path, ending = path.removesuffix("/index.html"), r"(?:/|/index\.html)?"
        elif name in self._cleaned:
            path, ending = path.removesuffix(".html"), r"(?:/|\.html)?"
        return {
            "src": f"^{spellings(path)}{ending}$",
            "caseSensitive": True,
            "dest": literal(self._address(name)),
        }

    def _address(self, name: str) -> str:
        return encode_path(self._cleaned.get(name, f"{self._base}/{name}"))


def _rewrite(path: str, served: str) -> Route:
    return {"src": f"^{spellings(path)}$", "caseSensitive": True, "dest": literal(encode_path(served))}
