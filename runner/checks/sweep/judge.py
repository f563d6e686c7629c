"""Whether a server answers as the release says that it should. Nothing here does I/O.

- A reply that is unknown never passes, and one that is malformed fails its own URL alone.
- Only origins that release.toml names are asked. The site's own URLs are asked of the server under test.
- A redirect's own status and Location are judged before the URL that it leads to, so that an excuse for
  one cannot hide a fault of the other.
- A cause names no URL, and a detail names no server. So the same fault compares equal on preview and live.
"""

import json
import shlex
from collections.abc import Callable
from urllib.parse import urlsplit

from runner.checks.sweep.chains import PEEK_BYTES, Chains
from runner.checks.sweep.comparing import (
    EXCESS_BYTES,
    Comparer,
    Expected,
    is_acceptable,
    location_of,
    require_status,
    usable,
)
from runner.checks.sweep.exchange import (
    HEADERS,
    PEEK,
    REDIRECTS,
    TEXT,
    WHOLE,
    Conversation,
    Headers,
    HttpRequest,
    Reply,
    Symptom,
    begun,
    follow,
    symptom_of,
)
from runner.checks.sweep.findings import Fault, UrlCheck, UrlFinding, UrlKind, UrlOutcome
from runner.checks.sweep.job import Sweep
from runner.release import urls
from runner.release.files.content_types import content_type
from runner.release.release import File
from runner.release.routing.router import Answer, Why, with_query

# Its escapes change meaning if a host decodes them.
QUERY = "release-runner=a%26b%20c%2Fd&v=1"
MARKER_BYTES = 4096
OPEN = "is open to everyone, although `protected` under [verify] lists it"
ALIAS_ELSEWHERE = "is for an alias, and this server does not give this release under that name"
STILL_SERVED = "is still served"
NOT_MODIFIED = (
    "answers 304 to the ETag or Last-Modified of live's copy, so returning visitors would keep that copy"
)
_CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


def release_named_by(reply: Reply) -> str | None:
    try:
        release = json.loads(reply.body)["release"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return release if reply.status == 200 and isinstance(release, str) else None


class Judge:
    def __init__(self, job: Sweep, site: urls.ServedSite) -> None:
        self._live = urls.ServedSite(job.live.url)
        self.site = site
        self.chains = Chains(job, site)
        self.comparer = Comparer(
            site,
            job.settings.rewritten,
            fallback=job.expectations.fallback,
            is_preview=site.url != self._live.url,
            reorders_query=job.behaviour.reorders_query,
        )
        self._expectations = job.expectations
        self._remembered = job.remember
        self._behaviour = job.behaviour
        self._serves_alias: dict[str, bool] = {}
        self._ways: dict[UrlKind, Callable[[UrlCheck], Conversation[None]]] = {
            UrlKind.MARKER: self._marker,
            UrlKind.SELF_TEST: self._self_test,
            UrlKind.PAGE: self._page,
            UrlKind.KEPT: self._page,
            UrlKind.MEDIA: self._media,
            UrlKind.REVISIT: self._revisit,
            UrlKind.DROPPED: self._dropped,
            UrlKind.MISSING_ASSET: self._missing_asset,
            UrlKind.MAPPING: self._redirect_to_its_end,
            **dict.fromkeys(
                (UrlKind.RULE, UrlKind.HEADER_RULE, UrlKind.SPELLING, UrlKind.ACCENTS), self._as_routed
            ),
            **dict.fromkeys((UrlKind.KEEP, UrlKind.SITEMAP), lambda check: self.chains.listed(check.target)),
        }

    def file_request(self, check: UrlCheck) -> HttpRequest:
        assert check.file
        purpose = HEADERS if check.headers or check.target in self._remembered else WHOLE
        return HttpRequest(
            self.site.url + check.target, check.file.size + EXCESS_BYTES, purpose, check.file.sha256
        )

    @staticmethod
    def is_plainly_right(check: UrlCheck, reply: Reply) -> bool:
        """A short way for the usual page. It passes nothing that `examine` would not."""
        assert check.file
        is_whole = reply.status == 200 and reply.sha256 == check.file.sha256 and not reply.fault
        return is_whole and not check.headers and is_acceptable(content_type(check.name), reply.type)

    def examine(self, check: UrlCheck) -> Conversation[UrlFinding | None]:
        """None if the check passes."""
        try:
            if check.host:
                yield from self._require_alias(check.host)
            yield from self._ways[check.kind](check)
        except Fault as fault:
            return fault.finding(check, self.site)
        return None

    def examine_protected(self, check: UrlCheck) -> Conversation[UrlFinding]:
        """For a page that nobody without a password may read. Triage accepts the refusal."""
        try:
            require_status((yield self.file_request(check)), 200)
            raise Fault(OPEN)
        except Fault as fault:
            return fault.finding(check, self.site)

    def _marker(self, check: UrlCheck) -> Conversation[None]:
        reply = yield HttpRequest(self.site.url + check.target, MARKER_BYTES, TEXT)
        require_status(reply, 200)
        found, expected = release_named_by(reply), self._expectations.release.id
        if found is None:
            raise Fault("is some other page, such as a login page or a catch-all")
        if found != expected:
            raise Fault("names another release", f"{found[:64]}, not {expected}")

    def _require_alias(self, host: str) -> Conversation[None]:
        """A server that picks its site by name would answer for the alias from live, or not at all."""
        if host not in self._serves_alias:
            url = self.site.url + self._expectations.marker
            reply = yield HttpRequest(url, MARKER_BYTES, TEXT, sends=_host_line(host))
            if reply.unknown and reply.status:
                usable(reply)
            self._serves_alias[host] = release_named_by(reply) == self._expectations.release.id
        if not self._serves_alias[host]:
            raise Fault(ALIAS_ELSEWHERE, outcome=UrlOutcome.UNPROVEN)

    def _self_test(self, check: UrlCheck) -> Conversation[None]:
        """Put something that must fail through the real checks. If it passes, the sweep proves nothing."""
        if check.file:
            reply = usable((yield HttpRequest(self.site.absolute(check.target), EXCESS_BYTES)))
            try:
                self.comparer.require_bytes(reply, Expected(200, *check.file))
            except Fault:
                if not self.is_plainly_right(check, reply):
                    return
            raise Fault("passes a wrong hash")
        try:
            yield from self.chains.reach(self.site.absolute(check.target))
        except Fault as fault:
            if fault.outcome is UrlOutcome.UNKNOWN:
                raise
            if fault.outcome is UrlOutcome.FAILED:
                return
        cause = "answers a made-up URL as if it existed, most likely with a login page or a catch-all page"
        raise Fault(cause, symptom=Symptom.CATCH_ALL)

    def _page(self, check: UrlCheck) -> Conversation[None]:
        request = self.file_request(check)
        request, reply = yield from self._past_clean_urls(request, (yield request))
        status = reply.status if self._is_error_page(check, reply.status) else 200
        expected = _expected(status, check.name, check.file, check.headers)
        yield from self.comparer.require(check.target, expected, request, reply)

    def _is_error_page(self, check: UrlCheck, status: int) -> bool:
        """Hosts differ on the status of an error page under its own name. Next.js gives /500 a 500."""
        if self._expectations.release.serving.has_own_routes and check.name.endswith(f"/{status}.html"):
            return status in (404, 500)
        return status == 404 and check.file == self._expectations.not_found

    def _media(self, check: UrlCheck) -> Conversation[None]:
        assert check.file
        size, expected = check.file.size, _expected(200, check.name, check.file)
        request = expected.request(check.target)
        yield from self.comparer.require(check.target, expected, request, (yield request))
        if size > 2 and expected.type.startswith(("audio/", "video/")):
            span = f"{size // 2}-{size // 2 + 1}"
            part = usable((yield HttpRequest(check.target, PEEK_BYTES, PEEK, range=span)))
            if (part.status, part.content_range, part.size) != (206, f"bytes {span}/{size}", 2):
                detail = f"bytes={span} gave {part.status} {part.content_range}".strip()
                raise Fault("does not serve ranges, which players need", detail, curl=f"-r {span}")

    def _revisit(self, check: UrlCheck) -> Conversation[None]:
        """Ask for a changed file as a browser does that holds live's copy."""
        assert check.file
        # Live may be down, and this release its repair.
        held = yield HttpRequest(self._live.url + check.target, PEEK_BYTES, HEADERS, patient=False)
        if held.fault:
            raise Fault("was not made, since live gave no copy to compare with", outcome=UrlOutcome.UNPROVEN)
        lines = tuple(
            f"{asks}: {held.header(name)}" for name, asks in _CONDITIONS.items() if held.header(name)
        )
        if held.status == 200 and held.sha256 != check.file.sha256 and lines:
            reply = usable((yield HttpRequest(self.site.url + check.target, PEEK_BYTES, PEEK, sends=lines)))
            if reply.status == 304:
                options = " ".join(f"-H {shlex.quote(line)}" for line in lines)
                raise Fault(NOT_MODIFIED, curl=options, symptom=Symptom.SAME_VALIDATORS)

    def _dropped(self, check: UrlCheck) -> Conversation[None]:
        """`check.file` is what the base had there."""
        assert check.file
        reply = usable((yield self.file_request(check)))
        if reply.status >= 500:
            require_status(reply, 404)
        if reply.status == 200 and reply.sha256 == check.file.sha256:
            raise Fault(STILL_SERVED)

    def _missing_asset(self, check: UrlCheck) -> Conversation[None]:
        reply = usable((yield HttpRequest(self.site.url + check.target, PEEK_BYTES, PEEK)))
        if not 400 <= reply.status < 500:
            cause = f"answers {reply.status}, not 404, so a browser would take a page for a script"
            raise Fault(cause, symptom=symptom_of(reply) or Symptom.PAGE_FOR_ASSET)

    def _redirect_to_its_end(self, check: UrlCheck) -> Conversation[None]:
        url = self.site.url + check.target
        yield from self._as_routed(check)
        if "?" not in check.target:
            try:
                yield from self._as_routed(check._replace(target=f"{check.target}?{QUERY}"))
            except Fault as fault:
                fault.url = f"{url}?{QUERY}"
                raise
        location = self._expectations.answer(check.target, check.host).location
        assert location
        if not check.host:
            yield from self.chains.far_end(url, urls.resolve(url, location), invented=check.invented)
        elif not location.startswith("/"):
            yield from self.chains.far_end("", urls.resolve(url, location), invented=check.invented)

    def _as_routed(self, check: UrlCheck) -> Conversation[None]:
        """Check that one request gets the answer that the routing model gives it."""
        answer = self._expectations.answer(check.target, check.host)
        if answer.location is not None:
            yield from self._redirect(check, answer)
            return
        file = self._expectations.release.site.get(answer.file or "")
        expected = _expected(answer.status, answer.file or "", file, answer.headers)
        request = expected.request(self.site.url + check.target)._replace(sends=_host_line(check.host))
        request, reply = yield from self._past_clean_urls(request, (yield request))
        # A server's own error page has the server's own type.
        headers = tuple(one for one in answer.headers if file or one[0].lower() != "content-type")
        # Where the release has nothing, a function or the operator's own configuration may answer.
        if answer.why in (Why.MISSING, Why.FALLBACK):
            if reply.status in REDIRECTS:
                return
            expected = Expected(status=0, type=expected.type)
        yield from self.comparer.require(check.target, expected._replace(headers=headers), request, reply)

    def _redirect(self, check: UrlCheck, answer: Answer) -> Conversation[None]:
        assert answer.location
        request = HttpRequest(self.site.url + check.target, PEEK_BYTES, PEEK, sends=_host_line(check.host))
        reply = usable((yield request))

        def resolved(reply: Reply) -> str:
            url = f"https://{check.host}{check.target}" if check.host else request.url
            return _on_alias(location_of(url, reply), check.host)

        expected = resolved(Reply(location=answer.location))
        if reply.status == answer.status and reply.location == answer.location:
            return
        if reply.status in REDIRECTS and self.comparer.location_difference(resolved(reply), expected):
            request, reply = yield from self._past_clean_urls(request, reply, unless=expected)
        if reply.status not in REDIRECTS:
            cause = f"does not redirect: its source answers {reply.status}"
            raise Fault(cause, absent=reply.status < 500, symptom=symptom_of(reply))
        found = resolved(reply)
        # A host that merges queries cannot drop the one that the rule matched.
        may_merge = answer.rule and answer.rule.drops_query and self._behaviour.reorders_query
        merged = with_query(expected, urls.parts_of(check.target)[1])
        if not may_merge or self.comparer.location_difference(found, merged):
            self.comparer.require_location(found, expected)
        if reply.status != answer.status:
            raise Fault(f"answers {reply.status}, not {answer.status}")

    def _past_clean_urls(
        self, request: HttpRequest, reply: Reply, unless: str = ""
    ) -> Conversation[tuple[HttpRequest, Reply]]:
        """Follow the redirects between spellings of one page, if the target declares that it makes them."""
        if not self._behaviour.clean_url_redirects or usable(reply).status not in REDIRECTS:
            return request, usable(reply)

        def onward(asked: HttpRequest, found: str) -> HttpRequest | None:
            here, there = self.site.relative(asked.url), self.site.relative(found)
            is_same_page = urls.clean_stem(urls.path_of(here)) == urls.clean_stem(urls.path_of(there))
            if not is_same_page or (unless and not self.comparer.location_difference(found, unless)):
                return None
            purpose = WHOLE if asked.purpose == PEEK else asked.purpose
            return asked._replace(url=self.site.absolute(there.partition("#")[0]), purpose=purpose)

        end = yield from begun(follow(request, onward), reply)
        return end.request, usable(end.reply)


def _expected(status: int, name: str, file: File | None, headers: Headers = ()) -> Expected:
    if file is None:
        return Expected(status, headers=headers)
    return Expected(status, file.sha256, file.size, content_type(name), headers)


def _on_alias(url: str, host: str) -> str:
    """One spelling for a URL on an alias, to which a server adds its own scheme and port."""
    is_on_alias = host and url.startswith(("http:", "https:")) and urlsplit(url).hostname == host
    return f"https://{host}{url[len(urls.split_url(url)[0]) :]}" if is_on_alias else url


def _host_line(host: str) -> tuple[str, ...]:
    return (f"Host: {host}",) if host else ()
