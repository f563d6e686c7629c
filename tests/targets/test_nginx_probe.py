from types import SimpleNamespace

import pytest
import trustme

from runner.release.deployment import Deployment, Endpoint
from runner.targets.nginx import probe
from tests.checks.sweep.server import http, scripted


def test_one_server_is_asked_directly_under_the_sites_name_and_only_if_it_is_trusted(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    headers = {probe.PREVIEW_HEADER.lower(): "new", probe.LIVE_HEADER: "old"}
    with scripted(authority.issue_cert("www.site.test")) as server, scripted() as proxy:
        server.otherwise = http(200, b"a long page of the old site" * 10_000, headers)
        endpoint = Endpoint(server.url, asked_as="https://www.site.test")
        monkeypatch.setenv("https_proxy", proxy.url)
        assert probe.loaded(endpoint) is None
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert probe.loaded(endpoint) == ("new", "old")
        assert probe.serves(endpoint, Deployment("adopted"))
    assert {one.headers["host"] for one in server.seen} == {"www.site.test"} and not proxy.seen


@pytest.mark.parametrize(("old_workers_answer_until", "at_least"), [(0, 0.25), (0.1, 0.25), (2, 2.14)])
def test_the_wait_outlasts_the_old_workers_even_if_none_is_heard(
    monkeypatch, old_workers_answer_until, at_least
):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(probe, "time", clock)
    assert probe.wait_out_old_workers(lambda: clock.now >= old_workers_answer_until)
    assert at_least <= clock.now < at_least + 0.05
