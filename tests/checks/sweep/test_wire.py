"""Sweeps over real sockets, of servers that misbehave."""

import gzip
import time
from email.utils import formatdate
from pathlib import Path

import pytest

from runner.checks.sweep.client import Pace
from runner.checks.sweep.judge import QUERY
from runner.checks.sweep.sweep import replay, sweep
from runner.release.deployment import Behaviour
from runner.system import stopping
from runner.system.errors import BadInput, Stopped
from tests.checks.sweep.server import http
from tests.checks.sweep.world import FILES, job_of, release_with, settings_of, verdicts
from tests.support.servers import free_port

PAGE = http(200, b"page b")
GZIP = {"Content-Encoding": "gzip"}
UNKNOWNS = {
    "answers 429": http(429),
    "answers 503": http(503),
    "meets a bot challenge": http(403, headers={"x-vercel-mitigated": "challenge"}),
    "drops the connection": b"",
}


def swept(release, server, live=None, settings=(), **job):
    settings = settings_of(**{"patience": 0, **dict(settings)})
    return sweep(job_of(release, server.url, (live or server).url, settings=settings, **job))


@pytest.mark.parametrize(
    "reply",
    [
        http(200, gzip.compress(b"page b"), GZIP),
        http(
            200, b"4\r\npage\r\n2\r\n b\r\n0\r\n\r\n", {"Content-Length": "", "Transfer-Encoding": "chunked"}
        ),
        http(200, b"page b", {"Content-Length": ""}),
        b"HTTP/1.1 103 Early Hints\r\nContent-Type: text/plain\r\n\r\n" + PAGE,
    ],
    ids=["gzip", "chunked", "ended by closing", "early hints"],
)
def test_bytes_are_judged_after_decoding(release, server, reply):
    server.replies["/b.html"] = reply
    assert verdicts(swept(release, server)) == []


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"\x00\xff not HTTP\r\n\r\n", "gives a malformed reply"),
        (http(200, b"page b", {"Content-Length": "six"}), "gives a malformed reply"),
        (http(200, b"zz\r\n", {"Content-Length": "", "Transfer-Encoding": "chunked"}), "breaks off"),
        (http(200, b"page b", {"X": "x" * 400_000}), "gives a malformed reply"),
        (http(200, b"page b", GZIP), "has a body that its Content-Encoding does not decode"),
        (PAGE[:-2], "breaks off in mid-reply"),
        (http(502), "answers 502"),
        (PAGE.replace(b"text/html", b"\xff\xfe"), "is served as"),
    ],
    ids=["not HTTP", "length", "chunk", "huge header", "false gzip", "always cut", "gateway", "type"],
)
def test_a_malformed_reply_fails_that_url_alone(release, server, reply, cause):
    server.replies["/b.html"] = reply
    report = swept(release, server)
    [verdict] = verdicts(report)
    assert verdict.startswith(f"failed /b.html: {cause}")
    assert report.checked == 5


@pytest.mark.parametrize("reply", [*UNKNOWNS.values(), PAGE[:-2], http(502)])
def test_a_passing_fault_is_asked_again(release, server, reply):
    server.replies["/b.html"] = [reply, reply, PAGE]
    assert verdicts(swept(release, server, settings={"patience": 60})) == []
    assert len(server.asked("/b.html")) == 3


@pytest.mark.parametrize("cause", UNKNOWNS)
def test_a_lasting_unknown_neither_passes_nor_fails(release, server, cause):
    server.replies["/b.html"] = UNKNOWNS[cause]
    assert verdicts(swept(release, server)) == [f"unknown /b.html: {cause}"]


def test_a_stalled_reply_is_unknown(release, server):
    server.replies["/b.html"] = [lambda handler: handler.rfile.read(), PAGE]
    assert verdicts(swept(release, server, settings={"timeout": 1, "patience": 60})) == []
    assert len(server.asked("/b.html")) >= 2


@pytest.mark.parametrize("spelling", [lambda: "1", lambda: formatdate(time.time() + 2.2, usegmt=True)])
def test_retry_after_is_honoured(release, server, spelling):
    def busy(handler):
        handler.wfile.write(http(429, headers={"Retry-After": spelling()}))

    server.replies["/b.html"] = [busy, PAGE]
    assert verdicts(swept(release, server)) == []
    first, second = server.asked("/b.html")
    assert second.at - first.at >= 1


def test_a_retry_after_of_a_day_ends_the_sweep_as_unknown(release, server):
    server.replies["/b.html"] = http(429, headers={"Retry-After": 86400})
    report = swept(release, server)
    assert report.unknown and not report.failures
    assert len(server.asked("/b.html")) == 1


def test_a_dead_server_is_given_up_as_unknown():
    url = f"http://127.0.0.1:{free_port()}"
    report = sweep(job_of(release_with({f"{n}": b"" for n in range(5000)}, media=()), url, url))
    assert (len(report.unknown), report.failures) == (5003, [])


def test_one_overload_halves_the_requests_in_flight_once():
    pace = Pace(64)
    for _ in range(10):
        pace.struggled(now=2, sent_at=1, retry_after=5)
    assert not pace.admit(6.9)
    assert sum(pace.admit(7) for _ in range(64)) == 32


def test_the_rate_that_the_target_declares_is_kept(release, server):
    started = time.monotonic()
    swept(release, server, behaviour=Behaviour(max_rate=10))
    assert server.seen[-1].at - started >= (len(server.seen) - 1) / 10 - 0.02


def test_paths_are_sent_as_written(release, server):
    keep = ["//x//y", "/x%5Cy", "/x:y", "/x/../y", "/x%2fy", "/x?a=%20&b", "/x\\y", "/[x]{y}"]
    server.replies |= {target: http(200, target.encode()) for target in keep}
    assert verdicts(swept(release, server, keep=keep)) == []
    assert all(server.asked(target) for target in keep)


def test_raw_utf8_in_location_is_accepted(server):
    release = release_with(mappings=[("/old", "/caf%C3%A9", 308)], media=())
    server.serve(release, FILES)
    server.replies["/caf%C3%A9"] = PAGE
    for query in ("", f"?{QUERY}"):
        server.replies["/old" + query] = http(308, headers={"location": "/café" + query})
    assert verdicts(swept(release, server)) == []


def test_a_host_that_is_not_named_is_not_contacted(release, server, other):
    server.replies["/x"] = http(302, headers={"Location": other.url + "/y"})
    assert not swept(release, server, keep=["/x"]).failures
    assert other.seen == []
    assert swept(release, server, keep=["/x"], hosts=[other.url]).failures


def test_endless_replies_and_bombs_are_refused_under_a_memory_cap(server, capped):
    def endless(handler):
        handler.wfile.write(http(headers={"Content-Length": ""}))
        while True:
            handler.wfile.write(bytes(1 << 20))

    bomb = gzip.compress(bytes(100_000_000), 1)
    server.replies |= {"/b.html": endless, "/stream": endless, "/a/": http(200, bomb, GZIP)}
    files = {"sitemap.xml": b"", "sitemap.xml.gz": b""}
    server.replies |= {
        "/sitemap.xml": endless,
        "/sitemap.xml.gz": http(200, bomb * 10, {"Content-Type": "a/b"}),
    }
    code = f"""
import sys
from runner.checks.sweep.sweep import sweep
from tests.checks.sweep.world import *
job = job_of(release_with(FILES | {files}, media=()), sys.argv[1], sys.argv[1], keep=["/stream"])
print(*sweep(job).explain(), sep="\\n")"""
    printed = capped(code, server.url)
    assert "3 failed: site file is far longer than the sealed file" in printed
    assert printed.count("the limit of 64 MB") == 2
    assert "/stream" not in printed


def test_after_the_switch_one_confirmed_failure_ends_the_sweep(server):
    files = {f"{n}.html": b"x" for n in range(1000)}
    release = release_with(files, media=())
    server.serve(release, {})
    report = swept(release, server, after_switch=True)
    assert report.failures and report.ended_early and report.checked < 200


def test_a_stop_ends_the_sweep_and_leaves_no_half_record(release, server, tmp_path):
    server.replies["/b.html"] = lambda handler: handler.rfile.read()
    with stopping.watching(lambda: server.asked("/b.html") and Stopped("STOP")), pytest.raises(Stopped):
        swept(release, server, observations=tmp_path / "sweep.gz")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("allowed_then", [False, True])
def test_a_replay_reproduces_a_failure_offline_and_an_allowance_clears_it(
    release, server, other, tmp_path, allowed_then
):
    record, allow = tmp_path / "sweep.gz", {"allow": [{"path": "/x", "reason": "retired"}]}
    other.replies["/x"] = PAGE
    first = swept(
        release, server, other, allow if allowed_then else {}, keep=["/x", "/y"], observations=record
    )
    requests = len(server.seen + other.seen)
    strict, lenient = (
        replay(job_of(release, keep=["/x", "/y"], settings=settings_of(**one)), record) for one in ({}, allow)
    )
    assert verdicts(strict) == ["already broken /y: answers 404", "failed /x: answers 404"]
    assert verdicts(lenient) == ["allowed /x: answers 404", "already broken /y: answers 404"]
    assert (lenient if allowed_then else strict).to_json() == first.to_json()
    assert len(server.seen + other.seen) == requests


def test_a_replay_passes_nothing_that_it_did_not_see(release, server, tmp_path):
    record = tmp_path / "sweep.gz"
    swept(release, server, observations=record)
    assert [one.target for one in replay(job_of(release, keep=["/new"]), record).unknown] == ["/new"]
    with pytest.raises(BadInput, match="it records release"):
        replay(job_of(release_with()), record)
    record.write_bytes(record.read_bytes()[:-20])
    with pytest.raises(BadInput, match="not a complete recording"):
        replay(job_of(release), record)


@pytest.mark.parametrize("version", [1, 2])
def test_a_sweep_that_an_earlier_release_recorded_is_replayed(release, tmp_path, version):
    rows = Path(__file__).with_name(f"recorded_{version}.jsonl").read_bytes()
    (tmp_path / "sweep.gz").write_bytes(gzip.compress(rows))
    report = replay(job_of(release, keep=["/x"]), tmp_path / "sweep.gz")
    assert (report.checked, verdicts(report)) == (6, ["failed /b.html: has other bytes than the sealed file"])
