"""What keeps search engines out: robots.txt, and noindex in a page or a header."""

from collections.abc import Iterator

from runner.checks.site.comparison import SitePair, Versions
from runner.checks.site.facts import Content
from runner.checks.site.findings import SiteFinding
from runner.checks.site.parsing.files import ROBOTS_PATH
from runner.checks.site.parsing.robots import SEARCH_ENGINES, Robots, says_noindex
from runner.checks.site.site import Site

_CRAWLERS = {"crawlers": "*", **{name.title(): name for name in SEARCH_ENGINES}}
_SAMPLE = 200


def shut_out(sites: SitePair) -> Iterator[SiteFinding]:
    new, old = sites.new, sites.old
    if not new.robots or (old and old.robots == new.robots):
        return
    now, before = Robots(new.robots), Robots(old.robots if old else "")
    paths = sorted(new.pages.values())
    sample = paths[:: max(1, len(paths) // _SAMPLE)]
    name = new.router.answer(ROBOTS_PATH).file or ""
    for shown, agent in _CRAWLERS.items():
        for what, pages in (("most pages", sample), ("the home page", ["/"])):
            if _bars_most(now, agent, pages) and not _bars_most(before, agent, pages):
                cause = f"it now shuts {shown} out of {what}"
                unknown = sites.is_unknown_in_base(name)
                yield SiteFinding("robots", ROBOTS_PATH, cause, {name: "Disallow"}, may_be_old=unknown)
                return


def _bars_most(robots: Robots, agent: str, paths: list[str]) -> bool:
    return 2 * sum(robots.bars(agent, path) for path in paths) > len(paths)


class NoindexCheck:
    """Is shown each changed page, and then says what has been hidden."""

    def __init__(self, sites: SitePair) -> None:
        self._sites = sites
        self._hidden: dict[
            str, str
        ] = {}  # pages that could be indexed in the base, and the words to look for
        self._new_and_hidden: dict[str, str] = {}
        self._were_hidden = 0  # of the changed pages

    def see(self, page: Versions) -> None:
        self._were_hidden += bool(page.before and page.before.noindex)
        if page.now.noindex and page.now.content != Content.FORWARD:
            if page.before is None:
                self._new_and_hidden[page.name] = "noindex"
            elif not page.before.noindex:
                self._hidden[page.name] = "noindex"

    def findings(self) -> Iterator[SiteFinding]:
        sites, new = self._sites, self._sites.new
        hidden = dict.fromkeys(self._hidden_by_headers(), "") | self._hidden
        # A new page may be hidden on purpose, such as a form's thank-you page.
        unproved = {
            name: words
            for name, words in self._new_and_hidden.items()
            if not sites.old or sites.is_unknown_in_base(name)
        }
        every = unproved | hidden
        if new.home in every or 2 * len(every) > len(new.pages) - self._were_hidden > 0:
            which = f"{len(every):,} of {len(new.pages):,} pages"
            which += ", the home page among them" if new.home in every else ""
            yield SiteFinding("noindex_site", "/", f"noindex is now on {which}", every, may_be_old=not hidden)
            return
        for name, words in sorted(hidden.items()):
            cause = "it now says noindex" if words else "an X-Robots-Tag header now says noindex"
            yield SiteFinding("noindex_page", new.pages[name], cause, {name: words})

    def _hidden_by_headers(self) -> Iterator[str]:
        new, old = self._sites.new, self._sites.old
        if new.release.headers and (not old or old.release.headers != new.release.headers):
            for name, path in new.pages.items():
                is_known = not old or name in old.pages
                if is_known and _header_hides(new, path) and not (old and _header_hides(old, path)):
                    yield name


def _header_hides(site: Site, path: str) -> bool:
    return says_noindex(site.header(path, "x-robots-tag"))
