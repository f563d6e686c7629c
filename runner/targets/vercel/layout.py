"""The config.json of a release (Build Output API v3), and its bulk redirects. No I/O."""

from typing import Any, NamedTuple

from runner.errors import Refused
from runner.model.release import MARKER_PATH, Release
from runner.model.routing import encode_path, page_paths
from runner.model.rules import spellings
from runner.targets.vercel.folding import Route, fit, literal

MOST_ROUTES = 2048
_SPARE_ROUTES = 8  # for those that Vercel adds itself


class Layout(NamedTuple):
    config: dict[str, Any]
    bulk: list[dict[str, Any]]


def lay_out(release: Release, own: dict[str, Any] | None) -> Layout:
    """`own` is the configuration of a site that is build output already. Mappings go before its routes."""
    config = _static_config(release) if own is None else own
    # First and final, so that no splat, middleware or rewrite can hide the marker.
    marker = {**_rewrite(MARKER_PATH, MARKER_PATH), "headers": {"Cache-Control": "no-store"}}
    routes = config.get("routes") or []
    free = MOST_ROUTES - 1 - len(routes)
    if free < 0:
        raise Refused(
            f"the site needs {len(routes):,} routes and its marker one; Vercel allows {MOST_ROUTES:,}",
            "move the site's own redirects to the mappings file, where they can be folded",
        )
    redirects = fit(release.mappings, max(0, free - _SPARE_ROUTES))
    return Layout({**config, "routes": [marker, *redirects.routes, *routes]}, redirects.bulk)


def _static_config(release: Release) -> dict[str, Any]:
    pages = page_paths(release)
    cleaned = {name: path for path, name in pages.items() if name == f"{path[1:]}.html"}
    # Vercel takes /a and /a/ for one page, so a/index.html beside a.html needs a route.
    routes = [_rewrite(f"{path}/", f"{path}/index.html") for path in cleaned.values() if f"{path}/" in pages]
    routes.append({"handle": "filesystem"})
    if cleaned:
        # An override takes a file's own name away, and old links still use it.
        routes.append({"src": r"^/(.+)\.html$", "dest": "/$1", "check": True})
    if unknown := release.serving.not_found or release.serving.fallback:
        name = unknown.lstrip("/")
        last: Route = {"src": "^/.*$", "dest": literal(encode_path(cleaned.get(name, f"/{name}")))}
        routes.append({**last, "status": 404} if release.serving.not_found else last)
    html = "text/html; charset=utf-8"
    overrides = {name: {"path": path[1:], "contentType": html} for name, path in cleaned.items()}
    return {"version": 3, "routes": routes, "overrides": overrides}


def _rewrite(path: str, served: str) -> Route:
    return {"src": f"^{spellings(path)}$", "caseSensitive": True, "dest": literal(encode_path(served))}
