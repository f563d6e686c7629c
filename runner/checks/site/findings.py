"""One fault that a release brings, and what to do about each kind."""

from dataclasses import dataclass, field
from typing import NamedTuple

from runner.release.settings.inspect import SiteCheckKind


class ServerQuestion(NamedTuple):
    """A path that the files do not answer, though a function or the operator's own location may."""

    address: str  # path and query, as they are sent
    wants: str  # "asset", "page", or "anything", which a 410 is too
    live_knows: bool  # whether live's answer holds after the switch too
    is_folder: bool  # of the build


@dataclass(frozen=True)
class SiteFinding:
    kind: SiteCheckKind
    subject: str  # the path or URL that it is about
    cause: str
    places: dict[str, str] = field(default_factory=dict)  # each file that has it, and the words to look for
    hint: str = ""  # a remedy for this finding alone
    question: ServerQuestion | None = None  # if a server answers this, there is no finding
    may_be_old: bool = False  # the base may have it too: the files that would show that are unreadable
    needs_no_base: bool = False  # it counts in a first release too


class Wording(NamedTuple):
    one: str
    many: str
    remedy: str


WORDING: dict[SiteCheckKind, Wording] = {
    "missing_asset": Wording(
        "missing asset", "missing assets", "add the file to the build, or correct the address"
    ),
    "private_host": Wording(
        "address that visitors cannot reach",
        "addresses that visitors cannot reach",
        "build for production, with the site's public URL",
    ),
    "robots": Wording(
        "robots.txt that shuts crawlers out", "", "build for production, or correct robots.txt"
    ),
    "noindex_site": Wording(
        "site hidden from search engines", "", "build for production, or take the noindex out of the template"
    ),
    "empty_page": Wording(
        "empty page", "empty pages", "check the page's source and template, and build again"
    ),
    "damaged_file": Wording("damaged file", "damaged files", "correct the file or the step that makes it"),
    "refused_asset": Wording(
        "asset that browsers refuse",
        "assets that browsers refuse",
        "make the page's hash, policy or import map agree with the built file",
    ),
    "misdirected": Wording("site that leads to one page", "", "check the template's addresses"),
    "lost_to_outsiders": Wording(
        "loss to other sites",
        "losses to other sites",
        "restore it, or give a file that is gone a redirect or a 410",
    ),
    "most_dropped": Wording(
        "site mostly dropped", "", "check that the build finished, and that it is a build of this site"
    ),
    "other_host": Wording("move to another host", "moves to other hosts", "build with the site's public URL"),
    "insecure_asset": Wording("http: asset", "http: assets", "load it over https:"),
    "noindex_page": Wording("page with a new noindex", "pages with a new noindex", "take the noindex out"),
    "gone_page": Wording("page that is gone", "pages that are gone", "add a redirect or a 410 for it"),
    "broken_link": Wording("broken link", "broken links", "correct the link, or add a redirect"),
    "missing_sitemap": Wording(
        "missing sitemap", "missing sitemaps", "build the sitemap, or correct its address"
    ),
    "dead_entry": Wording("dead entry", "dead entries", "correct the entry, or remove it"),
    "broken_fragment": Wording(
        "broken #fragment", "broken #fragments", "correct the link, or restore the id"
    ),
}
