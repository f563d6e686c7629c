"""When a server has sent the header that a rule asks for."""

from runner.checks.sweep.exchange import Headers, Reply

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


def first_missing(wanted: Headers, reply: Reply, *, is_preview: bool) -> tuple[str, str, str] | None:
    """The name, the wanted value and the one that was sent. The server may add values of its own."""
    for name, value in wanted:
        lower = name.lower()
        sent = reply.header(lower)
        # Hosts keep their previews out of search engines, whatever the site says.
        is_previews_own = is_preview and lower == "x-robots-tag" and "noindex" in sent
        is_sent = items_of(lower, value) <= items_of(lower, sent)
        if not (is_sent or is_previews_own or lower.endswith(_NEVER_SEEN)):
            return name, value, sent
    return None


def first_doubled(wanted: Headers, reply: Reply) -> str | None:
    """The name of a header that allows one value, and to which the server added another."""
    for name, value in wanted:
        if name.lower() in _SINGLE and reply.header(name.lower()).count(",") > value.count(","):
            return name
    return None


def items_of(name: str, value: str) -> set[str]:
    """The parts of a header's value between commas, with their spacing made regular."""
    if name in ("cache-control", "content-type", "vary"):
        value = value.lower().replace(" ", "")
    items = {" ".join(item.split()) for item in value.split(",")} - {""}
    return {item for item in items if not (name == "cache-control" and item.startswith(_FOR_THE_CDN))}
