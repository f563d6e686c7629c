"""Telling a server that is down from one that turns the sweep away, and asking one server of several."""

import os
import subprocess
from dataclasses import replace

import pytest
import trustme

from runner.checks.sweep.probes import is_answering
from runner.checks.sweep.sweep import sweep
from runner.release.deployment import Endpoint
from runner.release.release import marker_bytes
from tests.checks.sweep.server import http
from tests.checks.sweep.test_wire import PAGE, swept
from tests.checks.sweep.world import FILES, LIVE, job_of, judged, release_with, settings_of, verdicts
from tests.support.servers import Nginx, free_port
from tests.support.sites import write_files


@pytest.mark.parametrize(
    ("reply", "down"),
    [
        *((http(status), True) for status in (502, 503, 504)),
        (http(429), False),
        (http(404), False),
        (http(503, headers={"cf-mitigated": "challenge"}), False),
    ],
    ids=["502", "503", "504", "429", "404", "challenge"],
)
def test_only_an_outage_counts_as_down(release, other, reply, down):
    other.otherwise = reply
    report = swept(release, other)
    assert report.findings and report.down == down
    assert is_answering(Endpoint(other.url), settings_of()) != down


def test_a_server_that_refuses_connections_is_down(release):
    url = f"http://127.0.0.1:{free_port()}"
    assert sweep(job_of(release, url, url, after_switch=True)).down
    assert not is_answering(Endpoint(url), settings_of())


def test_a_503_that_a_lone_request_does_not_get_is_throttling(release, server):
    server.replies["/b.html"] = [http(503)] * 3 + [PAGE]
    report = swept(release, server)
    assert report.unknown and not report.down


def test_a_media_host_that_is_down_is_not_the_site(server):
    media = f"http://127.0.0.1:{free_port()}"
    release = release_with(media_url=media)
    server.serve(release, FILES)
    server.replies["/song"] = http(302, headers={"Location": f"{media}/s.mp3"})
    report = swept(release, server, keep=["/song"])
    assert len(report.unknown) == 2 and not report.down


def test_a_full_disk_costs_only_the_replay(release, server, tmp_path, capsys):
    record = tmp_path / "live"
    record.write_bytes(b"an earlier sweep")
    (tmp_path / f".partial-{os.getpid()}-live").symlink_to("/dev/full")
    assert verdicts(swept(release, server, observations=record)) == []
    assert "No space left on device" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_successive_seeds_cover_the_site():
    files = {f"{number}.html": b"x" for number in range(100)}
    samples = [
        {url for url in judged(files=files, sample=30, seed=seed, media=False)[1] if url.endswith(".html")}
        for seed in (7, 7, 8, 9, 10)
    ]
    assert samples[0] == samples[1] and {len(sample) for sample in samples} == {30}
    assert len(set().union(*samples)) == 100


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_one_server_is_asked_with_the_sites_own_name(folder, release, scheme):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("www.site.test").private_key_and_cert_chain_pem.write_to_path(folder / "site.pem")
    write_files(folder / "www", FILES | {".well-known/release-runner.json": marker_bytes(release.id)})
    listen = f"listen 127.0.0.1:{port}{' ssl' * (scheme == 'https')}"
    config = f"""types {{ text/html html; text/javascript js; }}
        server {{ {listen} default_server; ssl_reject_handshake on; return 421; }}
        server {{ {listen}; server_name www.site.test; root {folder}/www;
            ssl_certificate {folder}/site.pem; ssl_certificate_key {folder}/site.pem;
            if ($http_host != www.site.test) {{ return 400; }} }}"""
    url = f"{scheme}://127.0.0.1:{port}"
    settings = settings_of(patience=0).model_copy(update={"ca_file": folder / "ca.pem"})
    job = job_of(release, url, url, settings=settings, keep=["/a", "/gone"])
    with Nginx(folder / "nginx", config, port):
        assert not is_answering(Endpoint(url), settings) or sweep(job).failures
        report = sweep(replace(job, endpoint=Endpoint(url, asked_as=LIVE)))
        line = report.explain()[-1].removeprefix("  See one: ")
        shown = subprocess.run(line, shell=True, capture_output=True, check=True)
    assert verdicts(report) == ["failed /gone: answers 404"]
    assert b" 404 " in shown.stdout
