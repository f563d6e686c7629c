"""Missing assets, broken links and wrong hosts."""

import pytest

from runner.checks.site.inspection import inspect
from runner.checks.site.site import Hosts
from runner.release.release import Mapping, MediaObject, Serving
from runner.release.routing.rules import Rule
from runner.system.cache import Cache
from tests.checks.site.builds import HOME, HOSTS, URL, build, found, inspected, page, verdict

MISSING = ["block missing_asset /x.png"]
LOADS = {
    "a.css": '<link rel="stylesheet" href="/s/a.css">',
    "a.js": '<script type="module" src="/s/a.js"></script>',
    "a.webmanifest": '<link rel="manifest" href="/s/a.webmanifest">',
}


def home(markup):
    return {"index.html": page(f"Words. {markup}")}


def loading(name, text):
    return {**home(LOADS[name]), f"s/{name}": text}


def sitemap(entry):
    return f"<urlset><url><loc>{URL}/</loc></url><url>{entry}</url></urlset>"


@pytest.mark.parametrize(
    "markup",
    [
        "<script src=x.png></script>",
        '<LINK REL="Alternate StyleSheet" HREF=" /x.png?v=2 ">',
        '<img src="a/../x%2Epng#top">',
        '<img src="data:," srcset="data:image/png;base64,AA 1x, x.png 2x">',
        '<picture><source srcset="\n/x.png 480w,"></picture>',
        '<video poster="x.png"></video>',
        '<audio><source src="x.png"></audio>',
        '<link rel="preload" as="font" href="x.png">',
        '<link rel="preload" as="image" imagesrcset="x.png 1x">',
        '<link rel="modulepreload" href="x.png">',
        '<link rel="shortcut icon" href="\\x.png">',
        '<base href="/deep/er/"><img src="../../x.png">',
        f'<img src="{URL}/x.png">',
        '<img src="//SITE.example:443/x.png">',
        '<svg><use xlink:href="x.png#icon"/></svg>',
        "<noscript><img src=x.png></noscript>",
        '<a style="background: URL(x.png)">a</a>',
        "<style>@media print { a { b: url('x.png') } }</style>",
        '<script type="module">import "./x.png"</script>',
        '<script type="importmap">{"imports": {"x": "/x.png"}}</script>',
    ],
)
def test_each_way_that_a_page_loads_a_file(markup):
    assert found(home(markup)) == MISSING
    assert found({**home(markup), "x.png": "GIF89a()"}) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.css", "@import '../x.png' screen;"),
        ("a.css", "@import url(/x.png);"),
        ("a.css", "@font-face { src: url(old.eot?#iefix), url(../x.png) format('woff2') }"),
        ("a.css", 'a { & b { background: image-set("../x.png" 1x) } }'),
        ("a.css", "\ufeffa { background: url(../\\78 .png) }"),
        ("a.js", 'import{a as b}from"../x.png"'),
        ("a.js", "export * from '/x.png';"),
        ("a.js", "const a = b / 2, c = /['`]/, d = `${{e: `'`}}`; import(/* lazy */ `../x.png`)"),
        ("a.webmanifest", '{"icons": [{"src": "../x.png"}]}'),
    ],
)
def test_each_way_that_another_file_loads_one(name, text):
    assert found(loading(name, text)) == MISSING
    assert found({**HOME, f"s/{name}": text}) == [], "nothing loads it"


@pytest.mark.parametrize(
    "files",
    [
        home("<!-- <img src=x.png> -->"),
        home("<script>document.write('<img src=x.png>')</script>"),
        home("<pre><code>&lt;img src=x.png&gt;</code></pre><textarea><img src=x.png></textarea>"),
        home("<template><img src=x.png></template><script type=text/plain src=x.png></script>"),
        home('<a href="mailto:a@b.c">a</a><a href="tel:1">a</a><img src="data:image/png;base64,AA">'),
        home('<a href="javascript:go()">a</a><a href="?page=2">a</a><a href="">a</a><img src="">'),
        home('<a href="http://localhost:3000/">a</a><a href="http://other.example/x">a</a>'),
        home('<img src="https://cdn.example/x.png"><link rel=preconnect href=/x><img src="http://[">'),
        home('<base href="https://cdn.example/"><img src=x.png>'),
        home('<a href="/index.html">a</a><a href="/.well-known/release-runner.json">a</a>'),
        home('<script type=importmap>{"imports":{"/a.js":"//c.example/a"}}</script>'
             '<script type=module>import "/a.js"</script>'),
        {**home('<a href="/é b">a</a><a href="/%C3%A9%20b/">a</a>'), "e\u0301 b/index.html": page()},
        {"index.html": '<meta charset="windows-1252"><a href="/é.txt">a</a>'.encode("cp1252"), "é.txt": ""},
        loading("a.css", "/* url(x.png) */ a { content: 'url(x.png)'; fill: url(#x); --y: url(y.png) }"),
        loading("a.css", "@namespace url(x); @supports (a: url(x.png)) { b { behavior: url(x.htc) } }"),
        loading("a.js", "// import './x.js'\n/* import './x.js' */ a = \"import './x.js'\""),
        loading("a.js", "a = `${b}\nimport './x.js'`; c = /import '.\\/x.js'/; d.import('./x.js')"),
        loading("a.js", "import('./' + a); import(`./${a}.js`); import('fs'); Array.from('./x')"),
    ],
)  # fmt: skip
def test_what_is_no_finding(files):
    assert found(files) == []


def test_a_block_names_the_page_the_line_the_cause_and_the_remedy():
    markup = '\n<!-- x.png -->\n<img src="max.png">\n<img src="x.png">'
    files = {**home(markup), "max.png": "GIF89a", "X.PNG": "", "b/c.html": page("<img src=/x.png>")}
    (block,) = verdict(files).concerns().blocks
    assert block.exit_code == 6
    assert block.cause == (
        "1 missing asset:\n"
        "    index.html:6: the image /x.png is not in the build (also in 1 other file); the build has /X.PNG"
    )
    assert 'kind = "missing_asset", path = "/x.png"' in block.remedy


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (home('<script src="http://localhost:5173/a.js"></script>'), "block private_host"),
        (home('<img src="//127.0.0.1/a.png">'), "block private_host"),
        (home('<img src="https://preview.site.example/a.png">'), "block private_host"),
        (home('<link rel=canonical href="http://[::1]:1313/">'), "block private_host"),
        ({**HOME, "sitemap.xml": sitemap("<loc>http://localhost:1313/</loc>")}, "block private_host"),
        (home('<link rel=canonical href="https://staging.example/">'), "person other_host"),
        ({**HOME, "sitemap.xml": sitemap("<loc>https://staging.example/</loc>")}, "person other_host"),
        ({**HOME, "robots.txt": "Sitemap: https://staging.example/s.xml"}, "person other_host"),
        (home('<script src="http://cdn.example/a.js"></script>'), "person insecure_asset"),
        (home('<a href="/nowhere/">a</a>'), "person broken_link"),
        ({**home('<a href="/About/">a</a>'), "about/index.html": page()}, "person broken_link"),
        ({**HOME, "robots.txt": f"\ufeffsitemap: {URL}/s.xml\r\n"}, "person missing_sitemap"),
        (home('<link rel=alternate hreflang=de href="/de/">'), "person dead_entry"),
        (home(f'<meta property="og:image" content="{URL}/x.png">'), "person dead_entry"),
        ({**HOME, "map.xml": sitemap(f"<loc>{URL}/x/</loc>")}, "person dead_entry"),
        ({**HOME, "map.xml": sitemap(f"<i:image><i:loc>{URL}/x.png</i:loc></i:image>")}, "person dead_entry"),
        ({**HOME, "map.xml": sitemap(f'<x:link hreflang="de" href="{URL}/de/"/>')}, "person dead_entry"),
    ],
)
def test_each_kind_has_its_level_and_counts_only_when_new(files, expected):
    assert [line.rpartition(" ")[0] for line in found(files)] == [expected]
    assert found({**files, "index.html": files["index.html"] + "An edit."}, files) == []
    assert [line.split()[0] for line in found(files, None)] == ["warning"]


def test_a_redirect_a_rewrite_or_the_fallback_answers_a_link_but_a_page_is_no_asset():
    files = home('<a href="/old">a</a><a href="/shop?id=3">a</a><a href="/app/x">a</a><img src="/app/x.png">')
    rules = (
        Rule("/shop", ("/shop",), "/", 301, query=(("id", None),)),
        Rule("/app/*", ("/app/", "(.*)"), "/index.html", 200),
    )
    routed = build(files, mappings=(Mapping("/old", "/", 301),), rules=rules)
    assert found(routed) == ["block missing_asset /app/x.png"]
    assert found(build(files, serving=Serving(fallback="index.html"))) == ["block missing_asset /app/x.png"]


@pytest.mark.parametrize(("canonical", "is_own"), [(f"{URL}/", True), (f"{URL}/mirror/of/this/", False)])
def test_in_a_rehearsal_the_site_is_also_where_its_canonical_says(canonical, is_own):
    head = f'<link rel=canonical href="{canonical}">'
    old, new = build(home(head)), build(home(f'{head}<img src="{URL}/x.png">'))
    findings = inspect(new, old, Hosts(["http://127.0.0.1:8080"]), Cache(None)).findings
    assert [finding.subject for finding in findings] == ["/x.png"] * is_own


def test_a_site_under_a_path_that_was_built_for_the_root():
    files = {**home('<script src="/a.js"></script><script src="a.js"></script>'), "a.js": ""}
    under = {"serving": Serving(base="/docs")}
    assert found(build(files, **under), build(HOME, **under)) == ["block missing_asset /a.js"]


@pytest.mark.parametrize(
    ("address", "in_base", "is_asked"),
    [
        ("/uploads/a.png", False, True),
        ("/img/typo.png", False, True),
        ("/uploads/3f2a9c1e3f2a9c1e.png", False, True),
        ("/uploads/a.png", True, True),  # the whole folder may have moved to a location of the operator's
        ("/img/b.png", True, False),
        ("/img/A.png", False, False),
        ("/img/b.3f2a9c1e.png", False, False),
    ],
)
def test_a_server_is_asked_unless_the_files_alone_show_it(address, in_base, is_asked):
    base = {**HOME, "img/a.png": "", **({address[1:]: ""} if in_base else {})}
    inspection = inspected({**home(f'<img src="{address}">'), "img/a.png": ""}, base)
    assert [finding.subject for finding in inspection.findings] == [address]
    assert [question.address for question in inspection.questions] == [address] * is_asked


class TestOnlyWhatIsWorseCounts:
    BROKEN = '<img src="cover.jpg"><a href="/nowhere">a</a>'

    def test_an_old_fault_is_counted(self):
        old = {**HOME, "a/index.html": page(self.BROKEN)}
        concerns = verdict({**old, "b.html": page('<a href="/nowhere">a</a>')}, old).concerns()
        assert not (concerns.blocks or concerns.needs_person or concerns.warnings)
        assert "1 missing asset, 1 broken link" in concerns.evidence[1]

    @pytest.mark.parametrize("title", ["Same", "Other"])
    def test_also_when_its_page_has_moved_and_changed(self, title):
        old = {**HOME, "a/index.html": page(self.BROKEN, title="Same")}
        new = {**HOME, "b/c/index.html": page(self.BROKEN + "More.", title=title)}
        assert found(build(new, mappings=(Mapping("/a/", "/b/c/", 301),)), old) == []

    def test_but_not_when_the_move_left_its_image_behind(self):
        other = {**HOME, "z/index.html": page(self.BROKEN), "a/cover.jpg": ""}
        old, new = (
            {**other, name: page(self.BROKEN, title="A")} for name in ("a/index.html", "b/index.html")
        )
        assert "block missing_asset /b/cover.jpg" in found(new, old)

    def test_a_new_page_from_a_faulty_template(self):
        old = {**HOME, **{f"{name}/index.html": page(self.BROKEN) for name in "abc"}}
        added = {"d/index.html": page(self.BROKEN)}
        assert found(old | added, old) == []
        old |= {"e/index.html": page(self.BROKEN), "e/cover.jpg": ""}
        assert found(old | added, old) == ["block missing_asset /d/cover.jpg"], "some pages have their cover"

    def test_a_renamed_stylesheet_with_its_old_fault(self):
        def site(mark):
            style = {f"a.{mark}.css": f"a {{ b: url(x.{mark}.png) }}"}
            return {**home(f'<link rel=stylesheet href="a.{mark}.css">'), **style}

        assert found(site("3f2a9c1e"), site("77aa0b1d")) == []

    def test_a_fault_of_one_page_that_spreads_to_all(self):
        old = {f"{name}.html": page() for name in "abcdef"} | home("<img src=/x.png>")
        assert found(dict.fromkeys(old, page("<img src=/x.png>")), old) == MISSING

    def test_a_new_article_may_name_where_it_first_appeared(self):
        old = {**HOME, "a.html": page()}
        assert (
            found({**old, "b.html": page(head='<link rel=canonical href="https://b.example/">')}, old) == []
        )

    def test_what_cannot_be_read_of_the_base_lowers_only_the_findings_that_it_could_explain(self):
        old = {**home("<img src=/x.png>"), "a.html": page("A"), "gone.png": ""}
        new = {**home("<img src=/x.png><img src=gone.png>!"), "a.html": page("<img src=y.png>")}
        assert found(new, build(old, unreadable={"index.html"})) == [
            "block missing_asset /gone.png",
            "warning missing_asset /x.png",
            "block missing_asset /y.png",
        ]


def test_what_a_page_loads():
    files = {
        **home(LOADS["a.css"] + '<a href="b.html">b</a><img src="/m/1.png"><img src="//m.example/2.png">'),
        "s/a.css": "@import 'b.css';",
        "s/b.css": "@import 'a.css'; a { b: url(../x.png) }",
        "b.html": page("<img src=y.png>"),
        **dict.fromkeys(("x.png", "y.png"), ""),
    }
    urls = [f"https://m.example/{number}.png" for number in (1, 2, 3)]
    media = tuple(MediaObject("", "", url, "", "", 0) for url in urls)
    site = build(files, media=media, mappings=(Mapping("/m/1.png", urls[0], 308),))
    loaded = inspect(
        site, build(files | {"index.html": "before"}), HOSTS, Cache(None), trace_loads=True
    ).loaded
    assert loaded == {"s/a.css", "s/b.css", "x.png", *urls[:2]}


def test_a_load_is_traced_through_a_redirect_inside_a_stylesheet():
    files = {**home('<link rel="stylesheet" href="a.css">'), "a.css": '@import "old.css";'}
    files |= {"new.css": "a { b: url(x.png) }", "x.png": "a", "z.png": ""}
    site = build(files, mappings=(Mapping("/old.css", "/new.css", 308),))
    base = build(files | {"index.html": "before"})
    assert inspect(site, base, HOSTS, Cache(None), trace_loads=True).loaded == {"a.css", "new.css", "x.png"}


def test_a_load_is_traced_through_a_redirect_and_from_a_changed_stylesheet():
    files = {**home('<img src="/old/x.png">'), "a.css": "a { b: url(y.png) }"}
    files |= dict.fromkeys(("new/x.png", "y.png", "z.png"), "")
    site = build(files, mappings=(Mapping("/old/*", "/new/:splat", 308),))
    base = build(files | {"index.html": "before", "a.css": ""})
    assert inspect(site, base, HOSTS, Cache(None), trace_loads=True).loaded == {"new/x.png", "y.png"}


def test_a_changed_page_that_cannot_be_parsed_may_load_anything():
    files = {"index.html": "<div>" * 100_000 + "<img src=x.png>", "x.png": "a"}
    found = inspect(build(files), build(files | {"index.html": "old"}), HOSTS, Cache(None), trace_loads=True)
    assert "index.html" in found.unparsed and "x.png" in found.loaded


def test_a_forgotten_page_with_an_old_bundle_hides_no_loss_of_the_new_one():
    def app(its_hash, *, has_bundle=True):
        bundle = f"assets/index-{its_hash}.js"
        return {
            "index.html": page(head=f'<script src="/{bundle}"></script>'),
            "forgotten.html": page(head='<script src="/assets/index-AX3kq9_a.js"></script>'),
            **({bundle: ""} if has_bundle else {}),
        }

    assert found(app("CX3kq9_a"), app("BX3kq9_a")) == []
    assert found(app("CX3kq9_a", has_bundle=False), app("BX3kq9_a")) == [
        "block missing_asset /assets/index-CX3kq9_a.js"
    ]


def test_a_large_site_has_each_page_with_a_broken_link_named():
    pages = {f"{number}.html": page(f'<a href="gone-{number % 2}.html">Words</a>') for number in range(2_000)}
    even, odd = inspected({**HOME, **pages}).findings
    assert even.places == {f"{number}.html": "gone-0.html" for number in range(0, 2_000, 2)}
    assert odd.places == {f"{number}.html": "gone-1.html" for number in range(1, 2_000, 2)}
