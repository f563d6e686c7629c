"""A small release, and servers that are tables of replies."""

import hashlib
from dataclasses import replace

from runner.checks.sweep.exchange import TEXT, Reply, converse
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.judge import QUERY
from runner.checks.sweep.sweep import sweep_with
from runner.release.deployment import Behaviour, Endpoint
from runner.release.files.content_types import content_type
from runner.release.release import MARKER_PATH, File, Mapping, MediaObject, Release, marker_bytes
from runner.release.settings.verify import VerifyConfig

PREVIEW, LIVE, MEDIA = "https://preview.test", "https://www.site.test", "https://media.test"
SONG = b"0123456789"
FILES = {"index.html": b"home", "a/index.html": b"page a", "b.html": b"page b", "app.js": b"script"}


def file_of(body):
    return File(hashlib.sha256(body).hexdigest(), len(body))


def ok(body, kind="text/html", status=200, **fields):
    return Reply(status, kind, *file_of(body), body=body, **fields)


def moved(location, status=308):
    return Reply(status, location=location)


def redirect(source, target, status=308):
    """The replies of a redirect that keeps the query."""
    return {source: moved(target, status), f"{source}?{QUERY}": moved(f"{target}?{QUERY}", status)}


def settings_of(**values):
    return VerifyConfig.model_validate(values)


def release_with(files=FILES, mappings=(), media_url=MEDIA, **others):
    song = MediaObject("s.mp3", "s.mp3", f"{media_url}/s.mp3", file_of(SONG).sha256, "", len(SONG))
    return Release(
        site={name: file_of(body) for name, body in sorted(files.items())},
        mappings=tuple(sorted(Mapping(*row) for row in mappings)),
        **{"media": (song,), **others},
    )


def serving(release, files=FILES):
    """What a correct server answers for the files. Cases spell out its redirects."""
    replies = {
        "/" + name.removesuffix("index.html"): ok(body, content_type(name)) for name, body in files.items()
    }
    return replies | {MARKER_PATH: ok(marker_bytes(release.id), "application/json")}


class Tables:
    """Answers by URL. A Host or a range follows the URL after a space. `ORIGIN/*` answers the rest."""

    def __init__(self, preview, live):
        self.asked = []
        self.replies = {
            f"{MEDIA}/s.mp3": ok(SONG, "audio/mpeg"),
            f"{MEDIA}/s.mp3 5-6": ok(b"56", "audio/mpeg", 206, content_range="bytes 5-6/10"),
            f"{MEDIA}/s.mp3 0-0": ok(b"0", "audio/mpeg", 206, content_range="bytes 0-0/10"),
        }
        for origin, table in ((PREVIEW, preview), (LIVE, live)):
            self.replies |= {origin + url if url[0] == "/" else url: one for url, one in table.items()}

    def run(self, conversations, at_once=None):
        return (converse(conversation, self.answer) for conversation in conversations)

    def answer(self, request):
        self.asked.append(request.url)
        host = next((line.removeprefix("Host:") for line in request.sends if line.startswith("Host")), "")
        rest = self.replies.get("/".join(request.url.split("/")[:3]) + "/*", Reply(404, "text/html"))
        reply = self.replies.get(f"{request.url}{host} {request.range}".strip(), rest)
        if isinstance(reply, list):  # one after another, and the last for ever
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
        return reply if request.purpose == TEXT else reply._replace(body=b"")


def job_of(release, url=PREVIEW, live=LIVE, **others):
    defaults = {"settings": settings_of(patience=0), "behaviour": Behaviour()}
    return Sweep(release=release, endpoint=Endpoint(url), live=Endpoint(live), **defaults | others)


def judged(served=(), live=(), files=FILES, rows=(), site=(), **job):
    """The report on a server that is correct but for `served`, and the URLs that were asked."""
    release = release_with(files, rows, **dict(site))
    job, replies = job_of(release, **job), serving(release, files) | dict(served)
    if job.after_switch:
        job, live = replace(job, endpoint=job.live), replies
    tables = Tables(replies, dict(live))
    return sweep_with(job, tables, seed=1), tables.asked


def verdicts(report):
    return sorted(f"{one.outcome} {one.target}: {one.cause}" for one in report.findings)
