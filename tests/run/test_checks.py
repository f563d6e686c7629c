"""The startup checks, and the commands that only look."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support.project import nginx_project
from tests.support.servers import free_port

# Ends the process at the first socket that could reach a server.
WITHOUT_SOCKETS = """
import os, sys
ways_out = ("socket.connect", "socket.getaddrinfo", "subprocess.Popen")
sys.addaudithook(lambda event, _: event in ways_out and os._exit(99))
from runner.cli.main import main
main()
"""


def snapshot(folder):
    files = (path for path in folder.rglob("*") if not path.is_relative_to(folder / "nginx"))
    return {path: path.is_file() and path.read_bytes() for path in files}


@pytest.fixture
def troubled(project):
    (project.served.media_dir / "a.png").write_bytes(b"another picture")
    with closing(sqlite3.connect(project.folder / "mappings.db")) as database, database:
        database.execute("create table mappings (source text primary key, target text, status integer)")
        database.execute("insert into mappings values ('/old', '/promised', 308)")
    project.configure(
        window_ends=datetime.now(UTC),
        steps=[{"name": "index", "command": ["./absent"], "check": ["./absent"]}],
        webhook={},
    )
    return project


@pytest.mark.parametrize("command", ["run", "doctor"])
def test_every_finding_is_reported_at_once_with_a_remedy_and_before_any_write(troubled, command):
    before = snapshot(troubled.served.media_dir), (troubled.folder / "mappings.db").read_bytes()
    report = troubled.cli(command, expect=4).stderr
    for finding in ("a.png", "/promised", "window_ends", "./absent", "WEBHOOK_URL"):
        assert finding in report
    assert report.count("  Next: ") == 5
    assert before == (snapshot(troubled.served.media_dir), (troubled.folder / "mappings.db").read_bytes())
    assert not (troubled.evidence / "plan.json").exists()


def test_the_gravest_finding_gives_the_exit_code(troubled):
    troubled.write({".env": "A=1"}, "dist")
    assert [one["exit_code"] for one in troubled.json("doctor", expect=7)["findings"]] == [7, 4, 4, 3, 3, 3]
    troubled.write({"mappings.csv": "source,target\n/a,/b\n/a,/c\n"})
    report = troubled.cli("doctor", expect=2).stderr
    assert "mappings.csv:3" in report and "./absent" in report and "WEBHOOK_URL" in report


def test_doctor_plan_and_status_change_nothing(project, folder):
    before = snapshot(folder)
    assert project.json("doctor") == {"ok": True, "findings": []}
    plan = project.json("plan")
    assert plan["site"]["new"] == ["a.css"] and plan["to_write"] == {"objects": 2, "rows": 3}
    assert project.json("plan", "--offline")["release"] == plan["release"]
    assert project.json("status")["state"] == "idle"
    assert snapshot(folder) == before
    assert project.json("seal")["release"] == plan["release"] == project.json("status")["release"]


def test_a_placeholder_is_refused_in_a_credential_that_the_release_uses(blog):
    blog.env["TELEGRAM_BOT_TOKEN"] = "REPLACE_ME"
    blog.cli("doctor")
    blog.configure(telegram={"chat": 1, "users": [1], "api": f"http://127.0.0.1:{free_port()}"})
    assert "TELEGRAM_BOT_TOKEN still holds a placeholder" in blog.cli("doctor", expect=3).stderr


def test_doctor_passes_before_the_first_build(blog):
    shutil.rmtree(blog.folder / "dist")
    assert "dist" in blog.cli("doctor", expect=2).stderr
    blog.configure(site={"build": ["no-such-builder"]})
    assert "no-such-builder" in blog.cli("doctor", expect=3).stderr
    blog.configure(site={"build": ["true"]})
    assert "not built yet" in blog.cli("doctor").stdout
    blog.configure(deploy={"reload": ["no-such-reload"]})
    assert "no-such-reload" in blog.cli("doctor", expect=3).stderr


def test_plan_offline_opens_no_socket(project):
    nowhere = f"127.0.0.1:{free_port()}"
    project.configure(
        media={"store": "s3://bucket/prefix", "endpoint": f"http://{nowhere}"},
        mappings={"store": f"postgresql://user@{nowhere}/db"},
        deploy=None,
    )
    vercel = {
        "project": "p",
        "team": "t",
        "domains": ["example.org"],
        "cli": "true",
        "api": f"http://{nowhere}",
    }
    project.configure(deploy={"target": "vercel", **vercel})
    command = [sys.executable, "-c", WITHOUT_SOCKETS, "plan", project.file]
    offline = subprocess.run([*command, "--offline"], capture_output=True, text=True)
    assert offline.returncode == 0 and "3 redirects" in offline.stdout, offline.stderr
    assert subprocess.run(command, capture_output=True).returncode in (3, 75, 99)


def test_a_release_that_drops_most_pages_says_so_at_the_top(blog):
    blog.serve_by_hand({f"p{number}.html": "page" for number in range(9)})
    blog.start().reach(1)
    assert blog.hold(1).splitlines()[1].startswith("WARNING: this release drops most of the live")


def test_a_broken_audit_chain_and_an_edited_seal_are_mismatches(blog):
    blog.cli("seal")
    seal, log = blog.evidence / "plan.json", blog.evidence / "audit.jsonl"
    seal.write_text(seal.read_text().replace('"a.css":', '"b.css":'))
    assert "was edited" in blog.cli("run", expect=4).stderr
    blog.cli("seal")
    log.write_text(log.read_text().replace('"seal"', '"sael"', 1))
    assert "audit chain is broken" in blog.cli("run", expect=4).stderr


def test_status_follows_the_run_and_wait_blocks_until_there_is_news(blog):
    runner = blog.start()
    runner.says("sealed release")
    for number in (1, 2, 3, 4):
        status = blog.json("status", "--wait", *(["--after", blog.sha256(number - 1)] if number > 1 else []))
        path = str(blog.state / f"HOLD-{number}.txt")
        assert (
            status["hold"].items() >= {"number": number, "sha256": blog.sha256(number), "path": path}.items()
        )
        assert status["state"] == "holding" and status["release"] == blog.sealed_release()
        _, verb, _, *options = status["next_for_person"].split()
        blog.cli(verb, *options)
    assert blog.json("status", "--wait", "--after", blog.sha256(4))["state"] == "live"
    runner.ended(0)
    assert "no HOLD is open" in blog.cli("approve", "--sha", blog.sha256(4), expect=3).stderr


def test_status_imports_nothing_heavy(blog):
    imported = blog.cli("status", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "runner.stores.records.status" in imported
    for heavy in ("botocore", "psycopg", "httpx", "pycurl", "rich", "jinja2"):
        assert f" {heavy}\n" not in imported


def test_verify_sweeps_any_server_against_the_seal(blog):
    blog.cli("verify", expect=3)
    blog.cli("seal")
    result = blog.json("verify", "--base", blog.served.live_url + "/", expect=6)
    assert result["checked"] == result["failed"] == 4
    assert {one["url"].removeprefix(blog.served.live_url) for one in result["failures"]} >= {"/", "/a.css"}
    for base in ("example.org", "http://127.0.0.1:port", "http://127.0.0.1:80811"):
        blog.cli("verify", "--base", base, expect=2)


def test_the_guard_searches_for_a_credential_of_the_verifier_whatever_its_name(blog):
    blog.env["PREVIEW_ENTRY"] = secret = "q7Zt3Lw9Xc2Vb8Nm4Kd6"
    blog.configure(
        verify={"access": [{"origin": blog.served.live_url, "headers": {"X-In": "PREVIEW_ENTRY"}}]}
    )
    blog.write({"app.js": f"enter('{secret}')"}, "dist")
    said = blog.cli("doctor", expect=7).stderr
    assert "secret:PREVIEW_ENTRY" in said and secret not in said


def test_a_failed_build_shows_no_line_of_a_secret_that_has_several(blog):
    blog.env["DEPLOY_KEY"] = "the-first-line-of-it\nthe-second-line-of-it"
    blog.configure(site={"build": ["sh", "-c", "printenv DEPLOY_KEY; exit 1"]})
    said = blog.cli("seal", expect=3).stderr + (blog.evidence / "audit.jsonl").read_text()
    assert "[masked]" in said and "line-of-it" not in said


def test_a_damaged_status_file_stops_neither_status_nor_a_rollback_nor_the_audit(blog):
    blog.cli("seal")
    damaged = {"format": 1, "state": "stopped", "release": 5, "hold": {"number": 1}, "exit_code": []}
    (blog.state / "status.json").write_text(json.dumps(damaged))
    assert blog.json("status")["hold"] is None
    blog.cli("rollback")
    blog.cli("audit")


def test_a_damaged_record_of_the_site_is_a_mismatch(blog):
    (blog.served.root / "records").mkdir(exist_ok=True)
    (blog.served.root / "records/site").write_text('{"format": 1}')
    assert "is damaged: it lacks 'endings'" in blog.cli("doctor", expect=4).stderr


def test_a_page_that_live_has_lost_too_casts_suspicion_on_the_expectation(folder):
    hidden = "if ($uri ~ ^/about/) { return 404; }"
    with nginx_project(folder, live=hidden, preview=hidden) as project:
        assert "Live fails in the same way" in project.release(expect=6).output


def test_a_seal_with_a_value_of_the_wrong_kind_is_a_mismatch(blog):
    blog.cli("seal")
    seal = blog.evidence / "plan.json"
    seal.write_text(json.dumps({**json.loads(seal.read_text()), "earlier_endings": "0", "footprint": []}))
    assert "damaged: footprint: Input should be a valid dictionary" in blog.cli("doctor", expect=4).stderr
