"""Media files that name each other by relative URLs, such as a playlist and its segments.

Such a URL works only while both files keep their places relative to each other. So under
`keys = "content"` they form a group, whose keys all begin with one hash.
"""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from runner.release.release import Tree
from runner.system.files import read_sealed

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
