"""The local lock: one holder, and a rollback always gets it."""

import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from runner.system.errors import Refused
from runner.system.locks import ReleaseLock

DEAF_HOLDER = """
import pathlib, sys
from runner.system.locks import ReleaseLock
print("ready", flush=True)
input()
with ReleaseLock(pathlib.Path(sys.argv[1]), "site").held():
    print("held", flush=True)
    input()
"""


@contextmanager
def holders(folder, count=1):
    with ExitStack() as cleanup:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        command = [sys.executable, "-c", DEAF_HOLDER, folder]
        started = [cleanup.enter_context(subprocess.Popen(command, bufsize=0, **pipes)) for _ in range(count)]
        for process in started:
            cleanup.callback(process.kill)
            process.stdout.readline()
        for process in started:
            process.stdin.write(b"\n")
        yield [process for process in started if process.stdout.readline()]


def test_of_racing_starts_exactly_one_holds_it(tmp_path):
    with holders(tmp_path, 5) as winners:
        assert [process.pid for process in winners] == [ReleaseLock(tmp_path, "site").holder()]


def test_a_suspended_holder_is_killed_so_that_it_never_acts_again(tmp_path, capsys):
    with holders(tmp_path) as (holder,):
        holder.send_signal(signal.SIGSTOP)
        with ReleaseLock(tmp_path, "site").taken_over(patience=30):
            assert holder.wait(5) == -signal.SIGKILL
    assert f"process {holder.pid}, is suspended, so it was killed" in capsys.readouterr().err


def test_so_is_one_that_does_not_stop_in_time(tmp_path):
    with holders(tmp_path) as (holder,), ReleaseLock(tmp_path, "site").taken_over(patience=0.1):
        assert holder.wait(5) == -signal.SIGKILL


def test_a_process_that_only_shares_the_holders_id_is_left_alone(tmp_path):
    """As when the holder runs in another container."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander, holders(tmp_path):
        (tmp_path / ".lock").write_text(str(bystander.pid))
        refusal = pytest.raises(Refused, match=f"kill -KILL {bystander.pid}")
        with refusal, ReleaseLock(tmp_path, "site").taken_over(patience=0):
            pass
        assert bystander.poll() is None


def test_a_holder_whose_folder_was_deleted_has_the_lock_again_at_its_next_safe_point(tmp_path):
    lock = ReleaseLock(tmp_path / "evidence", "site")
    with lock.held():
        shutil.rmtree(tmp_path / "evidence")
        assert lock.displacement() is None
        with holders(tmp_path / "evidence") as winners:
            assert winners == []


def test_a_lock_that_cannot_be_made_holds_up_no_rollback(tmp_path):
    (tmp_path / "evidence").touch()
    lock = ReleaseLock(tmp_path / "evidence/site", "site")
    with lock.taken_over():
        assert lock.displacement() is None and not lock.is_mine()
