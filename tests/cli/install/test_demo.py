"""`make demo`, in a copy of its files so that the checkout's own state/ and evidence/ stay as they are."""

import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pexpect
import pytest

from tests.support.servers import REPOSITORY, wait_until
from tests.support.systemd import booted

MAKE = ["make", "--old-file=.venv/.installed", "--old-file=.tools/nginx/.installed", "demo"]


@pytest.fixture
def checkout(folder):
    copy = folder / "a checkout"
    shutil.copytree(REPOSITORY / "examples/demo", copy / "examples/demo")
    shutil.copy(REPOSITORY / "Makefile", copy)
    yield copy
    wait_until(lambda: not processes_in(copy), "the demo's processes to end")


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [int(process.name)] if (process / "cwd").readlink().is_relative_to(folder) else []
    return found


def assert_whole_demo(output):
    before, total = map(int, re.search(r"Killed with SIGKILL after (\d+) of (\d+)", output).groups())
    assert 0 < before < total
    assert f"upload: {total - before} uploaded, {before} skipped, 0 failed" in output
    assert re.findall(r"^HOLD-(\d) of demo", output, re.M) == list("1234")
    assert re.findall(r"GET / -> 200 The (\w+) site", output) == ["old", "old", "new"]


def test_it_asks_on_a_terminal_and_starts_over_after_a_no(checkout):
    def answering(*answers):
        demo = pexpect.spawn(MAKE[0], MAKE[1:], cwd=checkout, encoding="utf-8", timeout=300)
        output = ""
        for answer in answers:
            demo.expect(r"\[Y/n\] |ends the demo\. ")
            output += demo.before
            demo.sendline(answer)
        output += demo.read()
        assert demo.wait() == 0, output
        return output

    assert "the old site stays live" in answering("n")
    assert not (checkout / "state/demo/GO-1").exists()
    assert_whole_demo(answering("y", "", "YES", "y", ""))
    assert (checkout / "state/demo/GO-4").exists()
    assert (checkout / "evidence/demo/audit.jsonl").exists()


def test_killing_it_leaves_no_process_behind(checkout):
    demo = pexpect.spawn("python", ["examples/demo/demo.py"], cwd=checkout, timeout=300, ignore_sighup=True)
    demo.expect_exact("[Y/n]")
    assert len(processes_in(checkout)) > 1
    os.kill(demo.pid, signal.SIGKILL)
    wait_until(lambda: not processes_in(checkout), "nginx and the runner to end")
    demo.close()


@pytest.mark.root
def test_an_ordinary_account_with_no_terminal_sees_it_through(checkout):
    with booted() as machine:
        machine.run("useradd", "--create-home", "visitor")
        machine.run("chown", "-R", "visitor", checkout)
        done = machine.run("sh", "-c", 'umask 077; exec "$@"', "-", *MAKE, "-C", checkout, account="visitor")
        assert not processes_in(checkout)
    assert_whole_demo(done.stdout)
