"""The part of the judge that follows a URL to its end, where the release specifies no particular bytes."""

from typing import NamedTuple

from runner.checks.sweep import urls
from runner.checks.sweep.exchange import PEEK, REDIRECTS, Conversation, Reply, Request
from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.findings import Fault, Outcome
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.symptoms import symptom_of
from runner.release.routing.router import is_asset, is_under

PEEK_BYTES = 2_000_000
MAX_HOPS = 20  # where browsers give up
IMPOSSIBLE = "release-runner-self-test-no-such-page"

LOOP = "is caught in a redirect loop"
ELSEWHERE = "leads to a host that release.toml does not name, which was not contacted"
ON_FALLBACK = "is answered by the fallback, which answers any path"
INVENTED = "is a wildcard redirect, which was tried with a made-up path"


class End(NamedTuple):
    target: str  # a path on the site, else a URL
    reply: Reply
    redirected: bool


def usable(reply: Reply) -> Reply:
    if reply.fault:
        outcome = Outcome.UNKNOWN if reply.unknown else Outcome.FAILED
        raise Fault(reply.fault, outcome=outcome, symptom=symptom_of(reply))
    return reply


def require_status(reply: Reply, status: int) -> None:
    if reply.status != status:
        detail = f"to {urls.parts_of(reply.location)[0]}" if reply.location else ""
        absent = reply.status in (404, 410)
        raise Fault(f"answers {reply.status}, not {status}", detail, absent=absent, symptom=symptom_of(reply))


def location_of(url: str, reply: Reply) -> str:
    if not reply.location:
        raise Fault(f"answers {reply.status} with no Location")
    try:
        return urls.resolve(url, reply.location)
    except ValueError:
        raise Fault("answers with a malformed Location", reply.location[:200]) from None


class Chains:
    def __init__(self, job: Sweep, expectations: Expectations, site: urls.Site) -> None:
        self._site = site
        self._expectations = expectations
        self._origins = {urls.origin_of(url) + "/" for url in (*job.hosts, *expectations.media)}
        # A server behind a proxy that ends TLS writes its own redirects with http.
        self._aliases = urls.Site("http:" + urls.Site(job.live.url).url.partition(":")[2], *job.aliases)
        self._rest_of_host = urls.Site(job.live.url).url
        self._catch_alls: dict[str, str] = {}

    def far_end(self, source: str, target: str, *, invented: bool = False) -> Conversation[None]:
        """Judge where a redirect leads, once its own reply has been found right."""
        try:
            end = yield from self.follow(target, came_from=source)
            self._refuse_stand_ins(end)
        except Fault as fault:
            if not invented or fault.outcome is Outcome.UNKNOWN or fault.cause in (LOOP, ELSEWHERE):
                raise
            raise Fault(INVENTED, outcome=Outcome.UNPROVEN) from None

    def listed(self, target: str) -> Conversation[None]:
        """Judge a URL that must answer with something of its own."""
        end = yield from self.follow(self._site.url + target)
        self._refuse_stand_ins(end)
        if self._expectations.has_its_own_answer(target):
            return
        if (yield from self.is_catch_all(target, end.reply)):
            raise Fault("gets the same page as any URL beside it: a login page or a catch-all", far_end=True)

    def is_catch_all(self, target: str, reply: Reply) -> Conversation[bool]:
        address = urls.parts_of(target)[0]
        if address in ("/", self._expectations.base + "/") or not reply.sha256:
            return False
        folder = address.rstrip("/").rpartition("/")[0]
        if folder not in self._catch_alls:
            try:
                end = yield from self.follow(f"{self._site.url}{folder}/{IMPOSSIBLE}")
                self._catch_alls[folder] = end.reply.sha256
            except Fault as fault:
                if fault.outcome is Outcome.UNKNOWN:
                    raise
                self._catch_alls[folder] = ""
        return self._catch_alls[folder] == reply.sha256

    def follow(self, url: str, came_from: str = "") -> Conversation[End]:
        """Return the answer at the end of the redirects; raise unless it is a success."""
        visited = [self._site.relative(came_from)] if came_from else []
        while True:
            request = self._request(url.partition("#")[0])
            target = self._site.relative(request.url)
            if target in visited or len(visited) > MAX_HOPS:
                raise Fault(LOOP, " -> ".join([*visited, target][:4]), far_end=True, curl="-L")
            reply = yield request
            try:
                if usable(reply).status not in REDIRECTS:
                    return _successful(End(target, reply, bool(visited)))
                url = location_of(request.url, reply)
            except Fault as fault:
                fault.far_end = True
                if visited:
                    fault.cause, fault.detail, fault.curl = f"leads to a URL that {fault.cause}", target, "-L"
                raise
            visited.append(target)

    def _request(self, url: str) -> Request:
        if item := self._expectations.media.get(urls.normal(urls.parts_of(url)[0])):
            # Its own check reads every byte.
            return Request(url, PEEK_BYTES, PEEK, range="0-0" if item.size else "")
        target = self._aliases.relative(self._site.relative(url))
        if target.startswith("/"):
            # Only live has what lies beside a site under a path.
            is_own = is_under(urls.path_of(target), self._expectations.release.serving.base)
            return Request((self._site.url if is_own else self._rest_of_host) + target, PEEK_BYTES, PEEK)
        if not url.startswith(tuple(self._origins)):
            raise Fault(ELSEWHERE, urls.parts_of(url)[0], Outcome.UNPROVEN)
        return Request(url, PEEK_BYTES, PEEK)

    def _refuse_stand_ins(self, end: End) -> None:
        """The error page and the fallback say nothing of the path that they answer for."""
        path, served = urls.path_of(end.target), end.reply.sha256
        if not path.startswith("/") or any(
            file.sha256 == served for file in self._expectations.files_near(path)
        ):
            return
        detail = end.target if end.redirected else ""
        fallback, not_found = self._expectations.catch_all_for(end.target), self._expectations.not_found
        if fallback and served == fallback.sha256:
            if not is_asset(path):
                raise Fault(ON_FALLBACK, detail, Outcome.UNPROVEN)
            raise Fault("ends at a missing file, for which the fallback answers", detail, far_end=True)
        if not_found and served == not_found.sha256:
            raise Fault("ends at the error page, served with 200", detail, far_end=True)


def _successful(end: End) -> End:
    if not 200 <= end.reply.status < 300:
        raise Fault(f"answers {end.reply.status}", symptom=symptom_of(end.reply))
    return end
