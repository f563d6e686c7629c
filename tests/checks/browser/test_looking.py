"""What the eye gets from a page, in real Chromium, fed from folders."""

import asyncio
import base64
import io
import re

import pytest
from PIL import Image, ImageChops

from runner.checks.browser.check import check_in_browser
from runner.checks.browser.chromium import find_chromium, started
from runner.checks.browser.loading import look_at
from runner.checks.browser.page_loads import SCREENS
from tests.checks.browser.jobs import job_for
from tests.support.sites import write_files

pytestmark = pytest.mark.browser

TEXT = "".join(
    f"<p>The tide turns twice a day, and boat {n} leaves the harbour with it.</p>" for n in range(3)
)
PAGE = f"<!doctype html><nav><svg width=30 height=30><circle r=30 /></svg> Home</nav><main>{TEXT}</main>"
PHOTO = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 9 9'><circle r='7'/></svg>"
COVER = "body::after { content: 'Loading'; position: fixed; inset: 0;"


def styled(css, page=PAGE):
    return f"{page}<style>{css}</style>"


LOST = {
    "the background's colour": styled("main { color: #fff }"),
    "dark on dark": styled("body { background: #111; color: #222 }"),
    "opacity": styled("main { opacity: .03 }"),
    "an overlay": styled(COVER + "background: repeating-linear-gradient(red, blue 9px) }"),
    "no height": styled("main { height: 0; overflow: hidden }"),
    "no font size": styled("main { font-size: 0 }"),
    "scaled down": styled("main { scale: .05 }"),
    "off to the left": styled("main { position: absolute; left: -9999px }"),
    "off to the right": styled("main { translate: 200vw }"),
    "not displayed": styled("main { display: none }"),
    "blurred": styled("main { filter: blur(12px) }"),
    "faded out": styled("main { animation: out 9s forwards } @keyframes out { to { opacity: 0 } }"),
    "an empty frame": styled("div { height: 60px; background: navy }", "<div></div>"),
}
FINE = {
    "a dark theme": styled("body { background: #111; color: #aaa }"),
    "below a tall picture": styled("nav { height: 300vh; background: teal } main { font: 30px serif }"),
    "in a pane that scrolls": styled(
        "html { overflow: hidden } body { height: 99vh; overflow: auto } nav { height: 300vh }"
    ),
    "a fade-in": styled(
        "main { opacity: 0; animation: in 9s 9s forwards } @keyframes in { to { opacity: 1 } }"
    ),
    "revealed by scrolling": styled("nav { height: 200vh } main { opacity: 0; transition: 2s }")
    + """<script>{ const main = document.querySelector("main");
      new IntersectionObserver(([seen]) => main.style.opacity = +seen.isIntersecting)
        .observe(main) }</script>""",
    "gradient letters": styled("p { background: linear-gradient(red, blue) text; color: transparent }"),
    "behind a dialog's shade": styled(COVER + "background: #0009 }"),
    "one photo": f'<img src="{PHOTO}" width=300>',
    "one photo, as a background": styled(
        f'html {{ height: 100%; background: url("{PHOTO}") }}', "<h1 hidden>Boats</h1>"
    ),
    "a strict policy": f"""<meta http-equiv=Content-Security-Policy content="default-src 'none'">{PAGE}""",
}


def test_text_that_is_lost_in_any_way_is_found_and_no_other_design_is(tmp_path):
    async def losses():
        async with started(find_chromium(None, tmp_path)) as browser:
            page = await browser.new_page(viewport={"width": 360, "height": 740})
            session = await page.context.new_cdp_session(page)

            async def sight(markup):
                await page.goto("about:blank")
                await page.set_content(markup)
                return await look_at(page, session, *SCREENS["phone"])

            live = await sight(PAGE)
            return {name for name, markup in (LOST | FINE).items() if (await sight(markup)).loss_beside(live)}

    assert asyncio.run(losses()) == set(LOST)


def test_what_playwright_disables_stays_disabled_and_no_page_of_chromiums_own_is_loaded(tmp_path):
    async def ask():
        async with started(find_chromium(None, tmp_path)) as browser:
            await (await browser.new_page()).screenshot()
            session = await browser.new_browser_cdp_session()
            targets = await session.send("Target.getTargets", {"filter": [{}]})
            return (await session.send("SystemInfo.getInfo"))["commandLine"], targets["targetInfos"]

    command, targets = asyncio.run(ask())
    theirs, *_, ours = (set(names.split(",")) for names in re.findall(r"--disable-features=(\S+)", command))
    assert [name for name in theirs - ours if not name.startswith("ms")] == []  # those are Edge's
    assert {target["url"] for target in targets} == {"about:blank"}


def check(folder, old, new):
    return check_in_browser(job_for(write_files(folder / "old", old), write_files(folder / "new", new)))


def test_a_stylesheet_that_hides_the_text_on_phones_blocks_and_a_script_may_show_it_late(tmp_path):
    old = {"index.html": PAGE + "<link rel=stylesheet href=a.css>", "a.css": "", "late.html": PAGE}
    late = "<script>setTimeout(() => document.querySelector('main').style.opacity = 1, 1500)</script>"
    hidden = "@media (width < 500px) { main { color: white } }"
    found, _ = check(
        tmp_path, old, old | {"a.css": hidden, "late.html": styled("main { opacity: 0 }") + late}
    )
    assert [error.cause for error in found.blocks] == [
        "in the browser, on /: on a phone, the page's text cannot be seen, and on live it can"
    ]
    assert found.evidence == ("Browser: loaded 2 pages: /, /late.html",)


def frame_in(picture):
    image = Image.open(io.BytesIO(base64.b64decode(picture.uri.partition(",")[2]))).convert("RGB")
    red, green, _ = image.split()
    return image.width, ImageChops.subtract(red, green).point(lambda level: level > 100).getbbox()


def test_a_new_paragraph_far_down_is_framed_at_both_widths_and_what_it_pushes_down_is_not(tmp_path, capsys):
    old = {"index.html": PAGE, "post.html": f"{TEXT * 20}<hr>{TEXT * 20}"}
    new = old | {"post.html": old["post.html"].replace("<hr>", "<p>Fog!</p><hr>")}
    found, pictures = check(tmp_path, old, new)
    home, post = pictures.pages
    assert not found.blocks and home.pairs == [] and [pair.name for pair in post.pairs] == list(SCREENS)
    for pair in post.pairs:
        width, (_, top, _, bottom) = frame_in(pair.new)
        assert width == SCREENS[pair.name][0] and 150 < top < bottom < top + 80
    assert f"pictures of 2 pages took {pictures.seconds:.1f} s" in capsys.readouterr().err
