"""`_redirects`, as Netlify and Cloudflare read it: SOURCE [NAME=VALUE...] TARGET [STATUS]."""

import re
from itertools import takewhile

from runner.release.notes import brief
from runner.release.redirects import netlify
from runner.release.redirects.addresses import BadRule, MalformedLine, Unused, trimmed
from runner.release.redirects.netlify import NEVER_MATCHED, plain_row, rule_of
from runner.release.redirects.patterns import WILDCARD, wildcard_pattern
from runner.release.redirects.rules import RuleCollector, is_status
from runner.release.routing.router import SPLAT
from runner.release.routing.rules import OPTIONAL_SLASH, REDIRECT_STATUSES, REST

_PAIR = re.compile(r"[^/?=]+=")


def parse(lines: list[str], rules: RuleCollector) -> None:
    rules.pass_over_unreadable_lines()
    for number, line in enumerate(lines, 1):
        words = list(takewhile(lambda word: not word.startswith("#"), trimmed(line).split()))
        if words and rules.config.old_host == "cloudflare":
            with rules.reading(number, *words[:2]):
                _add_cloudflare_rule(rules, words)
        elif words:
            _add(number, words, rules)


def _add(number: int, words: list[str], rules: RuleCollector) -> None:
    source, *rest = words
    pairs = list(takewhile(_PAIR.match, rest))
    rest = rest[len(pairs) :]
    target = rest.pop(0) if rest and not is_status(rest[0]) else ""
    status = rest.pop(0) if rest and rest[0][0].isdigit() else ""
    with rules.reading(number, source, target):
        netlify.refuse_conditions(
            rules, source, [word.partition("=")[0] for word in rest if _PAIR.match(word)]
        )
        if rest:
            raise MalformedLine(
                f"expected SOURCE TARGET [STATUS], but found {brief(' '.join(rest))} after the target",
                "write a space in an address as %20, and start a comment with #",
            )
        if not target and not (status and source.endswith("/*")):
            raise MalformedLine("the target is missing", "add it, or remove the rule")
        netlify.add_rule(rules, source, target, status, dict(pair.split("=", 1) for pair in pairs))
        if not (status or rules.settings.old_host):
            rules.notes.add("Rules with no status, given Netlify's 301 (Cloudflare Pages gives 302)", source)


# What a line of `_redirects` means on Cloudflare, where every rule wins over a file.

_IGNORED = "Cloudflare ignores"
_STATUSES = {str(status) for status in (200, *REDIRECT_STATUSES)}


def _add_cloudflare_rule(rules: RuleCollector, words: list[str]) -> None:
    if not rules.settings.old_host and any(re.fullmatch(r"\d+!", word) for word in words[2:]):
        raise BadRule(
            "only Netlify reads the ! after a status, and this file is being read as Cloudflare's",
            'under [mappings], say whose it is: old_host = "netlify", or "cloudflare" to set this rule aside',
        )
    if len(words) not in (2, 3):
        raise MalformedLine("expected SOURCE TARGET [STATUS]", "write a space in an address as %20")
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
