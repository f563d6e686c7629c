"""Whether a browser would use a file that is served under some content type."""

from functools import lru_cache

from runner.release.files.content_types import DEFAULT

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


@lru_cache(maxsize=1024)
def is_acceptable(expected: str, header: str) -> bool:
    served = header.partition(";")[0].strip().lower()
    if expected in _STRICT:
        return served in _STRICT[expected]
    if expected.startswith(_SNIFFED):
        return not served.startswith("text/") and not served.endswith(("json", "xml"))
    return expected == DEFAULT or served != "text/html"
