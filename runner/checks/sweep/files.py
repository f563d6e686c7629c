"""The part of the judge that compares a reply with a sealed file: its bytes, type, headers and validators."""

import shlex

from runner.checks.sweep import urls
from runner.checks.sweep.browser_types import is_acceptable
from runner.checks.sweep.chains import PEEK_BYTES, require_status, usable
from runner.checks.sweep.exchange import HEADERS, PEEK, RAW, WHOLE, Conversation, Reply, Request
from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.findings import Check, Fault, Outcome
from runner.checks.sweep.header_values import first_doubled, first_missing
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.symptoms import Symptom
from runner.release.files.content_types import DEFAULT, content_type
from runner.release.release import File

EXCESS_BYTES = 16_000_000
OTHER_BYTES = "has other bytes than the sealed file"
STILL_SERVED = "is still served"
NOT_MODIFIED = (
    "answers 304 to the ETag or Last-Modified of live's copy, so returning visitors would keep that copy"
)
_CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
_LONGEST_VALUE = 120


class FileJudge:
    def __init__(self, job: Sweep, expectations: Expectations, site: urls.Site) -> None:
        self._site = site
        self._expectations = expectations
        self._live = urls.Site(job.live.url)
        self._rewritten = urls.Patterns(job.settings.rewritten) or None
        self._remembered = job.remember

    def request(self, check: Check) -> Request:
        assert check.file
        purpose = HEADERS if check.headers or check.target in self._remembered else WHOLE
        return Request(
            self._site.url + check.target, check.file.size + EXCESS_BYTES, purpose, check.file.sha256
        )

    @staticmethod
    def is_plainly_right(check: Check, reply: Reply) -> bool:
        """A short way for the usual page. It passes nothing that `require_file` would not."""
        assert check.file
        is_whole = reply.status == 200 and reply.sha256 == check.file.sha256 and not reply.fault
        return is_whole and not check.headers and is_acceptable(content_type(check.name), reply.type)

    def require_file(self, check: Check, request: Request, reply: Reply) -> Conversation[None]:
        assert check.file
        expected = content_type(check.name)
        if reply.encoding and reply.sha256 != check.file.sha256:
            # The file may itself be compressed, as game.js.gz is, and be served as what it unpacks to.
            raw = usable((yield request._replace(purpose=RAW)))
            if raw.sha256 == check.file.sha256:
                reply = reply._replace(sha256=raw.sha256)
                expected = DEFAULT if expected == "application/gzip" else expected
        if not self._is_rewritten(check):
            self.require_bytes(reply, check.file, is_html=expected == "text/html")
        has_own_type = any(name.lower() == "content-type" for name, _ in check.headers)
        if not has_own_type and not is_acceptable(expected, reply.type):
            served = reply.type.partition(";")[0][:80] or "no type"
            raise Fault(f"is served as {served}, which a browser will not take for {expected}")
        self.require_headers(check, reply)

    def require_bytes(self, reply: Reply, file: File, *, is_html: bool = False) -> None:
        if reply.sha256 == file.sha256:
            return
        if not reply.sha256:
            raise Fault("is far longer than the sealed file", f"expected {file.size:,} bytes")
        sizes = f"{reply.size:,} bytes, SHA-256 {reply.sha256[:12]}; sealed {file.size:,}, {file.sha256[:12]}"
        if self._expectations.fallback and reply.sha256 == self._expectations.fallback.sha256:
            raise Fault("is missing: the fallback answers in its place", absent=True)
        raise Fault(OTHER_BYTES, sizes, symptom=Symptom.OTHER_HTML if is_html else Symptom.NONE)

    def require_headers(self, check: Check, reply: Reply) -> None:
        missing = first_missing(check.headers, reply, is_preview=self._site.url != self._live.url)
        if missing and not self._is_rewritten(check):
            name, wanted, sent = (text[:_LONGEST_VALUE] for text in missing)
            detail = f"wanted {wanted}; got {sent or 'none'}"
            raise Fault(f"lacks the {name} header that a rule gives it", detail, symptom=Symptom.OTHER_HEADER)
        if (doubled := first_doubled(check.headers, reply)) and not self._is_rewritten(check):
            sent = reply.header(doubled.lower())[:_LONGEST_VALUE]
            cause = f"has {doubled} twice, which browsers do not accept"
            raise Fault(cause, f"got {sent}", symptom=Symptom.DOUBLED_HEADER)

    def _is_rewritten(self, check: Check) -> bool:
        return bool(self._rewritten and self._rewritten.matching(check.target, content_type(check.name)))

    def media(self, check: Check) -> Conversation[None]:
        assert check.file
        size = check.file.size
        request = Request(check.target, size + EXCESS_BYTES, WHOLE, check.file.sha256)
        reply = usable((yield request))
        require_status(reply, 200)
        yield from self.require_file(check, request, reply)
        if size > 2 and content_type(check.name).startswith(("audio/", "video/")):
            span = f"{size // 2}-{size // 2 + 1}"
            part = usable((yield Request(check.target, PEEK_BYTES, PEEK, range=span)))
            if (part.status, part.content_range, part.size) != (206, f"bytes {span}/{size}", 2):
                detail = f"bytes={span} gave {part.status} {part.content_range}".strip()
                raise Fault("does not serve ranges, which players need", detail, curl=f"-r {span}")

    def revisit(self, check: Check) -> Conversation[None]:
        """Ask for a changed file as a browser does that holds live's copy."""
        assert check.file
        # Live may be down, and this release its repair.
        held = yield Request(self._live.url + check.target, PEEK_BYTES, HEADERS, patient=False)
        if held.fault:
            raise Fault("was not made, since live gave no copy to compare with", outcome=Outcome.UNPROVEN)
        lines = tuple(
            f"{asks}: {held.header(name)}" for name, asks in _CONDITIONS.items() if held.header(name)
        )
        if held.status == 200 and held.sha256 != check.file.sha256 and lines:
            reply = usable((yield Request(self._site.url + check.target, PEEK_BYTES, PEEK, sends=lines)))
            if reply.status == 304:
                options = " ".join(f"-H {shlex.quote(line)}" for line in lines)
                raise Fault(NOT_MODIFIED, curl=options, symptom=Symptom.SAME_VALIDATORS)

    def dropped(self, check: Check) -> Conversation[None]:
        """`check.file` is what the base had there."""
        assert check.file
        reply = usable((yield self.request(check)))
        if reply.status >= 500:
            require_status(reply, 404)
        if reply.status == 200 and reply.sha256 == check.file.sha256:
            raise Fault(STILL_SERVED)
