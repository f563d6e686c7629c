"""`review`, `diff` and `run` at a real terminal."""

import os
import shutil
import subprocess

import pexpect
import pytest

from tests.support.project import COMMAND, nginx_project
from tests.support.servers import wait_until

EDIT = "\x1b[31m[-old-]\x1b[0m\x1b[32m{+new+}\x1b[0m about"


@pytest.fixture
def project(folder):
    with nginx_project(folder) as made:
        yield made


@pytest.fixture
def terminal(project):
    children = []

    def spawn(*arguments, pager="cat -n"):
        environment = {**os.environ, **project.env, "TERM": "xterm", "PAGER": pager, "NO_COLOR": ""}
        words = list(map(str, arguments))
        children.append(pexpect.spawn(COMMAND[0], words, env=environment, encoding="utf-8", timeout=120))
        return children[-1]

    yield spawn
    for child in children:
        child.close(force=True)


def exit_code(child):
    child.expect(pexpect.EOF)
    assert "Traceback" not in child.before
    child.close()
    return child.exitstatus


def piped(where, typed, *arguments):
    return subprocess.run(
        [*COMMAND, "review", where, *arguments], input=typed, capture_output=True, text=True
    )


def test_review_shows_the_hold_offers_the_diff_and_approves_only_what_it_showed(project, terminal):
    assert "no HOLD is open" in project.cli("review", expect=3).stderr
    runner = project.start()
    sha256 = runner.reach(1)
    for typed in ("", "n\n", "\nmaybe\n"):
        assert piped(project.file, typed).returncode == 5 and not (project.state / "GO-1").exists()

    review = terminal("review", project.file, "--note", "looks right")
    review.expect_exact(EDIT)
    review.expect_exact("Approve HOLD-1?")
    review.sendline("d")
    review.expect(r"\d\tOn /about/")  # the pager numbers its lines
    review.expect_exact("Approve HOLD-1?")
    review.sendline("y")
    assert exit_code(review) == 0
    assert (project.state / "GO-1").read_text().startswith(f"reviewed {sha256} looks right\n")

    runner.says("Waiting at HOLD-2")
    wait_until(lambda: project.json("status")["hold"], "HOLD-2")
    review = terminal("review", project.file)
    review.expect_exact("Approve HOLD-2?")
    project.go(2)
    runner.says("Waiting at HOLD-3")
    review.sendline("y")
    assert exit_code(review) == 3 and "nothing was written" in review.before
    assert not (project.state / "GO-3").exists()

    (project.state / "review.diff").write_text("Nothing has changed\n")
    wait_until(lambda: project.json("status")["hold"], "HOLD-3")
    done = piped(project.file, "d\nr\n")
    assert "not the diff that this HOLD names" in done.stderr and "Nothing has changed" not in done.stdout
    assert "rejected" in runner.ended(5).output


def test_review_needs_only_the_state_folder_and_signs_with_a_key(project, folder):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    project.set_policy(signers={"reviewer": (folder / "key.pub").read_text().strip()})
    runner = project.start()
    runner.reach(1)
    copy = shutil.copytree(project.state, folder / "elsewhere/state")
    assert "add --key" in piped(copy, "y\n").stderr
    done = piped(copy, "d\ny\n", "--key", folder / "key")
    assert "On /about/\n  Changed text: [-old-]{+new+} about" in done.stdout and "\x1b" not in done.stdout
    shutil.copyfile(copy / "GO-1", project.state / "GO-1")
    runner.says("HOLD-1 approved by reviewer")
    assert "has no status.json" in piped(folder, "").stderr


def test_run_asks_at_a_terminal_while_a_go_file_still_opens_the_gate(project, terminal):
    run = terminal("run", project.file, pager="less -+F")
    run.sendline("y")  # typed before anything was shown
    run.expect_exact(EDIT)
    run.expect_exact("Approve HOLD-1?")
    run.sendline("n")
    run.expect_exact("Still waiting")
    assert not (project.state / "GO-1").exists()
    project.go(1)

    run.expect_exact("Approve HOLD-2?")
    run.sendline("d")
    run.expect_exact("On /about/")
    project.go(2)  # while the pager is open

    for gate in (3, 4):
        run.expect_exact(f"Approve HOLD-{gate}?")
        run.sendline("y")
    assert exit_code(run) == 0 and project.live_release() == project.sealed_release()
    assert [event["gate"] for event in project.events("approval") if event["note"] == "at the terminal"] == [
        3,
        4,
    ]


def test_diff_is_coloured_and_paged_at_a_terminal_and_writes_nothing(project, terminal):
    events = project.events()
    diff = terminal("diff", project.file)
    assert exit_code(diff) == 0 and f"\t  Changed text: {EDIT}" in diff.before
    diff = terminal("diff", project.file, pager="no-such-pager")
    assert exit_code(diff) == 0 and f"\n  Changed text: {EDIT}" in diff.before
    [change] = (change for change in project.json("diff")["changes"] if change["places"] == ["/about/"])
    assert (change["kind"], change["removed"], change["added"], change["pages"]) == ("text", "old", "new", 1)
    assert project.events() == events and not (project.evidence / "plan.json").exists()
