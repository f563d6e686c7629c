"""Pages that are gone, empty or hidden, and fragments."""

import pytest

from runner.checks.site.parsing import pieces
from runner.checks.site.parsing.pages import page_facts
from runner.release.release import Mapping, Serving
from runner.release.routing.rules import HeaderRule, Rule
from tests.approval.review.comparing import compare_files
from tests.checks.site.builds import HOME, URL, build, found, page, verdict

SITE = {**HOME, **{f"{name}/index.html": page(f"<main>On {name}.</main>", title=name) for name in "abcd"}}
HIDDEN = page(head='<meta name="ROBOTS" content="NoIndex, follow">')
SHELL = page('<div id="app"></div>', head="<script>draw()</script>")


def without(*folders):
    return {name: text for name, text in SITE.items() if name.partition("/")[0] not in folders}


@pytest.mark.parametrize(
    ("rules", "blocks"),
    [
        ("User-agent: *\nDisallow: /", True),
        ("\ufeffuser-agent:googlebot\r\ndisallow:/*\r\n", True),
        ("User-agent: *\nDisallow: /\nAllow: /$", True),
        ("User-agent: *\nCrawl-delay: 5\n\nUser-agent: GPTBot\nDisallow: /", True),
        ("User-agent: *\nSitemap: /\nUser-agent: GPTBot\nDisallow: /", True),
        ("useragent: Googlebot/2.1\rdissallow /", True),
        ("User-agent: *\nDisallow:\nUser-agent: GPTBot\nDisallow: /", False),
        ("User-agent: Googlebot-Image\nUser-agent: bot\nDisallow: /", False),
        ("Disallow: /\nUser-agent: *\nDisallow: /\nAllow: /", False),
        ("User-agent: *\nDisallow:", False),
        ("User-agent: *\nDisallow: /a/\n# Disallow: /", False),
        ("User-agent: GPTBot\nDisallow: /", False),
    ],
)
def test_robots_txt(rules, blocks):
    shut = {**SITE, "robots.txt": rules}
    assert found(shut, SITE) == ["block robots /robots.txt"] * blocks
    assert found({**shut, "robots.txt": rules + "\n# An edit."}, shut) == []


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["index.html"], ["block noindex_site /"]),
        (["a/index.html", "b/index.html", "c/index.html"], ["block noindex_site /"]),
        (["a/index.html"], ["person noindex_page /a/"]),
        (["thanks.html"], []),
    ],
)
def test_noindex(names, expected):
    hidden = SITE | {name: HIDDEN + name for name in names}
    assert found(hidden, SITE) == expected
    assert found({name: text + "An edit." for name, text in hidden.items()}, hidden) == []


def test_noindex_in_a_header_rule():
    headers = (HeaderRule("/*", ("/", "(.*)"), (("X-Robots-Tag", "noindex"),)),)
    assert found(build(SITE, headers=headers), SITE) == ["block noindex_site /"]
    assert found(build(SITE, headers=headers), build(SITE, headers=headers)) == []


@pytest.mark.parametrize(
    ("text", "is_empty"),
    [
        ("", True),
        (page(" \n<div><!-- a --></div><script>a()</script><noscript>Words</noscript>"), True),
        (page("<nav>Home</nav><main> <p></p> </main>"), True),
        (page("<img src=data:,>"), False),
        (SHELL, False),
        (page("", '<meta name=robots content=noindex><meta http-equiv=refresh content="0; url=/b/">'), False),
        ("<script>location.replace('/b/')</script>", False),
    ],
)
def test_a_page_that_had_content(text, is_empty):
    new = {**SITE, "a/index.html": text}
    assert found(new, SITE) == ["block empty_page /a/"] * is_empty
    assert found({**new, "a/index.html": text + " "}, new) == []


def test_an_app_that_has_lost_its_script():
    assert found({"index.html": page('<div id="app"></div>')}, {"index.html": SHELL}) == [
        "block empty_page /"
    ]


@pytest.mark.parametrize("mount", ["app", "my-shop"])
@pytest.mark.parametrize(
    ("instead", "is_empty"),
    [
        ("", True),
        ('<script src="/b.js"></script>', False),
        ('<script src="https://cdn.example/a.js"></script>', False),
        ("<script>draw()</script>", False),
    ],
)
def test_an_app_that_has_lost_its_script_and_kept_its_analytics(mount, instead, is_empty):
    def app(script):
        analytics = '<script src="https://counter.example/c.js"></script><script>count()</script>'
        return {"index.html": page(f'<div id="{mount}"></div>', analytics + script), "a.js": "", "b.js": ""}

    old = app('<script type="module" src="/a.js"></script>')
    assert found(app(instead), old) == ["block empty_page /"] * is_empty
    assert found({**old, "index.html": ""}, old) == ["block empty_page /"]


def test_a_page_that_is_gone_needs_a_redirect_or_a_410():
    assert found(without("a"), SITE) == ["person gone_page /a/"]
    assert found(build(without("a"), serving=Serving(fallback="index.html")), SITE) == [
        "person gone_page /a/"
    ]
    assert found(build(without("a"), mappings=(Mapping("/a/", "/b/", 301),)), SITE) == []
    assert found(build(without("a"), rules=(Rule("/a/", ("/a/",), "", 410),)), SITE) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [("z/index.html", SITE["a/index.html"]), ("z/index.html", page(title="a")), ("z/a/index.html", page())],
)
def test_the_redirect_is_suggested_where_the_content_moved(name, text):
    (line,) = verdict({**without("a"), name: text, "other.html": page("Other")}, SITE).concerns().needs_person
    assert f"redirect it to /{name.removesuffix('index.html')}," in line


def test_a_url_of_the_sitemap_that_is_gone():
    urls = "".join(f"<url><loc>{URL}/{name}</loc></url>" for name in ("paper.pdf", "long-dead"))
    old = {**SITE, "paper.pdf": "", "sitemap.xml": f"<urlset>{urls}</urlset>"}
    assert found(SITE, old) == ["person gone_page /paper.pdf"]


def test_most_pages_dropped():
    dropped = "person most_dropped /"
    assert dropped in found(without(*"abc"), SITE)
    assert dropped not in found(without(*"ab"), SITE)
    assert found(build(HOME, mappings=(Mapping("/*", "https://new.example/:splat", 301),)), SITE) == []
    to_one = tuple(Mapping(f"/{name}/", "/", 301) for name in "abcd")
    assert found(build(HOME, mappings=to_one), SITE) == [dropped]
    assert found(HOME, {**HOME, "a.pdf": "a", "b.pdf": "b"}) == [dropped]
    assert found(HOME, {**HOME, "a.3f2a9c1e.js": "a", "b.3f2a9c1e.js": "b"}) == []


def test_a_broken_fragment_is_a_note_whichever_end_broke():
    links = '<a href="/a/#é">a</a> <a href="/a/#never">a</a> <a href="#top">a</a> <a href="#/route">a</a>'
    old = {**SITE, "index.html": page(links), "a/index.html": page('<h2 id="é">A</h2>')}
    assert found({**old, "b/index.html": page(links)}, old) == []
    assert verdict({**old, "a/index.html": page("A")}, old).concerns().evidence[1:] == (
        "Note: index.html:3: /a/ has no #é",
    )
    assert found({**old, "b/index.html": page('<a href="#x">a</a>')}, old) == ["note broken_fragment /b/"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.html", lambda: "<div>" * 100_000),
        ("a.html", lambda: "x" * 16_000_001),
        ("a.css", lambda: "a { b: url(x); " * 5_000),
        ("a.webmanifest", lambda: '{"icons": [1]}'),
        ("a.webmanifest", lambda: "[" * 100_000),
        ("sitemap.xml", lambda: "<urlset><url>"),
    ],
)
def test_a_malformed_or_huge_file_gives_a_note(name, text):
    concerns = verdict({**HOME, name: text()}).concerns()
    assert not (concerns.blocks or concerns.needs_person or concerns.warnings)
    assert concerns.evidence[1].startswith(f"Note: not checked: {name} (")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.shtml", b"Text<script src=/gone.js></script>"),
        ("a.HTM", b"Text<script src=/gone.js></script>"),
        ("a.html", b"<meta charset=utf-7>+2AA-<script src=/gone.js></script>"),
        ("a.html", b"<meta charset=utf-7>+ADwAIQAtAC0-<script src=/gone.js></script>"),
        ("a.html", "<p>мама<script src=/gone.js></script>".encode("utf-16")),
        ("a.html", b'<noscript><p title="</noscript><script src=/gone.js></script>">'),
    ],
)
def test_the_checks_and_the_review_see_the_script_that_a_browser_runs(tmp_path, name, data):
    assert found({**HOME, name: data}, {**HOME, name: "Text"}) == ["block missing_asset /gone.js"]
    changes = compare_files(tmp_path, {name: "Text"}, {name: data}).changes
    assert "/gone.js" in [change.edit.added for change in changes]


def test_a_long_page_in_pieces_gives_the_same_facts(monkeypatch):
    rows = "".join(
        f'<tr id="r{n}"><td><a href="é{n}#r1">a</a><!-- </b><img src=no> -->'
        f'<script>"</b><img src=no>"</script><a href="#r{29 - n}">a</a></td></tr>'
        for n in range(30)
    )
    data = page(f"<table>{rows}</table>", head='<meta charset="windows-1252">').encode("cp1252")
    whole = page_facts(data, "/")
    monkeypatch.setattr(pieces, "PIECE_BYTES", 70)
    assert len(list(pieces.pieces_of(data))) > 20
    assert page_facts(data, "/") == whole
