"""Reads files of a release back from a server that serves it."""

from collections.abc import Iterable, Iterator

from runner.checks.sweep.exchange import REDIRECTS, TEXT, Asker, Conversation, Request
from runner.checks.sweep.urls import Site, resolve
from runner.release.release import Release
from runner.release.routing.router import encode_path, page_paths

_AT_ONCE = 8  # each holds a whole file in memory
_MOST_REDIRECTS = 2  # a host may tidy /a.html to /a, and that to /a/
_MOST_UNANSWERED = 16


def download(
    asker: Asker, url: str, release: Release, names: Iterable[str]
) -> Iterator[tuple[str, bytes | None]]:
    """Yield each name with what the site at `url` serves for it, or None. The caller checks the hashes."""
    site = Site(url)
    paths = {name: path for path, name in page_paths(release).items()}
    unanswered = 0

    def fetch(name: str) -> Conversation[tuple[str, bytes | None]]:
        nonlocal unanswered
        # A server that is down must not hold up the release that may repair it.
        if name not in paths or unanswered >= _MOST_UNANSWERED:
            return name, None
        address = site.absolute(encode_path(paths[name]))
        for _ in range(1 + _MOST_REDIRECTS):
            request = Request(address, release.site[name].size, TEXT, patient=False)
            reply = yield request
            if reply.unknown and reply.status:  # it is busy, which passes
                reply = yield request._replace(patient=True)
            unanswered = unanswered + 1 if reply.unknown else 0
            if reply.status == 200 and not reply.fault:
                return name, reply.body
            if reply.status not in REDIRECTS or not (address := within(site, address, reply.location)):
                break
        return name, None

    return asker.run(map(fetch, names), _AT_ONCE)


def within(site: Site, asked: str, location: str) -> str:
    """Where a redirect leads, or nothing if that is not on the site."""
    try:
        address = resolve(asked, location)
    except ValueError:
        return ""
    target = site.relative(address).partition("#")[0]
    return site.absolute(target) if target.startswith("/") else ""
