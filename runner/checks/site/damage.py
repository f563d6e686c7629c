"""Files that are no longer what their names say. Only those that the release changes are read."""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import cache
from xml.parsers import expat

from runner.checks.site.comparison import SitePair, Versions
from runner.checks.site.findings import SiteFinding
from runner.checks.site.parsing.files import is_sitemap
from runner.checks.site.site import Site
from runner.release import sitemaps
from runner.release.files.content_types import DEFAULT, content_type, is_page
from runner.release.files.markup import LARGEST_PAGE

_POINTER, _PAGE, _EMPTY = "is a Git LFS pointer", "is an HTML page", "is empty"
_ONLY_COMMENTS = "holds only comments"
_POINTER_SIZES = range(126, 141)
_LARGEST_SNIFFED = 256 << 10  # what takes a file's place by mistake is small
_LARGEST_RETIRED = 2_000  # a small file may be commented out on purpose
_CODE = ("text/css", "text/javascript")
_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*+<(?:!doctype html|html|head|body)\b", re.IGNORECASE)
_COMMENT = re.compile(rb"\xef\xbb\xbf|\s++|/\*.*?\*/|(?://|<!--)[^\n]*+|@charset[^;]*+;", re.DOTALL)
# Not so XML, gzip, an error message such as "undefined", or the path that a symbolic link held.
_LIKE_CODE = re.compile(rb"""(?!<|\x1f\x8b)(?:export\s|[^({=;"']*+.)""", re.DOTALL)
_FRONT_MATTER = (b"---\n", b"---\r\n")
_UNBUILT_LINE = re.compile(rb"\n(?:<{7} |@tailwind \w+;)")  # with ^, the search is many times slower
# Browsers look at the bytes, so a PNG may be called .jpg.
_SIGNATURES = {
    "image/": rb"\x89PNG\r\n|\xff\xd8\xff|GIF8|RIFF|....ftyp|\0\0[\x01\x02]\0|BM|II\*|MM\0|\xff\x0a|....JXL",
    "font/": rb"wOF[F2]|OTTO|true|ttcf|\0\x01\0\0",
    "application/wasm": rb"\0asm",
    "application/pdf": rb".{0,1024}%PDF",
}
_ENCODING = re.compile(rb"""<\?xml[^>]+encoding=["'](?!utf)([\w-]+)""", re.IGNORECASE)
_ENDS = {b"\x89PNG": b"IEND", b"\xff\xd8\xff": b"\xff\xd9", b"%PDF": b"%%EOF"}


def damaged_files(sites: SitePair) -> Iterator[SiteFinding]:
    new, old = sites.new, sites.old
    suspects = (name for name in sites.changed if _is_worth_reading(name, new))
    damaged = {name: cause for name, data in new.files(suspects) if (cause := _damage(name, data))}
    earlier = {name: before for name in damaged if (before := sites.name_in_base(name))}
    were = {name: _damage(name, data) for name, data in old.files(earlier.values())} if old else {}
    files_of_base = cache(lambda: set(old.release.site.values() if old else ()))
    for name, cause in damaged.items():
        was = were.get(earlier.get(name, ""))  # None: the file is new, or could not be read
        if content_type(name) in _CODE and cause in (_EMPTY, _ONLY_COMMENTS):
            had_size = old.release.site[earlier[name]].size if old and name in earlier else 0
            is_worse = was == "" and (cause == _EMPTY or had_size > _LARGEST_RETIRED) and name in sites.loaded
        else:
            is_never_meant = cause == _POINTER or (cause in (_PAGE, _EMPTY) and name in sites.loaded)
            is_new = was is None and name in sites.shown and new.release.site[name] not in files_of_base()
            is_worse = was == "" or is_new or (was != cause and is_never_meant)
        if is_worse and not new.header(new.paths[name], "content-encoding"):
            hint = "run `git lfs pull` before the build" if cause == _POINTER else ""
            unknown = name in earlier and was is None
            path = new.paths[name]
            yield SiteFinding("damaged_file", path, f"it {cause}", {name: ""}, hint, may_be_old=unknown)


def _is_worth_reading(name: str, site: Site) -> bool:
    kind, size = content_type(name), site.release.site[name].size
    if is_page(name) or (kind in (DEFAULT, "text/plain", "text/markdown") and not _is_for_programs(name)):
        return size in _POINTER_SIZES and not kind.startswith(("text/plain", "text/markdown"))
    is_read_whole = kind.endswith(("json", "xml")) or kind.startswith((*_CODE, *_SIGNATURES))
    return size <= (LARGEST_PAGE if is_read_whole else _LARGEST_SNIFFED) and not name.endswith(
        (".map", ".svgz")
    )


def _is_for_programs(name: str) -> bool:
    return ".well-known/" in name or name.endswith(("ads.txt", "security.txt", "sitemap.txt", ".geojson"))


def _damage(name: str, data: bytes | None) -> str | None:
    """Empty for a sound file, and None for one that could not be read."""
    kind = content_type(name)
    if data is None:
        return None
    if data.startswith(b"version https://git-lfs."):
        return _POINTER
    if is_page(name) or (kind == DEFAULT and not _is_for_programs(name)):
        return ""
    if not data.removeprefix(b"\xef\xbb\xbf").strip():
        return _EMPTY
    if _HTML.match(data):
        return _PAGE
    if kind in _CODE:
        return _not_code(data)
    is_json = kind.endswith("json") or (kind == DEFAULT and data.startswith(b"{"))
    if is_json or kind.endswith("xml") or name.endswith(".xml.gz"):
        return _syntax_error(data, is_json=is_json)
    signature = next((one for start, one in _SIGNATURES.items() if kind.startswith(start)), None)
    if signature and (not re.match(signature, data, re.DOTALL) or _was_copied_as_text(data)):
        return f"is not {kind}, or was copied as text"
    return "is cut short" if _is_cut_short(data) else ""


def _was_copied_as_text(data: bytes) -> bool:
    return data.count("\N{REPLACEMENT CHARACTER}".encode()) > max(10, len(data) // 100)


def _is_cut_short(data: bytes) -> bool:
    if data.startswith(b"wOF"):
        return len(data) < int.from_bytes(data[8:12])
    if data[8:12] == b"WEBP":
        return len(data) < int.from_bytes(data[4:8], "little")
    return any(data.startswith(start) and end not in data for start, end in _ENDS.items())


def _not_code(data: bytes) -> str:
    if data.startswith(_FRONT_MATTER) or _UNBUILT_LINE.search(b"\n" + data):
        return "holds front matter, a merge conflict or a directive that was not compiled"
    at = 0
    while comment := _COMMENT.match(data, at):
        at = comment.end()
    return _ONLY_COMMENTS if at == len(data) else "" if _LIKE_CODE.match(data, at) else "holds no code"


def _syntax_error(data: bytes, *, is_json: bool) -> str:
    try:
        if is_json:
            json.loads(data, parse_constant=int)  # which refuses NaN, as browsers do
        else:
            data = sitemaps.unpack(data)
            # Crawlers forgive an empty line before the declaration. Browsers and feed readers do not.
            data = data.lstrip() if is_sitemap(data) else data
            declared = _ENCODING.match(data)  # expat itself knows few
            text = data.decode(declared[1].decode()) if declared else data
            expat.ParserCreate(namespace_separator=" ").Parse(text, True)
    except RecursionError:
        return ""
    except (ValueError, LookupError, expat.ExpatError) as error:
        return f"no longer parses: {error}"
    return ""


def damaged_data(sites: SitePair, page: Versions) -> Iterator[SiteFinding]:
    if page.before and page.now.has_broken_json and not page.before.has_broken_json:
        cause = "the JSON in one of its <script> elements no longer parses"
        yield SiteFinding("damaged_file", sites.new.pages[page.name], cause, {page.name: ""})


def stale_copies(sites: SitePair) -> Iterator[SiteFinding]:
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
