"""Files that are no longer what their names say. Only those that the release changes are read."""

import hashlib
import json
import re
from collections.abc import Iterator
from xml.parsers import expat

from runner.checks.site.comparison import Comparison
from runner.checks.site.findings import SiteFinding
from runner.checks.site.parsing.files import is_sitemap
from runner.checks.site.site import Site
from runner.release import sitemaps
from runner.release.files.content_types import DEFAULT, content_type, is_page
from runner.release.files.markup import LARGEST_PAGE

_POINTER, _PAGE, _EMPTY = "is a Git LFS pointer", "is an HTML page", "is empty"
_NO_CODE = "holds only comments"
_POINTER_SIZES = range(126, 141)
_LARGEST_SNIFFED = 256 << 10  # what takes a file's place by mistake is small
_LARGEST_RETIRED = 2_000  # a small file may be commented out on purpose
_CODE = ("text/css", "text/javascript")
_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*+<(?:!doctype html|html|head|body)\b", re.IGNORECASE)
_ONLY_COMMENTS = re.compile(rb"(?:\s++|/\*.*?\*/|//[^\n]*+)", re.DOTALL)
_NOT_BUILT = re.compile(rb"\A---\r?\n|^(?:<{7} |@tailwind \w+;)", re.MULTILINE)
# Browsers look at the bytes, so a PNG may be called .jpg.
_SIGNATURES = {
    "image/": rb"\x89PNG\r\n|\xff\xd8\xff|GIF8|RIFF|....ftyp|\0\0[\x01\x02]\0|BM|II\*|MM\0|\xff\x0a|....JXL",
    "font/": rb"wOF[F2]|OTTO|true|ttcf|\0\x01\0\0",
    "application/wasm": rb"\0asm",
    "application/pdf": rb".{0,1024}%PDF",
}
_ENDS = {b"\x89PNG": b"IEND", b"\xff\xd8\xff": b"\xff\xd9", b"%PDF": b"%%EOF"}


def damaged_files(sites: Comparison) -> Iterator[SiteFinding]:
    new, old = sites.new, sites.old
    suspects = (name for name in sites.changed if _is_worth_reading(name, new))
    damaged = {name: cause for name, data in new.files(suspects) if (cause := _damage(name, data))}
    earlier = {name: before for name in damaged if (before := sites.name_in_base(name))}
    were = {name: _damage(name, data) for name, data in old.files(earlier.values())} if old else {}
    for name, cause in damaged.items():
        was = were.get(earlier.get(name, ""))  # None: the file is new, or could not be read
        if cause in (_EMPTY, _NO_CODE):
            had_size = old.release.site[earlier[name]].size if old and name in earlier else 0
            is_worse = was not in (None, _EMPTY, _NO_CODE) and (
                cause == _EMPTY or had_size > _LARGEST_RETIRED
            )
            is_worse = is_worse and (name in sites.loaded or content_type(name).startswith("application/"))
        else:
            is_worse = was == "" or (was != cause and cause == _POINTER)
            is_worse |= was != cause and cause == _PAGE and name in sites.loaded
        if is_worse and not new.header(new.paths[name], "content-encoding"):
            hint = "run `git lfs pull` before the build" if cause == _POINTER else ""
            unknown = name in earlier and was is None
            path = new.paths[name]
            yield SiteFinding("damaged_file", path, f"it {cause}", {name: ""}, hint, may_be_old=unknown)


def _is_worth_reading(name: str, site: Site) -> bool:
    kind, size = content_type(name), site.release.site[name].size
    if kind.endswith(("json", "xml")) and not is_page(name):
        return size <= LARGEST_PAGE and not name.endswith((".map", ".svgz"))
    if kind in (*_CODE, "application/gzip") or kind.startswith(tuple(_SIGNATURES)):
        return size <= _LARGEST_SNIFFED
    is_suspect = size in _POINTER_SIZES or (size == 0 and not is_page(name))
    return is_suspect and kind not in ("text/plain", "text/markdown")


def _damage(name: str, data: bytes | None) -> str | None:
    """Empty for a sound file, and None for one that could not be read."""
    kind = content_type(name)
    if data is None:
        return None
    if data.startswith(b"version https://git-lfs."):
        return _POINTER
    if is_page(name) or kind == DEFAULT:
        return ""
    if not data.removeprefix(b"\xef\xbb\xbf").strip():
        return _EMPTY
    if _HTML.match(data):
        return _PAGE
    if kind in _CODE:
        if _NOT_BUILT.search(data):
            return "holds front matter, a merge conflict or a directive that was not compiled"
        return _NO_CODE if _has_only_comments(data) else ""
    if kind.endswith(("json", "xml")) or name.endswith(".xml.gz"):
        return _syntax_error(kind, data)
    signature = next((one for start, one in _SIGNATURES.items() if kind.startswith(start)), None)
    if signature and (not re.match(signature, data, re.DOTALL) or data.count(b"\xef\xbf\xbd") > 10):
        return f"is not {kind}, or was copied as text"
    return (
        "is cut short" if any(data.startswith(one) and end not in data for one, end in _ENDS.items()) else ""
    )


def _has_only_comments(code: bytes) -> bool:
    at = 0
    while comment := _ONLY_COMMENTS.match(code, at):
        at = comment.end()
    return at == len(code)


def _syntax_error(kind: str, data: bytes) -> str:
    try:
        if kind.endswith("json"):
            json.loads(data, parse_constant=int)  # which refuses NaN, as browsers do
        else:
            data = sitemaps.unpack(data)
            # Crawlers forgive an empty line before the declaration. Browsers and feed readers do not.
            expat.ParserCreate().Parse(data.lstrip() if is_sitemap(data) else data, True)
    except RecursionError:
        return ""
    except (ValueError, LookupError, expat.ExpatError) as error:
        return f"no longer parses: {error}"
    return ""


def stale_copies(sites: Comparison) -> Iterator[SiteFinding]:
    """A server may send a.js.gz in place of a.js."""
    new, old, changed = sites.new, sites.old, set(sites.changed)
    for copy in [name for name in new.paths if name.endswith((".gz", ".br", ".zst"))]:
        original = copy.rpartition(".")[0]
        if original not in new.paths or changed.isdisjoint((copy, original)):
            continue
        had_both = old is not None and copy in old.paths and original in old.paths
        if copy.endswith(".gz"):
            is_stale = _differs(new, copy, original) and not (
                old and had_both and _differs(old, copy, original)
            )
        else:
            is_stale = had_both and copy not in changed
        if is_stale:
            cause = f"it is a stale copy: it does not hold what {original} now does"
            hint = "compress it again, or delete it"
            yield SiteFinding("damaged_file", new.paths[copy], cause, {copy: ""}, hint)


def _differs(site: Site, copy: str, original: str) -> bool:
    data, file = site.read(copy), site.release.site[original]
    if data is None or file.size > sitemaps.MAX_BYTES:
        return False
    try:
        return hashlib.sha256(sitemaps.unpack(data)).hexdigest() != file.sha256
    except sitemaps.Unreadable:
        return True
