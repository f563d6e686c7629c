"""Takes out of a page what its host has put in. The HTTP client has already undone Cloudflare's proxy."""

import re
from collections import defaultdict
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser

from runner.release.urls import clean_stem, parts_of

_ADDED = re.compile(
    b"|".join(
        [
            rb"\n?<!-- This site is hosted on Netlify\.[^<>]*-->",
            rb'\n?<meta name="(?:hosting-provider|netlify-deploy)" content="[^"]*">',
            rb"<div data-netlify-deploy-id=[^<>]*>\s*(?:<!--[^<>]*-->\s*)?"
            rb"<script[^<>]*></script>\s*</div>\n?",
            rb'<script [^<>]*src="/\.netlify/scripts/[^<>]*></script>\n?',
            rb"<input type='hidden' name='form-name' value='[^'<>]*' />",
            rb'<script [^<>]*src="https://vercel\.live/_next-live/feedback/feedback\.js"[^<>]*></script>',
            rb"<!-- Cloudflare Pages Analytics --><script[^<>]*></script><!-- Cloudflare Pages Analytics -->",
        ]
    )
)
_LINK_OR_FORM = re.compile(rb"<(?:a|form)\s[^<>]*>", re.IGNORECASE)


def as_built(served: bytes, built: bytes, path: str, *, is_netlify: bool) -> bytes:
    """`built` is the new build's page at this path, if any. What it holds too is the site's own."""
    page = _ADDED.sub(lambda found: found[0] if found[0].strip() in built else b"", served)
    if is_netlify:
        page = _with_tags_of(built, page, path)
    # An addition may have come with a line break.
    return built if page != served and b"".join(page.split()) == b"".join(built.split()) else page


def _with_tags_of(built: bytes, page: bytes, path: str) -> bytes:
    """Netlify writes links and forms anew: by its default of Pretty URLs, /About.html becomes /about."""
    spellings: dict[bytes, list[bytes]] = defaultdict(list)
    for tag in reversed(_LINK_OR_FORM.findall(built)):
        spellings[_meaning(tag, path)].append(tag)

    def restored(found: re.Match[bytes]) -> bytes:
        left = spellings[_meaning(found[0], path)]
        return left.pop() if left else found[0]

    return _LINK_OR_FORM.sub(restored, page)


def _meaning(tag: bytes, path: str) -> bytes:
    """The same for a tag and for Netlify's spelling of it."""
    node = LexborHTMLParser(tag).css_first("a, form")
    attributes = {name: value or "" for name, value in (node.attributes if node else {}).items()}
    for name in attributes.keys() & {"href", "action"}:
        address, query, fragment = parts_of(attributes[name])
        if address and ":" not in address and "//" not in address:
            attributes[name] = f"{clean_stem(urljoin(path, address).lower())}?{query}#{fragment}"
    return repr(sorted(pair for pair in attributes.items() if "netlify" not in pair[0])).encode()
