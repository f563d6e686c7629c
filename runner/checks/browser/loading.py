"""Loads one page at a time, each as a first visit, and reports what happened."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from playwright.async_api import Browser, CDPSession, Error, Page

from runner.checks.browser.page_loads import HANGS, NOT_LOADED, Load, uncaught_error
from runner.checks.browser.relay import Relay
from runner.release.deployment import Endpoint
from runner.system import stopping
from runner.system.errors import Transient

_QUIET_SECONDS = 0.5  # with no request for so long, a page has settled
_LONGEST_SETTLING_SECONDS = 10  # some pages never stop asking
_LATE_CONTENT_SECONDS = 3
_HAS_CONTENT = """() => {
  const pictures = new Set(["img", "svg", "canvas", "video", "audio", "iframe", "embed", "object", "input"]);
  const shows = (element) => {
    const box = element.getBoundingClientRect();
    return box.width > 1 && box.height > 1
      && element.checkVisibility({ checkOpacity: true, checkVisibilityCSS: true })
      && (pictures.has(element.localName)
        || [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim()));
  };
  const search = (root) => [...root.querySelectorAll("*")].some(
    (element) => shows(element) || (element.shadowRoot && search(element.shadowRoot)));
  return search(document);
}"""


class Loader:
    def __init__(self, browser: Browser, timeout: float, relay_to: Callable[[Endpoint], Relay]) -> None:
        self._browser, self._timeout, self._relay_to = browser, timeout, relay_to
        self._relay: Relay | None = None
        self._session: CDPSession | None = None

    async def load(self, server: Endpoint, url: str) -> Load:
        """Load the live `url`, with `server` answering. Raises Transient if that server is out of order."""
        await self._intercept()
        context = await self._browser.new_context(
            viewport={"width": 1280, "height": 800}, locale="en-US", timezone_id="UTC", accept_downloads=False
        )
        relay = self._relay_to(server)
        try:
            page = await context.new_page()
            page.set_default_timeout(0)
            page.on("pageerror", lambda error: relay.faults.add(uncaught_error(_message(error))))
            frames = await (await context.new_cdp_session(page)).send("Page.getFrameTree")
            relay.main_frame, self._relay = frames["frameTree"]["frame"]["id"], relay
            is_blank, screenshot = await self._look(page, url, relay)
        finally:
            self._relay = None
            await context.close()
        if relay.trouble:
            raise Transient(f"the browser check could not finish: {relay.trouble}")
        return Load(relay.status, frozenset(relay.faults), is_blank, frozenset(relay.refused), screenshot)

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

    async def _look(self, page: Page, url: str, relay: Relay) -> tuple[bool, bytes | None]:
        """Whether the page is blank, and its screenshot."""
        try:
            is_blank = not await _within(self._timeout, self._shows_content(page, url, relay))
        except TimeoutError:
            relay.faults.add(HANGS)
            return False, None
        except Error:
            if not relay.has_left_the_site and relay.status < 400:
                relay.faults.add(NOT_LOADED)
            return False, None
        with suppress(Error, TimeoutError):
            shot = page.screenshot(type="jpeg", quality=70, animations="disabled")
            return is_blank, await _within(self._timeout, shot)
        return is_blank, None

    async def _shows_content(self, page: Page, url: str, relay: Relay) -> bool:
        await page.goto(url, wait_until="commit")
        await page.wait_for_load_state()
        relay.active_at = time.monotonic()
        give_up_at = relay.active_at + min(_LONGEST_SETTLING_SECONDS, self._timeout / 3)
        while (now := time.monotonic()) < give_up_at and (
            relay.pending or now < relay.active_at + _QUIET_SECONDS
        ):
            await asyncio.sleep(stopping.POLL_SECONDS)
        give_up_at = now + min(_LATE_CONTENT_SECONDS, self._timeout / 3)
        while not relay.has_left_the_site:
            with suppress(Error):  # the page is on its way to another
                if await page.evaluate(_HAS_CONTENT):
                    return True
            if time.monotonic() > give_up_at:
                return False
            await asyncio.sleep(stopping.POLL_SECONDS)
        return True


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
