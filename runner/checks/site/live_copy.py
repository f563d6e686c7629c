"""A base that is read from any host over HTTP: the build's own paths, and what live's files lead to."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

from runner.checks.site.addresses import address_of, folder_of, resolve
from runner.checks.site.facts import ASSETS, Role
from runner.checks.site.parsing.files import ROBOTS_PATH, parse, parser_for
from runner.checks.site.parsing.robots import Robots
from runner.checks.site.questions import is_catch_all
from runner.checks.site.site import BuiltSite, Hosts
from runner.checks.sweep.exchange import (
    HEADERS,
    REDIRECTS,
    TEXT,
    Conversation,
    HttpRequest,
    Reply,
    follow,
    within,
)
from runner.checks.sweep.site_client import SiteClient
from runner.release import sitemaps, urls
from runner.release.files.content_types import is_page
from runner.release.files.hashed_names import is_hashed_asset
from runner.release.files.markup import LARGEST_PAGE
from runner.release.release import File, Tree
from runner.release.routing.router import Router, Why, encode_path, is_asset
from runner.release.urls import clean_stem, parts_of
from runner.system import console
from runner.system.errors import BadInput, Transient
from runner.system.text import count, one_line

MOST_OTHER_PATHS = 10_000  # that the build lacks. A calendar's links never end
_AT_ONCE = 6  # as a browser asks
_MOST_UNANSWERED = 12
_TRIED_WITHOUT_HTML = 5
_NO_SUCH_PAGE = "/release-runner-no-such-page"
_USUAL_SITEMAPS = ("/sitemap.xml", "/sitemap-index.xml", "/sitemap_index.xml")
_LEADS = {*ASSETS, Role.SITEMAP, Role.LISTED, Role.IMAGE_ENTRY, Role.FEED}
_LINKS = {Role.LINK, Role.CANONICAL, Role.HREFLANG}
_HOSTS_OWN = ("/cdn-cgi/", "/.netlify/", "/_vercel/")
_FOR_UNKNOWN_PATHS = ("index.html", "200.html", "404.html")
# A host obeys these, and need not serve them.
_FOR_THE_HOST = (
    *("404.html", "CNAME", ".nojekyll", ".htaccess", ".assetsignore"),
    *("_routes.json", "_worker.js", "netlify.toml", "vercel.json"),
)


class LiveCopy:
    """A file that cannot be read counts as unchanged, and is listed in `unread`."""

    def __init__(self, client: SiteClient, build: BuiltSite, hosts: Hosts, folder: Path) -> None:
        """`folder` takes the files that differ from the build's, named by their hashes."""
        self.unread: dict[str, list[str]] = defaultdict(list)  # paths, by the reason
        self.has_sitemap = False
        self.unserved: list[str] = []  # files of the build that are for the host
        self._client, self._hosts, self._folder = client, hosts, folder
        self.release, self._files = build  # the release gains clean URLs, if live has them
        self._base = self.release.serving.base
        self._root = self.release.serving.public_folder
        self.tree: Tree = {}  # live's files
        self._names: dict[str, str] = {}  # of files that the build lacks, by `clean_stem`
        # Origins and paths to read.
        self._leads = {("", self._base + path) for path in (ROBOTS_PATH, *_USUAL_SITEMAPS)}
        self._links: set[tuple[str, str]] = set()  # to read if there is no sitemap
        self._unanswered = 0

        self._is_netlify = self._look_at_home().header("x-nf-request-id") != ""
        [(_, self._for_unknown)] = client.run([self._ask(self._base + _NO_SUCH_PAGE)])
        if self._has_clean_urls():
            self.release = replace(self.release, serving=self.release.serving._replace(clean_urls=True))
        self._router = Router(self.release)
        self._read_all()

    def _look_at_home(self) -> Reply:
        url = self._client.site.url + encode_path(self._base) + "/"
        request = HttpRequest(url, LARGEST_PAGE, HEADERS)
        [end] = self._client.run([follow(request, within(self._client.site))])
        reply = end.reply
        if reply.status in REDIRECTS:
            cause = one_line(f"{url} redirects to {reply.location}, and no other address is asked")
            raise BadInput(cause, "give --base the address at which the site answers itself")
        if reply.fault or reply.status == 401 or reply.status >= 500:
            remedy = self._client.remedy(reply) or "check the address, or try again later"
            raise Transient(f"{url} {reply.in_words}", f"{remedy}. Or give --base a folder")
        return reply

    def _ask(self, path: str, built: File | None = None) -> Conversation[tuple[str, Reply]]:
        """Follows only a redirect to another spelling, as from /a.html to /a."""

        def respelled(request: HttpRequest, url: str) -> HttpRequest | None:
            there = urls.path_of(self._client.site.relative(url))
            is_same = urls.clean_stem(there.lower()) == urls.clean_stem(path.lower())
            return within(self._client.site)(request, url) if is_same else None

        limit = 0 if built and built.size > LARGEST_PAGE else LARGEST_PAGE
        url = self._client.site.url + encode_path(path)
        end = yield from follow(HttpRequest(url, limit, TEXT, built.sha256 if built else ""), respelled)
        return path, end.reply

    def _has_clean_urls(self) -> bool:
        pages = [path for path in self.release.page_paths if path.endswith(".html")]
        pages.sort(key=lambda path: (path.endswith("/404.html"), path.count("/")))
        asked = (self._ask(path.removesuffix(".html")) for path in pages[:_TRIED_WITHOUT_HTML])
        replies = list(self._client.run(asked, _AT_ONCE))
        return any(reply.status == 200 and not self._is_for_unknown(path, reply) for path, reply in replies)

    def _is_for_unknown(self, path: str, reply: Reply) -> bool:
        """Whether live says this of any path. Its page for that may repeat the path."""
        usual, unknown = self._for_unknown, encode_path(self._base + _NO_SUCH_PAGE).encode()
        if (reply.status, urls.path_of(reply.location)) != (usual.status, urls.path_of(usual.location)):
            return False
        pages = (reply.body, usual.body.replace(unknown, encode_path(path).encode()))
        return len({as_built(page, b"", path, is_netlify=False) for page in pages}) == 1

    def _read_all(self) -> None:
        built = self.release.page_paths
        served = set(built.values())
        self.tree = {name: file for name, file in self.release.site.items() if name not in served}
        if not self._read(built, built):
            raise BadInput(
                f"{self._client.site.url}{self._base}/ serves none of the build's files",
                "give --base the address of this site, with its path if it has one",
            )
        media = (address_of(resolve("/", item.url) or "/").path for item in self.release.media)
        seen, room = {*built, *media}, MOST_OTHER_PATHS
        while found := self._on_site(self._leads) - seen or self._linked() - seen:
            seen |= found
            paths = sorted(filter(self._may_be_dropped, found))
            if len(paths) > room:
                self.unread[f"past the limit of {MOST_OTHER_PATHS:,} paths"] += paths[room:]
            self._read(paths[:room], {})
            room = max(room - len(paths), 0)

    def _may_be_dropped(self, path: str) -> bool:
        if self.release.serving.has_own_routes and not is_hashed_asset(path):
            return False  # a function of the build may answer it
        answer = self._router.answer(path)
        is_built = answer.why is Why.FOLDER or (answer.status == 200 and not is_catch_all(answer))
        return not (is_built or answer.why is Why.OUTSIDE or path.startswith(_HOSTS_OWN))

    def _read(self, paths: Iterable[str], names: dict[str, str]) -> int:
        """Returns how many were files."""
        paths, files = list(paths), 0
        asked = (self._ask(path, self.release.site.get(names.get(path, ""))) for path in paths)
        with console.progress("reading live", len(paths)) as advance:
            for path, reply in self._client.run(asked, _AT_ONCE):
                advance(1)
                files += self._take(path, names.get(path), reply)
        return files

    def _take(self, path: str, name: str | None, reply: Reply) -> bool:
        built = self.release.site[name] if name else None
        if reply.fault:
            self._require_answers(path, reply)
            self._skip(path, name, f"live {reply.fault}")
        elif self._is_absent(path, name, reply):
            if name and built and name.removeprefix(self._root) in _FOR_THE_HOST:
                self.tree[name] = built
                self.unserved += [name] * (reply.sha256 != built.sha256)
        elif reply.status in REDIRECTS:
            self._note(Role.LINK, resolve(folder_of(path), reply.location.partition("#")[0]) or path)
            if name:
                self._skip(path, name, "" if self._router.answer(path).location else "live redirects it")
        elif reply.status != 200:
            self._skip(path, name, f"live {reply.in_words}")
        elif not reply.sha256:
            self._skip(path, name, f"it is larger than {LARGEST_PAGE // 1_000_000} MB")
        else:
            self._keep(path, name or self._name_for(path, reply), reply.body)
            return True
        return False

    def _require_answers(self, path: str, reply: Reply) -> None:
        self._unanswered += reply.unknown
        if self._unanswered >= _MOST_UNANSWERED:
            url, paths = self._client.site.url + encode_path(path), count(self._unanswered, "path")
            raise Transient(
                f"{url} {reply.fault}, and {paths} in all have got no answer",
                self._client.remedy(reply) or "try again later",
            )

    def _is_absent(self, path: str, name: str | None, reply: Reply) -> bool:
        if reply.status in (404, 410):
            return True
        if name and reply.sha256 == self.release.site[name].sha256:
            return False
        if reply.status == 200 and name and name.removeprefix(self._root) in _FOR_UNKNOWN_PATHS:
            return False
        is_page_for_asset = reply.status == 200 and "html" in reply.type and is_asset(path)
        # A rule of the build may give one page for a whole folder.
        shared = None if name else self.tree.get(self._router.answer(path).file or "")
        is_shared = shared is not None and shared.sha256 == reply.sha256
        return is_page_for_asset or is_shared or self._is_for_unknown(path, reply)

    def _skip(self, path: str, name: str | None, why: str) -> None:
        if why:
            self.unread[why].append(path)
        if name:
            self.tree[name] = self.release.site[name]

    def _name_for(self, path: str, reply: Reply) -> str:
        name = path[len(self._base) + 1 :]
        if not name or name.endswith("/"):
            name += "index.html"
        elif "html" in reply.type and not is_page(name):
            name += ".html" if self.release.serving.clean_urls else "/index.html"
        return self._names.setdefault(urls.clean_stem(path), self._root + name)

    def _keep(self, path: str, name: str, data: bytes) -> None:
        if is_page(name) and data != (built := self._files.on_disk(name) or b""):
            data = as_built(data, built, path, is_netlify=self._is_netlify)
        file = self.tree[name] = File(hashlib.sha256(data).hexdigest(), len(data))
        if file != self.release.site.get(name):
            (self._folder / file.sha256).write_bytes(data)
        if parser := parser_for(name, path):
            for role, targets in parse(parser, data, path).references.items():
                for target in targets:
                    self._note(role, target)

    def _note(self, role: str, target: str) -> None:
        origin, path, _ = address_of(target)
        # The site may have another name than the one that is asked. Its sitemap and its home page say so.
        if role in (Role.SITEMAP, Role.LISTED) or (role == Role.CANONICAL and path == self._base + "/"):
            self._hosts = self._hosts if self._hosts.is_own(origin) else self._hosts.also_at(origin)
        self.has_sitemap |= role == Role.LISTED
        # Any other string of a script may name an API, which is no part of the build.
        is_chunk = role == Role.MENTIONED and is_hashed_asset(path)
        if role in _LEADS or is_chunk or (role in _LINKS and is_asset(path)):
            self._leads.add((origin, path))
        elif role in _LINKS:
            self._links.add((origin, path))

    def _linked(self) -> set[str]:
        return set() if self.has_sitemap else self._on_site(self._links)

    def _on_site(self, addresses: set[tuple[str, str]]) -> set[str]:
        return {path for origin, path in addresses if self._hosts.is_own(origin)}


# Takes out of a page what its host has put in. The HTTP client has already undone Cloudflare's proxy.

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
            attributes[name] = f"{clean_stem(urls.join(path, address).lower())}?{query}#{fragment}"
    return repr(sorted(pair for pair in attributes.items() if "netlify" not in pair[0])).encode()


def listed_on(live: SiteClient, base: str) -> set[str]:
    """The URLs in live's sitemaps, as far as they can be read. Each is asked of `live`, by its path."""
    listed: set[str] = set()
    asked: set[str] = set()
    paths = {ROBOTS_PATH, *(encode_path(base) + name for name in _USUAL_SITEMAPS)}
    for _ in range(sitemaps.MAX_NESTING + 1):
        level = sorted(paths - asked)[: sitemaps.MAX_FILES - len(asked)]
        asked.update(level)
        requests = {
            path: HttpRequest(live.site.absolute(path), sitemaps.MAX_BYTES, TEXT, patient=False)
            for path in level
        }
        named: list[str] = []
        for path, reply in live.fetch(requests, at_once=4):
            if reply.status == 200 and path == ROBOTS_PATH:
                named += Robots(reply.body.decode("utf-8-sig", errors="replace")).sitemaps
            elif reply.status == 200 and len(listed) < sitemaps.MAX_URLS:
                with suppress(sitemaps.Unreadable):
                    sitemap = sitemaps.parse(sitemaps.unpack(reply.body))
                    (named.extend if sitemap.is_index else listed.update)(url for _, url in sitemap.urls)
        paths = {address_of(target).sendable for url in named if (target := resolve("/", url))}
    return listed
