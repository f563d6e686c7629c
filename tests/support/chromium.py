"""A real Chromium for tests. Mark a test that uses it with `pytest.mark.browser`."""

import shutil
from contextlib import contextmanager

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    """A Playwright Browser that can reach 127.0.0.1 and nothing else.

    Playwright runs an event loop in this thread until the block ends, so share it within a module at most.
    """
    from playwright.sync_api import sync_playwright

    from runner.checks.browser.chromium import DISABLE_FEATURES

    assert PROGRAM, "no Chromium is on PATH: install Debian's `chromium`"
    switches = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=PROGRAM, args=[*switches, DISABLE_FEATURES])
