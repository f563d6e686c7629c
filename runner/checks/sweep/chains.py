"""The part of the judge that follows a URL to its end, where the release specifies no particular bytes."""

from runner.checks.sweep.comparing import location_of, usable
from runner.checks.sweep.exchange import PEEK, REDIRECTS, Conversation, HttpRequest, Reply, follow, symptom_of
from runner.checks.sweep.findings import Fault, UrlOutcome
from runner.checks.sweep.job import Sweep
from runner.release import urls
from runner.release.routing.router import is_asset, is_under

PEEK_BYTES = 2_000_000
IMPOSSIBLE = "release-runner-self-test-no-such-page"

LOOP = "is caught in a redirect loop"
ELSEWHERE = "leads to a host that release.toml does not name, which was not contacted"
ON_FALLBACK = "is answered by the fallback, which answers any path"
INVENTED = "is a wildcard redirect, which was tried with a made-up path"


class Chains:
    def __init__(self, job: Sweep, site: urls.ServedSite) -> None:
        self._site = site
        self._expectations = job.expectations
        self._origins = {urls.origin_of(url) + "/" for url in (*job.hosts, *job.expectations.media)}
        # A server behind a proxy that ends TLS writes its own redirects with http.
        self._aliases = urls.ServedSite(
            "http:" + urls.ServedSite(job.live.url).url.partition(":")[2], *job.aliases
        )
        self._rest_of_host = urls.ServedSite(job.live.url).url
        self._catch_alls: dict[str, str] = {}

    def far_end(self, source: str, target: str, *, invented: bool = False) -> Conversation[None]:
        """Judge where a redirect leads, once its own reply has been found right."""
        try:
            end, reply = yield from self.reach(target, came_from=source)
            self._refuse_stand_ins(end, reply, end)
        except Fault as fault:
            if not invented or fault.outcome is UrlOutcome.UNKNOWN or fault.cause in (LOOP, ELSEWHERE):
                raise
            raise Fault(INVENTED, outcome=UrlOutcome.UNPROVEN) from None

    def listed(self, target: str) -> Conversation[None]:
        """Judge a URL that must answer with something of its own."""
        end, reply = yield from self.reach(self._site.url + target)
        self._refuse_stand_ins(end, reply, "" if end == target else end)
        if self._expectations.has_its_own_answer(target):
            return
        if (yield from self.is_catch_all(target, reply)):
            raise Fault("gets the same page as any URL beside it: a login page or a catch-all", far_end=True)

    def is_catch_all(self, target: str, reply: Reply) -> Conversation[bool]:
        address = urls.parts_of(target)[0]
        if address in ("/", self._expectations.base + "/") or not reply.sha256:
            return False
        folder = address.rstrip("/").rpartition("/")[0]
        if folder not in self._catch_alls:
            try:
                _, for_anything = yield from self.reach(f"{self._site.url}{folder}/{IMPOSSIBLE}")
                self._catch_alls[folder] = for_anything.sha256
            except Fault as fault:
                if fault.outcome is UrlOutcome.UNKNOWN:
                    raise
                self._catch_alls[folder] = ""
        return self._catch_alls[folder] == reply.sha256

    def reach(self, url: str, came_from: str = "") -> Conversation[tuple[str, Reply]]:
        """The target at the end of the redirects, and its reply. Raises a Fault unless that is a success."""
        end = yield from follow(self._request(url), lambda _, url: self._request(url), came_from)
        target, reply = self._site.relative(end.request.url), end.reply
        if end.loops:
            start = [*map(self._site.relative, end.passed), target][:4]
            raise Fault(LOOP, " -> ".join(start), far_end=True, curl="-L")
        try:
            if usable(reply).status in REDIRECTS:
                location_of(end.request.url, reply)  # says what is wrong with it
            if not 200 <= reply.status < 300:
                raise Fault(f"answers {reply.status}", symptom=symptom_of(reply))
        except Fault as fault:
            fault.far_end = True
            if end.passed:
                fault.cause, fault.detail, fault.curl = f"leads to a URL that {fault.cause}", target, "-L"
            raise
        return target, reply

    def _request(self, url: str) -> HttpRequest:
        url = url.partition("#")[0]
        if item := self._expectations.media.get(urls.normal(urls.parts_of(url)[0])):
            # Its own check reads every byte.
            return HttpRequest(url, PEEK_BYTES, PEEK, range="0-0" if item.size else "")
        target = self._aliases.relative(self._site.relative(url))
        if target.startswith("/"):
            # Only live has what lies beside a site under a path.
            is_own = is_under(urls.path_of(target), self._expectations.release.serving.base)
            return HttpRequest((self._site.url if is_own else self._rest_of_host) + target, PEEK_BYTES, PEEK)
        if not url.startswith(tuple(self._origins)):
            raise Fault(ELSEWHERE, urls.parts_of(url)[0], UrlOutcome.UNPROVEN)
        return HttpRequest(url, PEEK_BYTES, PEEK)

    def _refuse_stand_ins(self, target: str, reply: Reply, detail: str) -> None:
        """The error page and the fallback say nothing of the path that they answer for."""
        path, served = urls.path_of(target), reply.sha256
        if not path.startswith("/") or any(
            file.sha256 == served for file in self._expectations.files_near(path)
        ):
            return
        fallback, not_found = self._expectations.catch_all_for(target), self._expectations.not_found
        if fallback and served == fallback.sha256:
            if not is_asset(path):
                raise Fault(ON_FALLBACK, detail, UrlOutcome.UNPROVEN)
            raise Fault("ends at a missing file, for which the fallback answers", detail, far_end=True)
        if not_found and served == not_found.sha256:
            raise Fault("ends at the error page, served with 200", detail, far_end=True)
