"""Finds and starts a Chromium that has no network of its own."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from playwright.async_api import Browser, Error, async_playwright

from runner.system.errors import Refused
from runner.system.text import listed

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
# Chromium would draw its address bar's two pop-ups for every load, which costs more than a small page does.
_ADDRESS_BAR = "WebUIOmniboxPopup,WebUIOmniboxAimPopup"
# Chromium heeds only the last --disable-features, so ours must repeat Playwright's.
_OFF_IN_PLAYWRIGHT = (
    "AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,"
    "DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,MediaRouter,"
    "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "SuppressFullscreenFromUnfocusedView,TcpPortRandomizationWin,ThirdPartyStoragePartitioning"
)
DISABLE_FEATURES = f"--disable-features={_OFF_IN_PLAYWRIGHT},{_ADDRESS_BAR}"
_SWITCHES = (
    DISABLE_FEATURES,
    # No name resolves, and no address either. That stops whatever the relay is not asked about:
    # WebSockets, preconnects, DNS prefetch and Chromium's own background traffic.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    # WebRTC sends UDP without asking the resolver. Old and new versions spell the switch differently.
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-gpu",
)
_START_SECONDS = 60


def find_chromium(named: str | None, folder: Path) -> str:
    names = [str(folder / named) if "/" in named else named] if named else _PROGRAMS
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise Refused(
        f"[browser] needs Chromium, and found no executable called {' or '.join(names)}",
        "install it (on Debian: apt install chromium), or give its path as `chromium` under [browser]",
    )


@asynccontextmanager
async def started(program: str) -> AsyncIterator[Browser]:
    with tempfile.TemporaryDirectory(prefix="release-runner-", ignore_cleanup_errors=True) as home:
        # The runner's environment holds credentials, and the browser needs none of them.
        environment: dict[str, str | float | bool] = {
            "PATH": os.pathsep.join(os.get_exec_path()),
            "HOME": home,
            "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
            "TMPDIR": tempfile.gettempdir(),
        }
        async with async_playwright() as playwright:

            async def launch(*, sandbox: bool) -> Browser:
                return await playwright.chromium.launch(
                    executable_path=program,
                    args=_SWITCHES,
                    env=environment,
                    chromium_sandbox=sandbox,
                    timeout=_START_SECONDS * 1000,
                )

            browser = None
            # Chromium's sandbox needs new namespaces, which root, the unit and most containers rule out.
            if os.geteuid() != 0:
                with suppress(Error):
                    browser = await launch(sandbox=True)
            try:
                browser = browser or await launch(sandbox=False)
            except Error as error:
                raise _does_not_start(program, error) from None
            try:
                yield browser
            finally:
                with suppress(Error):
                    await browser.close()


async def show_empty_page(program: str) -> None:
    """A browser can start and still be unable to draw a page."""
    async with started(program) as browser:
        try:
            await (await browser.new_page()).screenshot()
        except Error as error:
            raise _does_not_start(program, error) from None


def _does_not_start(program: str, error: Error) -> Refused:
    lines = error.message.splitlines()
    own_words = dict.fromkeys(line.partition("[err] ")[2][:200] for line in lines if "[err] " in line)
    return Refused(
        f"{program} does not start:{listed(list(own_words)[-5:] or lines[:1])}",
        f"try `{program} --headless --dump-dom about:blank` as this account, "
        "or name another as `chromium` under [browser]",
    )
