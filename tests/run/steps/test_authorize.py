"""The command, as a shell script uses it."""

import json
import signal
import subprocess

import pytest

from tests.run.steps.tools import PLAN, SHOW, answers, has_ended, tool
from tests.support.servers import wait_until

AUTHORIZE = ["release-runner", "authorize", "--expect", "plan.json"]


@pytest.fixture(autouse=True)
def plan_file(tmp_path):
    (path := tmp_path / "plan.json").write_text(json.dumps(PLAN))
    return path


def authorize(folder, *lines, options=()):
    command = [*AUTHORIZE, *options, "--", *tool(folder, *lines), "--expect", "the tool's own option"]
    return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("lines", "given", "code", "said"),
    [
        ([SHOW, "ask()"], ["y"], 0, ""),
        ([SHOW, "ask()", "sys.exit(42)"], ["y"], 42, ""),
        ([SHOW, "ask()", "os.kill(os.getpid(), 9)"], ["y"], 137, ""),
        (["sys.exit(7)"], [], 7, "nothing was authorised"),
        ([SHOW.replace("1", "1.0"), "ask()"], ["n"], 3, "$.count: expected 1, got 1.0"),
        ([SHOW, "ask()", "ask()"], ["y", "n"], 3, "second time"),
        ([SHOW, "ask('Ok to proceed? (y) ')", "sys.exit(1)"], ["n"], 3, "| Ok to proceed? (y)"),
    ],
)
def test_it_exits_3_if_it_ever_answered_n_else_as_the_command_did(tmp_path, lines, given, code, said):
    result = authorize(tmp_path, *lines)
    assert (answers(tmp_path), result.returncode) == (given, code)
    assert said in result.stderr if said else not result.stderr


def test_silence_is_refused_with_the_last_output(tmp_path):
    result = authorize(tmp_path, "input('Password: ')", options=["--silence", "3"])
    assert result.returncode == 3
    assert "| Password:" in result.stderr


def test_a_captured_plan_authorises_and_no_secret_is_shown_or_kept(tmp_path, plan_file, monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", "hush-hush-0123")
    lines = ["""print('{"token": "%s"}' % os.environ["INDEX_TOKEN"])""", "ask()"]
    captured = authorize(tmp_path, *lines, options=["--capture"])
    applied = authorize(tmp_path, *lines, options=["--transcript", "log"])
    assert (captured.returncode, applied.returncode, answers(tmp_path)) == (0, 0, ["n", "y"])
    assert applied.stdout == (tmp_path / "log").read_text() == '{"token": "[masked]"}\nProceed? [y/N] y\n'
    assert "hush" not in captured.stdout + plan_file.read_text()


def test_a_failed_capture_keeps_the_old_plan(tmp_path, plan_file):
    assert authorize(tmp_path, "print('{}')", options=["--capture"]).returncode == 3
    assert json.loads(plan_file.read_text()) == PLAN


def test_a_plan_as_windows_saves_it_is_the_same_plan(tmp_path, plan_file):
    plan_file.write_text(json.dumps(PLAN, indent=4, sort_keys=True), encoding="utf-8-sig", newline="\r\n")
    assert authorize(tmp_path, SHOW, "ask()").returncode == 0


@pytest.mark.parametrize(
    ("content", "start"),
    [
        (None, "plan.json: No such file"),
        (b'{\n"a": 1\n"b": 2}', "plan.json:3: the plan is not valid JSON"),
        (b'{"a": 1, "a": 1}', 'plan.json:1: the plan has the duplicate key "a"'),
        (b'{"a": "\xe9"}', "plan.json:1: the plan is not UTF-8"),
        (b"{}\n\n{}", "plan.json:3: the plan is not valid JSON: more text"),
        (b"null", "plan.json:1: the plan is not a JSON object"),
    ],
)
def test_a_bad_plan_file_is_exit_2_and_nothing_runs(tmp_path, plan_file, content, start):
    plan_file.unlink() if content is None else plan_file.write_bytes(content)
    result = authorize(tmp_path, "open('ran', 'w')")
    assert (result.returncode, result.stderr[: len(start)]) == (2, start)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 5)])
def test_neither_the_tool_nor_its_children_outlive_the_runner(tmp_path, number, code):
    lines = ["signal.signal(signal.SIGHUP, signal.SIG_IGN)", "if pid := os.fork(): print(os.getpid(), pid)"]
    command = [*AUTHORIZE, "--", *tool(tmp_path, *lines, "time.sleep(120)")]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as runner:
        parent, child = map(int, runner.stdout.readline().split())
        runner.send_signal(number)
        assert runner.wait() == code
    wait_until(lambda: has_ended(parent) and has_ended(child), "the tool to end", timeout=20)
