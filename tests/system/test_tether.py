"""No process that a dead runner left goes on working."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from runner.system import processes
from runner.system.parallel import map_batches
from runner.system.tether import start_untethered
from tests.support.servers import REPOSITORY, wait_until

# It notes its ID, and then stands for a slow step that would move live.
WORKER = "sh -c 'echo $$ > pid.new; mv pid.new pid; exec sleep 100'"
FAMILIES = {
    "a grandchild": f"{WORKER}; :",
    "one with no environment": f"env -i {WORKER}; :",
    "one in a group of its own": f"timeout 100 {WORKER}; :",
    "a daemon": f"setsid -f {WORKER}; sleep 100",
    "a daemon with no environment": f"env -i setsid -f {WORKER}; sleep 100",
}
RUN = "from runner.system import processes; processes.run(['sh', '-c', sys.argv[1]], cwd=folder)"
SWITCH = """
from runner.release.deployment import Deployment
from runner.targets.registry import open_target
from tests.support.nginx_site import config_of
table = dict.fromkeys(["find", "deploy", "current"], ["sh", "-c", "touch asked; echo null"])
table |= {"target": "command", "switch": ["sh", "-c", sys.argv[1]]}
open_target(config_of(folder, "https://site.test", table)).switch(Deployment("7"), rollback=False)
"""


def runner(program, script, folder):
    start = "import sys, pathlib; folder = pathlib.Path(sys.argv[2])\n"
    return subprocess.Popen([sys.executable, "-c", start + program, script, folder], cwd=REPOSITORY)


def worker_in(folder):
    wait_until((folder / "pid").exists, "the worker")
    return int((folder / "pid").read_text())


def is_running(pid):
    try:
        return b") Z" not in Path(f"/proc/{pid}/stat").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("script", FAMILIES.values(), ids=FAMILIES)
def test_what_a_command_started_dies_with_the_runner(tmp_path, script):
    with runner(RUN, script, tmp_path) as process:
        worker = worker_in(tmp_path)
        process.kill()
    wait_until(lambda: not is_running(worker), "the worker's end", 20)


def test_so_does_a_job_that_a_switch_left_to_finish_in_the_background(tmp_path):
    with runner(SWITCH, f"{WORKER} &", tmp_path) as process:
        worker = worker_in(tmp_path)
        wait_until((tmp_path / "asked").exists, "the wait for `current`")
        process.kill()
    wait_until(lambda: not is_running(worker), "the worker's end", 20)


def test_a_command_that_runs_out_of_time_takes_its_daemon_with_it(tmp_path):
    with pytest.raises(processes.TimedOut):
        processes.run(["sh", "-c", FAMILIES["a daemon"]], cwd=tmp_path, timeout=1)
    worker = worker_in(tmp_path)
    wait_until(lambda: not is_running(worker), "the worker's end", 20)


def test_the_daemon_of_a_command_that_ended_stays(tmp_path):
    """Such as the master connection of ssh."""
    processes.run(["sh", "-c", f"setsid -f {WORKER}"], cwd=tmp_path)
    worker = worker_in(tmp_path)
    assert is_running(worker)
    os.kill(worker, signal.SIGKILL)


@pytest.mark.parametrize("start", ["", "env -i", "setsid -f", "env -i setsid -f"])
def test_a_command_that_may_leave_no_daemon_leaves_none(tmp_path, start):
    script = f"({start} {WORKER} &); until [ -e pid ]; do sleep 0.01; done"
    assert processes.run(["sh", "-c", script], cwd=tmp_path, leave_daemons=False).exit_code == 0
    wait_until(lambda: not is_running(worker_in(tmp_path)), "the worker's end", 5)


def test_what_another_thread_starts_meanwhile_bears_no_mark(tmp_path, monkeypatch):
    """Such as the shell that undoes a trial of nginx once the runner has died."""
    plain, others = subprocess.Popen, []

    def slow_start(command, **options):
        if command == ["true"]:
            others.append(threads.submit(start_untethered, ["cat"], stdin=subprocess.PIPE))
            wait(others, timeout=0.2)
        return plain(command, **options)

    own = Path("/proc/self/limits").read_text()
    monkeypatch.setattr(subprocess, "Popen", slow_start)
    with ThreadPoolExecutor() as threads:
        processes.run(["true"], cwd=tmp_path)
        with others[0].result() as other:
            assert Path(f"/proc/{other.pid}/limits").read_text() == own


def test_nor_does_a_worker_that_another_thread_forks_meanwhile(tmp_path, monkeypatch):
    plain, others = subprocess.Popen, []

    def limits(_=None):
        return Path("/proc/self/limits").read_text()

    def slow_start(command, **options):
        if command == ["true"]:
            others.append(threads.submit(list, map_batches(limits, [1], label="limits", few=0)))
            wait(others, timeout=0.5)
        return plain(command, **options)

    monkeypatch.setattr(subprocess, "Popen", slow_start)
    with ThreadPoolExecutor() as threads:
        processes.run(["true"], cwd=tmp_path)
        assert others[0].result() == [limits()]


@pytest.mark.root
@pytest.mark.parametrize("prepare", ["true", "mount -t tmpfs none /proc"])
def test_a_command_dies_with_a_runner_that_is_killed_as_it_starts_it(tmp_path, prepare):
    program = f"""
import os, pathlib, subprocess, sys
from runner.system import processes
plain = subprocess.Popen
def start_and_die(command, **options):
    child = plain(command, **options)
    if command[0] == "sleep":
        pathlib.Path(sys.argv[1], "pid").write_text(str(child.pid))
        os.kill(os.getpid(), {signal.SIGKILL})
    return child
subprocess.Popen = start_and_die
processes.run(["sleep", "30"], cwd=sys.argv[1])"""
    apart = ["unshare", "--mount", "sh", "-c", f'{prepare} && exec "$@"', "sh"]
    subprocess.run([*apart, sys.executable, "-c", program, tmp_path], cwd=REPOSITORY)
    command = worker_in(tmp_path)
    wait_until(lambda: not is_running(command), "the command's end", 10)


def test_output_is_shown_while_the_command_runs_and_a_secret_in_two_pieces_is_masked(tmp_path):
    script = (
        r"printf '\033[32mone\033[0m\nkey: Zq8made'; until [ -e seen ]; do sleep 0.01; done; printf Up4Kx2w"
    )
    program = (
        "import sys; from runner.system import processes as p; p.run(sys.argv[1:], cwd='.', show_output=True)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, "sh", "-c", script],
        cwd=tmp_path,
        env={**os.environ, "API_TOKEN": "Zq8madeUp4Kx2w"},
        stderr=subprocess.PIPE,
    ) as process:
        assert process.stderr.readline() == b"one\n"
        (tmp_path / "seen").touch()
        assert process.stderr.read() == b"key: [masked]\n"
