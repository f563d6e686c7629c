"""Asks one server for a list of URLs outside a sweep: to compare, download or spot-check them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from runner.checks.sweep.access import Keys
from runner.checks.sweep.client import Client
from runner.checks.sweep.comparing import Comparer, Expected
from runner.checks.sweep.exchange import (
    HEADERS,
    TEXT,
    Conversation,
    HttpRequest,
    Reply,
    follow,
    symptom_of,
    within,
)
from runner.checks.sweep.findings import Fault
from runner.checks.sweep.remedies import for_server
from runner.release import urls
from runner.release.deployment import Endpoint
from runner.release.release import Release
from runner.release.routing.router import encode_path
from runner.release.settings.verify import VerifyConfig

_MOST_UNANSWERED = 16
_NOT_ASKED = Reply(fault="was not asked, since the server does not answer", unknown=True)
_DOWNLOADS_AT_ONCE = 8  # each holds a whole file in memory
_LONGEST_SPOT_CHECK = 256 << 10


class SiteClient:
    def __init__(
        self, endpoint: Endpoint, settings: VerifyConfig, aliases: Sequence[str] = (), rate: float = 0
    ) -> None:
        """`aliases` are the site's other URLs. `rate` is the requests a second that the server tolerates."""
        self.site = urls.ServedSite(endpoint.url, *aliases)
        self.keys = Keys(settings, [endpoint])
        self.run = Client(settings, [endpoint], site_rate=rate).run

    def remedy(self, reply: Reply) -> str:
        """Empty unless the reply shows trouble with the whole server."""
        symptom = symptom_of(reply)
        return for_server(symptom, self.site.url, self.keys) if symptom else ""

    def compare(
        self, expected: Mapping[str, Expected], *, rewritten: Iterable[str] = (), follows: bool = False
    ) -> Iterator[tuple[str, Reply, Fault | None]]:
        """Yield each target with its reply, and with how that differs from what is expected, if it does."""
        comparer = Comparer(self.site, rewritten)

        def compare_one(target: str) -> Conversation[tuple[str, Reply, Fault | None]]:
            request = expected[target].request(self.site.url + target)
            end = yield from follow(request, within(self.site) if follows else lambda *_: None)
            try:
                yield from comparer.require(target, expected[target], end.request, end.reply)
            except Fault as fault:
                return target, end.reply, fault
            return target, end.reply, None

        return self.run(map(compare_one, expected))

    def fetch(
        self, requests: Mapping[str, HttpRequest], at_once: int | None = None, *, waits_if_busy: bool = False
    ) -> Iterator[tuple[str, Reply]]:
        """Yield each key with the reply at the end of its redirects. Other hosts are not contacted."""
        unanswered, onward = 0, within(self.site)

        def fetch_one(key: str) -> Conversation[tuple[str, Reply]]:
            nonlocal unanswered
            # A server that is down must not hold up the release that may repair it.
            if unanswered >= _MOST_UNANSWERED:
                return key, _NOT_ASKED
            end = yield from follow(requests[key], onward)
            if waits_if_busy and end.reply.unknown and end.reply.status:
                end = yield from follow(end.request._replace(patient=True), onward)
            unanswered = unanswered + 1 if end.reply.unknown and not end.reply.status else 0
            return key, end.reply

        return self.run(map(fetch_one, requests), at_once)

    def download(self, release: Release, names: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
        """Yield each name with what the server gives for it, or None. The caller checks the hashes."""
        paths, requests = {name: path for path, name in release.page_paths.items()}, {}
        for name in names:
            if name in paths:
                url = self.site.url + encode_path(paths[name])
                requests[name] = (
                    Expected(200, *release.site[name]).request(url)._replace(purpose=TEXT, patient=False)
                )
            else:
                yield name, None
        for name, reply in self.fetch(requests, _DOWNLOADS_AT_ONCE, waits_if_busy=True):
            yield name, reply.body if reply.status == 200 and not reply.fault else None

    def content_type(self, path: str) -> str:
        """Empty if it cannot be learned at the first try."""
        request = HttpRequest(self.site.url + encode_path(path), _LONGEST_SPOT_CHECK, HEADERS, patient=False)
        [(_, reply)] = self.fetch({path: request})
        return reply.header("content-type") if reply.status == 200 else ""

    def spot_check(self, targets: Collection[str], *, patient: bool) -> dict[str, Reply]:
        """The status, type and hash of each target, or status 0 and why they could not be learned."""
        requests = {
            target: HttpRequest(self.site.absolute(target), _LONGEST_SPOT_CHECK, patient=patient)
            for target in sorted(targets)
        }
        return {
            target: Reply(fault=reply.fault)
            if reply.unknown
            else Reply(reply.status, reply.type, reply.sha256)
            for target, reply in self.fetch(requests)
        }
