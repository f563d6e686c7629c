"""The Content-Type of a file on nginx. The operator's types hold, and the runner fills the gaps."""

import re
from collections import defaultdict
from collections.abc import Collection

from runner.release.files.content_types import BY_EXTENSION, BY_NAME
from runner.targets.nginx import table
from runner.targets.nginx.headers import CONTENT_TYPE, NginxHeaders
from runner.targets.nginx.inventory import Inventory
from runner.targets.nginx.operator_config import Directive
from runner.targets.nginx.scope import Scope, on_match
from runner.targets.nginx.syntax import quoted, unquoted

# Where nginx's own mime.types says more than the runner's table, or something else. An operator's
# gzip_types and charset_types know files by these names.
_STOCK = {
    "application/java-archive": "war ear",
    "application/javascript": "cjs js mjs",
    "application/mac-binhex40": "hqx",
    "application/octet-stream": "bin exe dll deb dmg iso img msi msp msm",
    "application/postscript": "ps eps ai",
    "application/vnd.oasis.opendocument.graphics": "odg",
    "application/vnd.wap.wmlc": "wmlc",
    "application/x-cocoa": "cco",
    "application/x-java-archive-diff": "jardiff",
    "application/x-java-jnlp-file": "jnlp",
    "application/x-makeself": "run",
    "application/x-perl": "pl pm",
    "application/x-pilot": "prc pdb",
    "application/x-rar-compressed": "rar",
    "application/x-redhat-package-manager": "rpm",
    "application/x-sea": "sea",
    "application/x-shockwave-flash": "swf",
    "application/x-stuffit": "sit",
    "application/x-tcl": "tcl tk",
    "application/x-x509-ca-cert": "pem",
    "application/x-xpinstall": "xpi",
    "application/xspf+xml": "xspf",
    "audio/midi": "mid midi kar",
    "audio/x-m4a": "m4a",
    "audio/x-realaudio": "ra",
    "image/vnd.wap.wbmp": "wbmp",
    "image/x-jng": "jng",
    "image/x-ms-bmp": "bmp",
    "text/mathml": "mml",
    "text/vnd.sun.j2me.app-descriptor": "jad",
    "text/vnd.wap.wml": "wml",
    "text/x-component": "htc",
    "text/xml": "xml",
    "video/3gpp": "3gpp 3gp",
    "video/x-flv": "flv",
    "video/x-m4v": "m4v",
    "video/x-mng": "mng",
    "video/x-ms-asf": "asx asf",
    "video/x-ms-wmv": "wmv",
}
_USUAL = BY_EXTENSION | {extension: kind for kind, names in _STOCK.items() for extension in names.split()}
_TEXT = {extension: kind for extension, kind in BY_EXTENSION.items() if kind.startswith("text/")}


def types_block(names: Collection[str], scope: Scope) -> list[str]:
    """Nothing while the operator's types cover the site, since any block ends their inheritance."""
    own = scope.operator.in_force("types") if scope.operator else []
    known = {unquoted(word).lower() for block in own for row in block.block for word in row.words[1:]}
    lacking = {extension: kind for extension, kind in _USUAL.items() if extension not in known}
    if own and lacking.keys().isdisjoint(name.rpartition(".")[2].lower() for name in names):
        return []
    extensions = defaultdict(list)
    for extension, kind in lacking.items():
        extensions[kind].append(extension)
    rows = [str(row) for block in scope.displaced("types") for row in block.block]
    rows += [f"{kind} {' '.join(each)};" for kind, each in extensions.items()]
    return ["types {\n" + "".join(f"    {row}\n" for row in rows) + "}"]


class Charset:
    """Labels each text file of the release that is UTF-8, unless the operator has set a charset."""

    def __init__(self, inventory: Inventory, scope: Scope) -> None:
        self.directives: list[str] = []
        self.labelling: list[str] = []  # to run once $rr_file is known
        # nginx refuses a second `charset`, so none is safe in a configuration that could not be read.
        if not scope.operator or any(map(scope.operator.has, ("charset", "charset_types", "source_charset"))):
            return
        scope.define("$rr_charset")
        kinds = {*_TEXT.values(), *map(_USUAL.__getitem__, _TEXT)} - {"text/html"}
        self.directives = ["charset $rr_charset;", f"charset_types {' '.join(sorted(kinds))};"]
        is_text = rf"^(?<rr_key>[^\t\n]*\.(?i:{'|'.join(_TEXT)}))\z"
        labelled = "set $rr_charset utf-8;"
        others = [(f"/{name}", "") for name, entry in inventory.items() if entry.is_utf_8 is False]
        if rows := [row for row in others if table.can_hold(row[0])]:
            self.labelling = [
                'set $rr_ask "";',
                on_match(
                    "$rr_file", is_text, f"{labelled} set $rr_ask {table.bucket_of('$rr_key', rows, scope)};"
                ),
                on_match("$rr_ask", table.ROW, 'set $rr_charset "";'),
            ]
        else:
            self.labelling = [on_match("$rr_file", is_text, labelled)]


class OwnTypes:
    """Types that a header rule or a file's name gives.

    nginx takes a type only from the extension or from the location, so such a file is served from a
    location of the runner's. That would skip the access rules of the operator's location, so a file that
    one of those guards keeps its usual type.
    """

    def __init__(self, names: Collection[str], headers: NginxHeaders, scope: Scope) -> None:
        endings = tuple(BY_NAME)
        last_parts = {name.rpartition("/")[2] for name in names if name.endswith(endings)}
        named = {name: kind for name, kind in BY_NAME.items() if name in last_parts}
        paths = {
            kind: scope.own_path(f"type-{number}")
            for number, kind in enumerate(sorted({*named.values(), *headers.values(CONTENT_TYPE)}))
        }
        # nginx does not see a Content-Encoding that `add_header` gave, and would compress once more.
        plain = "gzip off;" if headers.variable("content-encoding") else ""
        file = quoted(scope.disk + "$rr_beside$rr_file")
        self.locations = [
            f"location = {quoted(path)} {{ internal; alias {file}; types {{ }} default_type {quoted(kind)};"
            f" charset off; {plain} }}"
            for kind, path in paths.items()
        ]
        self.choosing: list[str] = []  # to run once $rr_serve is known, which it may change
        if not paths:
            return
        self.choosing.append('set $rr_type "";')
        for name, kind in named.items():
            self.choosing.append(on_match("$rr_file", rf"/{re.escape(name)}\z", f"set $rr_type {kind};"))
        if given := headers.variable(CONTENT_TYPE):
            self.choosing.append(f"if ({given}) {{ set $rr_type {given}; }}")
        self.choosing.append('if ($rr_file = "") { set $rr_type ""; }')
        if scope.operator and not scope.base:
            guarded = map(_paths_of, scope.operator.guarded_locations())
            self.choosing += [on_match("$rr_serve", each, 'set $rr_type "";') for each in guarded]
        self.choosing += [
            f"if ($rr_type = {quoted(scope.text(kind))}) {{ set $rr_serve {quoted(scope.text(path))}; }}"
            for kind, path in paths.items()
        ]


def _paths_of(location: Directive) -> str:
    """An expression for the paths that a location can match."""
    written = "".join(map(unquoted, location.words[1:]))
    for modifier, start in (("~*", "(?i)"), ("~", "")):
        if written.startswith(modifier):
            return start + written.removeprefix(modifier)
    return "^" + re.escape(written.lstrip("=^~")) + r"\z" * written.startswith("=")
