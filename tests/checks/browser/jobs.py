from runner.checks.browser.page_loads import BrowserJob
from runner.checks.guard.guard import Guard
from runner.release.settings.trials import BrowserConfig
from tests.approval.review.comparing import URL, compare_folders, reader_of
from tests.support.sites import release_of


def job_for(old, new, **settings):
    """Two folders, and no server."""
    base, release = release_of(old), release_of(new)
    return BrowserJob(
        settings=BrowserConfig(**settings),
        folder=new,
        url=URL,
        release=release,
        read=reader_of(new, release),
        base=base,
        has_base=True,
        comparison=compare_folders(old, new),
        candidate=reader_of(new, release),
        live=reader_of(old, base),
        blocks=Guard(None).blocks,
    )
