"""Small trees and releases for tests."""

import hashlib

from runner.release.release import File, Release


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def release_of(folder, mappings=(), **others):
    """The release whose site is `folder`."""
    contents = {
        str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
    site = {
        name: File(hashlib.sha256(data).hexdigest(), len(data)) for name, data in sorted(contents.items())
    }
    return Release(site=site, mappings=tuple(sorted(mappings)), **others)
