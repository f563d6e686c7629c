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
