"""Real programs in a real terminal."""

import json

import pytest

from runner.run.steps import dialogue, transcript
from runner.run.steps.dialogue import Dialogue
from runner.run.steps.transcript import Transcript
from runner.system import processes, stopping
from runner.system.errors import Refused, Stopped
from tests.run.steps.tools import PLAN, SHOW, answers, has_ended, tool
from tests.support.servers import wait_until

ONE_KEY = """
import termios, tty
def ask_key():
    before = termios.tcgetattr(0)
    tty.setraw(0)
    os.write(1, b"Proceed? [y/N] ")
    keys = os.read(0, 1)
    while WANTS_ENTER and not keys.endswith(b"\\r"):
        keys += os.read(0, 1)
    termios.tcsetattr(0, termios.TCSANOW, before)
    print(keys.decode().strip(), file=open("answers", "a"), flush=True)
    print()
"""


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(dialogue, "_SECONDS_TO_LEAVE", 0.2)


def converse(folder, *lines, expected=PLAN, timeout=60, silence=60):
    output = Transcript()
    return Dialogue(json.dumps(expected), output, timeout, silence).run(tool(folder, *lines), folder), output


def test_the_expected_plan_gets_y_and_the_last_words_are_kept(tmp_path):
    outcome, output = converse(
        tmp_path, SHOW, "ask()", "print('x' * 200000, 'the end', end='')", "sys.exit(9)"
    )
    assert (answers(tmp_path), outcome.refusal, outcome.exit_code) == (["y"], "", 9)
    assert output.masked() == f"{json.dumps(PLAN)}\nProceed? [y/N] y\n{'x' * 200000} the end"


def test_another_plan_gets_n(tmp_path):
    outcome, _ = converse(tmp_path, SHOW, "ask()", expected={**PLAN, "count": True})
    assert (answers(tmp_path), outcome.authorised) == (["n"], False)
    assert "$.count: expected true, got 1" in outcome.refusal


@pytest.mark.parametrize(
    ("lines", "given", "cause"),
    [
        ([SHOW, "ask()", SHOW, "ask()"], ["y", "n"], "second time"),
        ([SHOW, "ask()", "ask('Also delete the rest? (y/n) ')"], ["y", "n"], "other than"),
        (["print('{}')", "ask()", SHOW, "ask()"], ["n", "n"], "differs"),
        (["ask('Ok to proceed? (y) ')", SHOW, "ask()"], ["n", "n"], "other than"),
    ],
)
def test_only_the_first_question_can_get_y(tmp_path, lines, given, cause):
    outcome, _ = converse(tmp_path, *lines)
    assert answers(tmp_path) == given
    assert cause in outcome.refusal


def test_a_long_coloured_plan_with_characters_split_between_writes(tmp_path):
    plan = {"names": ["照片 é" * 2000] * 100}
    data = b"\x1b[32m" + json.dumps(plan, ensure_ascii=False, indent=1).replace("\n", "\r\n").encode()
    (tmp_path / "plan").write_bytes(data + b"\x1b[0m\r\n")
    split = data.index("照".encode()) + 1
    lines = [
        "data = open('plan', 'rb').read()",
        f"for part in data[:3], data[3:{split}], data[{split}:]:",
        "    sys.stdout.buffer.write(part); sys.stdout.flush(); time.sleep(0.2)",
        r"ask('\x1b[1mProceed?\x1b[0m [y/N]: ')",
    ]
    converse(tmp_path, *lines, expected=plan)
    assert answers(tmp_path) == ["y"]


def test_a_tool_that_wraps_at_the_terminals_width_does_not_break_its_plan(tmp_path):
    plan = {"text": "word " * 200}
    wrap = f"print(textwrap.fill({json.dumps(plan)!r}, shutil.get_terminal_size().columns))"
    converse(tmp_path, "import shutil, textwrap", wrap, "ask()", expected=plan)
    assert answers(tmp_path) == ["y"]


@pytest.mark.parametrize("wants_enter", [False, True])
def test_a_tool_that_reads_single_keys_gets_no_stray_enter(tmp_path, wants_enter):
    converse(tmp_path, f"WANTS_ENTER = {wants_enter}", ONE_KEY, SHOW, "ask_key()", "ask_key()")
    assert answers(tmp_path) == ["y", "n"]


@pytest.mark.parametrize(
    ("lines", "limits", "cause"),
    [
        (["input('Password: ')"], {"silence": 1}, "silent for 1 s"),
        (["os.close(0); os.close(1); os.close(2)", "signal.pause()"], {"silence": 1}, "silent for 1 s"),
        ([SHOW, "ask()", "input('Which region? ')"], {"silence": 3}, "no known answer"),
        (["while True: print('.'); time.sleep(0.01)"], {"timeout": 1}, "timeout of 1 s"),
        ([SHOW, "ask()", "while True: ask()"], {}, "second time"),
        (["signal.signal(signal.SIGHUP, signal.SIG_IGN)", "ask()", "signal.pause()"], {}, "plan is missing"),
        (["while True: os.write(1, b'x' * 65536)"], {}, "more than the limit of 32 MB"),
    ],
)
def test_it_never_hangs(tmp_path, impatient, lines, limits, cause):
    outcome, _ = converse(tmp_path, *lines, **limits)
    assert outcome.exit_code is None
    assert cause in outcome.refusal


def test_silence_after_y_is_work(tmp_path):
    outcome, _ = converse(tmp_path, SHOW, "ask()", "time.sleep(3.5)", silence=3)
    assert (outcome.refusal, outcome.exit_code) == ("", 0)


def test_output_after_y_is_limited_and_only_its_end_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "MAX_OUTPUT_BYTES", 2 << 20)
    monkeypatch.setattr(transcript, "KEPT_AFTER_ANSWER_BYTES", 1 << 16)
    outcome, output = converse(tmp_path, SHOW, "ask()", "while True: print('x' * 999)")
    assert "more than the limit of 2 MB" in outcome.refusal
    assert output.masked().startswith(
        f"{json.dumps(PLAN)}\nProceed? [y/N] \n[some output is left out here]\n"
    )
    assert len(output.masked()) < 3 << 16


def test_an_endless_line_is_shown_only_in_part():
    shown = []
    Transcript(shown.append).add(b"x" * (2 << 20) + b"\n")
    assert shown == ["x" * (1 << 20) + " [line cut here]"]


def test_a_daemon_that_keeps_the_terminal_does_not_hold_up_the_end(tmp_path):
    daemon = "if os.fork() == 0:\n    while True: os.write(1, b'still here\\n'); time.sleep(0.01)"
    outcome, _ = converse(tmp_path, "signal.signal(signal.SIGHUP, signal.SIG_IGN)", SHOW, "ask()", daemon)
    assert (outcome.refusal, outcome.exit_code) == ("", 0)


def test_a_tool_that_is_ended_takes_its_children_along(tmp_path, impatient):
    lines = ["signal.signal(signal.SIGHUP, signal.SIG_IGN)", "if pid := os.fork(): print(pid); ask()"]
    _, output = converse(tmp_path, *lines, "signal.pause()")
    wait_until(lambda: has_ended(int(output.masked().split()[0])), "the child to end", timeout=20)


def test_a_stop_before_the_answer_authorises_nothing(tmp_path):
    with stopping.watching(lambda: (tmp_path / "STOP").exists() and Stopped("asked")), pytest.raises(Stopped):
        converse(tmp_path, "open('STOP', 'w')", SHOW, "ask()")
    assert answers(tmp_path) == []


def test_a_stop_after_y_lets_the_tool_finish(tmp_path):
    with stopping.watching(lambda: (tmp_path / "STOP").exists() and Stopped("asked")):
        outcome, _ = converse(tmp_path, SHOW, "ask()", "open('STOP', 'w')", "time.sleep(0.5)")
    assert outcome.exit_code == 0


def test_secrets_are_masked_however_they_are_printed(tmp_path, monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", 'hush/"hush"-é-0123')
    lines = [
        "import json; secret = os.environ['INDEX_TOKEN']",
        "print(json.dumps(secret), secret[:4] + '\\x1b[1m', end='', flush=True); time.sleep(0.2)",
        "print(secret[4:], 'postgresql://me:hush@db')",
    ]
    _, output = converse(tmp_path, *lines)
    assert output.masked() == '"[masked]" [masked] postgresql://me:[masked]@db\n'
    assert "hush" not in output.last_words()


@pytest.mark.parametrize("arguments", [[], ["$HOME; 'a' *", ""]])
def test_program_and_arguments_meet_no_shell(tmp_path, arguments):
    (program := tmp_path / "it's a tool").write_text('#!/bin/sh\nfor a; do echo "<$a>"; done\n')
    program.chmod(0o755)
    output = Transcript()
    assert Dialogue(None, output, 60, 60).run(["./it's a tool", *arguments], tmp_path).exit_code == 0
    assert output.masked() == "".join(f"<{argument}>\n" for argument in arguments)


def test_a_missing_interpreter_is_a_refusal(tmp_path):
    (tmp_path / "tool").write_text("#!/no/such/python\n")
    (tmp_path / "tool").chmod(0o755)
    with pytest.raises(Refused, match="its interpreter"):
        Dialogue(None, Transcript(), 60, 60).run(["./tool"], tmp_path)
