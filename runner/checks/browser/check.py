"""The browser check. Playwright is an extra, so the modules that need it are imported late."""

import asyncio
from importlib.util import find_spec
from pathlib import Path

from runner.checks.browser.page_loads import BrowserJob, concerns_of
from runner.checks.browser.screenshots import keep_screenshots
from runner.machine.concerns import Concerns
from runner.release.settings.trials import BrowserConfig
from runner.system.errors import Refused


def check_in_browser(job: BrowserJob) -> Concerns:
    """What this release makes worse in a browser. Raises Transient if the candidate does not answer."""
    program = _require_browser(job.settings, job.folder)
    from runner.checks.browser.comparing import compare_pages

    compared = asyncio.run(compare_pages(job, program))
    keep_screenshots(job.state, job.release.id, [screenshots for _, screenshots in compared])
    return concerns_of([result for result, _ in compared], job.settings.allow)


def require_browser_starts(settings: BrowserConfig, folder: Path) -> None:
    program = _require_browser(settings, folder)
    from runner.checks.browser.chromium import show_empty_page

    asyncio.run(show_empty_page(program))


def _require_browser(settings: BrowserConfig, folder: Path) -> str:
    if find_spec("playwright") is None:
        raise Refused(
            "[browser] needs Playwright, which is not installed",
            "install release-runner with its extra, as 'release-runner[browser]'; or remove the table",
        )
    from runner.checks.browser.chromium import find_chromium

    return find_chromium(settings.chromium, folder)
