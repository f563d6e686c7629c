"""Real nginx against the routing model, on seeded random rules and requests."""

import http.client
import unicodedata
from contextlib import closing, contextmanager
from random import Random

import pytest

from runner.checks.sweep.checklist import Checklist
from runner.checks.sweep.expectations import Expectations
from runner.release.deployment import Behaviour
from runner.release.release import Mapping, Release, Serving
from runner.release.routing.router import Request, Router, encode_path
from runner.release.routing.rules import OPTIONAL_REST, OPTIONAL_SLASH, REST, SEGMENT, HeaderRule, Rule
from runner.release.urls import ServedSite
from runner.targets.nginx import limits, render
from runner.targets.nginx.limits import MOST_PATTERNS
from tests.support.nginx_site import get
from tests.support.random_rules import random_release, random_requests
from tests.support.servers import Nginx, free_port
from tests.support.sites import release_of, write_files

STOCK_PAGE = b"<html>\r\n<head><title>"


@contextmanager
def serving_all(folder, sites, own=""):
    """One nginx with a server for each (release, files), which is far quicker than a reload for each."""
    port, http = free_port(len(sites)), ""
    for number, (release, files) in enumerate(sites):
        deployment = folder / str(number)
        write_files(deployment / "site", files)
        write_files(deployment, render.configuration(deployment, release))
        http += f"""include {deployment}/tables.conf;
            server {{ listen 127.0.0.1:{port + number}; include {deployment}/live/*.conf; {own} }}"""
    with Nginx(folder / "nginx", http, port):
        yield range(port, port + len(sites))
    assert "uninitialized" not in (folder / "nginx/nginx.log").read_text()


def assert_answers_as_the_model(port, release, files, requests):
    router = Router(release)
    ruled = {name for rule in release.headers for name, _ in rule.headers}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for request in requests:
            url = encode_path(request.path) + ("?" + request.query if request.query else "")
            connection.request("GET", url, headers={"Host": request.host or "live.example"})
            reply = connection.getresponse()
            body, expected = reply.read(), router.answer(*request)
            headers = {
                name: ", ".join(reply.headers.get_all(name)) for name in ruled if name in reply.headers
            }
            assert (reply.status, reply.headers["Location"], headers) == (
                expected.status,
                expected.location,
                dict(expected.headers),
            ), (request, expected, release.serving)
            assert body == files[expected.file] if expected.file else body.startswith(STOCK_PAGE), request


@pytest.mark.parametrize("base", ["", "/docs", "/a b/$é"])
def test_random_releases_answer_as_the_model_says(folder, request, base):
    seeds = range(400 if request.config.getoption("--soak") else 30)
    sites = [random_release(Random(f"{base}{seed}"), base=base) for seed in seeds]
    own = "" if base else "location / { try_files $uri $uri/ =404; }"
    with serving_all(folder, sites, own) as ports:
        for seed, port, (release, files) in zip(seeds, ports, sites, strict=True):
            requests = random_requests(Random(seed), release)
            assert_answers_as_the_model(port, release, files, [*requests, Request(base or "/", "a=b")])


def site_of(folder, names, **parts):
    files = {name: name.encode() for name in names}
    return release_of(write_files(folder / "built", files), **parts), files


def test_rules_that_random_ones_seldom_are(folder):
    long = "$é" * 3000
    rules = (
        Rule("", ("/gone",), "", 410),
        Rule("", ("/hidden.html",), "", 404),
        Rule("", ("/twice/", REST), "/{1}/{1}", 301),
        Rule("", ("/long/", SEGMENT), f"/{encode_path(long[:900])}/{{1}}", 301),
        Rule("", ("/class/", r"([(a]+)(?:\()?", "/", r"((?!api/).*)"), "/{2}/{1}", 302),
        Rule("", ("/", OPTIONAL_SLASH), "/post", 301, query=(("p", "1"),)),
        Rule("", ("/lost",), "/no-such-page", 200),
        Rule("", ("/f", REST), "/files/{1}", 200),
        Rule("", ("", OPTIONAL_REST), "/index.html", 200, force=False),
    )
    headers = (
        HeaderRule("", ("/", REST), (("X-A", ", a"), ("X-Long", "$" * 5000))),
        HeaderRule("", ("/h", REST), (("X-A", "b"), ("X-Long", "")), adds=True),
    )
    names = ["index.html", "404.html", "hidden.html", "files/é.html"]
    release, files = site_of(
        folder, names, rules=rules, headers=headers, serving=Serving(not_found="404.html")
    )
    paths = [
        "/gone",
        "/hidden.html",
        "/twice/é/b",
        "/long/x",
        "/class/(a(/b",
        "/class/a/api/b",
        "/lost",
        "/fé",
        "/fx",
        "/any/m.js",
    ]
    requests = [
        *map(Request, paths),
        *(Request("/", query) for query in ("p=1", "p=1&p=2", "p=2&p=1", "p=11")),
    ]
    with serving_all(folder, [(release, files)]) as (port,):
        assert_answers_as_the_model(port, release, files, requests)


def test_no_spelling_of_a_url_gets_past_a_rule_or_out_of_the_site(folder):
    rules = (
        Rule("", ("/", SEGMENT, "/private/", REST), "", 404),
        Rule("", ("/view",), "/{1}", 200, query=(("file", None),)),
        Rule("", ("/up-", REST), "/{1}", 200),
    )
    with serving_all(folder, [site_of(folder, ["a/private/x.txt", "b.txt"], rules=rules)]) as (port,):
        url = f"http://127.0.0.1:{port}"
        assert get(url, "/view?file=b.txt").body == get(url, "/up-b.txt").body == b"b.txt"
        hidden = ["/a/%70rivate/x.txt", "/a//private/x.txt", "/b/../a/private%2Fx.txt"]
        for path in [*hidden, "/view?file=../tables.conf", "/up-../tables.conf"]:
            assert get(url, path).status == 404, path


def test_20_000_splats_and_query_rules_are_looked_up_and_not_tried_one_by_one(folder):
    mappings = [Mapping(f"/a/{n}/*" if n % 2 else f"/b{n}*", f"/{n}/:splat", 301) for n in range(20_000)]
    rules = [Rule("", (f"/c/{n}", OPTIONAL_REST), f"/{n}/{{1}}", 302, force=False) for n in range(5000)]
    rules += [Rule("", ("/",), f"/post/{n}", 301, query=(("p", str(n)),)) for n in range(5000)]
    release, files = site_of(folder, ["index.html", "c/0/é"], mappings=mappings, rules=tuple(rules))
    assert limits.check(release) == []
    paths = [
        f"/{start}{n}{end}"
        for n in range(0, 21_000, 333)
        for start in ("a/", "b", "c/")
        for end in ("", "/é")
    ]
    requests = [*map(Request, paths), *(Request("/", f"p={n}") for n in range(0, 6000, 333))]
    with serving_all(folder, [(release, files)]) as (port,):
        assert_answers_as_the_model(port, release, files, requests)
    assert (folder / "0/live/server.conf").read_text().count("if (") < 100


def test_splats_of_more_shapes_than_there_are_tables_keep_their_order(folder):
    mappings = [Mapping("/" + "x" * n + "*", f"/{n}/:splat", 301) for n in range(1, 40)]
    release, files = site_of(folder, ["index.html"], mappings=mappings)
    with serving_all(folder, [(release, files)]) as (port,):
        assert_answers_as_the_model(port, release, files, [Request(f"/{'x' * n}é") for n in range(42)])


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        (
            {"rules": (Rule("/:a/long", ("/", SEGMENT, "/" + "x" * 5000), "/", 301),)},
            "/:a/long: it is too long",
        ),
        ({"headers": (HeaderRule("/a", ("/a",), (("ETag", "1"),)),)}, "/a: nginx writes the header ETag"),
        ({"headers": (HeaderRule("/a", ("/a",), (("X-A", "1\r\nX-B: 2"),)),)}, "a control character"),
        (
            {
                "rules": tuple(
                    Rule(f"/:a/{n}", ("/", SEGMENT, f"/{n}"), "/", 301) for n in range(MOST_PATTERNS + 1)
                )
            },
            "2,001 rules need a regular expression each",
        ),
    ],
)
def test_what_nginx_cannot_express_is_named(parts, words):
    (error,) = limits.check(Release({}, **parts))
    assert words in error.cause


def test_a_rule_serves_a_decomposed_name_under_the_one_that_people_type(folder):
    names = [unicodedata.normalize("NFD", name) for name in ("v2/café/index.html", "v2/thé.html")]
    sites = []
    for base in ("", "/docs"):
        rules = (Rule("", (f"{base}/latest/", REST), base + "/v2/{1}", 200),)
        sites.append(site_of(folder, names, rules=rules, serving=Serving(base=base)))
    with serving_all(folder, sites) as ports:
        for port, (release, files) in zip(ports, sites, strict=True):
            ends = ("café", "café/", "café/index.html", "thé", "thé.html")
            requests = [Request(f"{release.serving.base}/latest/{end}") for end in ends]
            assert {Router(release).answer(*one).status for one in requests} == {200}
            assert_answers_as_the_model(port, release, files, requests)


def test_the_page_for_a_missing_compressed_file_is_not_labelled_as_compressed(folder):
    headers = (HeaderRule("", ("/", REST, ".gz"), (("Content-Encoding", "gzip"), ("X-A", "1"))),)
    rules = (
        Rule("", ("/latest/", REST), "/{1}", 200),
        Rule("", ("/app/", REST), "/index.html", 200, force=False),
        Rule("", ("/gone/", REST), "/404.html", 410),
    )
    catch_all = Rule("", ("", OPTIONAL_REST), "/index.html", 200, force=False)
    names = ["index.html", "404.html", "game.js.gz"]
    sites = [
        site_of(folder, names, headers=headers),
        site_of(folder, names, headers=headers, rules=rules, serving=Serving(not_found="404.html")),
        site_of(folder, names, headers=headers, rules=(*rules, catch_all)),
    ]
    paths = ["/game.js.gz", "/latest/game.js.gz", "/no.gz", "/latest/no.gz", "/app/no.gz", "/gone/no.gz"]
    with serving_all(folder, sites) as ports:
        for port, (release, files) in zip(ports, sites, strict=True):
            assert_answers_as_the_model(port, release, files, map(Request, paths))
            labelled = [p for p in paths if get(f"http://127.0.0.1:{port}", p).headers["Content-Encoding"]]
            assert labelled == paths[: 2 if release.rules else 1]
            examples = Checklist(Expectations(release), ServedSite("http://127.0.0.1"), Behaviour()).routes()
            assert not [one for one in examples if one.target.endswith(".gz")]
