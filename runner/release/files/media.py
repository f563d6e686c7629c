"""Where each media file will be stored, and the redirect that leads to it."""

from pathlib import Path
from urllib.parse import quote

from runner.release.files.media_groups import groups
from runner.release.files.trees import Hashed
from runner.release.notes import Notes
from runner.release.redirects.addresses import Addresses, BadRule
from runner.release.release import MARKER_PATH, Mapping, MediaObject, Serving, Tree, digest
from runner.release.routing.router import is_under
from runner.release.settings import Config
from runner.release.settings.stores import MediaConfig
from runner.system.errors import BadInput, raise_all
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
