"""`_redirects`, as Netlify and Cloudflare read it: SOURCE [NAME=VALUE...] TARGET [STATUS]."""

import re
from itertools import takewhile

from runner.release.notes import brief
from runner.release.redirects import cloudflare, netlify
from runner.release.redirects.addresses import Unreadable, trimmed
from runner.release.redirects.rules import Rules, is_status

_PAIR = re.compile(r"[^/?=]+=")


def parse(lines: list[str], rules: Rules) -> None:
    rules.pass_over_unreadable_lines()
    for number, line in enumerate(lines, 1):
        words = list(takewhile(lambda word: not word.startswith("#"), trimmed(line).split()))
        if words and rules.settings.old_host == "cloudflare":
            with rules.reading(number, *words[:2]):
                cloudflare.add_rule(rules, words)
        elif words:
            _add(number, words, rules)


def _add(number: int, words: list[str], rules: Rules) -> None:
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
            raise Unreadable(
                f"expected SOURCE TARGET [STATUS], but found {brief(' '.join(rest))} after the target",
                "write a space in an address as %20, and start a comment with #",
            )
        if not target and not (status and source.endswith("/*")):
            raise Unreadable("the target is missing", "add it, or remove the rule")
        netlify.add_rule(rules, source, target, status, dict(pair.split("=", 1) for pair in pairs))
        if not status and "old_host" not in rules.settings.model_fields_set:
            rules.notes.add("Rules with no status, given Netlify's 301 (Cloudflare Pages gives 302)", source)
