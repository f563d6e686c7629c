"""Breakages of the kinds that people report, each beside a harmless twin."""

import base64
import gzip
import hashlib
import json

import pytest

from runner.release.release import Mapping
from runner.release.routing.rules import HeaderRule, Rule
from tests.checks.site.builds import URL, build, found, page, verdict

NAMES = ("tides", "knots", "fog")
PNG = b"\x89PNG\r\n\x1a\n" + b"\0" * 20 + b"IEND...."
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "a" * 64 + "\nsize 135\n"
ERROR_PAGE = "<!DOCTYPE html><title>404</title>"


def site(markup="", head="", **files):
    """Four pages from one template. In its markup, PATH is the page's own. In a name, _ is a dot."""
    paths = {"index.html": "/", **{f"{name}/index.html": f"/{name}/" for name in NAMES}}
    pages = {name: page(f"On {path}. {markup}", head).replace("PATH", path) for name, path in paths.items()}
    return pages | {name.replace("_", "."): text for name, text in files.items()}


def kinds(new, old):
    return {line.rpartition(" ")[0] for line in found(new, old)}


def check(expected, base, broken, twin):
    assert kinds(broken, base) == {expected}
    assert kinds(twin, base) == set()
    assert kinds(broken, broken) == set()


def digest(text, algorithm="sha256"):
    return f"{algorithm}-{base64.b64encode(hashlib.new(algorithm, text.encode()).digest()).decode()}"


@pytest.mark.parametrize(
    ("name", "sound", "damaged", "twin"),
    [
        ("a.png", PNG, POINTER, b"\xff\xd8\xff a JPEG \xff\xd9"),
        ("a.png", PNG, "", PNG + b"."),
        ("a.png", PNG, ERROR_PAGE, PNG + b"."),
        ("a.png", PNG, "../../shared/a.png", PNG + b"."),
        ("a.png", PNG, PNG[:20], PNG + b"."),
        ("a.png", PNG, PNG.decode(errors="replace"), PNG + b"."),
        ("a.png", PNG, PNG[:20] * 20_000, PNG + b"." * 400_000),
        ("a.webp", b"RIFF\4\0\0\0WEBP", b"RIFF\4\1\0\0WEBP", b"RIFF\5\0\0\0WEBP."),
        ("a.zip", b"PK\3\4", ERROR_PAGE, b"PK\3\4."),
        ("a.woff2", b"wOF2\x90", (b"wOF2" + b"\x90." * 20).decode(errors="replace"), b"wOF2\x91"),
        ("a.mp4", b"\0\0\0 ftyp", POINTER, b"\0\0\0 ftyp."),
        ("a.pdf", "%PDF-1.4 %%EOF", POINTER, "%PDF-1.7 %%EOF"),
        ("a.wasm", b"\0asm\1", ERROR_PAGE, b"\0asm\2"),
        ("a.svg", "<svg/>", "<svg>&nbsp;</svg>", "<svg>&#160;</svg>"),
        ("a.js", "go()", " \n", "// retired"),
        ("a.js", "go()", ERROR_PAGE, "'<html>'"),
        ("a.js", "go()", "<<<<<<< HEAD\ngo()", "a <<= 1"),
        ("a.js", "go()", "404: Not Found", '"use strict"'),
        ("a.js", "go()", gzip.compress(b"go()", mtime=0), "go()".encode("utf-16")),
        ("a.js", "go()", '<?xml version="1.0"?><Error/>', "<!--\ngo()\n//-->"),
        ("a.css", "a{b:c}", "../../theme/a.css", '@import "data:,"'),
        ("a.css", "a{b:c}" * 500, '@charset "UTF-8";', '@charset "UTF-8";a{b:c}'),
        ("a.css", "a{b:c}" * 500, "/*! banner */", "a{b:d}"),
        ("a.css", "a{b:c}", "@tailwind base;", "/* @tailwind base; */a{b:c}"),
        ("a.json", "[1]", "[1,]", "\ufeff[2]"),
        ("a.json", "[1]", "[NaN]", '["NaN"]'),
        ("a.xml", "<rss/>", "<rss>a & b</rss>", "<rss><![CDATA[a & b]]></rss>"),
        ("a.xml", "<rss/>", '\n<?xml version="1.0"?><rss/>', '<?xml version="1.0"?><rss/>'),
        ("a.xml", "<rss/>", "<rss><a:link/></rss>", '<?xml version="1.0" encoding="Shift_JIS"?><rss/>'),
        (".well-known/matrix/server", '{"a": 1}', '{"a": 1,}', '{"a": 2}'),
        ("a.xml", "<urlset/>", "<urlset>", '\n<?xml version="1.0"?><urlset/>'),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_a_file_is_no_longer_what_its_name_says(name, sound, damaged, twin):
    pages = site(f'<link rel=preload href="/{name}">')
    check("block damaged_file", *({**pages, name: data} for data in (sound, damaged, twin)))
    assert kinds({**pages, name: damaged, "b.txt": POINTER}, {**pages, name: damaged}) == set()


def test_damage_in_a_new_a_renamed_or_an_unused_file():
    def bundle(mark, code):
        return site(f'<script src="/a.{mark}.js"></script>') | {f"a.{mark}.js": code}

    assert found(bundle("77aa0b1d", ""), bundle("3f2a9c1e", "go()")) == ["block damaged_file /a.77aa0b1d.js"]
    assert found(bundle("77aa0b1d", ""), bundle("3f2a9c1e", "")) == []
    assert found(site(a_jpg=POINTER), site()) == ["block damaged_file /a.jpg"]
    assert found(site(a_css="", b_json="// settings\n{}"), site(a_css="a{b:c}")) == []
    assert found(site("<img src=/a.png>", a_png=""), site()) == ["block damaged_file /a.png"]
    assert found(site("<link rel=stylesheet href=/a.css>", a_css=""), site()) == []


@pytest.mark.parametrize(
    ("name", "damaged", "sound"),
    [("a.png", "undefined", PNG), ("a.jpg", PNG[:20], PNG), ("a.svg", "<svg><g></svg>", "<svg/>")],
)
def test_a_new_image_is_damaged(name, damaged, sound):
    for markup in (f"<img src=/{name}>", f"<p style='background: url(/{name})'>"):
        check("block damaged_file", site(), site(markup) | {name: damaged}, site(markup) | {name: sound})
    assert found(site(f'<script>fetch("/{name}")</script>') | {name: damaged}, site()) == []
    moved, before = (site(f"<img src=/{one}>") | {one: damaged} for one in (f"new/{name}", name))
    assert found(moved, before) == []


def test_json_in_a_page():
    texts = '{"name": "a"}', '{"name": "the "a""}', '{"name": "a\nb"}'
    check("block damaged_file", *(site(f"<script type=application/ld+json>{one}</script>") for one in texts))


@pytest.mark.parametrize("ending", ["gz", "br"])
def test_a_stale_compressed_copy_is_named(ending):
    def files(text, packed):
        return site(a_css=text) | {f"a.css.{ending}": gzip.compress(packed.encode(), mtime=0)}

    check("block damaged_file", files("a{}", "a{}"), files("b{}", "a{}"), files("b{}", "b{}"))
    assert "stale copy" in verdict(files("b{}", "a{}"), files("a{}", "a{}")).concerns().blocks[0].cause


def loading(code, attributes="", head=""):
    return site(f'<script src="/a.js" {attributes}></script>', head, a_js=code)


def with_header(files, value, name="Content-Security-Policy"):
    return build(files, headers=(HeaderRule("/*", ("/", "(.*)"), ((name, value),)),))


def inline(code, policy, tag="script"):
    return site(f"<{tag}>{code}</{tag}>", f'<meta http-equiv=Content-Security-Policy content="{policy}">')


MAP = '<script type=importmap>{"imports": {"view": "/a.js", "lib/": "/lib/"}}</script>'
MODULE, CDN = "type=module", '<script src="https://cdn.example/a.js" {}></script>'
LAZY = 'if (chart) import("view").then(draw)'
SIGNED = f'integrity="{digest("a()", "sha384")}"'
REFUSED = {
    "integrity": (
        loading("a()", SIGNED),
        loading("a()\r\n", SIGNED),
        loading("b()", f'integrity="{digest("b()")}"'),
    ),
    "the strongest hash": (
        loading("a()"),
        loading("b()", f'integrity="{digest("b()")} {digest("a()", "sha512")}"'),
        loading("b()", f'integrity="{digest("a()")} {digest("b()", "sha512")}"'),
    ),
    "integrity without CORS": (site(), site(CDN.format(SIGNED)), site(CDN.format(SIGNED + " crossorigin"))),
    "a policy's hash in a header": tuple(
        with_header(site(f"<script>{code}</script>"), f"script-src 'unsafe-inline' '{digest(hashed)}'")
        for code, hashed in (("a()", "a()"), ("b()", "a()"), ("b()", "b()"))
    ),
    "a policy's hash of a style": tuple(
        inline(code, f"default-src '{digest(hashed, 'sha512')}'", "style")
        for code, hashed in (("a{}", "a{}"), ("b{}", "a{}"), ("b{}", "b{}"))
    ),
    "a policy's hash of a handler": tuple(
        inline("", f"script-src {flag} '{digest('a()')}'", "i onclick=a()")
        for flag in ("'unsafe-hashes'", "", "'self' 'unsafe-hashes'")
    ),
    "a new policy": (
        site("<script>a()</script>"),
        with_header(site("<script>a()</script>"), "default-src 'self'"),
        with_header(
            site("<script>a()</script>"), "default-src 'self'", "Content-Security-Policy-Report-Only"
        ),
    ),
    "data is no script": tuple(
        with_header(site(markup), "default-src 'self'")
        for markup in ("", "<script>a()</script>", "<script type=application/ld+json>{}</script>")
    ),
    "a host outside the policy": tuple(
        with_header(site(CDN.format("")), f"script-src {sources}")
        for sources in ("https:", "'self' other.example", "'self' https://*.example")
    ),
    "strict-dynamic": (
        with_header(loading("a()"), "script-src 'self'"),
        with_header(loading("a()"), "script-src 'self' 'strict-dynamic'"),
        with_header(loading("a()", "nonce=n"), "script-src 'nonce-n' 'strict-dynamic'"),
    ),
    "a bare import": (
        loading("a()", MODULE),
        loading('import"view"', MODULE),
        loading('import"view"', MODULE, MAP),
    ),
    "a map that is lost on one page": (
        loading('export*from"lib/a"', MODULE, MAP),
        loading('export*from"lib/a"', MODULE, MAP) | {"fog/index.html": loading("", MODULE)["index.html"]},
        loading('if(node)import("fs")', MODULE),
    ),
    "a bare import in a chunk": tuple(
        loading('import("./b.js")', MODULE) | {"b.js": code}
        for code in ("b()", "import a from 'vue'", "// import 'vue'")
    ),
    "a bare import in the page": tuple(
        site(f"<script type=module>import '{name}'</script>", MAP, a_js="")
        for name in ("/a.js", "vue", "view")
    ),
    "a module as a classic script": (loading("a()"), loading('import"./a.js"'), loading('import("./a.js")')),
    "a bare import() in a module": tuple(
        loading(code, MODULE, head) for code, head in (("a()", ""), (LAZY, ""), (LAZY, MAP))
    ),
    "a bare import() in a classic script": (loading("a()"), loading(LAZY), loading(LAZY, "", MAP)),
    "a bare import() in the page": (
        site(),
        *(site(f"<script>{code}</script>") for code in (LAZY, LAZY + ".catch(plain)")),
    ),
    "a bare import in a worker, which no map helps": tuple(
        loading('new Worker(new URL("w.js", import.meta.url), {type: "module"})', MODULE, MAP)
        | {"w.js": code}
        for code in ("w()", 'import "view"', 'import "/a.js"')
    ),
    "a bare import in a worker of the page": tuple(
        site('<script>new Worker("/w.js", {type: "module"})</script>', w_js=code)
        for code in ("w()", 'import "view"', "export {}")
    ),
    "a module as a classic worker": tuple(
        loading(f'new Worker("w.js"{options})') | {"w.js": code}
        for options, code in (("", "w()"), ("", "export {}"), (", options", "export {}"))
    ),
    "a module in importScripts": tuple(
        loading('importScripts("b.js")') | {"b.js": code} for code in ("b()", "export {}", "exports = {}")
    ),
    "a source file": tuple(
        site(f'<script type=module src="/{name}"></script>', a_js="", a_tsx="", b_js="")
        for name in ("a.js", "a.tsx", "b.js")
    ),
}


@pytest.mark.parametrize("form", REFUSED)
def test_the_browser_will_refuse_it(form):
    check("block refused_asset", *REFUSED[form])


@pytest.mark.parametrize(
    "code", ["export default 1", "a();export{a}", "a = `${import.meta.url}`", 'import "/b.js"']
)
@pytest.mark.parametrize("markup", ["<script src=/a.js {1}></script>", "<script {1}>{0}</script>"])
def test_only_a_module_may_have_a_modules_syntax(code, markup):
    def running(code, attributes=""):
        return site(markup.format(code, attributes), a_js=code, b_js="")

    check("block refused_asset", running("a()"), running(code), running(code, MODULE))
    quoted = f"// {code}\na = {json.dumps(code)}; b = /export {{/; c = {{export() {{}}}}; c.export\n{{}}"
    assert found(running(quoted), running("a()")) == []


def test_a_relative_worker_may_be_beside_any_page():
    starting = loading('new Worker("w.js")')
    check("block missing_asset", loading("a()"), starting | {"new.js": ""}, starting | {"fog/w.js": ""})


@pytest.mark.parametrize(
    "code",
    [
        'caches.open(v).then(c => c.addAll(["/", "{}"]))',
        'caches.open(v).then(c => c.add("{}"))',
        'const cache = await caches.open(v); await cache.add("/"); await cache.add("{}")',
        'const OFFLINE = "{}"\nconst c = await caches.open(v); c.add(new Request(OFFLINE, options))',
    ],
)
def test_a_service_worker_caches_what_is_not_served(code):
    def caching(name):
        others = '; skipped.add("/api/"); e.add("ready")'
        return loading('navigator.serviceWorker.register("sw.js")') | {"sw.js": code.format(name) + others}

    check("block missing_asset", caching("/"), caching("x.css"), caching("a.js"))
    check("person broken_link", caching("/"), caching("/offline.html"), caching("/fog/"))


@pytest.mark.parametrize("markup", ['<iframe src="{}"></iframe>', '<script>fetch("{}")</script>'])
def test_a_frame_or_a_request_over_http(markup):
    insecure, secure, local = (
        markup.format(f"{origin}/a")
        for origin in ("http://b.example", "https://b.example", "http://localhost:9")
    )
    check("person insecure_asset", site(), site(insecure), site(secure) | {"demo.html": page(local)})
    upgrade = "upgrade-insecure-requests"
    assert found(with_header(site(insecure), upgrade), site()) == []
    assert found(site(insecure, f"<meta http-equiv=Content-Security-Policy content={upgrade}>"), site()) == []


def test_what_a_policy_refused_before_may_be_edited_and_be_on_a_new_page():
    old, new = inline("a()", "script-src 'self'"), inline("b()", "script-src 'self'")
    assert found(new | {"new.html": new["index.html"]}, old) == []


@pytest.mark.parametrize("is_inline", [False, True])
@pytest.mark.parametrize(
    "code",
    [
        'new Worker("/x.js")',
        "new SharedWorker('/x.js', {type: 'module'})",
        'navigator.serviceWorker.register("/x.js")',
        'context.audioWorklet.addModule("/x.js")',
        'importScripts("/a.js", "/x.js")',
        'import("/x.js")',
        'new URL("x.js", import.meta.url)',
        'p([{url:"a.js",revision:null},{url:"x.js",revision:"1"}])',
        'p([{"revision": "1", "url": "/x.js"}])',
        'cache.addAll(["/", "x.js"])',
        'const FILES = ["/x.js" /* last */]; precacheAndRoute([...FILES, "/"])',
        'const FILES = [\n"/",\n"/x.js" // last\n]; caches.open(v).then(c => c.addAll(FILES))',
    ],
)
def test_a_script_names_what_is_not_served(code, is_inline):
    def running(code):
        kind = MODULE * ("import.meta" in code)
        in_page = site(f"<script {kind}>{code}</script>", '<base href="/">', a_js="")
        return in_page if is_inline else loading(code, kind)

    check("block missing_asset", running("a()"), running(code), running(code) | {"x.js": ""})
    assert found(running(f"/* {code} */ a = {json.dumps(code)}"), running("a()")) == []


@pytest.mark.parametrize(
    "code",
    [
        'fetch("x.json")',
        'const index = "/x.json"',
        'request.open("GET", "x.json")',
        f'get("{URL}/x.json")',
    ],
)
def test_a_string_that_may_be_an_address_counts_if_the_base_had_the_file(code):
    check("block missing_asset", loading(code) | {"x.json": "1"}, loading(code), loading('cdn + "/x.json"'))
    assert found(loading(code), loading("a()")) == []


@pytest.mark.parametrize(
    "markup",
    [
        '<img data-src="/x.js">',
        '<astro-island component-url="/x.js"></astro-island>',
        '<script type=application/json>{"search": "/x.js"}</script>',
        "<link rel=alternate type=application/rss+xml href=/feed.xml>",
    ],
)
def test_so_does_one_in_an_attribute_in_data_or_in_a_feed(markup):
    files = site(markup, feed_xml='<rss><enclosure url="/x.js"/></rss>')
    check("block missing_asset", files | {"x.js": "a()"}, files, files | {"x.js": "b()"})


def test_a_sprites_symbol():
    def sprite(*ids):
        return "<svg>" + "".join(f'<symbol id="{one}"/>' for one in ids) + "</svg>"

    versions = sprite("a", "b"), sprite("icon-a", "b"), sprite("a")
    check("block missing_asset", *(site('<svg><use href="/s.svg#a"/></svg>', s_svg=one) for one in versions))
    check("block missing_asset", *(site(f'{one}<svg><use href="#a"/></svg>') for one in versions))


@pytest.mark.parametrize(
    "routing",
    [
        {"rules": (Rule("/*", ("/", "(.*)"), "/index.html", 302, force=False),)},
        {"rules": (Rule("/*", ("/", "(.*)"), "https://other.example/", 301, force=False),)},
    ],
)
def test_a_catch_all_redirect_is_no_asset_and_no_home_for_a_page(routing):
    old = loading("a()")
    for lost, expected in (
        ("a.js", "block missing_asset /a.js"),
        ("fog/index.html", "person gone_page /fog/"),
    ):
        assert found(build({name: old[name] for name in old if name != lost}, **routing), old) == [expected]


def test_a_sections_catch_all_is_a_home_only_for_the_pages_that_it_was_added_for():
    rules = (Rule("/fog/*", ("/fog/", "(.*)"), "/", 301, force=False),)
    without = build({name: text for name, text in site().items() if name != FOG}, rules=rules)
    assert found(without, build(site(), rules=rules)) == ["person gone_page /fog/"]
    assert found(without, site()) == []


def test_an_asset_may_be_redirected_to_an_asset_only():
    files = site('<script src="/a.js"></script>', b_js="")
    to_page, to_script = (build(files, mappings=(Mapping("/a.js", end, 301),)) for end in ("/fog/", "/b.js"))
    check("block missing_asset", loading("a()"), to_page, to_script)


def test_a_first_release_blocks_for_a_missing_script_or_stylesheet():
    files = site('<script src="/a.js"></script><link rel=stylesheet href="/a.css"><img src="/a.png">')
    assert [line.split()[0] for line in found(files, None)] == ["block", "block", "warning"]


def feed_of(kind, items):
    if kind == "json":
        return json.dumps({"items": [{"title": title, "id": id, "url": url} for title, id, url in items]})
    whole, item = {
        "rss": (
            "<rss><channel>{}</channel></rss>",
            "<item><title>{}</title><guid>{}</guid><link>{}</link></item>",
        ),
        "atom": (
            '<feed xmlns="urn:a">{}</feed>',
            '<entry><title>{}</title><id>{}</id><link href="{}"/></entry>',
        ),
    }[kind]
    return whole.format("".join(item.format(*one) for one in items))


@pytest.mark.parametrize("kind", ["rss", "atom", "json"])
def test_a_feed(kind):
    def with_feed(names=NAMES, ids="{}", link=URL + "/{}/"):
        feed = feed_of(kind, [(name, ids.format(name), link.format(name)) for name in names])
        return site(head=f'<link rel=alternate type="application/{kind}+feed" href=/f>', f=feed)

    for broken in (
        site(),
        with_feed(()),
        with_feed(ids="{}/"),
        with_feed(link="//localhost/{}"),
        with_feed(link=URL),
        with_feed(link="https://example.com/{}/"),
    ):
        check("person lost_to_outsiders", with_feed(), broken, with_feed(["fog", "knots", "new"]))
    moved = build(site(g=with_feed()["f"]), mappings=(Mapping("/f", "/g", 301),))
    assert found(moved, with_feed()) == []


def test_a_feeds_items_may_share_a_title():
    def weekly(*numbers):
        feed = feed_of("rss", [("This week", number, f"{URL}/?{number}") for number in numbers])
        return site(head="<link rel=alternate type=application/rss+xml href=/f>", f=feed)

    assert found(weekly(3, 4, 5), weekly(1, 2, 3)) == []


@pytest.mark.parametrize("name", [".well-known/security.txt", ".well-known/matrix/server", "ads.txt"])
def test_a_file_at_an_agreed_address(name):
    base = site() | {name: "a", ".well-known/acme-challenge/x": "a"}
    check("person lost_to_outsiders", base, site(), site() | {name: "b"})
    check("block damaged_file", base, site() | {name: ""}, site() | {name: "b"})


def test_a_sitemap_that_is_emptied():
    def listing(*names):
        return "<urlset>" + "".join(f"<url><loc>{URL}/{name}/</loc></url>" for name in names) + "</urlset>"

    index = f"<sitemapindex><sitemap><loc>{URL}/a.xml</loc></sitemap></sitemapindex>"
    indexed, unindexed = (site(a_xml=listing(*NAMES), b_xml=one) for one in (index, "<sitemapindex/>"))
    assert found(unindexed, indexed) == ["person lost_to_outsiders /a.xml"]
    relative = listing(*NAMES).replace(URL, "")
    for broken in (site(), *(site(a_xml=one) for one in (listing(), listing("fog", "fog", "fog"), relative))):
        check(
            "person lost_to_outsiders",
            site(a_xml=listing(*NAMES)),
            broken,
            site(b_xml=listing("fog", "knots")),
        )


def menu(href):
    return site("".join(f'<a href="{href.format(name)}">{name}</a>' for name in NAMES))


def canonical(href):
    return site(head=f'<link rel=canonical href="{href}">')


def forward(to, delay=0):
    return page("", f'<meta http-equiv=refresh content="{delay}; url={to}">')


LOCAL, API = "http://localhost:3001", "https://api.example"
TIDES, FOG = "tides/index.html", "fog/index.html"
MOVED = {
    "links to localhost": (
        "block private_host",
        *(menu("/{}/"), menu(LOCAL + "/{}/"), menu("/{}/") | {"new.html": page(f'<a href="{LOCAL}/">a</a>')}),
    ),
    "links to the author's network": (
        "block private_host",
        *(menu(one + "/{}/") for one in ("", "http://192.168.1.5:1313", URL)),
    ),
    "links to the author's disk": (
        "block private_host",
        *(menu(one + "/{}/") for one in ("", "file:///me", URL)),
    ),
    "links to staging": (
        "person other_host",
        menu("/{}/"),
        menu("https://staging.example/{}/"),
        menu(URL + "/{}/"),
    ),
    "links to one page": ("person misdirected", menu("/{}/"), menu("/"), site('<a href="/">Home</a>')),
    "links to nothing": ("person misdirected", menu("/{}/"), menu(""), menu("/{}/?from=menu")),
    "canonicals to one page": (
        "person misdirected",
        canonical("PATH"),
        canonical(URL + "/"),
        canonical(URL + "PATH"),
    ),
    "a first canonical": ("person misdirected", site(), canonical("/"), canonical("PATH")),
    "copies of the home page": ("person misdirected", site(), dict.fromkeys(site(), page()), site("Edited")),
    "copies of an error page": (
        "person misdirected",
        *(site(), dict.fromkeys(site(), page("Oops")) | {"index.html": page()}, site("Edited")),
    ),
    "a relative API": (
        "block private_host",
        *(loading(f"a={one}") for one in ('"/api"', f'"{LOCAL}/api"', f'"/api"||"{LOCAL}"')),
    ),
    "an API that was empty": (
        "block private_host",
        loading('const e="";get(e+"/boats")'),
        loading(f'const t="{LOCAL}";get(t+"/boats")'),
        loading(f'const t="";const e="{LOCAL}";get((dev?e:t)+"/boats")'),
    ),
    "an API that was empty, in a page": (
        "block private_host",
        *(
            site(f"<script>window.API_BASE = {one}</script>")
            for one in ("''", f"'{LOCAL}'", f"dev ? '{LOCAL}' : ''")
        ),
    ),
    "an API with another path": (
        "block private_host",
        *(loading(f'a="{one}"') for one in (API + "/prod", "http://backend:8000", API + "/v2")),
    ),
    "an API in an app's settings": (
        "block private_host",
        *(loading('fetch("/config.json")') | {"config.json": f'["{one}"]'} for one in (API, LOCAL, URL)),
    ),
    "an API": (
        "block private_host",
        *(loading(f"a={one}") for one in (f'"{API}"', f'"{LOCAL}"', f'"{API}"||"{LOCAL}"')),
    ),
    "an API commented out": (
        "block private_host",
        *(
            loading(f'a="{one}"\n// a="{other}"')
            for one, other in ((API, LOCAL), (LOCAL, API), (API + "/2", LOCAL))
        ),
    ),
    "a library's upgrade": (
        "block private_host",
        loading('a="https://lib.example/help";b="https://api.site.example/v1"'),
        loading(f'a="https://lib.example/help";b="{LOCAL}/api"'),
        loading(f'a="https://lib.example/faq";c="{LOCAL}/debug";b="https://api.site.example/v1"'),
    ),
    "a socket": (
        "block private_host",
        *(loading(f'a(b,"{one}")') for one in ("wss://api.example", "ws://127.0.0.1:9", "http://localhost")),
    ),
    "a page's settings": (
        "block private_host",
        *(site(f"<script>a=`{one}/${{b}}`</script>") for one in (API, LOCAL, URL)),
    ),
    "a form": (
        "block private_host",
        *(site(f'<form action="{one}/send"></form>') for one in (API, LOCAL, "")),
    ),
    "og:url": (
        "block private_host",
        *(site(head=f'<meta property=og:url content="{one}PATH">') for one in (URL, LOCAL, "")),
    ),
    "a forward to itself": (
        "block empty_page",
        *(site(), site() | {FOG: forward(URL + "/fog")}, site() | {FOG: forward("/fog/", delay=300)}),
    ),
    "a forward by script": (
        "block empty_page",
        site(),
        *(
            site() | {FOG: f'Wait<script>window.location.replace("{to}")</script>'}
            for to in ("./", "/tides/")
        ),
    ),
    "a forward to localhost": (
        "block private_host",
        *(
            site(),
            site() | {FOG: forward(LOCAL)},
            site() | {FOG: page(head="<meta http-equiv=refresh content=5>")},
        ),
    ),
    "a circle": (
        "block empty_page",
        *(
            site() | {TIDES: forward("/fog/")} | edit
            for edit in ({}, {FOG: forward("/tides/")}, {FOG: forward("/")})
        ),
    ),
}


@pytest.mark.parametrize("form", MOVED)
def test_most_of_the_site_moved_one_wrong_way(form):
    check(*MOVED[form])


def test_only_the_first_source_of_a_font_must_be_there():
    pages = site("<style>@font-face{src:local(m),url(/m.woff2),url(/m.ttf)}</style>")
    check("block missing_asset", pages | {"m.woff2": "", "m.ttf": ""}, pages, pages | {"m.woff2": ""})


def test_streamed_content_may_follow_its_main():
    def streamed(content):
        markup = f'<nav>Menu</nav><main><template id="B:0"></template></main>{content}'
        return site() | {FOG: page(markup + '<script>$RC("B:0","S:0")</script>')}

    check("block empty_page", site(), streamed("<p hidden id=dialog>Hi"), streamed('<p hidden id="S:0">Fog'))


def test_the_page_for_errors_may_name_an_address_that_it_does_not_have():
    head = f'<link rel=canonical href="{URL}/404/"><link rel=alternate hreflang=de href="{URL}/de/404/">'
    assert found(site() | {"404.html": page(head=head)}, None) == []


@pytest.mark.parametrize(
    ("value", "hides"),
    [
        ("GPTBot: noindex", False),
        ("GPTBot: nofollow, noindex", False),
        ("max-image-preview: none", False),
        ("googlebot: none", True),
        ("max-snippet: 20, NOINDEX", True),
        ("GPTBot: nofollow, bingbot: noindex", True),
    ],
)
def test_x_robots_tag_may_name_a_crawler(value, hides):
    assert found(with_header(site(), value, "X-Robots-Tag"), site()) == ["block noindex_site /"] * hides
