"""The routes of a release, run by the stand-in's edge, against the routing model."""

import json
import subprocess
from dataclasses import replace
from itertools import product
from random import Random
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from runner.release.release import File, Mapping, Release, Serving
from runner.release.routing.router import Router, Why, encode_path
from runner.release.routing.rules import GROUP, REST, HeaderRule, Rule
from runner.system.errors import RunnerError
from runner.targets.vercel.checks import host_faults
from runner.targets.vercel.layout import lay_out
from tests.release.projects import with_redirects
from tests.support.old_hosts import ASK
from tests.support.random_rules import random_release, random_requests
from tests.support.vercel_edge import OUTPUT, Output
from tests.support.vercel_edge import Router as Edge

SITE = {"index.html": File("0" * 64, 1)}


def for_vercel(seed, base=""):
    random = Random(seed)
    release, files = random_release(random, base=base)
    headers = tuple(
        rule._replace(headers=tuple((name, value.replace("$", "")) for name, value in rule.headers))
        for rule in release.headers
    )
    return replace(release, headers=headers), files, random_requests(random, release)


def parts(location, with_query):
    url = urlsplit(location)
    return url.netloc, unquote(url.path), sorted(parse_qsl(url.query)) if with_query else None, url.fragment


@pytest.mark.parametrize("base", ["", "/docs"])
def test_the_edge_answers_as_the_model_says(base):
    compared = 0
    for seed in range(100):
        release, files, requests = for_vercel(seed, base)
        uploaded = {f"{OUTPUT}static{base}/{name}": data for name, data in files.items()}
        layout = lay_out(release, None)
        uploaded |= {f"{OUTPUT}static/{copy}": files[name] for copy, name in layout.copies.items()}
        output = Output({**uploaded, OUTPUT + "config.json": json.dumps(layout.config)})
        router = Router(release)
        for request in requests:
            want, path = router.answer(*request), encode_path(request.path)
            status, headers, page = output.router.route(path, request.query, output.page, request.host)
            is_rule = want.rule in release.rules
            if want.why is Why.FOLDER or (output.page(path) and not router.by_file(request.path)):
                continue  # Vercel serves a page with and without a final /
            if is_rule and not want.location and GROUP.search(want.rule.target) and want.status != 200:
                continue  # a rewrite to no file goes on through the routes
            compared += 1
            assert (status or 200) == want.status, (seed, request)
            if want.location:
                keeps = not (is_rule and want.rule.query)
                assert parts(headers["Location"], keeps) == parts(want.location, keeps), (seed, request)
            else:
                assert headers == dict(want.headers), (seed, request)
                assert not want.file or page[0] == files[want.file], (seed, request)
    assert compared > 8000


def vercel_json(source, destination):
    return "vercel.json", json.dumps({"redirects": [{"source": source, "destination": destination}]})


@pytest.mark.parametrize(
    ("file", "is_exact"),
    [
        (("_redirects", "/go l=:l p=:p /:l/:p 301"), True),
        (vercel_json("/:lang(en|de)?/go/:path*", "/:lang/:path*"), True),
        (vercel_json("/go/:path*", "/:path*/index.html"), True),
        (vercel_json("/en(.*)/go/:page", "/$1/:page"), True),
        (vercel_json("/:lang(en)?/go(.*)", "/:lang$2"), True),
        (vercel_json("/go((?!other).*)", "/$1"), False),
        (vercel_json("/go(/.*)", "/$1"), False),
    ],
)
def test_no_request_turns_a_path_into_another_host(tmp_path, file, is_exact):
    """Where a route cannot give the model's answer, it gives none."""
    release = with_redirects(tmp_path, *file).release
    edge, model = Edge(lay_out(release, None).config["routes"]), Router(release)
    paths = product(["", "/en", "/en/"], ["/go"], ["", "/", "/other.example", "//other.example"])
    queries = ["", *(f"l={value}&p=other.example" for value in ("", "/", "en", "/en"))]
    redirected = 0
    for path, query in product(map("".join, paths), queries):
        wanted, given = model.answer(path, query).location, edge.route(path, query)[1].get("Location")
        redirected += bool(wanted)
        if given or (wanted and is_exact):
            assert given.partition("?")[0] == wanted.partition("?")[0], (path, query)
    assert redirected


def test_vercels_own_library_accepts_the_routes():
    routes = [lay_out(for_vercel(seed)[0], None).config["routes"] for seed in range(30)]
    script = """
        const { normalizeRoutes, routesSchema } = require('@vercel/routing-utils')
        const ajv = new (require('ajv'))()
        const faults = (routes) =>
            normalizeRoutes(routes).error ?? (ajv.validate(routesSchema, routes) ? null : ajv.errors)
        console.log(JSON.stringify(JSON.parse(require('fs').readFileSync(0, 'utf8')).map(faults)))"""
    asked = json.dumps([*routes, [{"src": "^/$", "has": [{"type": "other"}]}]])
    done = subprocess.run(["node", "-e", script], cwd=ASK.parent, input=asked, capture_output=True, text=True)
    *ours, bad = json.loads(done.stdout)
    assert ours == [None] * 30
    assert bad


EVERY = ("/", REST)


@pytest.mark.parametrize(
    ("release", "phrase"),
    [
        (Release(SITE, headers=(HeaderRule("/*", EVERY, (("X-A", "$1"),)),)), "/*: it would read the $"),
        (
            Release(SITE, headers=(HeaderRule("/*", EVERY, (("X-A", "1"),), adds=True),) * 2),
            "only replace X-A",
        ),
        (Release(SITE, rules=(Rule("/a", ("/a",), "/gone.html", 410),)), "/a: status 410 needs a page"),
        (
            Release(SITE, serving=Serving(prebuilt=True), rules=(Rule("/a", ("/a",), "/", 200),)),
            "/a: only a forced redirect",
        ),
        (
            Release(
                SITE,
                mappings=tuple(Mapping(f"/a{n}", f"/{n * 7919}x", 301) for n in range(2100)),
                rules=(Rule("/*", EVERY, "/", 301, host="old.example", early=True),),
            ),
            "old.example/*: it must come before /a",
        ),
    ],
)
def test_what_vercel_cannot_express_is_named(release, phrase):
    with pytest.raises(RunnerError) as raised:
        lay_out(release, None)
    assert phrase in str(raised.value)


def test_hosts_that_a_deployment_would_miss_or_wipe_are_refused():
    def causes(domains, **serving):
        return [error.cause for error in host_faults(domains, "https://example.org", Serving(**serving))]

    assert causes(["example.org", "old.example"], aliases=("old.example",)) == []
    assert "names old.example" in causes(["example.org"], aliases=("old.example",))[0]
    assert causes(["docs-origin.example.org"], base="/docs") == []
    assert "outside /docs/ would be gone" in causes(["example.org"], base="/docs")[0]


@pytest.mark.parametrize(
    "serving", [Serving(), Serving(not_found="index.html"), Serving(fallback="index.html")]
)
def test_a_missing_asset_is_not_cached_as_its_rule_says(serving):
    rule = HeaderRule("/*", ("/", REST), (("cache-control", "immutable"),))
    config = lay_out(Release(SITE, serving=serving, headers=(rule,)), None).config
    output = Output({OUTPUT + "static/index.html": b"", OUTPUT + "config.json": json.dumps(config)})
    answers = [output.router.route(path, page=output.page)[:2] for path in ("/", "/a.js")]
    assert answers == [(None, {"Cache-Control": "immutable"}), (404, {"Cache-Control": "no-store"})]
