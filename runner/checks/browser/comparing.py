"""Loads the chosen pages on the candidate and on live, and loads again whatever looks wrong."""

import ssl
from urllib.parse import unquote

import httpx
from playwright.async_api import Error

from runner.checks.browser.choosing import pages_to_load, relatives
from runner.checks.browser.chromium import started
from runner.checks.browser.loading import Loader
from runner.checks.browser.marking import pairs_of
from runner.checks.browser.page_loads import BrowserJob, Load, PageResult
from runner.checks.browser.relay import Relay, served_from_files
from runner.release.changes.pictures import PagePictures
from runner.release.deployment import Endpoint
from runner.release.files.file_reader import FileReader
from runner.release.release import Release
from runner.system import console
from runner.system.errors import Transient

_UNREAD = Load(status=0)
_PRIVATE = (401, 403)


async def compare_pages(job: BrowserJob, program: str) -> list[tuple[PageResult, PagePictures]]:
    transports: dict[str, httpx.AsyncBaseTransport] = {}

    def server(side: str, source: Endpoint | FileReader, release: Release | None) -> Endpoint:
        if isinstance(source, Endpoint):
            return source
        transports[url := f"http://{side}.invalid"] = served_from_files(release or Release(site={}), source)
        return Endpoint(url)

    candidate, live = server("candidate", job.candidate, job.release), server("live", job.live, job.base)
    paths, origins = pages_to_load(job), [job.url, *job.aliases]
    trusted = ssl.create_default_context()
    if job.ca_file:
        trusted.load_verify_locations(job.ca_file)
    client = httpx.AsyncClient(verify=trusted, timeout=job.settings.timeout, mounts=transports)
    results = []
    try:
        async with client, started(program) as browser:
            loader = Loader(
                browser,
                job.settings.timeout,
                lambda to: Relay(client, to, live, origins, job.release.serving.base),
            )
            comparison = _PageComparison(job, loader, candidate, live)
            with console.progress("browser", len(paths)) as advance:
                for path in paths:
                    results.append(await comparison.of(path))
                    advance(1)
    except Error as error:
        raise Transient(
            f"the browser stopped working: {error.message.splitlines()[0]}",
            "check this host's free memory, and start again",
        ) from None
    return results


class _PageComparison:
    def __init__(self, job: BrowserJob, loader: Loader, candidate: Endpoint, live: Endpoint) -> None:
        self._job, self._loader, self._candidate, self._live = job, loader, candidate, live
        self._of_live: dict[str, Load] = {}

    async def of(self, path: str) -> tuple[PageResult, PagePictures]:
        job = self._job
        candidate, live = await self._load(self._candidate, path), await self._remembered_live(path)
        faults = candidate.faults_beside(live)
        if candidate.status in _PRIVATE and not live.is_page:
            faults = frozenset()  # the sweep judges whether that is intended
        if faults:
            faults &= (await self._load(self._candidate, path)).faults_beside(live)
        on_live = [live]
        if faults - live.faults and live.is_page:
            on_live.append(await self._load_live(path))  # there too, a fault may show only at times
        elif faults - live.faults:
            on_live += [await self._remembered_live(old) for old in relatives(path, job.release, job.base)]
        known = frozenset().union(*(load.faults for load in on_live))
        result = PageResult(
            path,
            new=faults - known,
            old=frozenset(fault for fault in faults if fault in known),
            refused=candidate.refused,
            refused_on_live=frozenset().union(*(load.refused for load in on_live)),
            is_compared=any(load.is_page for load in [*on_live, *self._of_live.values()]),
            is_missing=path in job.settings.pages and min(candidate.status, live.status) >= 400,
        )
        return result, PagePictures(unquote(path), pairs_of(live, candidate))

    async def _remembered_live(self, path: str) -> Load:
        if path not in self._of_live:
            self._of_live[path] = await self._load_live(path)
        return self._of_live[path]

    async def _load_live(self, path: str) -> Load:
        """It is no error if live is down or empty, since this release may be what repairs it."""
        if not self._job.has_base:
            return _UNREAD
        try:
            return await self._load(self._live, path)
        except Transient:
            return _UNREAD

    async def _load(self, server: Endpoint, path: str) -> Load:
        return await self._loader.load(server, self._job.url + path)
