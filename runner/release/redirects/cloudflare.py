"""What a line of `_redirects` means on Cloudflare, where every rule wins over a file."""

import re

from runner.release.redirects.addresses import Unreadable, Unused
from runner.release.redirects.netlify import NEVER_MATCHED, plain_row, rule_of
from runner.release.redirects.patterns import WILDCARD, wildcard_pattern
from runner.release.redirects.rules import Rules
from runner.release.routing.router import SPLAT, STATUSES
from runner.release.routing.rules import OPTIONAL_SLASH, REST

_IGNORED = "Cloudflare ignores"
_STATUSES = {str(status) for status in (200, *STATUSES)}


def add_rule(rules: Rules, words: list[str]) -> None:
    if len(words) not in (2, 3):
        raise Unreadable("expected SOURCE TARGET [STATUS]", "write a space in an address as %20")
    source, target, code = [*words, "302"][:3]
    if "://" in source[:8]:
        raise Unused(f"{_IGNORED} a source that names a host")
    if not target.startswith(("/", "https://")):
        raise Unused(f"{_IGNORED} a target that starts with neither / nor https://")
    if code not in _STATUSES:
        raise Unused(f"{_IGNORED} the status {code[:8]}")
    path, status = matched_path("/" + source.removeprefix("/")), int(code)
    if status == 200 and not target.startswith("/"):
        raise Unused(f"{_IGNORED} a proxy to a host")
    if path.endswith(("/", "/*")) and re.fullmatch(r"(/.*)?/index(\.html)?", target):
        raise Unused(f"{_IGNORED} a rule from a folder to an index page (for an app, set site.fallback)")

    # Cloudflare merges slashes, so under /blog* the target /posts/:splat has only one for /blog/a.
    skips_slash = re.search(r"[^/]\*\Z", path) and target.startswith("/") and "/" + SPLAT in target
    built = wildcard_pattern(path[:-1] if skips_slash else path)
    if skips_slash:
        built.group(OPTIONAL_SLASH + REST, "splat")
    replaces_query = status != 200 and bool(re.match(r"[^#?]*\?[^#]", target))
    is_plain = status != 200 and not (skips_slash or replaces_query or ":" in path)
    if is_plain and (row := plain_row(rules, path, target, status)):
        rules.add(row)
    else:
        rules.add(rule_of(rules, path, built, target, status)._replace(replaces_query=replaces_query))


def matched_path(source: str) -> str:
    """Cloudflare cuts off a source's query, and never matches one that uses a placeholder twice."""
    path = re.split("[?#]", source)[0]
    names = WILDCARD.findall(path.replace("*", SPLAT + "/"))
    if len(set(names)) < len(names):
        raise Unused(NEVER_MATCHED)
    return path
