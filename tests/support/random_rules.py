"""Seeded random releases and requests. They draw on few words, so that rules, files and requests collide."""

import hashlib
import unicodedata

from runner.release.release import File, Mapping, Release, Serving
from runner.release.routing.router import Request, Router
from runner.release.routing.rule_examples import examples
from runner.release.routing.rules import (
    OPTIONAL_REST,
    OPTIONAL_SLASH,
    REDIRECT_STATUSES,
    REST,
    SEGMENT,
    HeaderRule,
    Rule,
    group_count,
)

WORDS = ("a", "b", "docs", "Docs", "en", "7", "x.html", "m.js", "é", "a b", "$x")
ALIAS = "old.example"
QUERIES = ("", "", "", "id=7", "id=a%20b&x=1", "x=1", "id=", "id=1&id=2", "v=2&id=3", "ID=7")
FILES = ("index.html", "404.html", "a/index.html", "b.html", "docs/x.html", "docs/m.js", "en/a/index.html")
HEADER_VALUES = ("1", "max-age=60, public", "$uri ${x} \"q\" 'q' \\ ; } # %s")


def random_path(random, words=WORDS, most=3):
    segments = random.choices(words, k=random.randint(0, most))
    return "".join("/" + word for word in segments) + ("/" if not segments or random.random() < 0.3 else "")


def random_pattern(random, base=""):
    parts = [base]
    for _ in range(random.randint(0 if random.random() < 0.1 else 1, 3)):
        if random.random() < 0.75:
            parts[-1] += "/" + random.choice(WORDS)
        else:
            parts[-1] += "/"
            parts += [random.choice((SEGMENT, SEGMENT, r"(\d+)", "(en|a)")), ""]
    ending = random.choice(("", OPTIONAL_SLASH, OPTIONAL_REST, REST))
    if ending == REST or parts == [base]:
        parts[-1] += "/"
    return (*parts, ending) if ending else tuple(parts)


def random_rule(random, base="", *, conditions=True):
    pattern = random_pattern(random, base)
    query = random.choice(((("id", None),), (("id", "7"),), (("v", "2"), ("id", None))))
    query = query if conditions and random.random() < 0.2 else ()
    groups = [f"{{{n + 1}}}" for n in range(group_count(pattern) + sum(v is None for _, v in query))]
    status = random.choice((*REDIRECT_STATUSES, 200, 200, 404, 410))
    if status in REDIRECT_STATUSES:
        start = random.choice(("", "", "https://other.example"))
        end = random.choice(("", "", "/", "?from=old", "#top", "x"))
        target = start + "/" + "/".join(random.sample(["new", "%C3%A9", *groups], k=2)) + end
    else:
        target = base + random.choice(
            ["/404.html", "/a/", "/docs/x.html", *(f"/docs/{g}" for g in groups[:1])]
        )
    host = ALIAS if conditions and random.random() < 0.15 else ""
    return Rule("".join(pattern), pattern, target, status, random.random() < 0.5, query, host)


def random_release(random, *, base="", conditions=True, headers=True):
    """A release and its files, by name. Each file holds its own name."""
    names = [*FILES, unicodedata.normalize("NFD", "é/index.html")]
    files = {name: name.encode() for name in sorted(names)}
    site = {name: File(hashlib.sha256(data).hexdigest(), len(data)) for name, data in files.items()}
    early = random.randint(0, 3)
    rules = tuple(
        random_rule(random, base, conditions=conditions)._replace(early=n < early)
        for n in range(random.randint(3, 10))
    )
    mappings = {}
    for n in range(random.randint(0, 6)):
        source = f"{base}/{random.choice(WORDS)}{random_path(random, most=1)}{'*' * (random.random() < 0.3)}"
        target = f"/moved/{n}" + "/:splat" * source.endswith("*")
        mappings[source] = Mapping(source, target, 301, either_slash=random.random() < 0.5)
    header_rules = tuple(
        HeaderRule(
            "".join(pattern),
            pattern,
            tuple((name, random.choice(HEADER_VALUES)) for name in random.sample(("X-A", "X-B", "X-C"), k=2)),
        )
        for pattern in (random_pattern(random, base) for _ in range(random.randint(0, 4) * headers))
    )
    serving = Serving(
        clean_urls=random.random() < 0.5,
        **random.choice(({}, {"not_found": "404.html"}, {"fallback": "index.html"})),
        base=base,
        aliases=(ALIAS,),
        either_slash=random.random() < 0.3,
    )
    return Release(site, (), tuple(sorted(mappings.values())), serving, (), rules, header_rules), files


def random_requests(random, release, count=100):
    """Every page, examples of every rule, and `count` random requests."""
    router, base = Router(release), release.serving.base
    requests = [Request(path) for path, _ in router.pages.items()]
    requests += [request for rule in release.rules for request in examples(router, rule)]
    requests += [
        Request(base + random_path(random), random.choice(QUERIES), random.choice(("", "", "", ALIAS)))
        for _ in range(count)
    ]
    return requests
