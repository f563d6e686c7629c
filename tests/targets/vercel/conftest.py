import httpx
import pytest

from runner.system import stopping
from runner.targets.vercel.target import VercelTarget
from tests.support.sites import release_of, write_files
from tests.support.vercel import vercel_site

PAGES = {"index.html": "<p>home", "about/index.html": "<p>about"}


class Stage:
    """A stand-in, a target that points at it, and a site folder."""

    def __init__(self, folder, vercel):
        self.folder, self.vercel, self.quirks = folder, vercel, vercel.quirks
        self.site = folder / "dist"
        self.target = VercelTarget(vercel.config)
        self._client = httpx.Client(timeout=60)

    def configure(self, **keys):
        self.target = VercelTarget(self.vercel.configure(self.folder, **keys))
        return self.target

    def release(self, files=PAGES, mappings=(), **others):
        return release_of(write_files(self.site, files), mappings, **others)

    def deploy(self, *arguments, **others):
        return self.target.deploy(self.release(*arguments, **others), self.site)

    def asked(self):
        """The API's writes so far."""
        return [str(request) for request in self.vercel.requests if request.method != "GET"]

    def get(self, url, headers=None):
        return self._client.get(url, headers=headers)


@pytest.fixture(autouse=True)
def sleeps(monkeypatch):
    """The waits that were asked for. The stand-ins count time in requests, so they are cut short."""
    asked, sleep = [], stopping.sleep
    monkeypatch.setattr(stopping, "sleep", lambda seconds: (asked.append(seconds), sleep(min(seconds, 0.01))))
    return asked


@pytest.fixture
def stage(folder):
    with vercel_site(folder) as vercel:
        yield Stage(folder, vercel)


@pytest.fixture
def real_stage(folder):
    with vercel_site(folder, real_cli=True) as vercel:
        yield Stage(folder, vercel)
