import itertools
import subprocess

import pytest
import trustme

from runner.release.deployment import Deployment, Endpoint
from runner.targets.nginx import probe
from tests.checks.sweep.server import http, scripted
from tests.support.nginx_site import get
from tests.support.servers import Nginx, free_port, wait_until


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


def test_once_nginx_has_hung_up_the_old_worker_takes_no_connection(folder):
    port = free_port()
    url, server = f"http://127.0.0.1:{port}", f"server {{ listen 127.0.0.1:{port}; return 200 %s; }}"
    with Nginx(folder, server % "old", port) as nginx, probe.idle_connection(Endpoint(url)) as has_hung_up:
        assert get(url, "/").body == b"old" and not has_hung_up()
        nginx.configure(server % "new")
        subprocess.run(nginx.reload, check=True, capture_output=True)
        wait_until(has_hung_up, "the old worker to hang up")
        assert {get(url, "/").body for _ in range(50)} == {b"new"}


def test_without_keep_alive_nothing_counts_as_hanging_up(folder):
    port = free_port()
    with (
        Nginx(folder, f"keepalive_timeout 0; server {{ listen 127.0.0.1:{port}; return 200; }}", port),
        probe.idle_connection(Endpoint(f"http://127.0.0.1:{port}")) as has_hung_up,
    ):
        assert not has_hung_up()


@pytest.mark.parametrize(
    ("has_hung_up", "first_answers", "is_cut_short"),
    [(True, [], True), (False, [], False), (True, [True, False], False), (True, [None], False)],
)
def test_only_right_answers_after_a_hang_up_cut_the_wait_short(
    monkeypatch, has_hung_up, first_answers, is_cut_short
):
    monkeypatch.setattr(probe, "PATIENCE_SECONDS", 1 + 60 * is_cut_short)
    monkeypatch.setattr(probe, "_STEADY_SECONDS", 600)
    answers = itertools.chain(first_answers, itertools.repeat(True))
    assert probe.wait_out_old_workers(lambda: next(answers), lambda: has_hung_up) == is_cut_short
