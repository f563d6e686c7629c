"""The configuration of one deployment.

A site at the top of its host has to share a server block with the operator's own lines. So apart from
`root` it uses only directives that may be repeated or that the operator's configuration is known to lack,
claims only locations at and below the marker, and never ends the rewrite phase. A site under a path has
the same lines inside a location of its own.

They run in this order: the request's path, `matching` for the rules, `headers`, and `pages` for the answer.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from runner.release.release import MARKER_PATH, File, Release, digest
from runner.release.routing.router import Router
from runner.targets.nginx import matching
from runner.targets.nginx.file_types import Charset, types_block
from runner.targets.nginx.headers import ADDING_CACHE_CONTROL, NginxHeaders, cache_lines
from runner.targets.nginx.inventory import Inventory
from runner.targets.nginx.operator_config import OperatorConfig
from runner.targets.nginx.pages import Pages
from runner.targets.nginx.scope import NOWHERE, Scope, declaring, on_match
from runner.targets.nginx.syntax import NOTICE, dollar, include, literal, quoted, to_bytes

PREVIEW_HEADER = "X-Release-Runner-Preview"
# Written by `probe`. It is included here, because a site under a path needs its header in a location.
NAMES_LIVE = "preview/name.live"


class _Lines(NamedTuple):
    block: list[str]
    adding_headers: list[str]


def configuration(
    folder: Path,
    release: Release | None,
    inventory: Inventory | None = None,
    surroundings: dict[str, OperatorConfig] | None = None,
    *,
    mount: str = "",
    caches: bool = False,
) -> dict[str, bytes]:
    """The files for a deployment's `folder`. An adopted site has no release, and lies under `mount`."""
    prefix = variable_prefix(folder)
    base = release.serving.base if release else mount
    scope = Scope(prefix, base, literal(str(folder / "site"), prefix), http=[dollar(prefix)])
    if release and inventory:
        release = replace(release, site=dict.fromkeys(inventory, File("", 0)))  # only the names matter
    rules = _rule_lines(release, scope) if release else []
    # $rr_beside is ".beside" for an asset that only the deployment on the other side of a switch has.
    files = (
        f"alias {quoted(scope.disk + '$rr_beside/')};"
        if base
        else f"root {quoted(scope.disk + '$rr_beside')};"
    )
    own_headers = {
        "live": [],
        "preview": [
            "add_header X-Robots-Tag noindex always;",
            f"add_header {PREVIEW_HEADER} {folder.name} always;",
            include(folder / "preview", "*.live"),
        ],
    }
    written = {}
    for role, adding in own_headers.items():
        scope.operator = (surroundings or {}).get(role)
        lines = _page_lines(release, inventory or {}, scope) if release else _adopted_lines(scope)
        adding += lines.adding_headers
        if caches and release:
            lines.block.extend(cache_lines(release.site, NginxHeaders(release), scope))
            adding.append(ADDING_CACHE_CONTROL)
        repeated = map(str, scope.displaced("add_header") if adding else [])
        written[f"{role}/server.conf"] = file_of(
            _placed([files, *repeated, *adding, *rules, *lines.block], scope)
        )
        # For the operator to include in a location whose own `add_header` would hide these.
        written[f"{role}/add.headers"] = file_of(adding)
    return {"tables.conf": file_of(scope.http), **written}


def rules(release: Release, prefix: str) -> tuple[list[str], list[str]]:
    """Lines for the http block, and for a server block whose `root` holds each file at its URL's path."""
    base = release.serving.base
    scope = Scope(prefix, base, "${document_root}" + literal(base, prefix), http=[dollar(prefix)])
    first, (block, adding) = _rule_lines(release, scope), _page_lines(release, {}, scope)
    return scope.http, _placed([*adding, *first, *block], scope)


def file_of(lines: list[str]) -> bytes:
    return to_bytes("\n".join([NOTICE, *lines, ""]))


def variable_prefix(owner: Path | str) -> str:
    """Variables of the http block are shared by every site. Long names would overflow nginx's hash."""
    return f"rr{digest(str(owner))[:9]}_"


def _rule_lines(release: Release, scope: Scope) -> list[str]:
    """$rr_path and $rr_sent are the path, decoded and as sent. They are empty where no rule may apply."""
    seen = "rr_seen_below" if scope.base else "rr_seen"
    if scope.base:
        own = "if ($rr_top) { set $rr_path $rr_top; }"
    else:
        own = 'if ($rr_elsewhere) { set $rr_path ""; }'
    has_conditions = any(rule.is_conditional for rule in release.rules) or any(
        r.host for r in release.headers
    )
    return [
        declaring(seen, "rr_top", "rr_elsewhere", "rr_beside"),
        "set $rr_path $uri;",
        own,
        "# An internal redirect comes through here again, and must not be taken for the visitor's request.",
        f'if (${seen}) {{ set $rr_path ""; }}',
        f"set ${seen} 1;",
        on_match("$rr_path", rf"^{re.escape(scope.base + MARKER_PATH)}(?:/|\z)", 'set $rr_path "";'),
        on_match("$request_uri", "^(?<rr_sent>[^?#]*)"),
        'if ($rr_path = "") { set $rr_sent ""; }',
        *(matching.SUBJECTS if has_conditions else []),
        *matching.lines(release, scope),
        *NginxHeaders(release).lines(scope),
    ]


def _page_lines(release: Release, inventory: Inventory, scope: Scope) -> _Lines:
    headers, charset = NginxHeaders(release), Charset(inventory, scope)
    pages = Pages(Router(release), headers, charset, scope)
    block = [*types_block(release.site, scope), *charset.directives, *pages.lines(), *pages.locations()]
    return _Lines(block, headers.adding())


def _adopted_lines(scope: Scope) -> _Lines:
    block = [
        declaring("rr_beside", "rr_top"),
        *(["if ($rr_top) { return 301 $uri$is_args$args; }"] if scope.base else []),
        f'set $rr_beside ""; set $rr_name {NOWHERE};',
        on_match("$uri", f"(?s)^{re.escape(scope.base)}(?<rr_name>.*)"),
        f"if (-f {quoted(scope.disk + '.beside$rr_name')}) {{ set $rr_beside .beside; }}",
        f'if (-e {quoted(scope.disk + "$rr_name")}) {{ set $rr_beside ""; }}',
    ]
    return _Lines(block, [])


def _placed(lines: list[str], scope: Scope) -> list[str]:
    """$rr_elsewhere tells a release at the top of the same host to keep out. $rr_top is the bare path."""
    if not scope.base:
        return lines
    return [
        on_match("$uri", rf"^(?<rr_elsewhere>{re.escape(scope.base)})(?:/|\z)"),
        f"location = {quoted(scope.base)} {{ set $rr_top $uri; rewrite ^ $uri/ last; }}",
        f"location ^~ {quoted(scope.base + '/')} {{",
        *lines,
        "}",
    ]
