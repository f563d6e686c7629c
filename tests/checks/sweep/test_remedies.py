"""Each remedy that a sweep prints is followed here, and must clear the failure."""

import datetime
import re
import subprocess
import tomllib
from contextlib import contextmanager

import pytest
import trustme

from runner.checks.sweep.exchange import Reply
from runner.checks.sweep.probes import await_marker, compare_responses, record_responses
from runner.checks.sweep.sweep import sweep
from runner.release.deployment import Endpoint
from runner.release.release import MARKER_PATH, Serving, marker_bytes
from runner.targets.nginx.target import NginxTarget
from tests.checks.sweep.server import http, scripted
from tests.checks.sweep.world import FILES, job_of, judged, moved, ok, settings_of, verdicts
from tests.support.nginx_site import nginx_site
from tests.support.servers import free_port, program
from tests.support.sites import release_of, write_files

SITE = FILES | {"admin/index.html": b"admin"}


def trusting(authority, folder):
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return settings_of(patience=0).model_copy(update={"ca_file": folder / "ca.pem"})


@contextmanager
def previewing(folder, **blocks):
    """Yield a function that deploys to a real nginx, and sweeps the preview under some settings."""
    (folder / "passwords").write_text("ann:{PLAIN}open sesame\n")
    site = write_files(folder / "dist", SITE)
    with nginx_site(folder, **blocks) as served:
        target = NginxTarget(served.config)

        def swept(serving=None, **settings):
            release = release_of(site, serving=serving or Serving())
            endpoint, settings = target.preview(target.deploy(release, site)), settings_of(**settings)
            await_marker(endpoint, release.id, settings, timeout=90)
            return sweep(job_of(release, endpoint.url, served.live_url, settings=settings))

        yield swept


def test_an_untrusted_certificate_is_found_at_once_and_ca_file_mends_it(release, tmp_path):
    authority = trustme.CA()
    with scripted(authority.issue_cert("127.0.0.1")) as server:
        server.serve(release, FILES)
        assert not await_marker(Endpoint(server.url), release.id, settings_of(), timeout=86_400)
        report = sweep(job_of(release, server.url, server.url))
        assert "`ca_file`" in report.remedy() and "allow" not in report.remedy() and report.checked == 1
        settings = trusting(authority, tmp_path)
        assert verdicts(sweep(job_of(release, server.url, server.url, settings=settings))) == []


@pytest.mark.parametrize(
    ("name", "dates"), [("other.test", {}), ("127.0.0.1", {"not_after": datetime.datetime(2020, 1, 1)})]
)
def test_ca_file_is_not_advised_where_it_cannot_help(release, tmp_path, name, dates):
    authority = trustme.CA()
    with scripted(authority.issue_cert(name, **dates)) as server:
        report = sweep(job_of(release, server.url, server.url, settings=trusting(authority, tmp_path)))
    assert "a current certificate" in report.remedy() and "ca_file" not in report.remedy()


@pytest.mark.parametrize("has_private_ca", [True, False])
def test_a_system_with_only_a_ca_folder_is_still_trusted(release, tmp_path, monkeypatch, has_private_ca):
    public, folder = trustme.CA(), tmp_path / "certs"
    write_files(folder, {"public.pem": public.cert_pem.bytes()})
    subprocess.run([program("openssl"), "rehash", folder], check=True)
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    settings = trusting(trustme.CA(), tmp_path) if has_private_ca else settings_of()
    with scripted(public.issue_cert("127.0.0.1")) as server:
        server.serve(release, FILES)
        assert verdicts(sweep(job_of(release, server.url, server.url, settings=settings))) == []


def test_a_private_ca_is_trusted_with_no_room_for_a_temporary_file(release, tmp_path, monkeypatch):
    authority = trustme.CA()
    trustme.CA().cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    with scripted(authority.issue_cert("127.0.0.1")) as server:
        server.serve(release, FILES)
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
        job = job_of(release, server.url, server.url, settings=trusting(authority, tmp_path))
        assert verdicts(sweep(job)) == []


def test_a_401_names_the_access_table_and_then_the_wrong_password(folder, monkeypatch):
    with previewing(folder, preview=f"auth_basic x; auth_basic_user_file {folder}/passwords;") as swept:
        remedy = swept().remedy()
        assert "[[verify.access]]" in remedy and "allow" not in remedy and "protected" not in remedy
        access = [dict(re.findall(r'(\w+) = "(.*?)"', remedy))]
        monkeypatch.setenv("SITE_AUTH", "ann:wrong guess")
        assert "correct SITE_AUTH" in swept(access=access).remedy()
        monkeypatch.setenv("SITE_AUTH", "ann:open sesame")
        assert verdicts(swept(access=access)) == []


def test_a_closed_folder_can_be_declared(folder):
    with previewing(folder, preview="location /admin/ { deny all; }") as swept:
        [path] = re.findall(r'add "(.*?)" to `protected`', swept().remedy())
        report = swept(protected=[path])
    assert verdicts(report) == ["protected /admin/: answers 403, not 200"]
    assert "Closed as `protected` declares, so not read: 1 URL" in "\n".join(report.evidence())


@pytest.mark.parametrize(
    ("reply", "after_switch", "outcome"),
    [
        (ok(b"admin"), False, None),
        (ok(b"admin"), True, "failed"),
        (Reply(401), True, "protected"),
        (Reply(404), True, "failed"),
    ],
)
def test_a_protected_page_must_be_closed_on_live(reply, after_switch, outcome):
    settings = settings_of(protected=["/admin/*"])
    report, _ = judged({"/admin/": reply}, files=SITE, settings=settings, after_switch=after_switch)
    assert [one.outcome for one in report.findings] == ([outcome] if outcome else [])


def test_the_operators_own_fallback_names_site_fallback(folder):
    with previewing(folder, preview="location / { try_files $uri $uri/ /index.html; }") as swept:
        remedy = swept().remedy()
        assert "site.fallback" in remedy and "allow" not in remedy
        setting = tomllib.loads(re.search("`(.*?)`", remedy)[1])
        assert not swept(Serving(**setting)).failures


def test_rewritten_html_names_rewritten(folder):
    with previewing(folder, preview="sub_filter page PAGE;") as swept:
        report = swept(**tomllib.loads(re.search("`(rewritten.*?)`", swept().remedy())[1]))
    assert verdicts(report) == []
    assert "Checked for status and content type only: text/html (4 files)" in report.evidence()


def test_rewritten_is_not_advised_when_other_files_differ_too():
    served = {"/b.html": ok(b"other"), "/app.js": ok(b"other", "text/javascript")}
    assert "rewritten" not in judged(served)[0].remedy()
    assert judged(served, settings=settings_of(rewritten=["text/html"]))[0].failures[0].target == "/app.js"


def test_the_advised_allow_entry_works():
    world = {"served": {"/x%20y?a=[1]": moved("/gone")}, "keep": ["/x y?a=[1]"]}
    entry = re.search(r"\{.*\}", judged(**world)[0].remedy())[0]
    report, _ = judged(**world, settings=settings_of(**tomllib.loads(f"allow = [{entry}]")))
    assert [one.outcome for one in report.findings] == ["allowed"]


@pytest.mark.parametrize(
    "world",
    [
        {"served": {MARKER_PATH: ok(marker_bytes("other")), "/b.html": Reply(404)}},
        {"served": {"/b.html": Reply(404)}, "after_switch": True},
    ],
)
def test_allow_is_not_advised_where_it_would_not_count(world):
    assert "allow" not in judged(**world)[0].remedy()


def test_only_throttling_is_blamed_on_throttling(release, other):
    nowhere = f"http://127.0.0.1:{free_port()}"
    assert f"{nowhere} is down" in sweep(job_of(release, nowhere, nowhere)).remedy()
    other.otherwise = http(429)
    assert "lower `concurrency`" in sweep(job_of(release, other.url, other.url)).remedy()


def test_the_reason_names_a_url_and_the_difference(server, other):
    settings = settings_of(patience=0)
    recorded = record_responses(Endpoint(server.url), ["/", "/a/", "/b.html"], settings)
    other.replies["/"] = server.replies["/"]
    report = compare_responses(Endpoint(other.url), recorded, settings)
    assert report.reason() == "/a/ answers 404, not 200, and 1 more URL did not pass"
