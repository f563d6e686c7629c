"""The one comparison of a reply with what is expected of it. A difference is raised as a Fault."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from runner.checks.sweep import cloudflare
from runner.checks.sweep.exchange import (
    HEADERS,
    RAW,
    WHOLE,
    Conversation,
    Headers,
    HttpRequest,
    Reply,
    Symptom,
    symptom_of,
)
from runner.checks.sweep.findings import Fault, UrlOutcome
from runner.release import urls
from runner.release.files.content_types import DEFAULT
from runner.release.release import File

EXCESS_BYTES = 16_000_000  # are read beyond the expected size
OTHER_BYTES = "has other bytes than the sealed file"
_LONGEST_VALUE = 120

_SCRIPTS = {
    f"{family}/{prefix}{language}script"
    for family in ("text", "application")
    for prefix in ("", "x-")
    for language in ("java", "ecma")
}
# Browsers refuse these, or show them as something else, under any other type.
_STRICT = {
    "text/html": {"text/html"},
    "application/xhtml+xml": {"application/xhtml+xml", "application/xml", "text/xml", "text/html"},
    "text/css": {"text/css"},
    "text/javascript": _SCRIPTS,
    "application/wasm": {"application/wasm"},
    "image/svg+xml": {"image/svg+xml"},
}
_SNIFFED = ("image/", "audio/", "video/", "application/pdf")

# A CDN reads these and takes them out. Cookies may be secret, so no reply keeps them.
_NEVER_SEEN = ("cdn-cache-control", "surrogate-control", "surrogate-key", "cache-tag", "set-cookie")
_FOR_THE_CDN = ("s-maxage", "stale-while-revalidate", "stale-if-error")
# With a second value, even an equal one, browsers refuse the response or ignore the header.
_SINGLE = (
    "access-control-allow-credentials",
    "access-control-allow-origin",
    "cross-origin-embedder-policy",
    "cross-origin-opener-policy",
    "cross-origin-resource-policy",
)


class Expected(NamedTuple):
    """What a server should answer for one target. A field that is left empty is not compared."""

    status: int = 200
    sha256: str = ""
    size: int | None = None  # None if the bytes are not a sealed file's, but were read from live
    type: str = ""  # compared only where the bytes are
    headers: Headers = ()
    location: str = ""

    def request(self, url: str) -> HttpRequest:
        return HttpRequest(
            url, (self.size or 0) + EXCESS_BYTES, HEADERS if self.headers else WHOLE, self.sha256
        )


class Comparer:
    """Compares the replies of one server. The arguments say what that server may do differently."""

    def __init__(
        self,
        site: urls.ServedSite,
        rewritten: Iterable[str] = (),
        *,
        fallback: File | None = None,
        is_preview: bool = False,
        reorders_query: bool = False,
    ) -> None:
        self._site = site
        self._rewritten = urls.Patterns(rewritten)
        self._fallback = fallback
        self._is_preview = is_preview
        self._reorders_query = reorders_query

    def require(
        self, target: str, expected: Expected, request: HttpRequest, reply: Reply
    ) -> Conversation[None]:
        """A conversation, since some differences can only be judged by reading the body another way."""
        require_status(reply, expected.status or reply.status)
        if expected.location and reply.location != expected.location:
            self.require_location(location_of(request.url, reply), expected.location)
        kind = expected.type or (reply.type if expected.sha256 else "")
        is_exact = not (self._rewritten and self._rewritten.matching(target, kind))
        if expected.sha256 and reply.encoding and reply.sha256 != expected.sha256:
            # The file may itself be compressed, as game.js.gz is, and be served as what it unpacks to.
            raw = usable((yield request._replace(purpose=RAW)))
            if raw.sha256 == expected.sha256:
                reply = reply._replace(sha256=raw.sha256)
                kind = DEFAULT if kind == "application/gzip" else kind
        if expected.sha256 and is_exact:
            self.require_bytes(reply, expected, is_html=kind.startswith("text/html"))
        has_own_type = any(name.lower() == "content-type" for name, _ in expected.headers)
        if expected.sha256 and expected.type and not has_own_type and not is_acceptable(kind, reply.type):
            served = reply.type.partition(";")[0][:80] or "no type"
            raise Fault(f"is served as {served}, which a browser will not take for {kind}")
        if is_exact:
            self._require_headers(reply, expected.headers)

    def require_bytes(self, reply: Reply, expected: Expected, *, is_html: bool = False) -> None:
        if reply.sha256 == expected.sha256:
            return
        symptom, wanted = Symptom.OTHER_HTML if is_html else Symptom.NONE, expected.sha256[:12]
        if expected.size is None:
            raise Fault("has other bytes", f"live gave SHA-256 {wanted}", symptom=symptom)
        if not reply.sha256:
            raise Fault("is far longer than the sealed file", f"expected {expected.size:,} bytes")
        if self._fallback and reply.sha256 == self._fallback.sha256:
            raise Fault("is missing: the fallback answers in its place", absent=True)
        sizes = f"{reply.size:,} bytes, SHA-256 {reply.sha256[:12]}; sealed {expected.size:,}, {wanted}"
        raise Fault(OTHER_BYTES, sizes, symptom=symptom)

    def _require_headers(self, reply: Reply, wanted: Headers) -> None:
        """The server may add values of its own, except where browsers accept only one."""
        for name, value in wanted:
            lower = name.lower()
            sent = reply.header(lower)
            shown = sent[:_LONGEST_VALUE] or "none"
            # Hosts keep their previews out of search engines, whatever the site says.
            is_previews_own = self._is_preview and lower == "x-robots-tag" and "noindex" in sent
            items, sent_items = _items_of(lower, value), _items_of(lower, sent)
            is_sent = items <= sent_items
            if lower == "cache-control" and reply.header("cf-cache-status") not in ("", "DYNAMIC"):
                is_sent |= cloudflare.with_raised_age(items) <= sent_items
            if not (is_sent or is_previews_own or lower.endswith(_NEVER_SEEN)):
                cause = f"lacks the {name[:_LONGEST_VALUE]} header that a rule gives it"
                raise Fault(
                    cause, f"wanted {value[:_LONGEST_VALUE]}; got {shown}", symptom=Symptom.OTHER_HEADER
                )
            if lower in _SINGLE and sent.count(",") > value.count(","):
                cause = f"has {name} twice, which browsers do not accept"
                raise Fault(cause, f"got {shown}", symptom=Symptom.DOUBLED_HEADER)

    def require_location(self, found: str, expected: str) -> None:
        if cause := self.location_difference(found, expected):
            raise Fault(cause, f"to {self._site.relative(found)}, not {self._site.relative(expected)}")

    def location_difference(self, found: str, expected: str) -> str:
        """How one resolved Location differs in meaning from another; empty if it does not."""
        if found == expected:
            return ""
        address, query, fragment = urls.parts_of(urls.normal(self._site.relative(found)))
        right_address, right_query, right_fragment = urls.parts_of(urls.normal(self._site.relative(expected)))
        if address != right_address:
            return "leads elsewhere"
        reordered = self._reorders_query and urls.query_pairs(query) == urls.query_pairs(right_query)
        if query != right_query and not reordered:
            if not query or ("release-runner=" in right_query and "release-runner=" not in query):
                return "drops the query"
            return "decodes or changes the query"
        return "" if fragment == right_fragment else "changes the fragment"


def usable(reply: Reply) -> Reply:
    if reply.fault:
        outcome = UrlOutcome.UNKNOWN if reply.unknown else UrlOutcome.FAILED
        raise Fault(reply.fault, outcome=outcome, symptom=symptom_of(reply))
    return reply


def require_status(reply: Reply, status: int) -> None:
    if usable(reply).status != status:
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


@lru_cache(maxsize=1024)
def is_acceptable(expected: str, header: str) -> bool:
    """Whether a browser would use a file of the expected type that is served with this Content-Type."""
    served = header.partition(";")[0].strip().lower()
    if expected in _STRICT:
        return served in _STRICT[expected]
    if expected.startswith(_SNIFFED):
        return not served.startswith("text/") and not served.endswith(("json", "xml"))
    return expected == DEFAULT or served != "text/html"


def _items_of(name: str, value: str) -> set[str]:
    """The parts of a header's value between commas, with their spacing made regular."""
    if name in ("cache-control", "content-type", "vary"):
        value = value.lower().replace(" ", "")
    items = {" ".join(item.split()) for item in value.split(",")} - {""}
    return {item for item in items if not (name == "cache-control" and item.startswith(_FOR_THE_CDN))}
