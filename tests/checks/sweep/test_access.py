"""Passwords, headers, certificates and proxies."""

import base64
import gzip
import select
import socket
import subprocess
from dataclasses import replace

import pytest
import trustme

from runner.checks.sweep.access import Keys, check_settings
from runner.checks.sweep.sweep import sweep
from runner.release.deployment import Endpoint
from tests.checks.sweep.server import http, scripted
from tests.checks.sweep.world import FILES, job_of, settings_of, verdicts

BYPASS = "x-vercel-protection-bypass"
SECRET = "bypass-7c1e90d2"


@pytest.fixture
def tls(release, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with scripted(authority.issue_cert("127.0.0.1")) as server:
        server.serve(release, FILES)
        server.trusting = settings_of(patience=0).model_copy(update={"ca_file": tmp_path / "ca.pem"})
        yield server


def protected(release, server, live, **job):
    return replace(job_of(release, live=live, **job), endpoint=Endpoint(server.url, {BYPASS: SECRET}))


@pytest.mark.parametrize("concurrency", [1, 8])
def test_secrets_go_to_their_own_origin_alone(release, server, other, monkeypatch, concurrency):
    monkeypatch.setenv("PREVIEW_AUTH", "user:pass wörd")
    monkeypatch.setenv("GATE", "gate-value")
    access = [{"origin": server.url, "basic_auth": "PREVIEW_AUTH", "headers": {"X-Gate": "GATE"}}]
    with scripted() as named:
        server.replies["/away"] = http(302, headers={"Location": named.url + "/there"})
        settings = settings_of(access=access, concurrency=concurrency)
        sweep(
            protected(release, server, other.url, settings=settings, hosts=[named.url], keep=["/away", "/x"])
        )
    basic = "Basic " + base64.b64encode("user:pass wörd".encode()).decode()
    secrets = {BYPASS: SECRET, "x-gate": "gate-value", "authorization": basic}
    assert all(secrets.items() <= one.headers.items() for one in server.seen)
    assert named.seen and other.seen
    assert not any(secrets.keys() & one.headers.keys() for one in named.seen + other.seen)


def test_a_secret_that_a_server_echoes_is_neither_kept_nor_sent_on(release, server, other, tmp_path):
    server.replies["/x"] = server.replies["/b.html"] = http(
        302, headers={"Location": f"{other.url}/{SECRET}"}
    )
    record = tmp_path / "sweep.gz"
    report = sweep(protected(release, server, other.url, keep=["/x"], hosts=[other.url], observations=record))
    written = [report.explain(), report.evidence(), report.to_json(), gzip.decompress(record.read_bytes())]
    assert report.failures and SECRET not in str([written, other.seen, server.seen[0].target])


def test_the_curl_line_shows_the_failure_and_holds_no_secret(release, server, monkeypatch):
    monkeypatch.setenv("PREVIEW_AUTH", "user:password")
    settings = settings_of(access=[{"origin": server.url, "basic_auth": "PREVIEW_AUTH"}])
    target = "/it's/$HOME/[1]"
    line = sweep(job_of(release, server.url, server.url, settings=settings, keep=[target])).explain()[-1]
    shown = subprocess.run(line.removeprefix("  See one: "), shell=True, capture_output=True, check=True)
    assert b" 404 " in shown.stdout and "password" not in line
    assert server.seen[-1].target == target and "authorization" in server.seen[-1].headers


def test_a_private_ca_is_trusted_only_when_it_is_named(release, tls):
    assert verdicts(sweep(job_of(release, tls.url, tls.url, settings=tls.trusting))) == []
    report = sweep(job_of(release, tls.url, tls.url))
    assert report.failures and all("TLS certificate" in one.cause for one in report.failures)


def test_a_certificate_for_another_name_fails(release, tls):
    url = tls.url.replace("127.0.0.1", "localhost")
    assert "TLS certificate" in sweep(job_of(release, url, url, settings=tls.trusting)).failures[0].cause


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_proxy_variables(release, server, other, monkeypatch, variable):
    other.serve(release, FILES, prefix=server.url)
    monkeypatch.setenv(variable, other.url)
    job = job_of(release, server.url, server.url)
    assert verdicts(sweep(job)) == [] and server.seen == []
    other.seen.clear()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert verdicts(sweep(job)) == [] and other.seen == []


def test_a_tunnel_hides_the_secret_from_the_proxy(release, tls, other, monkeypatch):
    def tunnel(handler):
        with socket.create_connection(tls.server_address) as far:
            handler.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            across = {far: handler.connection, handler.connection: far}
            while data := (source := select.select(across, [], [])[0][0]).recv(65536):
                across[source].sendall(data)

    other.otherwise = tunnel
    monkeypatch.setenv("HTTPS_PROXY", other.url)
    assert verdicts(sweep(protected(release, tls, tls.url, settings=tls.trusting))) == []
    assert other.seen and SECRET not in str(other.seen) and SECRET in str(tls.seen)


def test_unusable_settings_are_all_reported_at_once(monkeypatch, tmp_path):
    monkeypatch.setenv("PAIR", "no-colon-here")
    monkeypatch.setenv("TWO_LINES", "one\r\nX-Other: two")
    entry = {
        "origin": "https://*.site.test",
        "basic_auth": "PAIR",
        "headers": {"A": "UNSET", "B": "TWO_LINES"},
    }
    settings = settings_of(access=[entry]).model_copy(update={"ca_file": tmp_path / "none.pem"})
    starts = ["UNSET is not set", "TWO_LINES holds a line break", "PAIR holds no colon", str(tmp_path)]
    errors = check_settings(settings)
    assert all(error.cause.startswith(start) for error, start in zip(errors, starts, strict=True))


@pytest.mark.parametrize(
    ("pattern", "origin", "is_sent"),
    [
        ("https://pr-*.site.test", "https://pr-12-a.site.test", True),
        ("https://pr-*.site.test", "https://pr-1.other.site.test", False),
        ("https://pr-*.site.test", "http://pr-1.site.test", False),
        ("https://site.*", "https://site.test:8443", False),
    ],
)
def test_a_wildcard_in_an_origin_stays_within_one_label(monkeypatch, pattern, origin, is_sent):
    monkeypatch.setenv("GATE", "gate-value")
    keys = Keys(settings_of(access=[{"origin": pattern, "headers": {"X-Gate": "GATE"}}]), [])
    assert keys.origin(origin).headers() == ({"X-Gate": "gate-value"} if is_sent else {})
