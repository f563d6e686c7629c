"""From a request and its verdict in $rr_to to an answer, as `Router.answer` gives it.

$rr_file becomes the file that answers, as a path below the site's folder. $rr_page is the page for a
path that has no file, or "-" for nginx's own. $rr_serve is the URI that nginx then goes on with.
"""

import re
from collections.abc import Iterator

from runner.release.release import MARKER_PATH, folders_of
from runner.release.routing.router import (
    ASSET_EXTENSIONS,
    CONTENT_ENCODING,
    Router,
    Why,
    composed_names,
    encode_path,
)
from runner.release.routing.rule_index import path_groups
from runner.release.routing.rules import REDIRECT_STATUSES
from runner.targets.nginx import table
from runner.targets.nginx.file_types import Charset, OwnTypes
from runner.targets.nginx.headers import NginxHeaders
from runner.targets.nginx.scope import NOWHERE, Scope, declaring, on_match
from runner.targets.nginx.syntax import quoted

_FOLDER = "/"  # in $rr_file: the path names a folder, and lacks its final slash
_ASSET = rf"\.(?i:{'|'.join(ASSET_EXTENSIONS)})\z"

_REDIRECTING = r"""
    # Behind a proxy, nginx knows neither the scheme nor the port that the visitor used.
    absolute_redirect off;
    # Leading slashes are merged: a browser would read //name as another host.
    if ($rr_to ~ "^(?<rr_status>\d+)\S* (?:[/\x5c](?=[/\x5c]))*(?<rr_url>[^#]*)(?<rr_hash>.*)") {
        set $rr_ask "$rr_url $is_args";
    }
    set $rr_query $is_args$args;
    if ($rr_ask ~ "\?.* \?$") { set $rr_query &$args; }
    if ($rr_to ~ "^\S*\?") { set $rr_query ""; }
""" + "".join(
    f"    if ($rr_status = {n}) {{ return {n} $rr_url$rr_query$rr_hash; }}\n" for n in REDIRECT_STATUSES
)


class Pages:
    def __init__(self, router: Router, headers: NginxHeaders, charset: Charset, scope: Scope) -> None:
        self._router, self._serving, self._scope = router, router.release.serving, scope
        self._headers, self._charset = headers, charset
        self._own_types = OwnTypes(router.release.site, headers, scope)
        self._has_page_rules = any(not rule.is_redirect for rule in router.release.rules)
        self._late_status = self._status_of_unknown_paths()

    def lines(self) -> list[str]:
        return [
            declaring("rr_page", "rr_status"),
            *self._finding_the_file(),
            'if ($rr_file) { set $rr_to "file $rr_to"; }',
            on_match("$rr_to", r"^file (?<rr_to>(?s:\d+!.*)?)"),
            'if ($rr_to) { set $rr_file ""; set $rr_beside ""; }',
            f'if ($rr_file = {_FOLDER}) {{ set $rr_to "301 $rr_sent/"; set $rr_file ""; }}',
            *([on_match("$rr_path", _ASSET, "set $rr_page -;")] if self._serving.fallback else []),
            *self._guarding_the_encoding(list(self._finding_the_page()) if self._has_page_rules else []),
            'set $rr_serve "";',
            *self._folder_without_index(),
            f"if ($rr_file) {{ set $rr_serve {self._uri('$rr_file')}; }}",
            *self._charset.labelling,
            *self._own_types.choosing,
            f"if ($rr_to) {{ set $rr_serve {self._own_uri('answer')}; }}",
            'if ($rr_serve = $uri) { set $rr_serve ""; }',
            "if ($rr_serve) { rewrite ^ $rr_serve; }",
        ]

    def locations(self) -> list[str]:
        page = self._own_uri("unknown")
        found = [
            f"""location = {quoted(self._scope.base + MARKER_PATH)} {{
    expires epoch;
    etag off;
    if_modified_since off;
}}""",
            f"""location = {quoted(self._scope.own_path("answer"))} {{
    internal;
    error_page 404 410 {page};
    if ($rr_to ~ ^404) {{ return 404; }}
    if ($rr_to ~ ^410) {{ return 410; }}
    {self._headers.clearing()}{_REDIRECTING}    return 404;
}}""",
            self._page_location(),
            *self._own_types.locations,
        ]
        if self._late_status:
            found.append(f"error_page 404 {'= ' * (self._late_status == 200)}{page};")
            found += map(str, self._scope.displaced("error_page"))
        return found

    def _status_of_unknown_paths(self) -> int | None:
        """Pages with this status wait until nginx has found nothing, so the operator's locations come first.

        Otherwise `/* /index.html 200` would take over a proxy at /api/. `error_page` allows one status only.
        """
        probes = [self._serving.base + path for path in ("/x", "/x/y/z.q")]
        for rule in self._router.release.rules:
            is_open = not (rule.force or rule.is_conditional or rule.is_redirect)
            if is_open and all(path_groups(rule.pattern, path) is not None for path in probes):
                return rule.status if rule.status != 410 else None
        return 200 if self._serving.fallback else 404 if self._serving.not_found else None

    def _finding_the_file(self) -> Iterator[str]:
        """The last test that passes wins. $rr_bare has no final slash, and $rr_folder has one."""
        serving, base = self._serving, re.escape(self._scope.base)
        bare = r"/.*[^/]|(?!/))/?" if serving.either_slash else r".*[^/]|)"
        yield f'set $rr_file ""; set $rr_folder ""; set $rr_name {NOWHERE}; set $rr_bare {NOWHERE};'
        yield on_match("$rr_path", f"(?s)^(?=/){base}(?<rr_name>.*)")
        yield on_match("$rr_path", rf"(?s)^(?=/){base}(?<rr_bare>{bare}\z")
        yield on_match("$rr_name", r"(?s)^(?<rr_folder>.*/)\z")
        yield 'set $rr_beside "";'
        yield self._if_disk("-f", ".beside$rr_name", "set $rr_file $rr_name; set $rr_beside .beside;")
        index = "$rr_bare/index.html" if serving.either_slash else _FOLDER
        yield self._if_disk("-f", "$rr_bare/index.html", f"set $rr_file {index};")
        if serving.clean_urls:
            yield self._if_disk("-f", "$rr_bare.html", "set $rr_file $rr_bare.html;")
        yield self._if_disk("-f", "$rr_bare", 'set $rr_file $rr_bare; set $rr_beside "";')
        yield self._if_disk("-f", "${rr_folder}index.html", 'set $rr_file "${rr_folder}index.html";')
        if rows := list(self._typed_names()):
            bucket = table.bucket_of("$rr_key", rows, self._scope)
            yield 'set $rr_ask "";'
            yield on_match("$rr_path", r"^(?<rr_key>[^\t\n]+)\z", f"set $rr_ask {bucket};")
            yield on_match("$rr_ask", table.ROW + r"(?<rr_file>[^\n]*)")

    def _folder_without_index(self) -> Iterator[str]:
        """Answer 404 in place of nginx's 403, unless the operator has a location for the folder's path."""
        yield self._if_disk("-d", "$rr_name", "set $rr_serve $rr_path/index.html;")
        paths = self._scope.operator.exact_paths() if self._scope.operator else []
        folders = {
            folder for name in (self._router.release.site if paths else ()) for folder in folders_of(name)
        }
        for path in paths:
            if path == "/" or path.strip("/") in folders:
                yield f'if ($rr_path = {quoted(self._scope.text(path))}) {{ set $rr_serve ""; }}'

    def _typed_names(self) -> Iterator[tuple[str, str]]:
        """For each file with decomposed accents, the paths that people type, and their $rr_file."""
        for typed in composed_names(self._router.release):
            stems = {typed, typed.removesuffix(".html"), typed.removesuffix("/index.html")}
            for path in sorted(f"{self._scope.base}/{stem}{end}" for stem in stems for end in ("", "/")):
                if table.can_hold(path) and (answer := self._router.by_file(path)):
                    yield path, _FOLDER if answer.why == Why.FOLDER else f"/{answer.file}"

    def _typed_pages(self) -> Iterator[tuple[str, str]]:
        """The same for the targets of rules: each $rr_bare, and its $rr_page."""
        for typed in composed_names(self._router.release):
            for stem in sorted({typed, typed.removesuffix(".html"), typed.removesuffix("/index.html")}):
                if table.can_hold(typed):
                    yield f"/{stem}", f"/{self._router.page_for(encode_path(f'{self._scope.base}/{stem}'))}"

    def _guarding_the_encoding(self, finding_the_page: list[str]) -> list[str]:
        """An error page, or HTML in place of a missing file, must not be labelled as compressed."""
        if not self._headers.variable(CONTENT_ENCODING):
            return finding_the_page
        return [
            'set $rr_plain $rr_path; set $rr_ask "";',
            'if ($rr_file) { set $rr_plain ""; }',
            *finding_the_page,
            on_match("$rr_ask", r"(?s)^200!? /.*(?<!\.html)\z", 'set $rr_plain "";'),
            f"if ($rr_plain) {{ {self._headers.taking_back(CONTENT_ENCODING)} }}",
        ]

    def _finding_the_page(self) -> Iterator[str]:
        """As `Router.page_for`. A group could hold `..`, which must not lead out of the site."""
        base = re.escape(self._scope.base)
        yield f'set $rr_kind ""; set $rr_bare {NOWHERE};'
        yield on_match("$rr_to", "^(?<rr_kind>(?<rr_status>200|404|410)!?)", "set $rr_page -;")
        target = rf"(?!.*/\.\.(?:/|\z))(?=/)/*?{base}(?<rr_bare>(?:/.*?)??)/*\z"
        yield on_match("$rr_to", rf"(?s)^(?:200|404|410)!? {target}")
        for name in ("$rr_bare.html", "$rr_bare/index.html", "$rr_bare"):
            yield self._if_disk("-f", name, f"set $rr_page {name};")
        if rows := list(self._typed_pages()):
            bucket = table.bucket_of("$rr_key", rows, self._scope)
            yield 'set $rr_ask "";'
            yield on_match("$rr_bare", r"^(?<rr_key>[^\t\n]+)\z", f"set $rr_ask {bucket};")
            yield on_match("$rr_ask", table.ROW + r"(?<rr_page>[^\n]*)")
        yield 'set $rr_ask "$rr_kind $rr_page";'
        missing = f"set $rr_to 404; set $rr_page {self._name(self._serving.not_found)};"
        yield on_match("$rr_ask", r"^200(?<rr_part>!?) -\z", f"set $rr_kind 404$rr_part; {missing}")
        if self._late_status:
            yield f'if ($rr_kind = {self._late_status}) {{ set $rr_to ""; set $rr_kind ""; }}'
        yield on_match("$rr_kind", "^200", 'set $rr_to ""; set $rr_file $rr_page; set $rr_page "";')

    def _page_location(self) -> str:
        serving = self._serving
        usual = serving.fallback if self._late_status == 200 else serving.not_found
        lines = [
            "internal;",
            "error_page 418 /;  # any line here keeps a 404 from coming back under recursive_error_pages",
            "set $rr_file $rr_page;",
            f'if ($rr_page = "") {{ set $rr_file {self._name(usual)}; }}',
            *(["if ($rr_elsewhere) { set $rr_file -; }"] if serving.fallback and not serving.base else []),
            "set $rr_ask $rr_status$rr_file;",
            "if ($rr_ask = 410-) { return 410; }",
            "if ($rr_file = -) { return 404; }",
            f'set $rr_beside ""; set $rr_serve {self._uri("$rr_file")};',
            *self._charset.labelling,
            *self._own_types.choosing,
            "rewrite ^ $rr_serve last;",
        ]
        body = "".join(f"    {line}\n" for line in lines)
        return f"location = {quoted(self._scope.own_path('unknown'))} {{\n{body}}}"

    def _if_disk(self, test: str, name: str, actions: str) -> str:
        return f"if ({test} {quoted(self._scope.disk + name)}) {{ {actions} }}"

    def _name(self, page: str | None) -> str:
        return quoted(self._scope.text("/" + page.removeprefix("/"))) if page else "-"

    def _uri(self, variable: str) -> str:
        return quoted(self._scope.text(self._scope.base) + variable)

    def _own_uri(self, name: str) -> str:
        return quoted(self._scope.text(self._scope.own_path(name)))
