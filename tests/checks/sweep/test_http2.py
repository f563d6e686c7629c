"""HTTP/2 and TLS, on real nginx."""

from contextlib import contextmanager

import pytest
import trustme

from runner.checks.sweep.client import Pace
from runner.checks.sweep.sweep import sweep
from runner.release.release import MARKER_PATH, marker_bytes
from tests.checks.sweep.test_remedies import trusting
from tests.checks.sweep.world import job_of, release_with, verdicts
from tests.support.servers import Nginx, free_port
from tests.support.sites import write_files

FILES = {f"{number}.html": b"page %d" % number for number in range(300)}
RELEASE = release_with(FILES, [("/old", "/1.html", 308)], media=())


@contextmanager
def swept_over_tls(folder, own, served=(), *, http="", after_switch=False, **settings):
    authority, port = trustme.CA(), free_port()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "key.pem")
    write_files(folder / "www", FILES | {MARKER_PATH[1:]: marker_bytes(RELEASE.id)} | dict(served))
    config = f"""log_format how "$server_protocol $connection"; {http}
        server {{ listen 127.0.0.1:{port} ssl; root {folder}/www; access_log {folder}/log how; {own}
            ssl_certificate {folder}/key.pem; ssl_certificate_key {folder}/key.pem;
            location = /old {{ return 308 /1.html$is_args$args; }} }}"""
    url = f"https://127.0.0.1:{port}"
    settings = trusting(authority, folder).model_copy(update={"concurrency": 4, "streams": 4, **settings})
    with Nginx(folder / "nginx", config, port):
        yield sweep(job_of(RELEASE, url, url, settings=settings, after_switch=after_switch))


@pytest.mark.parametrize(
    ("offered", "protocol", "in_flight"), [("on", "HTTP/2.0", 16), ("off", "HTTP/1.1", 4)]
)
def test_http2_is_used_where_offered_for_more_requests_on_no_more_connections(
    folder, monkeypatch, offered, protocol, in_flight
):
    counts, admit = [], Pace.admit
    monkeypatch.setattr(Pace, "admit", lambda pace, now: (admit(pace, now), counts.append(pace.in_flight))[0])
    with swept_over_tls(folder, f"http2 {offered};", {"7.html": b"wrong"}) as report:
        lines = [line.split() for line in (folder / "log").read_text().splitlines()]
    assert verdicts(report) == ["failed /7.html: has other bytes than the sealed file"]
    assert {used for used, _ in lines} == {protocol} and max(counts) == in_flight
    assert len({connection for _, connection in lines[3:]}) <= 4


@pytest.mark.parametrize("limit", ["keepalive_requests 25;", "http2_max_concurrent_streams 2;"])
def test_a_server_that_limits_its_connections_costs_no_url(folder, limit):
    with swept_over_tls(folder, f"http2 on; {limit}", patience=30) as report:
        assert (report.checked, report.findings) == (302, [])


def test_a_failure_on_live_is_confirmed_at_once_though_every_connection_is_busy(folder):
    slow = "limit_req_zone $server_port zone=slow:1m rate=30r/s; limit_req zone=slow burst=100;"
    wrong = {"0.html": b"wrong"}
    with swept_over_tls(folder, "http2 on;", wrong, http=slow, after_switch=True, concurrency=1) as report:
        assert verdicts(report) == ["failed /0.html: has other bytes than the sealed file"]
        assert report.ended_early and report.checked < len(FILES) / 2
