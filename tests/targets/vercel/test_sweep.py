"""What the target deploys passes the product's own sweep."""

import hashlib
import json
from dataclasses import replace
from urllib.parse import unquote

import pytest

from runner.checks.sweep.findings import UrlKind
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.sweep import sweep
from runner.release.deployment import Endpoint
from runner.release.files.content_types import content_type
from runner.release.reading import read_release
from runner.run.release_file import load_config
from runner.targets.vercel import layout
from runner.targets.vercel.target import VercelTarget
from tests.support.sites import write_files
from tests.support.vercel import BYPASS_HEADER
from tests.support.vercel_wire import Reply, serving

ODD_NAMES = [
    "a b",
    "café",
    "日本語",
    "100%",
    "%41",
    "q?x",
    "h#x",
    "$1",
    "a+b&c=d",
    "(x)[y]{z}",
    "a\\b",
    "it's",
    "a:b;c",
]
PAGES = {
    name: f"<p>{name}"
    for name in [
        *("index.html", "404.html", "app.html", "about.html", "both.html", "both/index.html", "plain"),
        *("plain.html", "docs/index.html", "docs/guide.html", "Case.html", "case.html", ".well-known/a.txt"),
        *("node_modules/x/index.js", "config.json", "vercel.json", ".vercelignore", "hidden.txt"),
        *(f"{name}{end}" for name in ODD_NAMES for end in (".html", "/index.html", ".txt")),
    ]
}
REDIRECTS = """source,target,status
/old,/docs/,301
/Old,/about.html,302
/about-us/,/docs/?from=about#team,307
/hidden.txt,/docs/,308
/price$1,/$1.txt,301
/100%25%20off%3F,/100%25.txt,301
/café (old),/caf%C3%A9/,301
/manual/*,/docs/:splat,301
/manual/v1/*,/docs/,302
/manual/v1/kept,/about.html,308
/search/*,/docs/?q=:splat,302
"""


class Site:
    def __init__(self, stage, media_url, objects):
        self.stage, self.media_url, self.objects = stage, media_url, objects

    def deploy(
        self, pages, redirects=REDIRECTS, site="", media=None, keys="path", mappings='file = "mappings.csv"'
    ):
        folder, vercel = self.stage.folder, self.stage.vercel
        toml = f"""name = "site"
            [site]
            dir = "dist"
            live_url = "{vercel.live_url}"
            {site}
            [mappings]
            {mappings}
            [verify]
            max_rate = 0
            concurrency = 8
            {vercel.deploy_toml(bulk_redirects=25_000)}"""
        if media:
            write_files(folder / "media", media)
            toml += f"""[media]
                dir = "media"
                store = "store"
                public_url = "{self.media_url}"
                site_path = "/assets"
                keys = "{keys}"
            """
        write_files(folder / "dist", pages)
        write_files(folder, {"release.toml": toml, "mappings.csv": redirects})
        self.config = load_config(folder / "release.toml")
        self.release, self.target = read_release(self.config).release, VercelTarget(self.config)
        self.objects.update({item.key: media[item.path] for item in self.release.media})
        assert self.target.check(self.release) == []
        self.deployment = self.target.deploy(self.release, self.config.site.dir)
        self.output = vercel.project.deployments[self.deployment.id].output

    def sweep(self, endpoint=None, **others):
        job = Sweep(
            release=self.release,
            endpoint=endpoint or self.target.preview(self.deployment),
            live=self.target.endpoint(self.config.site.live_url),
            settings=self.config.verify,
            behaviour=self.target.behaviour,
            hosts=[self.media_url],
        )
        return sweep(replace(job, **others))

    def require_clean_sweep(self, *arguments, **others):
        report = self.sweep(*arguments, **others)
        # Not `failures`: that leaves out what fails on live too.
        assert [one for one in report.findings if not one.target.endswith("*")] == []
        assert report.failures == report.unknown == []
        assert report.counts[UrlKind.MAPPING] >= len(self.release.mappings)
        return report

    def get(self, path):
        return self.stage.get(self.deployment.url + path)


@pytest.fixture(params=["stage"])
def site(request):
    objects, seen = {}, []

    def answer(asked):
        seen.append(asked)
        key = unquote(asked.path[1:])
        return (
            Reply(200, objects[key].encode(), {"Content-Type": content_type(key)})
            if key in objects
            else Reply(404)
        )

    with serving(answer) as host:
        served = Site(request.getfixturevalue(request.param), f"http://{host}", objects)
        served.media_requests = seen
        yield served


@pytest.mark.parametrize(
    ("site", "clean_urls"), [("stage", "false"), ("real_stage", "true")], indirect=["site"]
)
def test_odd_paths_queries_and_splats_pass_on_the_preview_and_on_live(site, clean_urls):
    site.deploy(PAGES, site=f'clean_urls = {clean_urls}\nnot_found = "404.html"')

    assert site.require_clean_sweep().counts[UrlKind.PAGE] == len(PAGES) - 1  # a mapping hides one
    for path in ("/missing", "/missing.html", "/OLD", "/manual"):
        assert (site.get(path).status_code, site.get(path).text) == (404, PAGES["404.html"])
    assert site.get("/about").status_code == (200 if clean_urls == "true" else 404)
    assert site.get("/about.html").text == PAGES["about.html"]
    site.target.switch(site.deployment, rollback=False)
    site.require_clean_sweep(site.target.endpoint(site.config.site.live_url), after_switch=True)


@pytest.mark.parametrize("clean_urls", ["false", "true"])
def test_a_fallback_answers_unknown_paths_only(site, clean_urls):
    site.deploy(PAGES, site=f'clean_urls = {clean_urls}\nfallback = "app.html"')

    site.require_clean_sweep()
    assert (site.get("/any/path").status_code, site.get("/any/path").text) == (200, PAGES["app.html"])


def test_a_splat_over_everything_leaves_the_marker(site):
    site.deploy({"index.html": "gone"}, f"/*,{site.media_url}/:splat", media={"a.txt": "a"})

    site.require_clean_sweep()


def test_build_output_passes_with_its_own_routes_and_overrides(site):
    own = {
        "version": 3,
        "routes": [{"src": "/own", "status": 302, "headers": {"Location": "/"}}, {"handle": "filesystem"}],
        "overrides": {"about.html": {"path": "about"}, "docs/index.html": {"path": "docs"}},
    }
    pages = {f"static/{name}": name for name in ("index.html", "about.html", "docs/index.html", "logo.svg")}
    pages |= {"config.json": json.dumps(own), "functions/api/hello.func/.vc-config.json": "{}"}
    redirects = "/old,/about\n/v1/*,/api/:splat"
    site.deploy(pages, redirects)

    site.require_clean_sweep()
    assert site.get("/own").status_code == 302
    assert site.get("/api/hello").text == "function api/hello"


def test_the_timings_of_a_build_are_no_part_of_its_release(site):
    built = {"config.json": '{"version": 3}', "static/diagnostics/index.html": "a page"}
    site.deploy({**built, "diagnostics/cli_traces.json": '[{"duration": 1}]'})

    assert set(site.release.site) == set(built)


# The routes and overrides that each writes for a prerendered home page and /about.
FRAMEWORKS = {
    "SvelteKit": (
        [
            {"src": "/about", "dest": "/about/"},
            {"src": "/about/", "status": 308, "headers": {"Location": "/about"}},
        ],
        {"index.html": "", "about.html": "about"},
    ),
    "Nuxt": ([], {"index.html": "", "about/index.html": "about"}),
    "Next.js": (
        [{"src": f"/{status}", "status": status, "continue": True} for status in (404, 500)],
        {f"{name}.html": name for name in ("index", "about", "404", "500")},
    ),
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("clean_urls", ["true", "false"])
def test_a_frameworks_pages_are_swept_where_its_overrides_put_them(site, framework, clean_urls):
    routes, paths = FRAMEWORKS[framework]
    own = {"version": 3, "routes": routes, "overrides": {name: {"path": to} for name, to in paths.items()}}
    pages = {f"static/{name}": name for name in [*paths, "copied-as-it-is.html"]}
    site.deploy({**pages, "config.json": json.dumps(own)}, "/old,/about", site=f"clean_urls = {clean_urls}")

    assert site.require_clean_sweep().counts[UrlKind.PAGE] == len(pages)

    for served in paths.values():
        site.output.pages[served] = (b"other bytes", "text/html")
    assert len(site.sweep().failures) == len(paths)


@pytest.mark.parametrize(("keys", "bulk"), [("path", range(1)), ("content", range(90, 101))])
def test_three_times_as_many_mappings_and_redirects_as_there_are_routes_pass(site, monkeypatch, keys, bulk):
    """At a tenth of the size. The next test meets the real limit."""
    monkeypatch.setattr(layout, "MOST_ROUTES", 240)
    media = {f"{2015 + n % 10}/photo {n}.{('png', 'jpg')[n % 2]}": f"image {n}" for n in range(200)}
    rows = [f"/blog/post-{n}.php,/posts/post-{n}/" for n in range(100)]
    rows += [f"/tag/{n},/,301" for n in range(300)]
    rows += [f"/p/{hashlib.md5(bytes(n)).hexdigest()[:8]},/posts/post-{n}/,302" for n in range(120)]
    pages = {"index.html": "home", **{f"posts/post-{n}/index.html": f"post {n}" for n in range(120)}}
    site.deploy(pages, "\n".join([*rows, "/archive/*,/posts/:splat"]), media=media, keys=keys)

    assert len(site.output.bulk) in bulk
    assert site.require_clean_sweep().counts[UrlKind.MEDIA] == 200


def test_the_sweep_notices_bulk_redirects_with_vercels_defaults(site):
    site.deploy({"index.html": "home"}, "\n".join(f"/old/{n},/?page={n}" for n in range(2041)))
    spoiled = site.output.bulk[:2]
    del spoiled[0]["preserveQueryParams"], spoiled[1]["statusCode"]

    causes = {one.target: one.cause for one in site.sweep().failures}

    assert causes == {spoiled[0]["source"]: "drops the query", spoiled[1]["source"]: "answers 307, not 308"}


def test_the_bypass_secret_opens_the_deployment_and_goes_nowhere_else(site):
    vercel = site.stage.vercel
    vercel.quirks.protected = True
    site.deploy(PAGES, media={"a.png": "a"})

    site.require_clean_sweep()
    site.require_clean_sweep(site.target.endpoint(site.deployment.url + "/"))
    shut_out = site.sweep(Endpoint(site.deployment.url), sample=1)
    assert shut_out.failures or shut_out.unknown
    site.target.switch(site.deployment, rollback=False)
    vercel.visits.clear()
    site.require_clean_sweep(site.target.endpoint(vercel.live_url), after_switch=True)

    assert site.media_requests and vercel.visits
    assert not any(BYPASS_HEADER in request.headers for request in site.media_requests + vercel.visits)
    assert site.target.endpoint(site.media_url).headers == {}
    assert BYPASS_HEADER in site.stage.configure(protected_live=True).endpoint(vercel.live_url).headers


def test_a_challenge_is_no_verdict(site):
    site.deploy({"index.html": "home"}, "/old,/")
    site.stage.quirks.challenges = 2

    site.require_clean_sweep()
    assert site.stage.quirks.challenges == 0


def test_the_rules_and_headers_of_another_host(site):
    redirects = """
        /old                /about
        /:lang/start        /docs/?lang=:lang   302
        /shop id=:id        /docs/guide#:id
        /retired/*          /404.html           410
        /docs/*             /app                200
    """
    pages = {**PAGES, "_redirects": redirects, "_headers": "/docs/*\n  X-A: 1", "ne\u0301e.html": "accents"}
    site.deploy(pages, site='clean_urls = true\nfallback = "app.html"')
    site.require_clean_sweep()
    assert len(site.release.rules) == 4
    assert site.output.router.route("/docs/guide.html", "", site.output.page)[1:] == (
        {"X-A": "1"},
        (b"<p>docs/guide.html", "text/html; charset=utf-8"),
    )
