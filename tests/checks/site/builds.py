"""Sites in memory, and what the site checks say of them."""

import hashlib

from runner.checks.site.inspection import inspect
from runner.checks.site.site import BuiltSite, Hosts
from runner.checks.site.verdict import SiteVerdict
from runner.release.release import File, Release
from runner.release.settings.inspect import InspectConfig
from runner.release.urls import links_to_preview
from runner.system.cache import Cache

URL = "https://www.site.example"
HOSTS = Hosts([URL], links_to_preview("https://preview.site.example", URL))


class InMemory:
    def __init__(self, files, unreadable):
        self._files, self._unreadable, self.read = files, unreadable, []

    def on_disk(self, name):
        self.read.append(name)
        return None if name in self._unreadable else self._files[name]

    def __call__(self, names):
        return ((name, self.on_disk(name)) for name in names)


def build(files, unreadable=(), **release):
    if isinstance(files, BuiltSite):
        return files
    data = {name: text if isinstance(text, bytes) else text.encode() for name, text in files.items()}
    site = {name: File(hashlib.sha256(data[name]).hexdigest(), len(data[name])) for name in sorted(data)}
    return BuiltSite(Release(site, **release), InMemory(data, unreadable))


def page(body="Some words.", head="", title=""):
    return f"<!doctype html>\n<head><title>{title}</title>{head}</head>\n<body>{body}</body>"


HOME = {"index.html": page()}


def inspected(new, old=HOME, cache=None):
    return inspect(build(new), old and build(old), HOSTS, Cache(cache))


def verdict(new, old=HOME, cache=None, **settings):
    return SiteVerdict(inspected(new, old, cache), InspectConfig(**settings), blocks=lambda text: None)


def found(new, old=HOME, **settings):
    """Each finding as "LEVEL KIND SUBJECT"."""
    judged = verdict(new, old, **settings).judged
    return [f"{level} {finding.kind} {finding.subject}" for finding, level, _ in judged]
