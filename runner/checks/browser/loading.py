"""Loads one page at a time, each as a first visit, and reports what happened."""

import asyncio
import base64
import io
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from typing import Any

from PIL import Image, ImageChops
from playwright.async_api import Browser, CDPSession, Error, JSHandle, Page, ViewportSize

from runner.checks.browser.page_loads import HANGS, NOT_LOADED, READABLE, SCREENS, Load, Sight, uncaught_error
from runner.checks.browser.relay import Relay
from runner.release.deployment import Endpoint
from runner.system import stopping
from runner.system.errors import Transient

_QUIET_SECONDS = 0.5  # with no request for so long, a page has settled
_LONGEST_SETTLING_SECONDS = 10  # some pages never stop asking
_LATE_CONTENT_SECONDS = 3
_LONGEST_LOOK_SECONDS = 90  # ample, since a slow host must not pass for a page that hangs


class Loader:
    def __init__(self, browser: Browser, timeout: float, relay_to: Callable[[Endpoint], Relay]) -> None:
        self._browser, self._timeout, self._relay_to = browser, timeout, relay_to
        self._relay: Relay | None = None
        self._session: CDPSession | None = None

    async def load(self, server: Endpoint, url: str) -> Load:
        """Load the live `url`, with `server` answering. Raises Transient if that server is out of order."""
        await self._intercept()
        width, height = SCREENS["desktop"]
        context = await self._browser.new_context(
            viewport={"width": width, "height": height},
            locale="en-US",
            timezone_id="UTC",
            accept_downloads=False,
        )
        relay = self._relay_to(server)
        try:
            page = await context.new_page()
            page.set_default_timeout(0)
            page.on("pageerror", lambda error: relay.faults.add(uncaught_error(_message(error))))
            session = await context.new_cdp_session(page)
            frames = await session.send("Page.getFrameTree")
            relay.main_frame, self._relay = frames["frameTree"]["frame"]["id"], relay
            load = await self._visit(page, session, url, relay)
        finally:
            self._relay = None
            await context.close()
        if relay.trouble:
            raise Transient(f"the browser check could not finish: {relay.trouble}")
        return load

    async def _intercept(self) -> None:
        """For the whole browser, since a page's own routes miss redirects and workers."""
        if self._session is None:
            self._session = await self._browser.new_browser_cdp_session()
            self._session.on("Fetch.requestPaused", self._answer)
            await self._session.send("Fetch.enable")

    async def _answer(self, event: dict[str, Any]) -> None:
        assert self._session is not None
        refusal = "Fetch.failRequest", {"errorReason": "Aborted"}
        method, parameters = await self._relay.answer(event) if self._relay else refusal
        with suppress(Error):  # the page may have dropped the request meanwhile
            await self._session.send(method, {"requestId": event["requestId"], **parameters})

    async def _visit(self, page: Page, session: CDPSession, url: str, relay: Relay) -> Load:
        is_shown = False
        try:
            await _within(self._timeout, self._open(page, url, relay))
            is_shown = True
        except TimeoutError:
            relay.faults.add(HANGS)
        except Error:
            if not relay.has_left_the_site and relay.status < 400:
                relay.faults.add(NOT_LOADED)
        # Noted now, since what scrolling and resizing set off would differ from one load to the next.
        load = Load(relay.status, frozenset(relay.faults), frozenset(relay.refused))
        if not is_shown:
            return load
        try:
            return replace(
                load, sights=await _within(_LONGEST_LOOK_SECONDS, self._sights(page, session, relay))
            )
        except TimeoutError:
            return replace(load, faults=load.faults | {HANGS})

    async def _open(self, page: Page, url: str, relay: Relay) -> None:
        await page.goto(url, wait_until="commit")
        await page.wait_for_load_state()
        relay.active_at = time.monotonic()
        await self._settle(relay)

    async def _settle(self, relay: Relay) -> None:
        give_up_at = time.monotonic() + min(_LONGEST_SETTLING_SECONDS, self._timeout / 3)
        while (now := time.monotonic()) < give_up_at and (
            relay.pending or now < relay.active_at + _QUIET_SECONDS
        ):
            await asyncio.sleep(stopping.POLL_SECONDS)

    async def _sights(self, page: Page, session: CDPSession, relay: Relay) -> dict[str, Sight]:
        """A page that shows too little is looked at again, since a script may yet draw it or fade it in."""
        sights = {}
        give_up_at = time.monotonic() + min(_LATE_CONTENT_SECONDS, self._timeout / 3)
        for screen, (width, height) in SCREENS.items():
            while not relay.has_left_the_site:
                is_last_look = time.monotonic() > give_up_at
                with suppress(Error):  # the page is on its way to another
                    if page.viewport_size != (size := ViewportSize(width=width, height=height)):
                        await page.set_viewport_size(size)
                        await page.evaluate("() => new Promise(requestAnimationFrame)")
                        await self._settle(relay)  # it may ask for other images now
                    sights[screen] = await look_at(page, session, width, height)
                if is_last_look or (screen in sights and sights[screen].is_fine):
                    break
                await asyncio.sleep(stopping.POLL_SECONDS)
        return {} if relay.has_left_the_site else sights


def _message(error: Error) -> str:
    return f"{error.name}: {error.message}" if error.name else error.message


async def _within(seconds: float, work: Coroutine[Any, Any, Any]) -> Any:
    """Bounds work that a page's script can hold up for ever, and lets a stop cut it short."""
    task, deadline = asyncio.ensure_future(work), time.monotonic() + seconds
    try:
        while not (await asyncio.wait([task], timeout=stopping.POLL_SECONDS))[0]:
            stopping.safe_point()
            if time.monotonic() > deadline:
                raise TimeoutError
        return task.result()
    finally:
        task.cancel()


# What an eye gets from a page.
#
# A passage is legible if the screen looks clearly different once all text is made transparent. So it does not
# matter how the text was lost: by its colour, its opacity, its size, its place or something on top of it.

_IN_THE_PAGE = files(__package__).joinpath("in_the_page.js").read_text()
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
