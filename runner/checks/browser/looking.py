"""What an eye gets from a page.

A passage is legible if the screen looks clearly different once all text is made transparent. So it does not
matter how the text was lost: by its colour, its opacity, its size, its place or something on top of it.
"""

import base64
import io
from importlib.resources import files

from PIL import Image, ImageChops
from playwright.async_api import CDPSession, JSHandle, Page

from runner.checks.browser.page_loads import READABLE, Sight

_IN_THE_PAGE = files(__package__).joinpath("looking.js").read_text()
_TALLEST_SCREENSHOT = 6000
_CONTRAST = 40  # of 255, in any colour. #ccc on white has more, and #ddd has less
# Finishes a fade-in, and stops a spinner at its start, so that the same page gives the same pixels.
_END_ANIMATIONS = """() => document.getAnimations().forEach((animation) => {
  try { animation.finish() } catch { animation.pause(); animation.currentTime = 0 }
})"""


async def look_at(page: Page, session: CDPSession, width: int, height: int) -> Sight:
    async def capture(**area: object) -> bytes:
        await page.evaluate(_END_ANIMATIONS)
        shot = await session.send("Page.captureScreenshot", {"optimizeForSpeed": True, **area})
        return base64.b64decode(shot["data"])

    async def text_alone(found: JSHandle) -> Image.Image:
        with_text = _pixels(await capture())
        await found.evaluate("found => found.showText(false)")
        without = _pixels(await capture())
        await found.evaluate("found => found.showText(true)")
        return ImageChops.difference(with_text, without)

    tall = await page.evaluate(
        "() => (scrollTo({top: 0, behavior: 'instant'}), document.documentElement.scrollHeight)"
    )
    area = {"x": 0, "y": 0, "width": width, "height": min(max(tall, height), _TALLEST_SCREENSHOT), "scale": 1}
    screenshot = await capture(clip=area, captureBeyondViewport=tall > height)

    found = await page.evaluate_handle(_IN_THE_PAGE)
    passages, has_picture, has_player = await found.evaluate(
        "found => [found.passages, found.hasPicture, found.hasPlayer]"
    )
    shows_picture = has_player or (has_picture and _has_contrast(_pixels(screenshot)))
    sight = Sight(screenshot, frozenset(passages), set(), shows_picture)
    for number, passage in enumerate(passages):
        if sight.legible_share >= READABLE:
            break
        if passage in sight.legible:
            continue
        on_screen = await found.evaluate("(found, number) => found.scrollTo(number)", number)
        if any(on_screen):
            text = await text_alone(found)
            for one, lines in zip(passages, on_screen, strict=True):
                if any(_has_contrast(text.crop(line)) for line in lines):
                    sight.legible.add(one)
    return sight


def _pixels(png: bytes) -> Image.Image:
    return Image.open(io.BytesIO(png)).convert("RGB")


def _has_contrast(image: Image.Image) -> bool:
    ranges = (colour.getextrema() for colour in image.split())
    return any(high - low >= _CONTRAST for low, high in filter(None, ranges))  # type: ignore[operator]
