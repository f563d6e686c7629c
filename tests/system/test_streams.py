"""Whatever becomes of the terminal or the log, the command does its work and gives its own exit code."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from runner.system import stopping
from runner.system.errors import Stopped
from tests.support.project import COMMAND, nginx_project
from tests.support.servers import readable_folder

PROGRESS = """
import os
from runner.system import console, streams
streams.make_unfailing()
with console.progress("files", 2) as advance:
    os.write(1, b"ready\\n")
    input()
    advance(1)
    console.warn("a line")
"""


@pytest.fixture(scope="module")
def blog():
    with readable_folder() as folder, nginx_project(folder) as project:
        project.configure(gates={"auto": [1, 2, 3, 4]})
        yield project


def shell(redirections, *words, **options):
    return subprocess.run(["sh", "-c", f'exec "$@" {redirections}', "sh", *COMMAND, *words], **options)


def test_a_release_and_its_rollback_need_no_streams(blog):
    assert shell("<&- >&- 2>&-", "run", blog.file).returncode == 0
    assert blog.live_release() == blog.sealed_release()
    assert shell(">/dev/full 2>/dev/full", "rollback", blog.file).returncode == 0
    assert blog.live_release() is None
    blog.cli("audit")


@pytest.mark.parametrize("words", [["--help"], ["status", "--json"], ["status"]])
def test_a_reader_that_has_gone_is_no_error(blog, words):
    reader, writer = os.pipe()
    os.close(reader)
    done = shell("", *words, blog.file, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_json_that_did_not_fit_the_disk_is_an_error(blog):
    done = shell(">/dev/full", "status", "--json", blog.file, stderr=subprocess.PIPE)
    assert done.returncode == 3 and b"standard output: No space left" in done.stderr


def test_a_progress_bar_outlives_its_terminal():
    terminal, tty = pty.openpty()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRESS], stderr=tty, **pipes) as process:
        process.stdout.readline()
        os.close(terminal), os.close(tty)
        process.communicate(b"\n")
    assert process.returncode == 0


@pytest.mark.parametrize("before", [lambda *_: None, signal.SIG_IGN], ids=["plain", "nohup"])
def test_a_hangup_stops_at_the_next_safe_point_unless_under_nohup(before):
    usual = signal.signal(signal.SIGHUP, before)
    try:
        with stopping.stop_on_signals():
            signal.raise_signal(signal.SIGHUP)
            if before == signal.SIG_IGN:
                stopping.safe_point()
            else:
                with pytest.raises(Stopped, match="SIGHUP"):
                    stopping.safe_point()
    finally:
        signal.signal(signal.SIGHUP, usual)
