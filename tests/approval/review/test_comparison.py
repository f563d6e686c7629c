"""What the comparison finds, and what its summary may never leave out."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.approval.review.edits import differing
from runner.release.changes.comparison import WITHHELD, Change, Comparison, Edit, NewPage, PageMove
from runner.release.changes.comparison_summary import summary
from runner.release.changes.comparison_text import digest_named_in, full_diff, hold_lines
from runner.release.changes.edit_text import MARKED, marked
from runner.release.release import Mapping, Serving, canonical
from runner.release.routing.rules import HeaderRule, Rule
from runner.stores.contents.reader import Reader
from tests.approval.review.comparing import compare_files, compare_folders, page
from tests.support.generators import ASTRO_WITH_A_POST, Source
from tests.support.sites import release_of, write_files

TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


def told(found):
    return "\n".join(summary(found))


def one_page(tmp_path, old, new):
    return compare_files(tmp_path, {"a/index.html": old}, {"a/index.html": new})


def many_pages(number, footer, body=lambda n: f"<p>This is the story of boat {n}.</p>"):
    return {f"p/{n:04}.html": page(f"{body(n)}<footer>{footer}</footer>", f"Boat {n}") for n in range(number)}


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("<p>We build baots by hand.", "<p>We build boats by hand.", "We build [-baots-]{+boats+} by hand."),
        (
            "<table><td>Mooring<td>10<td>a night",
            "<table><td>Mooring<td>12<td>a night",
            "Mooring [-10-]{+12+} a night",
        ),
        ("<p>潮は一日に二回変わります", "<p>潮は一日に三回変わります", "潮は一日に[-二-]{+三+}回変わります"),
        (
            "<p>The <b>Pro</b> plan costs <b>20 euros</b>, paid <a href=/x>yearly</a>.",
            "<p>The <b>Pro</b> plan costs <b>25 euros</b>, paid <a href=/x>yearly</a>.",
            ": The Pro plan costs [-20-]{+25+} euros, paid yearly.",
        ),
        (
            "<p>Send <label>me <input> the 2 letters</label>,<br>and <img src=/a> no more.",
            "<p>Send <label>me <input> the 3 letters</label>,<br>and <img src=/a> no more.",
            ": Send me the [-2-]{+3+} letters, and no more.",
        ),
        (
            "<p>Open daily<br>from 9<br>until dusk",
            "<p>Open daily<br>from 8<br>until dusk",
            "daily from [-9-]{+8+} until",
        ),
        (
            "<label>Name</label><label>Your own town</label>",
            "<label>Name</label><label>Your own port</label>",
            ": Your own [-town-]",
        ),
        ("Welcome<br><br>Open from 9", "Welcome<br><br>Open from 8", ": Open from [-9-]"),
        ("<p>un<b>safe</b>", "<p>un <b>safe</b>", "[-unsafe-]{+un safe+}"),
        (
            "<span>May 1</span><span>5 min</span>",
            "<span>May 1</span><span>6 min</span>",
            "May 1 [-5-]{+6+} min",
        ),
        (
            "<pre><span>a</span><span>=1</span>",
            "<pre><span>a=</span><span>1</span>",
            "Only the markup differs",
        ),
        ("<meta property=og:description content=''>", "", "Only the markup differs"),
        ("<title>Tides</title>", "<title>Waves</title>", "Changed title on /a/: [-Tides-]{+Waves+}"),
        ("", "<meta name=Description content=Boats>", "New description on /a/: {+Boats+}"),
        ("", "<meta name=robots content=noindex>", "New robots tag on /a/: {+noindex+}"),
        (
            "<link rel=canonical href=/a/>",
            "<link rel=canonical href=/b/>",
            "canonical on /a/: [-/a/-]{+/b/+}",
        ),
        ("<a href=../b/>B</a>", "<a href=//shop.example/>B</a>", "link on /a/: [-/b/-]{+//shop.example/+}"),
        ("<a href=/x>1</a><a href=/y>2</a>", "<a href=/y>1</a><a href=/x>2</a>", "link on /a/"),
        ("<img src=a.png alt=Buoy>", "<img src=b.png alt=Buoy>", "[-/a/a.png (Buoy)-]{+/a/b.png (Buoy)+}"),
        ("", "<script src=https://site.example/app.js></script>", "\nNew script on /a/: {+/app.js+}"),
        (
            "<p class=a>Hi",
            "<p class=b>Hi<!-- <script src=//x.example></script> -->",
            "Only the markup differs",
        ),
        ("<p>a\n b", "<p>a b", "Only the markup differs on 1 page: /a/"),
    ],
)
def test_each_part_of_a_page_is_compared(tmp_path, old, new, line):
    assert line in told(one_page(tmp_path, old, new))


def test_a_page_is_read_in_the_encoding_that_its_header_rule_gives(tmp_path):
    rule = HeaderRule("/*", ("/", "(.*)"), (("Content-Type", "text/html; charset=windows-1251"),))
    old, new = (
        {"a.html": f"<p>Цена: {word}".encode("cp1251"), "b.html": f"Ответ: {word}"} for word in ("да", "нет")
    )
    said = told(compare_files(tmp_path, old, new, was={"headers": (rule,)}, headers=(rule,)))
    assert "Цена: [-да-]{+нет+}" in said and "Ответ: [-да-]{+нет+}" in said


def test_of_a_page_in_an_unknown_encoding_only_what_can_be_read_is_shown(tmp_path):
    old, new = (
        f"<p>Цена {price} USD<p>Ответ: {word}".encode("cp1251") for price, word in ((1, "да"), (2, "нет"))
    )
    said = told(one_page(tmp_path, old, new))
    assert "\ufffd [-1-]{+2+} USD" in said and "text changed, and could not be decoded" in said
    assert "\\x" not in said
    assert r"[-\xe4-]{+\xe5+}" in told(one_page(tmp_path, r"<p>Type \xe4", r"<p>Type \xe5"))


def test_a_page_is_read_in_the_encoding_that_it_declares(tmp_path):
    old, new = (
        f"<meta charset=windows-1252><p>Le {word} ouvre".encode("cp1252") for word in ("port", "café")
    )
    assert "Le [-port-]{+café+} ouvre" in told(one_page(tmp_path, old, new))


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("<input name=iban value=DE11>", "<input name=iban value=XX99>", "[-iban = DE11-]{+iban = XX99+}"),
        ("<select><option value=5>Five", "<select><option value=50>Five", "[-option = 5-]{+option = 50+}"),
        ("", "<input placeholder=Password>", "New form field on /a/: {+input (Password)+}"),
        ("<video src=a.mp4>", "<video src=b.mp4>", "video or audio on /a/: [-/a/a.mp4-]{+/a/b.mp4+}"),
        ("<audio>", "<audio><source src=//cdn.example/b.mp3>", "{+//cdn.example/b.mp3+}"),
        ("<video>", "<video poster=/b.png>", "New image on /a/: {+/b.png+}"),
        ("<img src=/a.png>", "<img src=/a.png srcset='/b.png 1x'>", "New image on /a/: {+/b.png 1x+}"),
        ("<picture>", "<picture><source srcset=/b.webp>", "New image on /a/: {+/b.webp+}"),
        ("", "<style>main{display:none}</style>", "New style rule in /a/: {+main { display:none }+}"),
        ("<div id=terms>Terms", "<div id=terms hidden>Terms", "New hidden element on /a/: {+div#terms+}"),
        ("<p style='DISPLAY: none'>Sale", "<p>Sale", "Removed hidden element on /a/: [-p-]"),
        ("", "<meta property=og:image content=/b.png>", "New link preview on /a/: {+/b.png+}"),
    ],
)
def test_a_change_outside_the_text_does_not_hide_behind_a_typo_on_the_same_page(tmp_path, old, new, line):
    assert line in told(one_page(tmp_path, "<p>baots</p>" + old, "<p>boats</p>" + new))


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("<p>Цена: да".encode("cp1251"), "<p>Цена: нет".encode("cp1251"), "could not be decoded"),
        (b"<meta charset=euc-kr><p>a\xff", b"<meta charset=euc-kr><p>a\x80", "Changed bytes on /a/: some"),
        ("<frameset>", "<frameset><frame src=//ads.example/>", "! New third-party frame on /a/: {+//ads.ex"),
        ("", "<fencedframe src=//ads.example/>", "! New third-party frame"),
        ("", "<link rel=icon href=//ads.example/i>", "New outside address on /a/: {+//ads.example/i+}"),
        ("<p>Hi", "<p style='background: URL(//ads.example/i)'>Hi", "address on /a/: {+//ads.example/i+}"),
        ("<a href=/>Hi", "<a href=/ ping=//ads.example/i>Hi", "address on /a/: {+//ads.example/i+}"),
        ("<template><p>10 euros</template>", "<template><p>12 euros</template>", "[-10-]{+12+} euros"),
    ],
)
def test_what_visitors_get_is_never_called_markup(tmp_path, old, new, line):
    found = one_page(tmp_path, old, new)
    assert line in told(found) and not found.markup_only


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("a{color:red;top:0}", "a{color:blue;top:0}", ["Changed: a { [-color:red-]{+color:blue+} }"]),
        ("a{top:0}", "a {\n top: 0; /* why */\n opacity: 0;\n}", ["Changed: a { {+opacity:0+} }"]),
        (
            "@media print{a{top:0}}",
            "@media print{a{top:1px}}",
            ["Changed: @media print » a { [-top:0-]{+top:1px+} }"],
        ),
        ("a{top:0}", "b{top:0}", ["Changed: [-a-]{+b+} { … }"]),
        ("a{top:0}", "b{left:0}a{top:1px}", ["New: {+b { left:0 }+}", "Changed: a { [-top:0-]{+top:1px+} }"]),
        ("a{top:0}", "i{left:0}b{top:0}", ["New: {+i { left:0 }+}", "Changed: [-a-]{+b+} { … }"]),
        ("a{top:0}", "", ["Removed: [-a { top:0 }-]"]),
        ("", '@import "//ads.example/;{";', ['New: {+@import "//ads.example/;{"+}']),
        ("a{top:0}", "/* new */ a { top: 0 }", []),
    ],
)
def test_a_stylesheet_is_compared_by_rule(tmp_path, old, new, lines):
    same = "".join(f".c{number}{{margin:{number}px;padding:0}}" for number in range(30))
    found = compare_files(tmp_path, {"a.css": same + old + same}, {"a.css": same + new + same})
    assert [line.replace(" style rule in /a.css", "") for line in summary(found)[1:-1]] == lines


def test_one_rule_among_thousands_on_one_line_is_found(tmp_path):
    old = "".join(f".c{number}{{margin:{number}px;padding:0}}" for number in range(6000))
    found = compare_files(tmp_path, {"a.css": old}, {"a.css": old.replace(":3000px", ":0")})
    assert summary(found)[1:-1] == ["Changed style rule in /a.css: .c3000 { [-margin:3000px-]{+margin:0+} }"]


@pytest.mark.parametrize("css", ["a{" * 5000, "(" * 5000, "a{b:'c\n}", "}} url(a b"])
def test_a_stylesheet_that_is_no_css_still_shows_as_changed(tmp_path, css):
    assert compare_files(tmp_path, {"a.css": css}, {"a.css": "x" + css}).changes


def test_a_themes_scripts_take_one_line_but_not_one_that_names_a_host_or_is_on_one_page(tmp_path):
    theme = "".join(f"<script>part{n}()</script>" for n in range(9)) + "<script>get('//cdn.example')</script>"
    site = many_pages(28, theme)
    site["p/0007.html"] += "<script>mine()</script>"
    lines = summary(compare_folders(None, write_files(tmp_path, site)))
    assert lines[1:4] == [
        "! New inline script on /p/0007.html: {+mine()+}",
        "! New inline script on 28 pages, such as /p/0000.html: {+get('//cdn.example')+}",
        "! 9 more inline script edits, to read in the full diff: "
        "on 28 pages, such as /p/0000.html, naming no host",
    ]
    assert lines[7:] == ["And 25 more new pages"]


def test_only_a_new_pages_own_title_and_link_are_folded(tmp_path):
    old = {"a.html": page("<p>Sold in May<p><a href=/b.html>Pay</a><p>All sales are final<hr>End")}
    new = {
        "a.html": page("<p>Sold in Fog<p><a href=/b.html>Pay</a><p>Fog<hr>End<li><a href=/fog.html>Fog</a>"),
        "fog.html": page("<h1>Fog</h1>"),
    }
    assert summary(compare_files(tmp_path, old, new))[2:] == [
        "Changed text on /a.html: Sold in [-May-]{+Fog+}",
        "Changed text on /a.html: Sold in Fog · Pay [-All sales are final-]{+Fog+} End · Fog",
        "Updated to match: links on /a.html",
    ]


def test_a_post_on_a_starlight_site_is_told_with_its_image_and_without_the_sidebar():
    found = compare_folders(Source("astro").built(), ASTRO_WITH_A_POST.built())
    assert summary(found)[1:] == [
        "New page /guide/mist/ (Sailing in fog | Harbour manual, 6 words): {+Sound your horn.+}",
        "New image on /guide/mist/: {+/favicon.svg (A horn)+}",
        "Updated to match: links on /, /guide/knots/ and others; pagefind/, sitemap-0.xml",
    ]


def test_a_new_page_shows_its_robots_tag_and_the_outside_links_that_its_neighbours_lack(tmp_path):
    footer = "<a href=https://social.example/us>Follow us</a>"
    old = many_pages(3, footer)
    post = page(
        f"<a href=https://pay.example/>Pay</a><a href=/>Home</a>{footer}<meta name=robots content=none>"
    )
    lines = summary(compare_files(tmp_path, old, old | {"p/new.html": post}))
    assert lines[2:] == [
        "New robots tag on /p/new.html: {+none+}",
        "New link on /p/new.html: {+https://pay.example/+}",
    ]


def test_feeds_and_sitemaps_do_not_crowd_out_a_changed_document(tmp_path):
    names = ("index.xml", "posts/index.xml", "search/search_index.json", "sitemap.xml.gz", "terms.pdf")
    found = compare_files(tmp_path, dict.fromkeys(names, "old"), dict.fromkeys(names, "new"))
    assert "Other files: 5 changed (terms.pdf, index.xml, " in told(found)
    old, new = (dict.fromkeys([*names, "a.html"], word) for word in ("old", "new"))
    assert summary(compare_files(tmp_path / "with a page", old, new))[2:] == [
        "Other files: 1 changed (terms.pdf)",
        "Updated to match: index.xml, posts/index.xml, search/search_index.json and 1 more",
    ]


def test_a_path_that_starts_with_two_slashes_is_not_mistaken_for_a_host(tmp_path):
    old, new = "<form action=https://site.example//pay.example/>", "<form action=//pay.example/>"
    assert "! Changed form target" in told(one_page(tmp_path, old, new))


@pytest.mark.parametrize(
    ("markup", "start"),
    [
        ("<script src='https://ads.example/a.js'></script>", "! New third-party script"),
        ("<SCRIPT SRC=' /\\ads.example/a.js'></SCRIPT>", "! New third-party script"),
        ("<script src='/\t/ads.example/a.js'></script>", "! New third-party script"),
        ("<script src='https://site.example.ads.example/a.js'></script>", "! New third-party script"),
        ("<script src='https://site.example@ads.example/a.js'></script>", "! New third-party script"),
        ("<svg><script href='//ads.example/a.js'></script></svg>", "! New third-party script"),
        ("<form action='https://ads.example/pay'></form>", "! New form target"),
        ("<button formaction='https://ads.example/pay'></button>", "! New form target"),
        ("<iframe src='https://ads.example/'></iframe>", "! New third-party frame"),
        ("<base href='https://ads.example/'>", "! New base address"),
        ("<meta http-equiv=Refresh content='9; url=//ads.example/'>", "! New forwarding"),
        ("<script>fetch('//ads.example')</script>", "! New inline script"),
        ('<script type=importmap>{"imports":{"a":"//ads.example"}}</script>', "! New inline script"),
        ("<b onMouseOver = \"fetch('//ads.example')\"></b>", "! New inline script"),
        ("<a href=\"java\nscript:fetch('//ads.example')\"></a>", "! New inline script"),
        ("<iframe srcdoc='<script src=//ads.example></script>'></iframe>", "! New inline script"),
        ("<template><script src=//ads.example></script></template>", "! New inline script"),
    ],
)
def test_whatever_runs_code_or_sends_data_comes_first_on_a_changed_or_a_new_page(tmp_path, markup, start):
    old = many_pages(3, "2024")
    new = many_pages(3, "2025")
    new["p/0001.html"] = new["p/0001.html"].replace("<footer>", markup + "<footer>")
    first = summary(compare_files(tmp_path / "changed", old, new))[1]
    assert first.startswith(f"{start} on /p/0001.html") and "ads.example" in first
    first = summary(compare_files(tmp_path / "new", old, old | {"p/new.html": page(markup)}))[1]
    assert first.startswith(f"{start} on /p/new.html") and "ads.example" in first


def test_the_scripts_and_forms_of_the_theme_are_no_news_on_a_new_page(tmp_path):
    theme = (
        "<script src=//cdn.example/a.js></script><script>start()</script><form></form><form action=../find>"
    )
    old = many_pages(5, theme)
    lines = summary(compare_files(tmp_path, old, old | {"p/new.html": page(f"Hello{theme}", "Fog")}))
    assert lines == ["Pages: 1 new", "New page /p/new.html (Fog, 1 word): {+Hello+}"]


def test_a_line_break_that_ends_a_comment_changes_a_script(tmp_path):
    found = one_page(tmp_path, "<script>a() // b()</script>", "<script>a() //\nb()</script>")
    assert "! Changed inline script on /a/: a() // {+↵ +}b()" in told(found)


def test_the_one_real_edit_stands_out_among_pages_that_share_a_change(tmp_path):
    old, new = (many_pages(300, f"© {year} Harbour <a href=../{year}/>Terms</a>") for year in (2024, 2025))
    # The same edit as the footer's, but in a sentence.
    old["p/0200.html"] = old["p/0200.html"].replace("boat 200.", "boat 200, sold in 2024 to Jo.")
    new["p/0200.html"] = new["p/0200.html"].replace("boat 200.", "boat 200, sold in 2025 to Jo.")
    found = compare_files(tmp_path, old, new)
    assert summary(found) == [
        "Pages: 300 changed",
        "Changed text on /p/0200.html: This is the story of boat 200, sold in [-2024-]{+2025+} to Jo.",
        "Changed text on 300 pages, such as /p/0000.html: © [-2024-]{+2025+} Harbour Terms",
        "Changed link on 300 pages, such as /p/0000.html: [-/2024/-]{+/2025/+}",
    ]
    assert found.title == "Boat 200"


def test_no_number_of_other_edits_crowds_out_a_critical_one(tmp_path):
    def body(version):
        return lambda n: (
            f"<p>{version}{n}</p><script>{version}{n}()</script><script src=//{version}{n}.example></script>"
        )

    old = many_pages(100, "", body("old")) | {"robots.txt": "User-agent: *\nAllow: /\n"}
    new = many_pages(100, "", body("new")) | {f"n/{n}.html": page(f"New {n}") for n in range(50)}
    new["robots.txt"] = "User-agent: *\n" + "".join(f"Disallow: /d{n}\n" for n in range(40))
    new["p/0099.html"] += (
        "<form action=https://pay.example/></form><script>fetch('https://spy.example')</script>"
    )
    headers = tuple(HeaderRule(f"/h{n}", (f"/h{n}",), (("X-Frame-Options", "ALLOWALL"),)) for n in range(40))
    found = compare_files(tmp_path, old, new, headers=headers)
    for room in (20, 12):
        lines = summary(found, room)
        alerts = "\n".join(line for line in lines if line.startswith("! "))
        assert len(lines) <= room
        assert all(f"new{n}.example" in alerts for n in range(100))
        assert all(f"{{+Disallow: /d{n}+}}" in alerts and f"/h{n} {{+X-Frame" in alerts for n in range(40))
        assert "pay.example" in alerts and "spy.example" in alerts
        assert "more new pages" in "\n".join(lines) and "more edits" in "\n".join(lines)


def test_a_host_is_named_even_where_a_long_script_is_cut(tmp_path):
    found = one_page(tmp_path, "", f"<script>{'pad();' * 500}fetch('https://spy.example/')</script>")
    assert summary(found)[1].endswith("more characters)+}, naming spy.example")


def test_a_rewritten_page_does_not_hide_the_edit_of_another(tmp_path):
    def long(word):
        return page("".join(f"<p>{word}{n} is the word.</p><h2>Part {n}</h2>" for n in range(80)))

    old, new = (
        {"a.html": long("old"), "z.html": page("Price: 10")},
        {"a.html": long("new"), "z.html": page("Price: 99")},
    )
    assert "Price: [-10-]{+99+}" in summary(compare_files(tmp_path, old, new))[2]


def test_a_rule_of_robots_txt_is_shown_with_the_crawlers_that_it_is_for(tmp_path):
    old = "User-agent: Bad\nDisallow: /\n\nUser-agent: *\nAllow: /\n"
    new = "\ufeffUser-agent: Bad\r\nUser-agent: *\r\n# none\r\nDisallow: /\r\n"
    lines = told(compare_files(tmp_path, {"robots.txt": old}, {"robots.txt": new}))
    assert "! New robots.txt: User-agent: Bad User-agent: * {+Disallow: /+}" in lines
    assert "! Removed robots.txt: User-agent: * [-Allow: /-]" in lines


def test_redirects_rules_and_settings_are_shown_with_their_values(tmp_path):
    site = {"index.html": page("Hi")}
    found = compare_files(
        tmp_path,
        site,
        site,
        was={"mappings": (Mapping("/a", "/b", 301), Mapping("/c", "/d", 301))},
        mappings=(Mapping("/a", "https://other.example/", 302),),
        rules=(Rule("/old/*", ("/old/", "(.*)"), "/gone.html", 410),),
        serving=Serving(clean_urls=True),
    )
    assert summary(found)[1:] == [
        "Changed redirect: /a [-301 to /b-]{+302 to https://other.example/+}",
        "Removed redirect: /c [-301 to /d-]",
        "New redirect: /old/* {+410 to /gone.html+}",
        "Changed setting: clean_urls = [-false-]{+true+}",
    ]


def test_a_moved_page_is_a_move_with_its_edits_and_what_the_old_path_gives(tmp_path):
    story = "<p>The tide turns twice a day, and follows the moon.</p>"
    old = {"a.html": page(story + "Old", "A"), "b.html": page("B", "B"), "c.html": page("C", "C")}
    new = {"x/a.html": page(story + "New", "Ay"), "y.html": page("Bee", "Bee")}
    found = compare_files(tmp_path, old, new, mappings=(Mapping("/b.html", "/y.html", 308),))
    assert summary(found)[:4] == [
        "Pages: 2 moved, 1 gone",
        "Moved /a.html to /x/a.html; the old path gives 404, with no redirect",
        "Moved /b.html to /y.html; the old path gives 308 to /y.html",
        "Dropped page /c.html; the old path gives 404, with no redirect",
    ]
    assert "[-Old-]{+New+}" in told(found) and "New redirect" not in told(found)


def test_a_page_that_now_forwards_to_another_host_is_critical(tmp_path):
    new = "<meta http-equiv=refresh content='0; url=https://shop.example/'>"
    assert "! New forwarding on /a/: {+0; url=https://shop.example/+}" in told(
        one_page(tmp_path, page("Hi"), new)
    )


def test_pages_whose_base_cannot_be_read_are_named_and_their_scripts_shown(tmp_path):
    old = write_files(tmp_path / "old", many_pages(3, "a") | {"robots.txt": "User-agent: *\nAllow: /"})
    new = many_pages(3, "<script src=//ads.example/a.js></script>") | {
        "robots.txt": "User-agent: *\nDisallow: /"
    }
    lines = summary(
        compare_folders(old, write_files(tmp_path / "new", new), read_old=Reader(release_of(old).site, []))
    )
    assert lines[1].startswith(
        "! NOT COMPARED: 4 files (the base's copy could not be read): /robots.txt, /p/0000"
    )
    assert "ads.example" in lines[2] and "Disallow: /" in lines[3]


def test_a_base_that_is_downloaded_gives_the_same_comparison_as_one_on_disk(tmp_path):
    old, new = (write_files(tmp_path / year, many_pages(300, year)) for year in ("2024", "2025"))
    download = Reader(
        release_of(old).site, [], lambda names: ((n, (old / n).read_bytes()) for n in reversed(names))
    )
    found = compare_folders(old, new, read_old=download)
    assert found == compare_folders(old, new) and found.changes[0].pages == 300


@pytest.mark.parametrize(
    "body",
    [
        "<div>" * 300_000,
        "".join(f"<b a={n}>" for n in range(2000)) + "<p>x" * 2000,
        "<a " + " ".join(f"a{n}" for n in range(200_000)) + ">",
        "x" * 17_000_000,
    ],
    ids=["nested", "unclosed", "crowded", "huge"],
)
def test_a_page_that_would_hang_the_parser_is_named_as_not_compared(tmp_path, body):
    assert summary(one_page(tmp_path, page("Hi"), page(body)))[1].startswith("! NOT COMPARED: 1 file (")


@pytest.mark.parametrize("separator", [" ", "<br>"])
def test_texts_too_long_to_align_are_shown_whole_and_cut(tmp_path, separator):
    old, new = (separator.join(str(n * step % 1009) for n in range(20_000)) for step in (7, 11))
    [change] = one_page(tmp_path, old, new).changes
    assert len(change.edit.added) < 21_000 and "more characters, SHA-256" in change.edit.added


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"<p>Use {TOKEN} to sign in", "<p>Use your key to sign in"),
        (f"<p>Key {TOKEN} works", f"<p>Key {TOKEN} fails"),
        (f"<p>{TOKEN}<p>1", f"<p>{TOKEN}<p>2"),
        (f"<script>key='{TOKEN}'</script>", f"<script>key='{TOKEN.replace('a1', 'z9')}'</script>"),
        (f"<a href='/?key={TOKEN}'>In</a>", "<a href='/'>In</a>"),
    ],
)
def test_a_secret_that_the_base_leaked_is_not_repeated(tmp_path, old, new):
    found = compare_files(tmp_path, {"a.html": old}, {"a.html": new, "b.html": page(TOKEN, TOKEN)})
    stored = canonical(found.to_json()).decode()
    assert "c3D4e5" not in stored and WITHHELD in "".join(found.changes[0].edit)


def test_a_secret_in_a_removed_line_is_withheld_and_the_script_is_still_flagged(tmp_path):
    found = one_page(tmp_path, f"<script>a('{TOKEN}')</script>", f"<script>b('{TOKEN}')</script>")
    assert summary(found)[1].startswith("! Changed inline script on /a/: [-[withheld")


HOSTILE = st.text(
    st.sampled_from("\n\r\x1b\x85\u2028\u202e\u2066\u2800\x08 [-]{+}\\a"), max_size=12
) | st.text(max_size=5)


@settings(max_examples=200, deadline=None)
@given(HOSTILE, HOSTILE, HOSTILE, HOSTILE)
def test_a_sites_text_cannot_pose_as_a_line_or_a_mark_or_move_the_cursor(a, b, c, d):
    edit = Edit("text", "x" + a, "y" + b, c, d)
    found = Comparison(
        changes=(Change(edit, 1, (a,)), Change(Edit("inline script", b, c, d, a), 2, (b, c))),
        new_pages=(NewPage(a, b, 1, c),),
        moves=(PageMove(a, b, c),),
        gone_pages=(PageMove(d, "", a),),
        files={"New files": [a]},
        markup_only=(b,),
        not_compared={"too large": [c]},
    )
    lines = hold_lines(found)
    assert len(lines) == 10 and all(line.isprintable() and "\u2800" not in line for line in lines)
    assert all(line.isprintable() for line in full_diff(found).decode().split("\n"))
    assert [mark.lastgroup for mark in MARKED.finditer(marked(edit))] == ["removed", "added"]
    assert [mark[mark.lastgroup][0] for mark in MARKED.finditer(marked(edit))] == ["x", "y"]
    assert Comparison.from_json(json.loads(canonical(found.to_json()))) == found


@given(st.lists(st.sampled_from(["a", "bb", "cc", "d"])), st.lists(st.sampled_from(["a", "bb", "cc", "d"])))
def test_the_edits_turn_the_old_list_into_the_new(old, new):
    edited = list(old)
    for span in reversed(differing(old, new)):
        edited[span.old] = new[span.new]
    assert edited == new


def test_the_digest_covers_what_the_summary_leaves_out(tmp_path):
    old, new = many_pages(60, "", lambda n: f"Old{n}"), many_pages(60, "", lambda n: f"New{n}")
    holds = [
        hold_lines(compare_files(tmp_path / word, old, new | {"p/0059.html": page(word, "Boat 59")}))
        for word in ("Yes", "No")
    ]
    assert len(holds[0]) == 21 and holds[0][:-1] == holds[1][:-1]
    assert len({digest_named_in("\n".join(hold).encode()) for hold in holds} - {None}) == 2


def test_the_same_facts_give_the_same_bytes_under_any_hash_seed(tmp_path):
    old = many_pages(30, "<a href=/a>A</a> one two <b onclick=a() onblur=b()>")
    new = many_pages(25, "<a href=/b>B</a> two three <b onclick=c() onblur=d()>")
    new |= {f"q/{n}.html": old[f"p/{n:04}.html"] for n in range(25, 29)}
    found = compare_files(tmp_path, old, new)
    program = (
        "import sys, pathlib; from tests.approval.review.comparing import *; "
        "from runner.release.release import canonical;"
        "sys.stdout.buffer.write(canonical(compare_folders(*map(pathlib.Path, sys.argv[1:])).to_json()))"
    )
    for seed in "12":
        command = [sys.executable, "-c", program, tmp_path / "old", tmp_path / "new"]
        output = subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": seed})
        assert output == canonical(found.to_json())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "<script type=text/plain src=//ads.example/a.js></script>",
            "<script src=//ads.example/a.js></script>",
        ),
        ("<script integrity=sha256-a src=//ads.example/a></script>", "<script src=//ads.example/a></script>"),
        ("<script type=later>go()</script>", "<script>go()</script>"),
        ("<b>".encode("utf-16"), "<b onclick=go()>".encode("utf-16")),
    ],
)
def test_a_script_that_could_not_run_and_now_can_is_critical(tmp_path, old, new):
    assert "script on /a/" in summary(one_page(tmp_path, old, new))[1].removeprefix("! ")


def test_many_redirects_are_each_listed_and_crowd_out_no_edit(tmp_path):
    rows = tuple(Mapping(f"/old/{number}", "/", 301) for number in range(40_000))
    found = compare_files(tmp_path, {"a.html": "Price: 10"}, {"a.html": "Price: 99"}, mappings=rows)
    assert len(found.changes) == 40_001 and not found.not_compared and "[-10-]{+99+}" in summary(found)[1]


def test_a_rebuilt_bundle_shows_its_own_edit_and_not_the_new_names_of_its_imports(tmp_path):
    def build(one, two, word, name):
        noise = ";".join(f"var {name}{number} = f(1, 2, 3)" for number in range(300))
        return {
            "index.html": f"<script src=/assets/app-{one}.js></script>",
            f"assets/app-{one}.js": f'import("./tides-{two}.js")',
            f"assets/tides-{two}.js": f'say("The tide turns twice {word} day")',
            "vendor.js": noise,
        }

    found = compare_files(
        tmp_path, build("BX3kq9_a", "Cs1QnFir", "a", "x"), build("DmR8G06C", "B5L5T38I", "each", "y")
    )
    assert summary(found)[1:3] == [
        'Changed code in /assets/tides-B5L5T38I.js: say("The tide turns twice [-a-]{+each+} day")',
        "Changed code in /vendor.js: 300 edits, which are too many to read",
    ]


def test_a_large_first_release_is_sampled_and_says_so(tmp_path):
    site = write_files(tmp_path, many_pages(600, "") | {"index.html": page("Hi", "Acme | Acme")})
    found = compare_folders(None, site)
    assert summary(found)[:2] == [
        "Pages: 601 new",
        "! NOT COMPARED: with no base, 101 of the new pages were not read",
    ]
    assert found.title == "Acme"


def test_the_title_names_the_post_and_not_a_longer_page_that_lists_it(tmp_path):
    site_title, old = "Acme | Acme", {"index.html": page("Welcome", "Acme | Acme")}
    new = {
        "index.html": page("Welcome. Fog", site_title),
        "fog/index.html": page("<h1>Sailing in fog</h1>Listen.", site_title),
        "page/2/index.html": page("Older posts " * 99, site_title),
        "tags/sky/index.html": page("Fog. Listen. " * 99, "Sky | Acme"),
    }
    assert compare_files(tmp_path, old, new).title == "Sailing in fog"


@pytest.mark.parametrize("trick", ["+ADw-!--", "+2AA-"])
def test_a_charset_that_browsers_ignore_hides_no_script(tmp_path, trick):
    found = one_page(tmp_path, "", f"<meta charset=utf-7>{trick}<script src=//ads.example/a.js></script>")
    assert summary(found)[1].startswith("! New third-party script")


def test_an_edited_page_with_no_title_leaves_the_naming_to_another(tmp_path):
    old, new = ({"index.html": page(word, "One"), "about/index.html": word * 9} for word in ("Old ", "New "))
    assert compare_files(tmp_path, old, new).title == "One"


def test_a_comparison_reads_the_same_after_it_has_been_through_a_seal(tmp_path):
    old = {
        "b.html": "x" * 17_000_000,
        "c.html": "a",
        "gone.txt": "a",
        "a.txt": "a",
        "assets/a-BX3kq9_a.js": "a",
    }
    new = {"b.html": "b", "c.html": "<div>" * 9000, "new.txt": "b", "a.txt": "b", "assets/a-DmR8G06C.js": "b"}
    found = compare_files(tmp_path, old, new)
    assert (len(found.files), len(found.not_compared)) == (4, 2)
    assert hold_lines(Comparison.from_json(json.loads(canonical(found.to_json())))) == hold_lines(found)
