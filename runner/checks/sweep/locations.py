"""When a redirect leads where it should."""

from urllib.parse import urlsplit

from runner.checks.sweep import urls
from runner.release.deployment import Behaviour
from runner.release.sitemaps import split_url


class Locations:
    def __init__(self, site: urls.Site, behaviour: Behaviour) -> None:
        self._site = site
        self._reorders_query = behaviour.reorders_query

    def difference(self, found: str, expected: str) -> str:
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


def on_alias(url: str, host: str) -> str:
    """One spelling for a URL on an alias, to which a server adds its own scheme and port."""
    is_on_alias = host and url.startswith(("http:", "https:")) and urlsplit(url).hostname == host
    return f"https://{host}{url[len(split_url(url)[0]) :]}" if is_on_alias else url
