"""Where each media file will be stored, and the redirect that leads to it."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from runner.release.files.trees import Hashed
from runner.release.notes import Notes
from runner.release.redirects.addresses import Addresses, BadRule
from runner.release.release import MARKER_PATH, Mapping, MediaObject, Serving, Tree, digest
from runner.release.routing.router import is_under
from runner.release.settings import Config
from runner.release.settings.stores import MediaConfig
from runner.system.errors import BadInput, raise_all
from runner.system.files import read_sealed
from runner.system.text import one_line

HASH_IN_KEY = 16
# Browsers keep a 308 for good, and a key that holds the hash changes with the file.
_STATUS = {"path": 308, "content": 307}


def media_objects(media: MediaConfig, hashed: Hashed) -> tuple[MediaObject, ...]:
    objects = []
    keys = _content_keys(media.dir, hashed.tree) if media.keys == "content" else {}
    for path, file in hashed.tree.items():
        key = keys.get(path, path)
        # Everything is encoded, since S3 services read a bare + as a space.
        url = f"{media.public_url}/{quote(key)}"
        objects.append(MediaObject(path, key, url, file.sha256, hashed.md5[path], file.size))
    return tuple(objects)


def _content_keys(folder: Path, tree: Tree) -> dict[str, str]:
    keys = {path: _content_key(path, file.sha256) for path, file in tree.items()}
    for group in groups(folder, tree):
        shared = digest({path: tree[path].sha256 for path in group})[:HASH_IN_KEY]
        keys |= {path: f"{shared}/{path}" for path in group}
    return keys


def _content_key(path: str, sha256: str) -> str:
    """a/b.png becomes a/HASH/b.png, so a download keeps its name."""
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}{sha256[:HASH_IN_KEY]}/{name}"


def site_path_mappings(config: Config, objects: tuple[MediaObject, ...], notes: Notes) -> list[Mapping]:
    media = config.media
    if media is None or media.site_path is None:
        return []
    place = config.place("media", "site_path")
    try:
        prefix = Addresses(config.site.live_url, notes, Serving()).source(media.site_path or "/").rstrip("/")
    except BadRule as error:
        raise BadInput(f"{place}: media.site_path: {error.cause}", "write a path such as /assets") from None
    if not is_under(prefix + "/", config.site.base):
        raise BadInput(
            f"{place}: media.site_path is outside {config.site.base}/, where live_url puts the site",
            f"write it as a path of the host, such as {config.site.base}/assets",
        )
    if prefix.endswith("*"):
        raise BadInput(f"{place}: media.site_path is a folder, not a pattern", "remove the *")

    mappings = [Mapping(f"{prefix}/{item.path}", item.url, _STATUS[media.keys], True) for item in objects]
    raise_all(
        BadInput(
            f"{one_line(str(config.shown(media.dir) / item.path))}: site_path cannot map this file, since "
            + ("a final * would match other paths" if row.is_splat else "the release marker has its URL"),
            "rename it",
        )
        for item, row in zip(objects, mappings, strict=True)
        if row.is_splat or row.source == config.site.base + MARKER_PATH
    )
    return mappings


# Media files that name each other by relative URLs, such as a playlist and its segments.
#
# Such a URL works only while both files keep their places relative to each other. So under `keys = "content"`
# they form a group, whose keys all begin with one hash.

# The patterns may match too much: only what names another media file counts.
_PLAYLIST = r'(?<![^\r\n])\ufeff?+[ \t]*+([^#\r\n]++)|URI="([^"\n]++)"'
_STYLE = r"""(?i:url\(|@import(?!\s*+url))\s*+(?:"([^"\n]++)"|'([^'\n]++)'|([^\s"'()]++))"""
_ATTRIBUTE = r"""(?i:\b(?:src|href|poster|data))\s*+=\s*+(?:"([^"\n]++)"|'([^'\n]++)'|([^\s"'<>]++))"""
_WORD = r"([^\s<>]++)"
_REFERENCES = {
    extension: re.compile(pattern)
    for extensions, pattern in {
        "m3u m3u8": _PLAYLIST,
        "css": _STYLE,
        "htm html svg xhtml": f"{_ATTRIBUTE}|{_STYLE}",
        "js mjs": r"""["'`](\.\.?/[^"'`\n]++)""",
        "gltf webmanifest": r'"(?:uri|src)"\s*+:\s*+"([^"\n]++)"',
        "kml mtl obj vtt": _WORD,
    }.items()
    for extension in extensions.split()
}
# These make their URLs from templates, so they may name any file in or below their folder.
_TEMPLATED = ("mpd", "dzi")
_LARGEST_READ = 32 << 20


def groups(folder: Path, tree: Tree) -> list[list[str]]:
    """Each set of two or more files that references join, sorted."""
    group_of: dict[str, list[str]] = {}
    for path in tree:
        for named in _named_by(path, folder, tree):
            pair = (group_of.setdefault(each, [each]) for each in (path, named))
            smaller, larger = sorted(pair, key=len)
            if smaller is not larger:
                larger += smaller
                group_of.update(dict.fromkeys(smaller, larger))
    return [sorted(group) for path, group in group_of.items() if group[0] == path]


def _named_by(path: str, folder: Path, tree: Tree) -> Iterator[str]:
    own_folder, extension = posixpath.dirname(path), posixpath.splitext(path)[1][1:].lower()
    if extension in _TEMPLATED:
        start = posixpath.join(own_folder, "")
        yield from (other for other in tree if other.startswith(start) and other != path)
    elif extension in _REFERENCES and tree[path].size <= _LARGEST_READ:
        text = b"".join(read_sealed(folder / path, tree[path].sha256)).decode(errors="replace")
        for url in {match[match.lastindex or 0] for match in _REFERENCES[extension].finditer(text)}:
            relative = unquote(re.split("[?#]", url.strip(), maxsplit=1)[0])
            named = posixpath.normpath(posixpath.join(own_folder, relative))
            if named in tree and named != path:
                yield named
