"""`scope = "changed"`: which checks a sweep may leave out, and the evidence that says so."""

import hashlib
import heapq
import re
from collections.abc import Iterable, Iterator, KeysView
from functools import lru_cache
from urllib.parse import unquote

from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.findings import UrlCheck, UrlKind
from runner.release import urls
from runner.release.files.hashed_names import is_hashed_asset
from runner.release.release import Release, digest, folders_of
from runner.release.routing.router import encode_path
from runner.release.settings.verify import VerifyConfig
from runner.system.text import count, one_line

SAMPLE_FILES = 200
# Files that a host may take its routing or headers from.
_HOST_SETTINGS = re.compile(
    r"(?:^|/)(?:\.htaccess|web\.config|_redirects|_headers|_routes\.json|_worker\.js|netlify\.toml"
    r"|(?:vercel|firebase|staticwebapp\.config)\.json)(?:/|$)",
    re.IGNORECASE,
)
_COMPRESSED = re.compile(r"\.(?:gz|br|zst)$")


def why_whole(base: Release | None, release: Release) -> str:
    """Why the files that did not change might still answer otherwise; empty if nothing says so."""
    if base is None:
        return "this is the first release, or release-runner did not release the base"
    if base.headers != release.headers:
        return "the header rules changed"
    if (base.mappings, base.rules, base.serving) != (release.mappings, release.rules, release.serving):
        return "the routing changed"
    for name in sorted(release.files_differing_from(base)):
        may_be_middleware = not name.startswith(release.serving.public_folder)  # or the site's own routes
        if may_be_middleware or _HOST_SETTINGS.search(name):
            return f"{one_line(name)} changed, which may change the routing"
    return ""


class ChangedScope:
    """Every file that changed or that a changed page loads, and a sample that the release ID picks."""

    def __init__(
        self, base: Expectations, expectations: Expectations, needed: Iterable[str], keep: Iterable[str] = ()
    ) -> None:
        """`needed` names site files, and media by their URLs. `keep` are the URLs of `[verify] keep`."""
        release, needed = expectations.release, set(needed)
        old_media = set(base.release.media)
        keep_paths = {unquote(urls.sendable(target)) for target in keep}
        asked = needed | _contested_names(base.release, release)
        asked.update(expectations.changed_from(base).values())
        asked.update(expectations.pages[path] for path in keep_paths if path in expectations.pages)
        pages = tuple(name for name in expectations.pages.values() if name not in asked)
        media = tuple(item.path for item in release.media if item in old_media and item.url not in needed)
        self.left_out = {
            UrlKind.PAGE: _unsampled(pages, release.id),
            UrlKind.MEDIA: _unsampled(media, release.id),
        }

    def takes(self, check: UrlCheck) -> bool:
        return check.name not in self.left_out.get(check.kind, ())

    def evidence(self) -> list[str]:
        lines = [
            "Scope: what changed, what the changed pages load, every redirect, rule and keep URL,"
            " every sitemap URL that is no file, what `allow` or `protected` names,"
            f" and up to {SAMPLE_FILES} other files of each kind that the release ID picks"
        ]
        lines += [
            f"Left out, since the base has the same bytes at the same URL: {count(len(names), kind)},"
            f" digest {digest(sorted(names))[:16]}"
            for kind, names in self.left_out.items()
            if names
        ]
        return lines if len(lines) > 1 else [*lines, "Left out: nothing"]


def dropped_files(base: Expectations, expectations: Expectations) -> Iterator[UrlCheck]:
    """Assets with hashed names may be kept on purpose, and a URL may give the same bytes another way."""
    for path, name in base.pages.items():
        if path not in expectations.pages and not is_hashed_asset(name):
            file, target = base.release.site[name], encode_path(path)
            now = expectations.release.site.get(expectations.answer(target).file or "")
            if file != now and file not in expectations.files_near(path):
                yield UrlCheck(UrlKind.DROPPED, target, name, file)


def excepted_files(expectations: Expectations, settings: VerifyConfig) -> list[str]:
    """What `allow` and `protected` name. Left out, an entry would seem unused, or an open file closed."""
    patterns = urls.Patterns([*(entry.path for entry in settings.allow), *settings.protected])
    if not patterns:
        return []
    names = [name for path, name in expectations.pages.items() if patterns.matching(encode_path(path))]
    return names + [item.url for item in expectations.release.media if patterns.matching(item.url)]


def _contested_names(base: Release, release: Release) -> set[str]:
    """A server may answer for a.html from a.html.gz, or from a folder a/, so a change of those counts."""
    names = release.files_differing_from(base)
    on_one_side = (name for name in names if name not in base.site or name not in release.site)
    folders = {folder for name in on_one_side for folder in folders_of(name)}
    stems = {urls.clean_stem("/" + _COMPRESSED.sub("", name)) for name in names | folders}
    pages = (stem + ending for stem in stems for ending in ("", ".html", "/index", "/index.html"))
    return {page[1:] + packing for page in pages for packing in ("", ".gz", ".br", ".zst")}


@lru_cache(maxsize=2)  # the sweeps of the candidate and of live leave out the same files and media
def _unsampled(names: tuple[str, ...], release_id: str) -> KeysView[str]:
    """The sample goes by a hash, since Python may change how `random` draws from a seed."""

    def rank(name: str) -> bytes:
        return hashlib.sha256((release_id + name).encode(errors="replace")).digest()

    sample = set(heapq.nsmallest(SAMPLE_FILES, names, key=rank))
    return dict.fromkeys(name for name in names if name not in sample).keys()  # in order, so quick to sort
