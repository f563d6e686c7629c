"""The browser check. Playwright and Pillow are an extra, so the modules that need them are imported late."""

import asyncio
import time
from importlib.util import find_spec
from pathlib import Path

from runner.checks.browser.page_loads import BrowserJob, judge_pages
from runner.machine.concerns import Concerns
from runner.release.changes.pictures import Pictures
from runner.release.settings.trials import BrowserConfig
from runner.system import console
from runner.system.errors import Refused
from runner.system.text import count


def check_in_browser(job: BrowserJob) -> tuple[Concerns, Pictures]:
    """What this release makes worse, and how it looks. Raises Transient if the candidate does not answer."""
    program = _require_browser(job.settings, job.folder)
    from runner.checks.browser.comparing import compare_pages

    began = time.monotonic()
    compared = asyncio.run(compare_pages(job, program))
    pictures = Pictures(job.release.id, time.monotonic() - began, [page for _, page in compared])
    console.warn(f"browser: pictures of {count(len(compared), 'page')} took {pictures.seconds:.1f} s")
    return judge_pages([result for result, _ in compared], job.settings.allow, job.blocks), pictures


def require_browser_starts(settings: BrowserConfig, folder: Path) -> None:
    program = _require_browser(settings, folder)
    from runner.checks.browser.chromium import show_empty_page

    asyncio.run(show_empty_page(program))


def _require_browser(settings: BrowserConfig, folder: Path) -> str:
    if not (find_spec("playwright") and find_spec("PIL")):
        raise Refused(
            "[browser] needs Playwright and Pillow, which are not both installed",
            "install release-runner with its extra, as 'release-runner[browser]'; or do without [browser]",
        )
    from runner.checks.browser.chromium import find_chromium

    return find_chromium(settings.chromium, folder)
