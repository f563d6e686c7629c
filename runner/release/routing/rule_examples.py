"""Requests that put a rule to work, for the sweep and for the search for loops."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice, product

from runner.release.routing.router import Request, Router, encode_path, is_under
from runner.release.routing.rules import HeaderRule, Pattern, Rule

# The first are deep and need escapes, so that a host that decodes or cuts a group is caught.
_TEXTS = ("release-runner/Splat test-é.html", "Rule test-é", "rule-test", "x", "en", "7", "42", "2024", "")
_VALUE = "rule-test"
_MOST_TRIED = 200


def examples(router: Router, rule: Rule) -> list[Request]:
    """Up to two invented requests that this very rule answers. None, if files or rules answer them all.

    A redirect may lead them to a page that does not exist, so judge them by `router.answer` alone.
    """
    paths = invented_paths(rule.pattern, router.release.serving.base)
    requests = (Request(path, example_query(rule), rule.host) for path in paths)
    return list(islice((request for request in requests if router.answer(*request).rule == rule), 2))


def header_examples(router: Router, rule: HeaderRule) -> list[Request]:
    """One invented request whose answer this rule applies to, if any. The site's own pages add more."""
    requests = (
        Request(path, "", rule.host) for path in invented_paths(rule.pattern, router.release.serving.base)
    )
    return list(islice((request for request in requests if router.answer(*request).headers), 1))


def example_query(rule: Rule) -> str:
    return "&".join(f"{name}={_VALUE if value is None else value}" for name, value in rule.query)


def invented_paths(pattern: Pattern, base: str = "") -> Iterator[str]:
    """Decoded paths that are likely to match: the fullest, the barest, then those between."""
    choices = [_samples(part) if index % 2 else (part,) for index, part in enumerate(pattern)]
    barest = [choice[-1:] for choice in choices]
    tried = chain(islice(product(*choices), 1), product(*barest), islice(product(*choices), _MOST_TRIED))
    seen = set()
    for parts in tried:
        path = "".join(parts)
        path = path if is_under(path, base) else base + path
        if path and path not in seen and not re.search(r"//|/\.\.?(/|$)", path):
            seen.add(path)
            yield path


@cache
def _samples(expression: str) -> tuple[str, ...]:
    """Texts that the expression matches, from a fixed stock and from the words in it."""
    words = re.findall(
        r"[\w.-]+(?:/[\w.-]+)*", re.sub(r"\[[^]]*\]|\\[dw]", " ", expression).replace("\\", "")
    )
    mixed = [text for word in words[:10] for text in (word + "x", word + "1", "x" + word, "x." + word)]
    stock = [
        *_TEXTS[:-1],
        *words,
        *mixed,
        "1.2",
        "1.2.3",
        "v1",
        "v1.2",
        "x.txt",
        *("1" * n for n in range(3, 15)),
    ]
    texts = [
        before + text + after for text in [*stock, ""] for before in ("", "/", ".") for after in ("", "/")
    ]
    matches = re.compile(expression).fullmatch
    found = [text for text in dict.fromkeys(texts) if matches(encode_path(text))]
    shortest = sorted(found, key=len)[:1]
    return (*(text for text in found[:8] if text not in shortest), *shortest)
