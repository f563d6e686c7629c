"""review.html, in a real Chromium at the size of a phone."""

import hashlib
import re

import pytest

from runner.approval.review.page import OpenGate, Review, changed_images, render
from runner.checks.guard.guard import Guard
from runner.release import difference
from runner.release.changes.comparison import Change, Comparison, Edit, NewPage, PageMove
from runner.release.changes.comparison_text import full_diff, hold_lines
from runner.release.changes.pictures import NO_PICTURES, PagePictures, Pair, Picture, Pictures
from tests.approval.review.comparing import URL, compare_files, compare_folders, page, reader_of
from tests.support.generators import Source
from tests.support.sites import release_of, write_files

PHONE = {"width": 360, "height": 740}
PREVIEW = "http://127.0.0.1:8008"
# The lowest contrast of any text on the page, as WCAG defines it.
LOWEST_CONTRAST = """() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3)
    .map(v => (v /= 255) <= .04045 ? v / 12.92 : ((v + .055) / 1.055) ** 2.4)
    .reduce((sum, v, i) => sum + v * [.2126, .7152, .0722][i], .05);
  const behind = node => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour == 'rgba(0, 0, 0, 0)' ? behind(node.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll('body *')].filter(node => node.innerText).map(node => {
    const ratio = light(getComputedStyle(node).color) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


def review_of(found, warnings=(), **others):
    lines = [
        "HOLD-3 of blog: the candidate",
        *(f"WARNING: {w}" for w in warnings),
        *hold_lines(found),
        "",
    ]
    hold = "\n".join(lines).encode()
    sha256 = hashlib.sha256(hold).hexdigest()
    commands = (f"release-runner {verb} release.toml --sha {sha256}" for verb in ("approve", "reject"))
    return Review(
        "blog",
        found.title,
        found,
        URL,
        PREVIEW,
        warnings=warnings,
        gate=OpenGate(3, hold, *commands),
        **others,
    )


def images_of(old, new):
    base, release = release_of(old), release_of(new)
    changed = difference.compare(base, release).site
    return changed_images(
        changed, base.site, reader_of(old, base), release.site, reader_of(new, release), Guard(None).blocks
    )


@pytest.fixture
def phone(chromium, tmp_path):
    """Opens a review, and fails the test if the page asks for anything or opens a dialog."""
    contexts, events = [], []

    def show(review, scheme="light"):
        file = tmp_path / "review.html"
        file.write_bytes(render(review))
        contexts.append(chromium.new_context(viewport=PHONE, color_scheme=scheme, is_mobile=True))
        tab = contexts[-1].new_page()
        tab.on("request", lambda request: request.url == file.as_uri() or events.append(request.url))
        tab.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        tab.goto(file.as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        return tab

    yield show
    for context in contexts:
        context.close()
    assert events == []


@pytest.mark.browser
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_typo_is_on_the_first_screen_with_its_link_and_the_hold_below(phone, scheme):
    site = Source("hugo")
    review = review_of(
        compare_folders(site.built(), site.with_everyday_edit().built()), ["most pages are dropped"]
    )
    tab = phone(review, scheme)
    assert (tab.inner_text("del"), tab.inner_text("ins")) == ("a", "each")
    warning, edit = (tab.locator(selector).bounding_box() for selector in (".warning", "ins"))
    assert warning["y"] < edit["y"] < PHONE["height"] - edit["height"]
    assert tab.get_by_role("link", name="/posts/tides/").get_attribute("href") == f"{PREVIEW}/posts/tides/"
    assert tab.text_content("#hold").encode() == review.gate.hold
    assert hashlib.sha256(review.gate.hold).hexdigest() in tab.inner_text("#approve + section p.code")
    assert tab.evaluate(LOWEST_CONTRAST) >= 4.5
    background = tab.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    assert (int(background[4:].split(",")[0]) < 50) == (scheme == "dark")


@pytest.mark.browser
def test_nothing_of_the_site_runs_or_loads_and_pictures_stand_side_by_side(phone, tmp_path):
    markup = "&lt;img src=/x onerror=alert(1)&gt;&lt;script&gt;alert(2)&lt;/script&gt; \u202e" + "w" * 300

    def svg(colour):
        return (
            '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20" onload="alert(3)">'
            f'<image href="/y"/><rect width="40" height="20" fill="{colour}"/></svg>'
        )

    old = write_files(tmp_path / "old", {"index.html": page("Hi"), "logo.svg": svg("red")})
    files = {
        "index.html": page(f"{markup}<script>alert(4)</script>", markup),
        '"><b>.html': page(markup, markup),
    }
    new = write_files(tmp_path / "new", files | {"logo.svg": svg("blue")})
    shots = Pictures(
        "r",
        1,
        [PagePictures("/", [Pair("phone", "none", Picture.of("image/svg+xml", svg("green").encode()))])],
    )
    tab = phone(review_of(compare_folders(old, new), images=images_of(old, new), pictures=shots))
    assert tab.locator("script, [onerror]").count() == 0
    assert "<script>alert(2)</script> \\u202e" in tab.inner_text("body") and "\u202e" not in tab.content()
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth)") == [40, 40, 40]
    was, now = (tab.locator("img").nth(number).bounding_box() for number in (1, 2))
    assert was["y"] == now["y"] and was["x"] + was["width"] <= now["x"]
    assert tab.inner_text(".warning h3") == "New inline script"


@pytest.mark.browser
def test_a_keyboard_reads_a_whole_post_and_the_diff_and_copies_both_commands(phone, tmp_path):
    paragraphs = [f"Paragraph {number} is <b>long</b>, " + "very " * 60 + "long." for number in range(30)]
    post = page("<main><h1>Fog</h1>" + "".join(f"<p>{one}</p>" for one in paragraphs) + "</main>")
    found = compare_files(tmp_path, {"index.html": "Home"}, {"index.html": "Home", "fog.html": post})
    review = review_of(found, results=["Sweep: 12 URLs, none failed"])
    tab = phone(review)
    assert tab.get_by_text("Sweep: 12 URLs, none failed").is_visible() and "chat" not in tab.inner_text(
        "body"
    )

    def tab_to(selector):
        for _ in range(20):
            tab.keyboard.press("Tab")
            if tab.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    for fold in (".text summary", "#diff + section summary"):
        tab_to(fold)
        tab.keyboard.press("Enter")
    assert tab.locator(".text p").all_inner_texts() == [re.sub("</?b>", "", one) for one in paragraphs]
    assert tab.inner_text("#diff + section pre").encode() == full_diff(found)
    tab_to('[href="review.diff"]')
    tab.evaluate("addEventListener('copy', () => { window.copied = getSelection().toString() })")
    for command in (review.gate.approve, review.gate.reject):
        tab_to(".command")
        tab.keyboard.press("Control+a")
        tab.keyboard.press("Control+c")
        assert tab.evaluate("copied") == command
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_changed_styles_with_no_pictures_are_told_first_and_a_page_needs_no_gate(tmp_path):
    found = compare_files(tmp_path, {"a.css": "p { color: red }"}, {"a.css": "p { color: white }"})
    review = Review("blog", "Styles", found, URL, warnings=["a link is broken"])
    shown = render(review).decode()
    assert shown.index(NO_PICTURES) < shown.index("a link is broken") and "HOLD" not in shown
    same = Pictures("r", 2.5, [PagePictures("/", []), PagePictures("/a/", [])])
    shown = render(review._replace(pictures=same)).decode()
    assert NO_PICTURES not in shown and "2 pages took 2.5 s" in shown
    assert "No visible difference: /, /a/" in " ".join(shown.split())
    assert "in the chat" in render(review._replace(gate=OpenGate(3, b"", "", "", has_chat=True))).decode()


def test_the_page_stays_small_for_20_000_changed_pages_and_names_every_new_host():
    paths = [f"/p/{number}/" for number in range(20_000)]
    found = Comparison(
        changed_pages=len(paths),
        changes=(
            *(Change(Edit("text", "old " * 50, path * 20), 1, (path,)) for path in paths[:2000]),
            *(Change(Edit("third-party script", "", f"//h{n}.example/"), 1, ("/",)) for n in range(300)),
        ),
        new_pages=tuple(NewPage(path, "New", 9, "word " * 20) for path in paths[:5000]),
        moves=tuple(PageMove(path, path + "new/", "") for path in paths[:5000]),
        files={"Changed files": paths},
        markup_only=tuple(paths),
    )
    shown = render(review_of(found)).decode().partition('id="approve"')[0]
    assert len(shown) < 200_000 and "And 1,880 more edits" in shown
    assert all(f"h{n}.example" in shown for n in range(300))


def test_large_images_are_left_out_with_a_word(tmp_path):
    old = write_files(tmp_path / "old", {"a.png": b"0"})
    photos = {f"p{number}.jpg": bytes([number]) * 900_000 for number in range(20)}
    pairs = images_of(old, write_files(tmp_path / "new", {"a.png": b"1" * 1_100_000, **photos}))
    assert pairs[0] == ("a.png", Picture.of("image/png", b"0"), "1.1 MB: too large for this page")
    assert sum(isinstance(pair.new, Picture) for pair in pairs) == 3


def test_an_image_of_the_base_that_leaked_a_secret_is_not_shown(tmp_path):
    old = write_files(tmp_path / "old", {"a.svg": f"<svg><text>ghp_{'a1B2c3D4e5F6' * 3}</text></svg>"})
    [pair] = images_of(old, write_files(tmp_path / "new", {"a.svg": "<svg/>"}))
    assert pair.old == "[withheld by the content guard]" and pair.new == Picture.of(
        "image/svg+xml", b"<svg/>"
    )
