"""The candidate beside live, on one real nginx whose two servers a test sets up differently."""

import re
import tomllib
from contextlib import contextmanager
from dataclasses import replace

import pytest
import trustme

from runner.checks.sweep.exchange import Reply
from runner.checks.sweep.profiles import differences, profile_of
from runner.checks.sweep.same_answers import compare_with_live
from runner.checks.sweep.sweep import sweep
from runner.release.release import MARKER_PATH, Release, marker_bytes
from tests.checks.sweep.server import http, scripted
from tests.checks.sweep.world import job_of, release_with, settings_of, verdicts
from tests.support.servers import Nginx, free_port
from tests.support.sites import write_files

SITE = {
    "index.html": b"home",
    "guide.html": b"guide",
    "old/index.htm": b"old",
    "admin/index.html": b"admin",
    "feed.xml": b"<rss/>" * 500,
}
PASSWORD = "auth_basic x; auth_basic_user_file FOLDER/passwords;"


@contextmanager
def beside_live(folder, live="", preview="", files=SITE, rows=()):
    """Yield a function that sweeps the preview and compares it with live. Both serve the same files."""
    release, port = release_with(files, rows, media=()), free_port(2)
    write_files(folder / "www", files | {MARKER_PATH[1:]: marker_bytes(release.id)})
    (folder / "passwords").write_text("ann:{PLAIN}open sesame\n")
    config = f"""types {{ text/html html htm; text/xml xml; }} root FOLDER/www;
        log_format asked $request_uri;
        server {{ listen 127.0.0.1:{port}; access_log FOLDER/live.log asked; {live} }}
        server {{ listen 127.0.0.1:{port + 1}; access_log FOLDER/preview.log asked; {preview} }}"""
    urls = [f"http://127.0.0.1:{port + n}" for n in (1, 0)]

    def compared(base=Release(release.site), foreign=True, **settings):  # noqa: B008
        settings = settings_of(**{"patience": 0, "lost_urls": "person", **settings})
        job = job_of(release, *urls, settings=settings, base=base, base_is_foreign=foreign, will_compare=True)
        compared.job, compared.report = job, sweep(job)
        assert not compared.report.failures
        return compare_with_live(compared.report)

    with Nginx(folder / "nginx", config.replace("FOLDER", str(folder)), port):
        yield compared


def test_equal_servers_give_no_finding_and_the_candidate_is_asked_nothing_twice(folder):
    own = "add_header X-Robots-Tag noindex; add_header X-Release-Runner-Preview 1;"
    both = "expires @15h30m7s; add_header Content-Security-Policy \"script-src 'nonce-$request_id'\";"
    with beside_live(
        folder, both + "add_header Strict-Transport-Security max-age=60;", both + own
    ) as compared:
        concerns = compared()
    assert replace(concerns, evidence=()) == type(concerns)() and len(concerns.evidence) == 1
    asked = (folder / "preview.log").read_text().split()
    assert [asked.count(path) for path in ("/guide.html", "/feed.xml")] == [1, 1]


def test_what_the_operators_configuration_gave_and_the_release_loses(folder):
    live = """index index.html index.htm; gzip on; gzip_types text/xml; add_header X-Frame-Options DENY;
        location / { try_files $uri $uri.html $uri/ =404; }"""
    with beside_live(folder, live) as compared:
        concerns = compared()
        assert compared() == concerns
        assert compared(lost_urls="warning").warnings == concerns.needs_person
        blocks = compared(lost_urls="block").blocks
        assert [f"{one.cause}; {one.remedy}" for one in blocks] == list(concerns.needs_person)
        assert compared(base=None).needs_person == concerns.needs_person
        daily = compared(foreign=False)
        allowed = compared(allow=[{"path": path, "reason": "retired"} for path in ("/guide", "/old*")])
    [lost] = concerns.needs_person
    assert lost.startswith("3 URLs on live will stop working") and "/guide (now answers 404)" in lost
    assert "/old/ (now answers 403)" in lost
    evidence = "\n".join(concerns.evidence)
    assert "compressed only on live (1 URL): /feed.xml" in evidence
    assert 'X-Frame-Options is "deny" on live, absent on the candidate' in evidence
    assert "127.0.0.1" not in lost + evidence
    assert not daily.needs_person and "answered by live's own configuration" in "\n".join(daily.evidence)
    assert not allowed.needs_person and "unused" not in "\n".join(compared.report.evidence())


def test_a_redirect_keeps_a_url_that_would_be_lost(folder):
    live, preview = "try_files $uri $uri.html $uri/ =404;", "rewrite ^/guide$ /guide.html permanent;"
    with beside_live(folder, live, preview, rows=[("/guide", "/guide.html", 301)]) as compared:
        assert not compared().needs_person


def test_a_url_that_live_serves_in_lower_case_would_be_lost(folder):
    live = "rewrite ^/docs/mypage$ /Docs/MyPage.html;"
    with beside_live(folder, live, files=SITE | {"Docs/MyPage.html": b"mine"}) as compared:
        [lost] = compared().needs_person
    assert "/docs/mypage (now answers 404)" in lost


def test_a_proxy_that_alters_files_is_found_before_the_switch_and_the_remedy_works(folder):
    def failures_after_the_switch():
        return sweep(replace(compared.job, endpoint=compared.job.live, after_switch=True)).failures

    live = "sub_filter_types text/xml; sub_filter home HOME; sub_filter rss RSS;"
    with beside_live(folder, live) as compared:
        [altered] = compared(foreign=False).needs_person
        assert "/, /feed.xml" in altered.replace(" and ", ", ") and failures_after_the_switch()
        setting = tomllib.loads(re.search("`(rewritten.*?)`", altered)[1])
        assert setting == {"rewritten": ["*.xml", "text/html"]}
        assert not compared(foreign=False, **setting).needs_person and not failures_after_the_switch()


def test_one_file_that_was_edited_on_live_does_not_hold_up_its_replacement(folder):
    with beside_live(folder) as compared:
        assert not compared(base=release_with(SITE | {"guide.html": b"older"}, media=())).needs_person
        older = release_with(SITE | {"guide.html": b"older", "index.html": b"older"}, media=())
        assert compared(base=older).needs_person


def test_a_catch_all_on_live_makes_no_url_work(folder):
    with beside_live(folder, "try_files $uri ${uri}index.html /index.html;") as compared:
        assert not compared().needs_person


def test_a_password_on_live_alone_stops_the_release(folder, monkeypatch):
    with beside_live(folder, PASSWORD) as compared:
        [error] = compared().blocks
        assert error.exit_code == 6 and "[[verify.access]]" in error.remedy
        monkeypatch.setenv("SITE_AUTH", "ann:open sesame")
        assert not compared(access=[dict(re.findall(r'(\w+) = "(.*?)"', error.remedy))]).blocks
        assert verdicts(sweep(replace(compared.job, endpoint=compared.job.live, after_switch=True))) == []


def test_an_untrusted_certificate_on_live_alone_stops_the_release(release, server):
    with scripted(trustme.CA().issue_cert("127.0.0.1")) as live:
        job = job_of(release, server.url, live.url, will_compare=True)
        [error] = compare_with_live(sweep(job)).blocks
    assert "`ca_file`" in error.remedy


@pytest.mark.parametrize("is_new", [False, True])
def test_a_password_on_one_folder_of_live_must_be_declared(folder, is_new):
    base = release_with({name: body for name, body in SITE.items() if not (is_new and "admin" in name)})
    with beside_live(folder, f"location /admin/ {{ {PASSWORD} }}") as compared:
        [error] = compared(base, foreign=False).blocks
        assert error.cause.startswith("live answers 401 for /admin/")
        [path] = re.findall(r'add "(.*?)" to `protected`', error.remedy)
        assert not compared(base, foreign=False, protected=[path]).blocks
        assert not sweep(replace(compared.job, endpoint=compared.job.live, after_switch=True)).failures
        [error] = compared(protected=[path, "/guide.html"]).blocks
    assert "live lets everyone read /guide.html, despite `protected`" in error.cause


def test_a_daily_release_asks_live_for_few_urls_and_for_no_new_one_as_visitors_will(folder):
    files = {f"posts/{number}.html": b"x" for number in range(300)}
    with beside_live(folder, files=files | {"new.xml": b"new"}) as compared:
        concerns = compared(release_with(files), foreign=False)
    asked = (folder / "live.log").read_text().split()
    assert len(asked) < 20 and "/new.xml" not in asked and any("/new.xml?" in one for one in asked)
    assert "for 3 of 301 files" in concerns.evidence[0]


def test_a_url_that_live_throttles_needs_a_person_only_if_the_candidate_lacks_it(folder):
    with beside_live(folder, "location /guide { return 429; }") as compared:
        concerns = compared(foreign=False)
        assert not concerns.needs_person and "/guide.html" in "".join(concerns.evidence)
        [line] = compared().needs_person
    assert "could not be compared" in line and "/guide" in line and "/guide.html" not in line


def test_live_that_is_down_stops_nothing_but_a_missing_verdict_is_told(release, server, other):
    job = job_of(release, server.url, other.url, base=release, base_is_foreign=True, will_compare=True)
    report = sweep(job)
    other.replies["/b"] = http(429)
    assert "1 URL could not be compared with live" in compare_with_live(report).needs_person[0]
    other.otherwise = http(502)
    assert compare_with_live(report).evidence == ("Not compared with live, which does not answer",)


@pytest.mark.parametrize(
    ("name", "live", "candidate", "differ"),
    [
        ("cache-control", "public, max-age=60", "Max-Age=60,public", False),
        ("cache-control", "max-age=3599", "max-age=3540", False),
        ("cache-control", "max-age=3600", "max-age=60", True),
        ("cache-control", "max-age=3599", "no-store", True),
        ("content-security-policy", "a 'nonce-1'; b", "b; a 'nonce-2';", False),
        ("content-security-policy", "a 'self'", "a *", True),
        ("strict-transport-security", "max-age=60", "", True),
        ("expires", "Mon", "Tue", False),
    ],
)
def test_header_values(name, live, candidate, differ):
    one, other = (profile_of(Reply(200, headers=((name, value),))) for value in (live, candidate))
    assert bool(list(differences(one, other, both_use_tls=True))) == differ
