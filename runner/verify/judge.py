"""Whether a server answers as the release promises. Nothing here does I/O.

- A reply that is unknown never passes, and one that is malformed fails its own URL alone.
- Only origins that release.toml names are asked. The site's own URLs are asked of the server under test.
- A mapping's own status and Location are judged before its far end, so no excuse for one hides the other.
- A cause names no URL, and a detail names no server: equal faults compare equal on preview and live.
"""

import json

from runner.model.content_types import content_type
from runner.model.release import MARKER_PATH, File, Mapping
from runner.model.routing import target_for, with_query
from runner.verify import urls
from runner.verify.browser_types import is_acceptable
from runner.verify.chains import PEEK_BYTES, Chains, location_of, usable
from runner.verify.checks import Promises
from runner.verify.exchange import PEEK, REDIRECTS, TEXT, WHOLE, Conversation, Reply, Request, quickly
from runner.verify.findings import Check, Fault, Finding, Kind, Outcome
from runner.verify.job import Sweep
from runner.verify.symptoms import Symptom, symptom_of

# Its escapes change meaning if a host decodes them.
QUERY = "release-runner=a%26b%20c%2Fd&v=1"
EXCESS_BYTES = 16_000_000
MARKER_BYTES = 4096
_CLEAN_URL_HOPS = 3
OPEN = "is open to everyone, although `protected` under [verify] lists it"
OTHER_BYTES = "has other bytes than the sealed file"


def release_named_by(reply: Reply) -> str | None:
    try:
        release = json.loads(reply.body)["release"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return release if reply.status == 200 and isinstance(release, str) else None


class Judge:
    def __init__(self, job: Sweep, promises: Promises, site: urls.Site) -> None:
        self.site = site
        self.chains = Chains(job, promises, site)
        self._promises = promises
        self._behaviour = job.behaviour
        self._rewritten = urls.Patterns(job.settings.rewritten) or None
        self._ways = {
            Kind.MARKER: self._marker,
            Kind.SELF_TEST: self._self_test,
            Kind.PAGE: self._page,
            Kind.MEDIA: self._media,
            Kind.MAPPING: self._mapping,
            Kind.KEEP: self._listed,
            Kind.SITEMAP: self._listed,
        }

    def examine(self, check: Check) -> Conversation[Finding | None]:
        """None if the check passes."""
        try:
            yield from self._ways[check.kind](check)
        except Fault as fault:
            return fault.finding(check, self.site)
        return None

    def page_request(self, check: Check) -> Request:
        assert check.file
        url, limit = self.site.url + check.target, check.file.size + EXCESS_BYTES
        return quickly(Request, (url, limit, WHOLE, "", True, False, 0))

    @staticmethod
    def is_plainly_right(check: Check, reply: Reply) -> bool:
        """A short way for the usual page. It passes nothing that `examine` would not."""
        assert check.file
        is_whole = reply.status == 200 and reply.sha256 == check.file.sha256 and not reply.fault
        return is_whole and is_acceptable(content_type(check.name), reply.type)

    def examine_protected(self, check: Check) -> Conversation[Finding]:
        """For a page that nobody without a password may read. Triage accepts the refusal."""
        try:
            reply = usable((yield self.page_request(check)))
            _require_status(reply, 200)
            raise Fault(OPEN)
        except Fault as fault:
            return fault.finding(check, self.site)

    def _marker(self, check: Check) -> Conversation[None]:
        reply = usable((yield Request(self.site.url + MARKER_PATH, MARKER_BYTES, TEXT)))
        _require_status(reply, 200)
        found, expected = release_named_by(reply), self._promises.release.id
        if found is None:
            raise Fault("is some other page, such as a login page or a catch-all")
        if found != expected:
            raise Fault("names another release", f"{found[:64]}, not {expected}")

    def _self_test(self, check: Check) -> Conversation[None]:
        """What must fail is put through the real checks. A sweep in which it passes proves nothing."""
        if check.file:
            reply = usable((yield Request(self.site.absolute(check.target), EXCESS_BYTES)))
            try:
                self._require_bytes(reply, check.file)
            except Fault:
                if not self.is_plainly_right(check, reply):
                    return
            raise Fault("passes a wrong hash")
        try:
            yield from self.chains.follow(self.site.absolute(check.target))
        except Fault as fault:
            if fault.outcome is Outcome.UNKNOWN:
                raise
            if fault.outcome is Outcome.FAILED:
                return
        raise Fault(
            "passes a URL that cannot exist: a login page or a catch-all answers", symptom=Symptom.CATCH_ALL
        )

    def _page(self, check: Check) -> Conversation[None]:
        request = self.page_request(check)
        reply = usable((yield request))
        if reply.status != 200:
            _, reply = yield from self._past_clean_urls(request.url, reply, request.limit)
            if not self._is_error_page(check, reply.status):
                _require_status(reply, 200)
        self._require_file(reply, check)

    def _is_error_page(self, check: Check, status: int) -> bool:
        """Hosts differ on the status of an error page under its own name. Next.js gives /500 a 500."""
        if self._promises.release.serving.prebuilt and check.name.endswith(f"/{status}.html"):
            return status in (404, 500)
        return status == 404 and check.file == self._promises.not_found

    def _media(self, check: Check) -> Conversation[None]:
        assert check.file
        size = check.file.size
        reply = usable((yield Request(check.target, size + EXCESS_BYTES)))
        _require_status(reply, 200)
        self._require_file(reply, check)
        if size > 2 and content_type(check.name).startswith(("audio/", "video/")):
            span = f"{size // 2}-{size // 2 + 1}"
            part = usable((yield Request(check.target, PEEK_BYTES, PEEK, span)))
            if (part.status, part.content_range, part.size) != (206, f"bytes {span}/{size}", 2):
                detail = f"bytes={span} gave {part.status} {part.content_range}".strip()
                raise Fault("does not serve ranges, which players need", detail, curl=f"-r {span}")

    def _require_file(self, reply: Reply, check: Check) -> None:
        assert check.file
        expected = content_type(check.name)
        if not (self._rewritten and self._rewritten.matching(check.target, expected)):
            self._require_bytes(reply, check.file, is_html=expected == "text/html")
        if not is_acceptable(expected, reply.type):
            served = reply.type.partition(";")[0][:80] or "no type"
            raise Fault(f"is served as {served}, which a browser will not take for {expected}")

    def _require_bytes(self, reply: Reply, file: File, *, is_html: bool = False) -> None:
        if reply.sha256 == file.sha256:
            return
        if not reply.sha256:
            raise Fault("is far longer than the sealed file", f"expected {file.size:,} bytes")
        sizes = f"{reply.size:,} bytes, SHA-256 {reply.sha256[:12]}; sealed {file.size:,}, {file.sha256[:12]}"
        if self._promises.fallback and reply.sha256 == self._promises.fallback.sha256:
            raise Fault("is missing: the fallback answers in its place", absent=True)
        raise Fault(OTHER_BYTES, sizes, symptom=Symptom.OTHER_HTML if is_html else Symptom.NONE)

    def _mapping(self, check: Check) -> Conversation[None]:
        assert check.mapping
        url = self.site.url + check.target
        target = target_for(check.mapping, urls.path_of(check.target))
        yield from self._redirect(url, check.mapping, target)
        try:
            yield from self._redirect(f"{url}?{QUERY}", check.mapping, with_query(target, QUERY))
        except Fault as fault:
            fault.url = f"{url}?{QUERY}"
            raise
        yield from self.chains.far_end(url, urls.resolve(url, target), invented=check.invented)

    def _redirect(self, url: str, row: Mapping, target: str) -> Conversation[None]:
        reply = usable((yield Request(url, PEEK_BYTES, PEEK)))
        expected = urls.resolve(url, target)
        if reply.status in REDIRECTS and self.difference(location_of(url, reply), expected):
            url, reply = yield from self._past_clean_urls(url, reply, PEEK_BYTES, unless=expected)
        if reply.status not in REDIRECTS:
            raise Fault(
                f"is not in force: the source answers {reply.status}",
                absent=reply.status < 500,
                symptom=symptom_of(reply),
            )
        found = location_of(url, reply)
        if cause := self.difference(found, expected):
            raise Fault(cause, f"to {self.site.relative(found)}, not {self.site.relative(expected)}")
        if reply.status != row.status:
            raise Fault(f"answers {reply.status}, not {row.status}")

    def difference(self, found: str, expected: str) -> str:
        """How one resolved Location differs in meaning from another; empty if it does not."""
        address, query, fragment = urls.parts_of(urls.normal(self.site.relative(found)))
        right_address, right_query, right_fragment = urls.parts_of(urls.normal(self.site.relative(expected)))
        if address != right_address:
            return "leads elsewhere"
        reordered = self._behaviour.reorders_query and urls.query_pairs(query) == urls.query_pairs(
            right_query
        )
        if query != right_query and not reordered:
            if not query or ("release-runner=" in right_query and "release-runner=" not in query):
                return "drops the query"
            return "decodes or changes the query"
        return "" if fragment == right_fragment else "changes the fragment"

    def _past_clean_urls(
        self, url: str, reply: Reply, limit: int, unless: str = ""
    ) -> Conversation[tuple[str, Reply]]:
        """Follow the redirects between spellings of one page, if the target declares that it makes them."""
        for _ in range(_CLEAN_URL_HOPS if self._behaviour.clean_url_redirects else 0):
            if reply.status not in REDIRECTS:
                break
            found = location_of(url, reply)
            here, there = self.site.relative(url), self.site.relative(found)
            if urls.clean_stem(urls.path_of(here)) != urls.clean_stem(urls.path_of(there)):
                break
            if unless and not self.difference(found, unless):
                break
            url = self.site.absolute(there.partition("#")[0])
            reply = usable((yield Request(url, limit)))
        return url, reply

    def _listed(self, check: Check) -> Conversation[None]:
        return self.chains.listed(check.target)


def _require_status(reply: Reply, status: int) -> None:
    if reply.status != status:
        detail = f"to {urls.parts_of(reply.location)[0]}" if reply.location else ""
        raise Fault(
            f"answers {reply.status}, not {status}",
            detail,
            absent=reply.status in (404, 410),
            symptom=symptom_of(reply),
        )
