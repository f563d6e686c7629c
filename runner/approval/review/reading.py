"""Runs work on the bytes of many files, on all cores, with only a few of them in memory at a time."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from runner.release.changes.comparison import UNREADABLE
from runner.release.files.content_types import is_page
from runner.release.files.file_reader import Files
from runner.release.files.markup import LARGEST_PAGE, past_limits
from runner.release.release import Release
from runner.release.routing.router import Router
from runner.system.parallel import map_batches

R = TypeVar("R")

_JOBS_AT_ONCE = 4000
_DOWNLOADED_AT_ONCE = 32_000_000
_LARGE_FILE = 4_000_000  # parsing takes over ten times a page's size, so these are done one at a time
_GIVE_UP_AFTER = 50
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
OTHER_CHARSET = re.compile(r"""charset=["']?+(?!utf)([\w:.-]+)""", re.IGNORECASE)


class Version:
    """One of the two releases that are compared."""

    def __init__(self, release: Release, files: Files, label: str, live_type: str) -> None:
        self.release, self.files = release, files
        self._router, self._live_type = Router(release), live_type
        self.unreadable = f"{label} {UNREADABLE}"
        self._paths = {name: path for path, name in release.page_paths.items()}
        self._has_failed = False

    def path(self, name: str) -> str:
        return self._paths.get(name, name)

    def size(self, name: str) -> int:
        return self.release.site[name].size

    def with_charset(self, name: str, page: bytes) -> bytes:
        """A page that is no UTF-8 gets the server's charset as its first tag, for the parser to obey."""
        try:
            page.decode()
        except UnicodeDecodeError:
            headers = self._router.answer(self.path(name)).headers
            given = next((value for one, value in headers if one.lower() == "content-type"), self._live_type)
            if (charset := OTHER_CHARSET.search(given)) and not page.startswith(_BYTE_ORDER_MARKS):
                return f"<meta charset={charset[1]}>".encode() + page
        return page

    def download(self, names: Sequence[str]) -> dict[str, bytes | None]:
        """A server that gave none of many files is not asked again, since each try may take long."""
        if self._has_failed:
            return {}
        found = dict(self.files(names))
        self._has_failed = len(names) >= _GIVE_UP_AFTER and all(data is None for data in found.values())
        return found


class FileCopy(NamedTuple):
    version: Version
    name: str

    @property
    def path(self) -> str:
        return self.version.path(self.name)


class Text(NamedTuple):
    """A file as the work gets it."""

    path: str
    data: bytes


Job = tuple[FileCopy, ...]
Work = Callable[[Iterator[tuple[Text, ...]]], list[R]]


class _Skipped(NamedTuple):
    why: str
    is_unread: bool = False


def work_on(jobs: Sequence[Job], work: Work[R], skip: Callable[[Job, str], None]) -> Iterator[tuple[Job, R]]:
    """Yield each job with its result, in order. One that cannot be done goes to `skip`, with the reason."""
    for start in range(0, len(jobs), _JOBS_AT_ONCE):
        chunk = jobs[start : start + _JOBS_AT_ONCE]
        results = _Round(work, lambda copy: copy.version.files.on_disk(copy.name)).results(chunk)
        unread = [job for job, result in results.items() if isinstance(result, _Skipped) and result.is_unread]
        for part in _by_size(unread):
            results |= _Round(work, _downloaded(part).get).results(part)
        for job, result in results.items():
            if isinstance(result, _Skipped):
                skip(job, result.why)
            else:
                yield job, result


class _Round(NamedTuple, Generic[R]):
    work: Work[R]
    read: Callable[[FileCopy], bytes | None]

    def results(self, jobs: Sequence[Job]) -> dict[Job, R | _Skipped]:
        is_large = [any(copy.version.size(copy.name) > _LARGE_FILE for copy in job) for job in jobs]
        small = [number for number in range(len(jobs)) if not is_large[number]]
        batches = map_batches(partial(self._batch, jobs), small, label="compare")
        done = dict(zip(small, (result for batch in batches for result in batch), strict=True))
        return {job: done[n] if n in done else self._batch(jobs, [n])[0] for n, job in enumerate(jobs)}

    def _batch(self, jobs: Sequence[Job], numbers: list[int]) -> list[R | _Skipped]:
        skipped: dict[int, _Skipped] = {}

        def texts() -> Iterator[tuple[Text, ...]]:
            for number in numbers:
                if isinstance(found := self._texts(jobs[number]), _Skipped):
                    skipped[number] = found
                else:
                    yield found

        results = iter(self.work(texts()))
        return [skipped.get(number) or next(results) for number in numbers]

    def _texts(self, job: Job) -> tuple[Text, ...] | _Skipped:
        texts = []
        for copy in job:
            if copy.version.size(copy.name) > LARGEST_PAGE:
                return _Skipped(f"it is larger than {LARGEST_PAGE // 1_000_000} MB")
            if (data := self.read(copy)) is None:
                return _Skipped(copy.version.unreadable, is_unread=True)
            if is_page(copy.name) and (why := past_limits(data)):
                return _Skipped(why)
            data = copy.version.with_charset(copy.name, data) if is_page(copy.name) else data
            texts.append(Text(copy.path, data))
        return tuple(texts)


def _downloaded(jobs: list[Job]) -> dict[FileCopy, bytes | None]:
    copies = [copy for job in jobs for copy in job]
    return {
        FileCopy(version, name): data
        for version in dict.fromkeys(copy.version for copy in copies)
        for name, data in version.download([copy.name for copy in copies if copy.version is version]).items()
    }


def _by_size(jobs: list[Job]) -> Iterator[list[Job]]:
    part: list[Job] = []
    size = 0
    for job in jobs:
        part.append(job)
        size += sum(copy.version.size(copy.name) for copy in job)
        if size >= _DOWNLOADED_AT_ONCE:
            yield part
            part, size = [], 0
    if part:
        yield part
