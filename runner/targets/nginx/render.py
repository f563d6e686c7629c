"""The configuration of one deployment.

It has to share a server block with the operator's own. So apart from `root` it uses only directives
that may be repeated, claims only locations at and below the marker, and never ends the rewrite phase.
"""

from collections import defaultdict
from pathlib import Path

from runner.errors import RunnerError
from runner.model.content_types import BY_EXTENSION
from runner.model.release import MARKER_PATH, Release, Serving, digest
from runner.targets.nginx import redirects
from runner.targets.nginx.inventory import Inventory
from runner.targets.nginx.operator_config import Surroundings
from runner.targets.nginx.syntax import NOTICE, dollar, literal, quoted, to_bytes

PREVIEW_HEADER = "X-Release-Runner-Preview"
_UNKNOWN_PATH = f"{MARKER_PATH}/unknown"

_MARKER = f"""location = {MARKER_PATH} {{
    expires epoch;
    etag off;
    if_modified_since off;
}}"""

_CLEAN_URLS = r"""set $rr_page $uri.html;
if (-f $request_filename) { set $rr_page ""; }
if (-f $document_root$rr_page) { rewrite [^/]\z $rr_page; }"""

# A folder without index.html is not found, where nginx would forbid it.
_FOLDERS = rf"""if ($rr_to) {{ rewrite ^ {redirects.ANSWER_PATH}; }}
%s
if (-f $request_filename/index.html) {{
    set $rr_to "301 $rr_sent/";
    rewrite [^/]\z {redirects.ANSWER_PATH};
}}
if (-d $request_filename) {{
    rewrite [^/]\z $uri/;
    rewrite ^ "${{uri}}index.html";
}}"""


def configuration(
    folder: Path,
    release: Release | None,
    inventory: Inventory | None = None,
    surroundings: dict[str, Surroundings] | None = None,
) -> dict[str, bytes]:
    """The files for a deployment's `folder`. An adopted site has no release, and gets only its root."""
    prefix = variable_prefix(folder)
    http, server = rules(release, prefix) if release else ([dollar(prefix)], [])
    live = [f"root {quoted(literal(str(folder / 'site'), prefix))};", *server]
    around = (surroundings or {}).get("preview")
    preview = [
        *map(str, around.inherited("add_header") if around else []),
        "add_header X-Robots-Tag noindex always;",
        f"add_header {PREVIEW_HEADER} {folder.name} always;",
    ]
    return {
        "tables.conf": file_of(http),
        "live/server.conf": file_of(live),
        "preview/server.conf": file_of([*preview, *live]),
    }


def rules(release: Release, prefix: str) -> tuple[list[str], list[str]]:
    """Lines for the http block, and all lines for the server block but `root`."""
    tables, tests = redirects.directives(release.mappings, prefix)
    return [dollar(prefix), *tables], [_types(), _MARKER, *tests, *_pages(release.serving, prefix)]


def file_of(lines: list[str]) -> bytes:
    return to_bytes("\n".join([NOTICE, *lines, ""]))


def variable_prefix(owner: Path | str) -> str:
    """Variables of the http block are shared by every site. Long names would overflow nginx's hash."""
    return f"rr{digest(str(owner))[:9]}_"


def _types() -> str:
    extensions = defaultdict(list)
    for extension, kind in BY_EXTENSION.items():
        # Operators' gzip_types and nginx's default charset_types know scripts by the older name.
        extensions[kind.replace("text/javascript", "application/javascript")].append(extension)
    return (
        "types {\n" + "".join(f"    {kind} {' '.join(names)};\n" for kind, names in extensions.items()) + "}"
    )


def _pages(serving: Serving, prefix: str) -> list[str]:
    lines = [_FOLDERS % (_CLEAN_URLS if serving.clean_urls else ""), redirects.answer_location()]
    if page := serving.fallback or serving.not_found:
        path = quoted(literal("/" + page.removeprefix("/"), prefix))
        lines += [
            f"error_page 404 {'= ' if serving.fallback else ''}{_UNKNOWN_PATH};",
            f"location = {_UNKNOWN_PATH} {{ internal; set $rr_page {path}; rewrite ^ $rr_page last; }}",
        ]
    return lines


def check(release: Release) -> list[RunnerError]:
    return redirects.check(release.mappings, variable_prefix(""))
