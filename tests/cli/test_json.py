"""What a program gets under --json: one object on stdout, however the command ends."""

import json
import shlex
import subprocess
from pathlib import Path

import pexpect
import pytest
import typer

from runner.cli.app import build_app
from tests.support import launcher
from tests.support.git import commit
from tests.support.launcher import COMMAND
from tests.support.project import nginx_project

COMMANDS = typer.main.get_command(build_app()).commands
WITH_JSON = [name for name, one in COMMANDS.items() if any("--json" in param.opts for param in one.params)]


@pytest.fixture
def blog(folder):
    with nginx_project(folder) as made:
        yield made


def follow(line):
    return json.loads(launcher.run([*COMMAND, *shlex.split(line)[1:]], check=True).stdout)


@pytest.mark.parametrize("name", WITH_JSON)
def test_every_command_tells_of_a_missing_file_in_json(name, tmp_path):
    required = ["--sha", "0" * 64] if name == "reject" else []
    done = launcher.run([*COMMAND, name, "missing.toml", "--json", *required], cwd=tmp_path)
    (error,) = json.loads(done.stdout)["errors"]
    assert error["exit_code"] == done.returncode != 0
    assert "missing.toml" in error["cause"] and error["cause"] in done.stderr and error["remedy"]


@pytest.mark.parametrize(
    ("words", "named"),
    [("run --json", "FILE"), ("status a --json --follow", "--follow"), ("--json status a", "--json")],
)
def test_bad_usage_is_told_in_json(words, named):
    done = launcher.run([*COMMAND, *words.split()])
    (error,) = json.loads(done.stdout)["errors"]
    assert error["exit_code"] == done.returncode == 2 and named in error["cause"]
    assert launcher.run([*COMMAND, *error["remedy"].split()[1:]]).returncode == 0


def test_a_result_and_its_errors_are_one_object(tmp_path):
    (tmp_path / "index.html").write_text('<title>Home</title><script src="/gone.js"></script>')
    done = launcher.run([*COMMAND, "inspect", tmp_path, "--json"])
    told = json.loads(done.stdout)
    assert told["blocked"] and [error["exit_code"] for error in told["errors"]] == [done.returncode] == [6]


def test_an_agent_has_all_that_a_reviewer_needs_and_next_never_approves(blog, tmp_path):
    blog.configure(gates={"auto": [1, 2, 4]})
    blog.write({"about/index.html": 'new about <a href="/nowhere/">more</a>'}, "dist")
    sha = commit(blog.folder, "Rewrite the about page")
    with (tmp_path / "out").open("w") as out, (tmp_path / "err").open("w") as err:
        run = subprocess.Popen([*COMMAND, "run", blog.file, "--json"], stdout=out, stderr=err)
    try:
        while not (status := blog.json("status", "--wait"))["hold"]:
            assert run.poll() is None, (tmp_path / "err").read_text()
        hold, text = status["hold"], blog.hold(3)
        assert (hold["commit"], hold["subject"]) == (sha, "Rewrite the about page")
        assert "{+new" in "".join(hold["summary"]) and all(line in text for line in hold["summary"])
        assert hold["warnings"] and all(f"WARNING: {warning}" in text for warning in hold["warnings"])
        assert f"Preview: {hold['links']['preview']}" in text
        assert "/about/" in Path(hold["links"]["diff_file"]).read_text()
        assert hold["sha256"] in Path(hold["links"]["review_file"]).read_text()
        assert shlex.split(status["next"])[1] == "status" and not (blog.state / "GO-3").exists()

        copy = launcher.run([*COMMAND, "approve", hold["path"], "--json"])
        assert json.loads(copy.stdout)["path"] is None and not (blog.state / "GO-3").exists()
        approved = follow(f"{status['next_for_person']} --json")
        assert approved["gate"] == 3 and Path(approved["path"]).read_text() == approved["go"]
        assert follow(status["next"])["state"] == "live" and run.wait(60) == 0
    finally:
        run.kill()
    ended = json.loads((tmp_path / "out").read_text())
    assert (ended["state"], ended["live"]) == ("live", blog.live_release()) and "errors" not in ended
    assert "Waiting at HOLD-3" in (tmp_path / "err").read_text()

    undone = blog.json("rollback", "--to", "previous")
    assert (undone["state"], undone["next"], blog.live_release()) == ("rolled_back", None, None)


def test_run_asks_nothing_at_a_terminal_and_a_rejection_ends_it_with_the_reason(blog):
    run = pexpect.spawn(COMMAND[0], ["run", str(blog.file), "--json"], encoding="utf-8", timeout=120)
    try:
        run.expect_exact("Waiting at HOLD-1. To approve:")
        sha256 = blog.json("status", "--wait")["hold"]["sha256"]
        assert "wrong date" in blog.json("reject", "--sha", sha256, "--reason", "wrong date")["cause"]
        run.expect(pexpect.EOF)
    finally:
        run.close(force=True)
    (error,) = json.loads(run.before[run.before.index("{\r\n") :])["errors"]
    assert error["exit_code"] == run.exitstatus == 5 and "wrong date" in error["cause"]
    status = blog.json("status")
    assert status["next"] is None and status["next_for_person"] == f"release-runner run {blog.file}"
