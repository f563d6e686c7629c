"""A release's files as a Worker's static assets. No I/O.

Cloudflare has fixed names for the page of a missing path, and its own idea of a page's URL. Where the release
wants another, the file is listed a second time, which uploads nothing.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from urllib.parse import quote

from runner.release.files.content_types import content_type
from runner.release.release import Release, folders_of, marker_bytes
from runner.release.routing.router import ASSET_EXTENSIONS, composed_names, is_about_caching
from runner.system.errors import BadInput
from runner.system.text import listed
from runner.targets.protocol import files_with_marker
from runner.targets.rest import Json

MOST_FREE_FILES = 20_000
_MOST_FILES = 100_000
_LARGEST_FILE = 25 << 20
# Left to itself, Cloudflare answers a missing script with the fallback page, and gives a 404 the lifetime
# that a header rule gives its path. This runs only for a request that matches no file and no rule.
_SCRIPT_FOR_MISSING_PATHS = f"""\
const ASSET_EXTENSIONS = new Set({json.dumps(ASSET_EXTENSIONS)});
const CACHING = /(cache-control|expires|surrogate-control|^etag)$/;
export default {{
  async fetch(request, env) {{
    const page = await env.ASSETS.fetch(request);
    const extension = new URL(request.url).pathname.split(".").pop().toLowerCase();
    const isFallback = page.status !== 404;
    if (isFallback && !ASSET_EXTENSIONS.has(extension)) return page;
    const headers = [...page.headers].filter(([name]) => !CACHING.test(name));
    headers.push(["Cache-Control", "no-store"]);
    return new Response(isFallback ? null : page.body, {{ status: 404, headers }});
  }},
}};
"""


class Assets:
    def __init__(self, release: Release) -> None:
        self._release = release
        self.marker = marker_bytes(release.id)
        self.files = files_with_marker(release)
        # By the name that Cloudflare serves, the key in `files`.
        self.names = composed_names(release) | self._fixed_name() | {name: name for name in self.files}
        if not release.serving.clean_urls:
            # Cloudflare redirects /a.html to /a, unless /a is a file too.
            taken = {*self.names, *(folder for name in self.names for folder in folders_of(name))}
            pages = ((served.removesuffix(".html"), name) for served, name in self.names.items())
            self.names |= {
                bare: name
                for bare, name in pages
                if bare not in taken and bare.rpartition("/")[2] not in ("", "index")
            }

    @property
    def not_found_handling(self) -> str:
        serving = self._release.serving
        return "single-page-application" if serving.fallback else "404-page" if serving.not_found else "none"

    @property
    def script(self) -> str:
        """Empty unless a missing path needs one, since the free plan counts each request that runs it."""
        headers = (header for rule in self._release.headers for header in rule.headers)
        has_lifetimes = any(
            is_about_caching(name) and re.search("[1-9]|immutable", value) for name, value in headers
        )
        return _SCRIPT_FOR_MISSING_PATHS if self._release.serving.fallback or has_lifetimes else ""

    def manifest(self) -> Json:
        return {
            f"/{served}": {"hash": self.hash_of(name), "size": self.files[name].size}
            for served, name in self.names.items()
        }

    def hash_of(self, name: str) -> str:
        """The client chooses it. Cloudflare keeps one content type with each hash."""
        return hashlib.sha256(f"{self.files[name].sha256} {content_type(name)}".encode()).hexdigest()[:32]

    def url_of(self, name: str) -> str:
        """The one spelling under which Cloudflare serves the file with no redirect."""
        path = f"/{name}"
        if path.endswith("/index.html"):
            path = path.removesuffix("index.html")
        elif name.removesuffix(".html") not in self.names:
            path = path.removesuffix(".html")
        return canonical_spelling(path)

    def faults(self) -> Iterator[BadInput]:
        site, serving = self._release.site, self._release.serving
        if serving.base:
            yield BadInput(
                f"a version replaces all of a Worker's files, so the site cannot lie under {serving.base}/",
                "give the Worker a domain of its own, and name that in live_url",
            )
        if len(self.names) > _MOST_FILES:
            yield BadInput(
                f"the site needs {len(self.names):,} assets, and a Worker holds {_MOST_FILES:,}",
                "move files to [media]; without clean_urls, a page such as a.html counts twice",
            )
        if large := [name for name, file in site.items() if file.size > _LARGEST_FILE]:
            yield BadInput(f"Cloudflare takes no file over 25 MiB:{listed(large)}", "move them to [media]")
        if private := [name for name in site if name.partition("/")[0] in ("_worker.js", ".assetsignore")]:
            yield BadInput(
                f"these are meant for wrangler, and the runner would publish every file:{listed(private)}",
                "build a static site, and leave out these and whatever .assetsignore lists",
            )
        for fixed, name in self._fixed_name().items():
            if site.get(fixed, site.get(name)) != site.get(name):
                yield BadInput(
                    f"Cloudflare answers a missing path with {fixed}, and cannot with {name}",
                    f"name {fixed} under [site], or remove that file",
                )

    def _fixed_name(self) -> dict[str, str]:
        serving = self._release.serving
        fixed, name = (
            ("index.html", serving.fallback) if serving.fallback else ("404.html", serving.not_found)
        )
        return {fixed: name} if name in self.files else {}


def canonical_spelling(path: str) -> str:
    """As JavaScript's encodeURIComponent spells each segment."""
    return quote(path, safe="/!'()*")
