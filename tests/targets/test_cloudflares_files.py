"""`_redirects` and `_headers` that were written for Cloudflare, on real workerd and on real nginx."""

import pytest

from runner.release.routing.router import Router
from tests.release.projects import inputs_of
from tests.support.nginx_site import get
from tests.support.wrangler import workerd
from tests.targets.hosts import nginx_host

FILES = ("index.html", "app.js", "page.html", "hidden.txt", "app/index.html", "app/m.js", "assets/a.js")
# Each rule, and the requests that try it.
REDIRECTS = {
    "/plain /page": "/plain /plain/ /Plain /plain?a=1&b=%20",
    "/plain /second 301": "/plain",
    "/slash/ /page 301": "/slash /slash/",
    "/hidden.txt /page 303": "/hidden.txt",
    "/away https://other.example/a#b 307": "/away /away?a=1",
    "/own-query /page?own=1#top 308": "/own-query /own-query?a=1",
    "/comment /page # no status": "/comment",
    "bare.html/a /page": "/bare.html/a",
    "/café /page": "/caf%C3%A9",
    "/asks?id=1 /page": "/asks /asks?id=2",
    "/rewritten /page 200": "/rewritten /rewritten?a=1",
    "/to-nothing /absent 200": "/to-nothing",
    "/forced /page 301!": "/forced",
    "/gone /page 410": "/gone",
    "/missing /page 404": "/missing",
    "/shop id=:id /products/:id": "/shop?id=7",
    "/country /page 302 Country=de": "/country",
    "https://www.example.org/absolute /page": "/absolute",
    "/relative page": "/relative",
    "/insecure http://other.example/": "/insecure",
    "/proxy https://other.example/ 200": "/proxy",
    "/folder/ /app/index.html 301": "/folder/",
    "/app/* /app/index.html 200": "/app/ /app/m.js /app/route",
    "/blog/* /posts/:splat 301": "/blog /blog/ /blog/a/b/ /blog/a%20b?c=1",
    "/blog/late /page": "/blog/late",
    "/news* /posts/:splat": "/news /newsroom /news/a",
    "/docs/:lang/:page.html /:lang/:page": "/docs/de/a.html /docs/de/a/b.html /docs/de/a",
    "/find/:word /page?q=:word": "/find/a /find/a?b=1 /find/a/",
    "/old/*.php /new/:splat": "/old/a/b.php /old/a",
    "/two/*/and/* /page": "/two/a/and/b",
    "/twice/:a/:a /page": "/twice/a/a",
    "/scripts/* /assets/:splat 200": "/scripts/a.js /scripts/b.js",
    "/* /index.html 200": "/ /app.js /page /nowhere /nowhere.js",
}
HEADERS = {
    "/*\n X-A: 1\n X-B: 1": "/ /nowhere",
    "/app/*\n X-A: 2\n X-A: 3\n ! X-B": "/app/ /app/m.js",
    "/assets/:name.js\n ! X-A\n X-A: alone": "/assets/a.js /assets/b/a.js",
    "/page\n X-B: first\n X-C: first": "/page",
    "/pag*\n X-B: between": "/page /pages",
    "/page\n X-B: last": "/page",
    "/*.js?v=1\n X-C: script": "/app.js /app.js?v=2",
    "/*/*\n X-C: never": "/app/m.js",
    "/rewritten\n X-C: by the request's path": "/rewritten",
}


@pytest.fixture
def release(folder):
    files = {f"dist/{name}": name for name in FILES}
    files |= {"dist/_redirects": "\n".join(REDIRECTS), "dist/_headers": "\n".join(HEADERS)}
    return inputs_of(folder, files, '[mappings]\nold_host = "cloudflare"', "clean_urls = true").release


def answers(url):
    def answer(target):
        reply = get(url, target)
        if location := reply.headers["Location"]:
            return reply.status, location
        headers = [", ".join(reply.headers.get_all(name, [])) for name in ("X-A", "X-B", "X-C")]
        return reply.status, reply.body if reply.status == 200 else None, headers

    return {
        (rule, one): answer(one) for rule, asked in (REDIRECTS | HEADERS).items() for one in asked.split()
    }


def test_each_rule_is_answered_as_workerd_answers_it(folder, release):
    with workerd(folder / "dist") as url:
        theirs = answers(url)
    with nginx_host(folder / "host") as host:
        ours = answers(host.target.preview(host.target.deploy(release, folder / "dist")).url)

    assert ours == theirs
    router = Router(release)
    for (_, target), (status, location, *_) in theirs.items():
        if 300 <= status < 400 and "%" not in target:
            assert router.answer(*target.split("?")).location == location


def test_an_error_gets_no_rules_lifetime(folder):
    forever = "max-age=31536000, immutable"
    files = {
        "dist/assets/a.js": "a",
        "dist/404.html": "not here",
        "dist/_headers": f"/assets/*\n Cache-Control: {forever}\n CDN-Cache-Control: {forever}\n X-A: 1",
    }
    release = inputs_of(folder, files, site='not_found = "404.html"').release
    with nginx_host(folder / "host") as host:
        url = host.target.preview(host.target.deploy(release, folder / "dist")).url
        there, missing = get(url, "/assets/a.js"), get(url, "/assets/b.js")

    assert there.headers["Cache-Control"] == there.headers["CDN-Cache-Control"] == forever
    assert (missing.status, missing.headers["X-A"]) == (404, "1") and forever not in str(missing.headers)
    assert Router(release).answer("/assets/b.js").headers == (("X-A", "1"),)
