"""robots.txt and the robots directives, as Google reads them (RFC 9309, and google/robotstxt)."""

import re
from collections import defaultdict
from urllib.parse import unquote

from runner.system.globs import glob_matcher

# Shutting out a crawler by name is the operator's choice, unless it is one that most visitors come through.
SEARCH_ENGINES = ("googlebot", "bingbot")
# Google forgives these misspellings, and a missing colon.
_LINE = re.compile(
    r"\s*+(?:(?P<agent>user[- ]?agent)|(?P<allow>allow)|(?P<sitemap>site-?map)|diss?all?ow|diasllow|disallaw)"
    r"(?:[^:\s]*+\s*+:|\s++(?=\S++\s*+$))(?P<value>.*)",
    re.IGNORECASE,
)
_TAKE_A_VALUE = ("max-snippet", "max-image-preview", "max-video-preview", "unavailable_after")


class Robots:
    def __init__(self, text: str) -> None:
        self.sitemaps: list[str] = []
        self._groups: dict[str, list[list[tuple[str, bool]]]] = defaultdict(list)  # patterns, and if allowed
        group: list[tuple[str, bool]] = []
        for line in re.split(r"[\r\n]", text):
            if not (found := _LINE.match(line.partition("#")[0])):
                continue  # such a line, as Crawl-delay is, does not end a group
            value = found["value"].strip()
            if found["sitemap"]:
                self.sitemaps.append(value)
            elif found["agent"]:
                group = [] if group or not self._groups else group
                name = "*" if value.split()[:1] == ["*"] else re.split(r"[^a-z_-]", value.lower())[0]
                self._groups[name].append(group)
            else:
                group.append((unquote(value), bool(found["allow"])))
                if found["allow"] and value.endswith(("/index.htm", "/index.html")):
                    group.append((unquote(value).rpartition("/")[0] + "/$", True))

    def bars(self, agent: str, path: str) -> bool:
        """The longest pattern that matches decides, and of two as long the one that allows."""
        groups = self._groups.get(agent) or self._groups.get("*", [])
        matching = [
            (len(pattern), allows)
            for group in groups
            for pattern, allows in group
            if pattern and _matches(pattern, path)
        ]
        return not max(matching, default=(0, True))[1]


def _matches(pattern: str, path: str) -> bool:
    glob = pattern[:-1] if pattern.endswith("$") else pattern + "*"
    return path.startswith(glob.partition("*")[0]) and bool(glob_matcher(glob)(path))


def says_noindex(directives: str) -> bool:
    """In a header, the name of a crawler and a colon limit what follows to that crawler."""
    applies = True
    for directive in directives.lower().split(","):
        name, colon, rest = (part.strip() for part in directive.partition(":"))
        if colon and name not in _TAKE_A_VALUE and re.fullmatch(r"[\w*-]+", name):
            applies, directive = name in (*SEARCH_ENGINES, "*", "robots"), rest
        if applies and (directive.strip() == "none" or re.search(r"\bnoindex\b", directive)):
            return True
    return False
