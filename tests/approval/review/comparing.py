"""Compares two folders as the runner compares a release with its base."""

from dataclasses import replace

from runner.approval.review.comparing import compare
from runner.checks.guard.guard import Guard
from runner.stores.contents.reader import Folder, Reader
from tests.support.sites import release_of, write_files

URL = "https://site.example"


def page(body, title="Harbour", head=""):
    return f"<!doctype html><html><head><title>{title}</title>{head}</head><body>{body}</body></html>"


def reader_of(folder, release):
    return Reader(release.site, [Folder(folder, release.site)])


def compare_folders(old, new, *, read_old=None, was=None, **now):
    """`was` and `now` give the releases' other fields, such as mappings."""
    base, release = old and replace(release_of(old), **(was or {})), replace(release_of(new), **now)
    read_new = reader_of(new, release)
    read_old = read_old or (reader_of(old, base) if old else read_new)
    return compare(base, read_old, release, read_new, live_url=URL, blocks=Guard(None).blocks)


def compare_files(folder, old, new, **others):
    return compare_folders(write_files(folder / "old", old), write_files(folder / "new", new), **others)
