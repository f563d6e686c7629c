import json
import re
import unicodedata
from random import Random

import pytest

from runner.release.release import MARKER_PATH, File, Mapping, Release, Serving, canonical
from runner.release.routing.router import Request, Router, Why, encode_path, spelled_out
from runner.release.routing.rule_examples import examples, header_examples
from runner.release.routing.rule_index import RuleIndex
from runner.release.routing.rules import OPTIONAL_REST, OPTIONAL_SLASH, REST, SEGMENT, HeaderRule, Rule, regex
from tests.support.random_rules import random_release, random_requests

DECOMPOSED = unicodedata.normalize("NFD", "café/index.html")
NAMES = ["index.html", "404.html", "a.html", "app/index.html", "app/main.js", "gone.html", DECOMPOSED]
SITE = {name: File("0" * 64, 1) for name in sorted(NAMES)}
RULES = (
    Rule("/*", ("/", REST), "https://new.example/{1}", 301, host="old.example", early=True),
    Rule("/shop", ("/shop", OPTIONAL_SLASH), "/products/{1}", 301, query=(("id", None),), early=True),
    Rule("/:lang/start", ("/", SEGMENT, "/start", OPTIONAL_SLASH), "/{1}/guide/", 302),
    Rule("/app/*", ("/app", OPTIONAL_REST), "/app/", 200, force=False),
    Rule("/retired/*", ("/retired", OPTIONAL_REST), "/gone", 410),
    Rule("/v/*", ("/v/", REST), "/{1}", 200),
    Rule("/up/*", ("/up", REST), "/{1}", 301),
    Rule("/n/:n", ("/n", r"(?:/(\d{4}))", "", "(?:/(en|fr))"), "/{2}/{1}", 308),
)
MAPPINGS = (
    Mapping("/blog/*", "/posts/:splat", 301, either_slash=True),
    Mapping("/fr/start", "/debut", 301),
    Mapping("/shop", "/products/", 301, either_slash=True),
)
HEADERS = (
    HeaderRule("/*", ("/", REST), (("X-A", "1"), ("X-B", "1"), ("X-C", "1"))),
    HeaderRule("/app/*", ("/app/", REST), (("x-a", "2"), ("X-B", ""))),
    HeaderRule("/app/*", ("/app/", REST), (("X-C", "2"),), adds=True),
)
RELEASE = Release(
    SITE, (), MAPPINGS, Serving(not_found="404.html", aliases=("old.example",)), (), RULES, HEADERS
)


def brief(release, *request):
    answer = Router(release).answer(*request)
    return answer.status, answer.location or answer.file


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        (("/shop", "a=1", "old.example"), (301, "https://new.example/shop?a=1")),
        (("/shop/", "id=1&id=a%20b"), (301, "/products/a%20b")),
        (("/shop/", "x=1"), (301, "/products/?x=1")),
        (("/é n/start/",), (302, "/%C3%A9%20n/guide/")),
        (("/fr/start",), (301, "/debut")),
        (("/blog",), (301, "/posts/")),
        (("/app/main.js",), (200, "app/main.js")),
        (("/app/a/b",), (200, "app/index.html")),
        (("/app", "q"), (301, "/app/?q")),
        (("/retired",), (410, "gone.html")),
        (("/v/a",), (200, "a.html")),
        (("/v/none",), (404, "404.html")),
        (("/up/evil.example",), (301, "/evil.example")),
        (("/café/",), (200, DECOMPOSED)),
        (("/a",), (404, "404.html")),
        ((MARKER_PATH, "", "old.example"), (200, None)),
    ],
)
def test_each_kind_of_rule_answers_in_its_turn(asked, expected):
    assert brief(RELEASE, *asked) == expected


def test_headers_replace_add_and_take_back_and_skip_redirects():
    router = Router(RELEASE)
    assert router.answer("/app/main.js").headers == (("x-a", "2"), ("X-C", "1, 2"))
    assert router.answer("/none").headers == HEADERS[0].headers
    assert router.answer("/shop").headers == ()


def test_a_missing_asset_never_gets_the_fallback():
    release = Release(SITE, serving=Serving(fallback="index.html"))
    assert brief(release, "/people/jo.smith") == (200, "index.html")
    assert brief(release, "/app/gone.JS") == (404, None)


def test_a_site_under_a_path_leaves_the_rest_of_the_host_alone():
    release = Release(SITE, serving=Serving(clean_urls=True, base="/docs"))
    router = Router(release)
    assert brief(release, "/docs/a") == (200, "a.html")
    assert brief(release, "/docs") == (301, "/docs/")
    assert router.answer("/docs" + MARKER_PATH).why is Why.MARKER
    assert {router.answer(path).why for path in ("/", "/docsa", MARKER_PATH)} == {Why.OUTSIDE}
    assert dict(router.pages.items())["/docs/app/"] == "app/index.html"


def test_a_page_is_listed_under_the_spelling_that_serves_it():
    no_slash = Rule("trailingSlash", ("/", REST, "/"), "/{1}", 308)
    hiding = (Mapping("/gone.html", "/", 301),)
    pages = Router(Release(SITE, (), hiding, Serving(either_slash=True), rules=(no_slash,))).pages
    assert pages["/app"] == "app/index.html"
    assert set(SITE) - set(pages.values()) == {"gone.html"}


def test_twins_can_be_spelled_out():
    rows = {row.source: row.target for row in spelled_out(MAPPINGS)}
    assert rows.items() >= {"/blog": "/posts/", "/shop/": "/products/"}.items()
    assert len(rows) == 5


def test_every_rule_has_an_example():
    router = Router(RELEASE)
    for rule in RULES:
        assert {router.answer(*request).rule for request in examples(router, rule)} == {rule}
    assert all(header_examples(router, rule) for rule in HEADERS)


def test_a_request_meets_few_of_many_rules():
    rules = [
        rule
        for n in range(2000)
        for rule in (
            Rule("", (f"/s{n}", OPTIONAL_REST), "/", 301),
            Rule("", ("/", SEGMENT, f"/page{n}", OPTIONAL_SLASH), "/", 301),
            Rule("", ("/",), "/", 301, query=(("p", str(n)),)),
        )
    ]
    assert RuleIndex(rules).candidates(Request("/s7/page8", "p=9")) == [21, 25, 29]


def test_the_new_fields_survive_json_and_are_absent_while_empty():
    assert Release.from_json(json.loads(canonical(RELEASE.to_json()))) == RELEASE
    assert canonical(Release({}, mappings=(Mapping("/a", "/b", 301),)).to_json()) == (
        b'{"mappings":[["/a","/b",301,false]],"media":[],"serving":{"clean_urls":false,"fallback":null,'
        b'"not_found":null,"prebuilt":false,"renamed":null},"site":{},"steps":[]}'
    )


@pytest.mark.parametrize("base", ["", "/docs"])
def test_the_index_finds_what_trying_every_expression_finds(base):
    matched = 0
    for seed in range(30):
        random = Random(seed)
        release, _ = random_release(random, base=base, conditions=False)
        index = RuleIndex(release.rules)
        for request in random_requests(random, release):
            tried = (
                (rule, re.match(regex(rule.pattern), encode_path(request.path))) for rule in release.rules
            )
            expected = [(rule, list(found.groups(""))) for rule, found in tried if found]
            assert list(index.matches(request)) == expected, (seed, request)
            matched += len(expected)
    assert matched > 500
