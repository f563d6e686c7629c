"""Seeded random files and requests: the model must answer as the old host's own matcher does."""

import json
from random import Random

import pytest

from runner.release.routing.router import Request, Router
from runner.release.routing.rule_examples import examples
from runner.system.errors import RunnerError
from tests.release.projects import inputs_of
from tests.support.old_hosts import ask, disagreements
from tests.support.random_rules import ALIAS, random_path
from tests.support.servers import program

SEEDS = range(80)
WORDS = ("a", "b", "ab", "docs", "en", "7", "x.html", "é")
SOURCE_WORDS = ("a", "b", "ab", "docs", "en", "x.html", "%C3%A9")
FILES = {
    f"dist/{name}": name for name in ("a/index.html", "docs/x.html", "b/b", "en/a/index.html", "404.html")
}
QUERIES = ("", "", "", "id=7", "id=8&x=1", "x=1", "id=1&id=2", "v=2&id=3")


def netlify_rule(random):
    segments = random.choices((*SOURCE_WORDS, *SOURCE_WORDS, ":p", ":q"), k=random.randint(0, 3))
    if random.random() < 0.05:
        segments.insert(0, "*")
    ending = random.choice(("", "", "", "/", "/*", "/*", "*" if segments and segments[-1].isalpha() else ""))
    source = "".join("/" + one for one in segments) + ending or "/"
    query = (
        random.choice(({"id": ":id"}, {"id": "7"}, {"v": "2", "id": ":id"})) if random.random() < 0.12 else {}
    )
    names = [one for one in (*segments, *query.values()) if one[0] == ":"] + [":splat"] * ("*" in source)
    status = random.choice((301, 301, 301, 301, 302, 308, 200, 404, 410))
    if 300 <= status < 400:
        start = random.choice(("/new", "/new", "https://other.example"))
        target = "/".join([start, str(random.randint(0, 99)), *random.sample(names, k=min(len(names), 2))])
    else:
        others = ["/a/", *(f"/docs/{name}" for name in names[:1])] if status == 200 else []
        target = random.choice(["/404.html", *others])
    host = f"https://{ALIAS}" if random.random() < 0.08 else ""
    return {
        "from": host + source,
        "query": query,
        "to": target,
        "status": status,
        "force": random.random() < 0.4,
    }


def netlify_rules(random):
    rules = [netlify_rule(random) for _ in range(random.randint(1, 14))]
    folder = random.choice(("", "/docs"))
    into_itself = {
        "from": f"{folder}/*",
        "to": f"{folder}/en/:splat",
        "status": 302,
        "force": random.random() < 0.5,
    }
    return rules + [{**into_itself, "query": {}}] * (random.random() < 0.2)


def header_rules(random, sources):
    return {
        source: {random.choice(("X-A", "X-B")): f"v{n}"}
        for n, source in enumerate(random.sample(sources, k=3))
    }


# No word begins with "en": the library lets /en/* match /enx, which Netlify documents otherwise.
NETLIFY_HEADER_SOURCES = ("/*", "/en/*", "/docs/:p", "/*.html", "/b", "/", "/:p/a/", "/docs/x*")


def redirects_file(random):
    return "_redirects", "".join(
        f"{rule['from']} {' '.join(map('='.join, rule['query'].items()))} {rule['to']} "
        f"{rule['status']}{'!' * rule['force']}\n"
        for rule in netlify_rules(random)
    )


def headers_file(random):
    rules = header_rules(random, NETLIFY_HEADER_SOURCES).items()
    return "_headers", "".join(
        f"{source}\n"
        + "".join(f"  {name}: {value}\n" for name, value in headers.items()) * random.randint(1, 2)
        for source, headers in rules
    )


def netlify_toml(random):
    def toml(value):
        is_table = isinstance(value, dict)
        return (
            "{" + ", ".join(f"{k} = {toml(v)}" for k, v in value.items()) + "}"
            if is_table
            else json.dumps(value)
        )

    tables = [("redirects", rule) for rule in netlify_rules(random)]
    tables += [
        ("headers", {"for": s, "values": v}) for s, v in header_rules(random, NETLIFY_HEADER_SOURCES).items()
    ]
    return "netlify.toml", "".join(
        f"[[{name}]]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in table.items())
        for name, table in tables
    )


VERCEL_PARTS = (
    *(
        "/:p",
        "/:q*",
        "/:r+",
        "/:s?",
        "/(.*)",
        "/:t(\\d+)",
        "/(en|a)",
        "/:u.html",
        "/a:v",
        "/:w(.*)",
        "{/docs}?",
    ),
    *("/((?!docs).*)", "/x\\.html", "/:y(a|b)*", "{/:z}?", "/x.:e?"),
)


def vercel_rule(random, redirects):
    parts = dict.fromkeys(
        random.choice(VERCEL_PARTS) if random.random() < 0.35 else "/" + random.choice(SOURCE_WORDS)
        for _ in range(random.randint(1, 3))
    )
    source = "".join(parts) + random.choice(("", "", "", "/"))
    source = source if source[0] == "/" else "/a" + source
    names = [
        f":{source[at + 1]}" + "*" * (source[at + 1] in "qry") for at, c in enumerate(source) if c == ":"
    ]
    names += ["$1"] * ("/(" in source)
    if not redirects:
        return {
            "source": source,
            "destination": random.choice(["/404.html", *(f"/docs/{n}" for n in names[:1])]),
        }
    target = "/".join(["https://other.example", str(random.randint(0, 99)), *names[:2]])
    return {
        "source": source,
        "destination": target,
        **random.choice(({}, {"permanent": False}, {"statusCode": 301})),
    }


def vercel_json(random):
    headers = header_rules(random, ("/(.*)", "/a/:p*", "/(.*).html", "/b", "/docs/:p"))
    return "vercel.json", json.dumps(
        {
            **random.choice(({}, {}, {"cleanUrls": True})),
            **random.choice(({}, {}, {"trailingSlash": True}, {"trailingSlash": False})),
            "redirects": [vercel_rule(random, True) for _ in range(random.randint(0, 8))],
            "rewrites": [vercel_rule(random, False) for _ in range(random.randint(0, 3))],
            "headers": [
                {"source": source, "headers": [{"key": key, "value": value} for key, value in values.items()]}
                for source, values in headers.items()
            ],
        }
    )


@pytest.mark.parametrize("make", [redirects_file, headers_file, netlify_toml, vercel_json])
def test_a_file_means_what_it_meant_on_its_old_host(tmp_path, make):
    program("node")  # so that --quick skips it before the cases are made
    cases = {}
    for seed in SEEDS[:20] if make is headers_file else SEEDS:
        random, folder = Random(seed), tmp_path / str(seed)
        name, text = make(random)
        settings = f'[mappings]\nfile = "{name}"\n'
        try:
            release = inputs_of(folder, {name: text, **FILES}, settings, f'aliases = ["{ALIAS}"]').release
        except RunnerError as error:
            assert "loop" in str(error), text
            continue
        requests = [request for rule in release.rules for request in examples(Router(release), rule)]
        requests += [Request(row.source.rstrip("*")) for row in release.mappings]
        requests += [
            Request(random_path(random, WORDS), random.choice(QUERIES), random.choice(("", "", ALIAS)))
            for _ in range(150)
        ]
        cases[folder / name] = release, requests
    assert len(cases) >= 20
    verdicts = ask((file, requests) for file, (_, requests) in cases.items())
    for (file, (release, requests)), found in zip(cases.items(), verdicts, strict=True):
        assert disagreements(release, requests, found)[:3] == [], file.read_text()
