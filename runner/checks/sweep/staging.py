"""Promotion: whether a staging site serves the same site files, byte for byte.

A release ID also hashes media URLs and redirects, which differ between staging and production. So the marker
cannot show that the files are the same. They are read from staging and hashed, and the marker only shows that
one release was live there throughout.
"""

from collections.abc import Generator
from contextlib import closing
from itertools import islice

from runner.checks.sweep import urls
from runner.checks.sweep.access import Keys
from runner.checks.sweep.client import Client
from runner.checks.sweep.exchange import REDIRECTS, TEXT, Conversation, Reply, Request
from runner.checks.sweep.judge import MARKER_BYTES, release_named_by
from runner.checks.sweep.remedies import for_server
from runner.checks.sweep.symptoms import LOCKED_OUT, symptom_of
from runner.release.deployment import Endpoint
from runner.release.files.hashed_names import is_hashed_asset
from runner.release.release import File, Release
from runner.release.routing.router import Router, encode_path
from runner.release.settings.verify import VerifyConfig
from runner.system import console
from runner.system.errors import Refused, Transient
from runner.system.text import count, listed

_MOST_SHOWN = 5
_MOST_HOPS = 3


def require_live_on_staging(
    release: Release, base: Release | None, staging: Endpoint, settings: VerifyConfig, rate: float = 0
) -> None:
    """Every file must be there with these bytes, and every file that the release drops must be gone."""
    reader = _Staging(Client(settings, [staging], site_rate=rate), staging, settings, Router(release))
    before = reader.release_id()
    with closing(reader.differences(release, base)) as found:
        differences = list(islice(found, _MOST_SHOWN))
    if reader.release_id() != before:
        raise Transient(f"another release went live on {staging.url} while it was being read")
    if differences:
        raise Refused(
            f"these site files are not live on {staging.url}, which serves release {before}. "
            f"The first differences:{listed(sorted(differences))}",
            "release the same build or archive to staging first, then start again",
        )


class _Staging:
    def __init__(self, client: Client, endpoint: Endpoint, settings: VerifyConfig, router: Router) -> None:
        self._client, self._endpoint, self._settings, self._router = client, endpoint, settings, router

    def release_id(self) -> str:
        url = self._endpoint.url + self._router.marker_path
        [reply] = self._client.run([self._get(Request(url, MARKER_BYTES, TEXT, fresh=True))], at_once=1)
        if symptom_of(reply) in LOCKED_OUT:
            remedy = for_server(symptom_of(reply), url, Keys(self._settings, [self._endpoint]))
            raise Refused(f"{url} {_outcome(reply)}", remedy)
        if found := release_named_by(reply):
            return found
        raise Refused(
            f"no release is live on {self._endpoint.url}: {url} {_outcome(reply)}",
            "release to staging with release-runner first, or correct `staging_url`",
        )

    def differences(self, release: Release, base: Release | None) -> Generator[str, None, None]:
        wanted = [(path, release.site[name], True) for path, name in self._router.pages()]
        if base:
            # A server keeps dropped assets with hashed names for a while, for the sake of open tabs.
            wanted += [
                (path, base.site[name], False)
                for path, name in Router(base).pages()
                if name not in release.site and not is_hashed_asset(name)
                if self._is_gone(path, base.site[name])
            ]
        with console.progress(f"reading {count(len(wanted), 'file')} from staging", len(wanted)) as advance:
            for difference in self._client.run(self._compare(*one) for one in wanted):
                advance(1)
                if difference:
                    yield difference

    def _is_gone(self, path: str, old: File) -> bool:
        """False if the release may still give the old bytes there, as after a move with a redirect."""
        answer = self._router.answer(path)
        return answer.location is None and self._router.release.site.get(answer.file or "") != old

    def _compare(self, path: str, file: File, is_wanted: bool) -> Conversation[str | None]:
        reply = yield from self._get(Request(self._endpoint.url + encode_path(path), file.size + 1))
        is_there = reply.status == 200 and reply.sha256 == file.sha256
        if is_there == is_wanted:
            return None
        if is_there:
            return f"{path} is still there, and this release drops it"
        return f"{path} {'has other bytes' if reply.status == 200 and not reply.fault else _outcome(reply)}"

    def _get(self, request: Request) -> Conversation[Reply]:
        """Follows staging's own redirects, since a host may prefer /a to /a.html."""
        for _ in range(_MOST_HOPS):
            reply = yield request
            if reply.unknown:
                raise Transient(f"staging could not be read: {request.url} {_outcome(reply)}")
            try:
                url = urls.resolve(request.url, reply.location)
            except ValueError:
                break
            if reply.status not in REDIRECTS or not url.startswith(self._endpoint.url + "/"):
                break
            request = request._replace(url=url)
        return reply


def _outcome(reply: Reply) -> str:
    return reply.fault or f"answers {reply.status}"
