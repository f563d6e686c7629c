"""Whether a server answers as the release says that it should. Nothing here does I/O.

- A reply that is unknown never passes, and one that is malformed fails its own URL alone.
- Only origins that release.toml names are asked. The site's own URLs are asked of the server under test.
- A redirect's own status and Location are judged before the URL that it leads to, so that an excuse for
  one cannot hide a fault of the other.
- A cause names no URL, and a detail names no server. So the same fault compares equal on preview and live.
"""

import json

from runner.checks.sweep import urls
from runner.checks.sweep.chains import PEEK_BYTES, Chains, location_of, require_status, usable
from runner.checks.sweep.exchange import HEADERS, PEEK, REDIRECTS, TEXT, WHOLE, Conversation, Reply, Request
from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.files import EXCESS_BYTES, FileJudge
from runner.checks.sweep.findings import Check, Fault, Finding, Kind, Outcome
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.locations import Locations, on_alias
from runner.checks.sweep.symptoms import Symptom, symptom_of
from runner.release.routing.router import Answer, Why, with_query
from runner.release.routing.rules import Rule

# Its escapes change meaning if a host decodes them.
QUERY = "release-runner=a%26b%20c%2Fd&v=1"
MARKER_BYTES = 4096
OPEN = "is open to everyone, although `protected` under [verify] lists it"
ALIAS_ELSEWHERE = "is for an alias, and this server does not give this release under that name"
_CLEAN_URL_HOPS = 3


def release_named_by(reply: Reply) -> str | None:
    try:
        release = json.loads(reply.body)["release"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return release if reply.status == 200 and isinstance(release, str) else None


class Judge:
    def __init__(self, job: Sweep, expectations: Expectations, site: urls.Site) -> None:
        self.site = site
        self.chains = Chains(job, expectations, site)
        self.files = FileJudge(job, expectations, site)
        self.locations = Locations(site, job.behaviour)
        self._expectations = expectations
        self._behaviour = job.behaviour
        self._serves_alias: dict[str, bool] = {}
        self._ways = {
            Kind.MARKER: self._marker,
            Kind.SELF_TEST: self._self_test,
            Kind.PAGE: self._page,
            Kind.KEPT: self._page,
            Kind.MEDIA: self.files.media,
            Kind.REVISIT: self.files.revisit,
            Kind.DROPPED: self.files.dropped,
            Kind.MISSING_ASSET: self._missing_asset,
            Kind.MAPPING: self._redirect_to_its_end,
            **dict.fromkeys((Kind.RULE, Kind.HEADER_RULE, Kind.SPELLING, Kind.ACCENTS), self._as_routed),
            **dict.fromkeys((Kind.KEEP, Kind.SITEMAP), self._listed),
        }

    def examine(self, check: Check) -> Conversation[Finding | None]:
        """None if the check passes."""
        try:
            if check.host:
                yield from self._require_alias(check.host)
            yield from self._ways[check.kind](check)
        except Fault as fault:
            return fault.finding(check, self.site)
        return None

    def examine_protected(self, check: Check) -> Conversation[Finding]:
        """For a page that nobody without a password may read. Triage accepts the refusal."""
        try:
            require_status(usable((yield self.files.request(check))), 200)
            raise Fault(OPEN)
        except Fault as fault:
            return fault.finding(check, self.site)

    def _marker(self, check: Check) -> Conversation[None]:
        reply = usable((yield Request(self.site.url + check.target, MARKER_BYTES, TEXT)))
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
            reply = yield Request(url, MARKER_BYTES, TEXT, sends=_host_line(host))
            if reply.unknown and reply.status:
                usable(reply)
            self._serves_alias[host] = release_named_by(reply) == self._expectations.release.id
        if not self._serves_alias[host]:
            raise Fault(ALIAS_ELSEWHERE, outcome=Outcome.UNPROVEN)

    def _self_test(self, check: Check) -> Conversation[None]:
        """Put something that must fail through the real checks. If it passes, the sweep proves nothing."""
        if check.file:
            reply = usable((yield Request(self.site.absolute(check.target), EXCESS_BYTES)))
            try:
                self.files.require_bytes(reply, check.file)
            except Fault:
                if not self.files.is_plainly_right(check, reply):
                    return
            raise Fault("passes a wrong hash")
        try:
            yield from self.chains.follow(self.site.absolute(check.target))
        except Fault as fault:
            if fault.outcome is Outcome.UNKNOWN:
                raise
            if fault.outcome is Outcome.FAILED:
                return
        cause = "answers a made-up URL as if it existed, most likely with a login page or a catch-all page"
        raise Fault(cause, symptom=Symptom.CATCH_ALL)

    def _page(self, check: Check) -> Conversation[None]:
        request = self.files.request(check)
        reply = usable((yield request))
        if reply.status != 200:
            request, reply = yield from self._past_clean_urls(request, reply)
            if not self._is_error_page(check, reply.status):
                require_status(reply, 200)
        yield from self.files.require_file(check, request, reply)

    def _is_error_page(self, check: Check, status: int) -> bool:
        """Hosts differ on the status of an error page under its own name. Next.js gives /500 a 500."""
        if self._expectations.release.serving.prebuilt and check.name.endswith(f"/{status}.html"):
            return status in (404, 500)
        return status == 404 and check.file == self._expectations.not_found

    def _missing_asset(self, check: Check) -> Conversation[None]:
        reply = usable((yield Request(self.site.url + check.target, PEEK_BYTES, PEEK)))
        if not 400 <= reply.status < 500:
            cause = f"answers {reply.status}, not 404, so a browser would take a page for a script"
            raise Fault(cause, symptom=symptom_of(reply) or Symptom.PAGE_FOR_ASSET)

    def _redirect_to_its_end(self, check: Check) -> Conversation[None]:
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

    def _as_routed(self, check: Check) -> Conversation[None]:
        """Check that one request gets the answer that the routing model gives it."""
        answer = self._expectations.answer(check.target, check.host)
        if answer.location is not None:
            yield from self._redirect(check, answer)
            return
        file = self._expectations.release.site.get(answer.file or "")
        limit = (file.size if file else 0) + EXCESS_BYTES
        purpose = HEADERS if answer.headers else WHOLE
        request = Request(
            self.site.url + check.target,
            limit,
            purpose,
            file.sha256 if file else "",
            sends=_host_line(check.host),
        )
        request, reply = yield from self._past_clean_urls(request, usable((yield request)))
        # A server's own error page has the server's own type.
        headers = tuple(one for one in answer.headers if file or one[0].lower() != "content-type")
        check = check._replace(name=answer.file or "", file=file, headers=headers)
        # Where the release has nothing, a function or the operator's own configuration may answer.
        if answer.why in (Why.MISSING, Why.FALLBACK):
            if reply.status not in REDIRECTS:
                self.files.require_headers(check, reply)
            return
        require_status(reply, answer.status)
        if file:
            yield from self.files.require_file(check, request, reply)
        else:
            self.files.require_headers(check, reply)

    def _redirect(self, check: Check, answer: Answer) -> Conversation[None]:
        assert answer.location
        request = Request(self.site.url + check.target, PEEK_BYTES, PEEK, sends=_host_line(check.host))
        reply = usable((yield request))

        def resolved(reply: Reply) -> str:
            url = f"https://{check.host}{check.target}" if check.host else request.url
            return on_alias(location_of(url, reply), check.host)

        expected = resolved(Reply(location=answer.location))
        if reply.status == answer.status and reply.location == answer.location:
            return
        if reply.status in REDIRECTS and self.locations.difference(resolved(reply), expected):
            request, reply = yield from self._past_clean_urls(request, reply, unless=expected)
        if reply.status not in REDIRECTS:
            cause = f"does not redirect: its source answers {reply.status}"
            raise Fault(cause, absent=reply.status < 500, symptom=symptom_of(reply))
        found = resolved(reply)
        cause = self.locations.difference(found, expected)
        if cause and isinstance(answer.rule, Rule) and answer.rule.query and self._behaviour.reorders_query:
            # A host that merges queries cannot drop the one that the rule matched.
            cause = self.locations.difference(found, with_query(expected, urls.parts_of(check.target)[1]))
        if cause:
            raise Fault(cause, f"to {self.site.relative(found)}, not {self.site.relative(expected)}")
        if reply.status != answer.status:
            raise Fault(f"answers {reply.status}, not {answer.status}")

    def _past_clean_urls(
        self, request: Request, reply: Reply, unless: str = ""
    ) -> Conversation[tuple[Request, Reply]]:
        """Follow the redirects between spellings of one page, if the target declares that it makes them."""
        for _ in range(_CLEAN_URL_HOPS if self._behaviour.clean_url_redirects else 0):
            if reply.status not in REDIRECTS:
                break
            found = location_of(request.url, reply)
            here, there = self.site.relative(request.url), self.site.relative(found)
            if urls.clean_stem(urls.path_of(here)) != urls.clean_stem(urls.path_of(there)):
                break
            if unless and not self.locations.difference(found, unless):
                break
            purpose = WHOLE if request.purpose == PEEK else request.purpose
            request = request._replace(url=self.site.absolute(there.partition("#")[0]), purpose=purpose)
            reply = usable((yield request))
        return request, reply

    def _listed(self, check: Check) -> Conversation[None]:
        return self.chains.listed(check.target)


def _host_line(host: str) -> tuple[str, ...]:
    return (f"Host: {host}",) if host else ()
