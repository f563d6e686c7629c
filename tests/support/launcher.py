"""Starts `release-runner` as `subprocess` would, but as a fork of a process that has done the imports.

Each command is still a process of its own, with its own streams, signals, environment and exit code.
A command whose environment matters to Python's start, such as a hash seed or a locale, is really started.
"""

import atexit
import functools
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from tests.support.servers import REPOSITORY, readable_folder

COMMAND = [str(Path(sys.executable).with_name("release-runner"))]
EARLIER = f"{REPOSITORY}/.tools/earlier-"  # and the commit
# Any variable that Python reads as it starts would do.
REAL_START = {"PYTHONSAFEPATH": "1"}
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "SSL_")
# The repository comes last, so that `runner` is the one that is installed beside that Python.
_SERVE = f"""import sys
sys.path.append({str(REPOSITORY)!r})
from tests.support import fork_server
fork_server.main(*sys.argv[1:])"""
_turn = threading.Lock()


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


_ENVIRONMENT = dict(os.environ)


@functools.cache
def _fork_server_for(program):
    """Its address. `program` is the `release-runner` of this version or of an earlier one."""
    modules = ["tests.support.preloaded", "tests.run.crash.reporting"] if program == COMMAND[0] else []
    python = Path(program).with_name("python")
    with ExitStack() as stack, socket.socket(socket.AF_UNIX) as listener:
        address = str(stack.enter_context(readable_folder()) / "launcher")
        listener.bind(address)
        listener.listen(64)
        lifeline, held = os.pipe()
        # tests/run/crash/safeguards.py names a copy of the source here.
        source = os.environ.get("CRASH_TEST_SOURCE", "")
        process = subprocess.Popen(
            [python, "-P", "-X", "utf8", "-c", _SERVE, str(lifeline), *modules],
            env={**_ENVIRONMENT, "PYTHONPATH": source},
            stdin=listener,
            pass_fds=[lifeline],
        )
        os.close(lifeline)
        stack.callback(process.wait)
        stack.callback(os.close, held)
        atexit.register(stack.pop_all().close)
    return address


def can_read(connection, timeout):
    """As `connection.poll`, which takes several times as long."""
    waiting = select.poll()
    waiting.register(connection, select.POLLIN)
    return bool(waiting.poll(timeout and timeout * 1000))


class Fork:
    """What the tests use of `subprocess.Popen`. `streams` are the open files for input, output and errors."""

    def __init__(self, command, env, streams, cwd=None, entry_point="runner.cli.main:main"):
        self.args, self.returncode = list(map(os.fspath, command)), None
        with _turn:
            client = socket.socket(socket.AF_UNIX)
            client.connect(_fork_server_for(self.args[0]))
            socket.send_fds(client, [b"."], [stream.fileno() for stream in streams])
            self._connection = Connection(client.detach())
            os.umask(umask := os.umask(0o022))
            environment = {name: os.fspath(value) for name, value in env.items()}
            self._connection.send((entry_point, self.args, environment, Path(cwd or ".").absolute(), umask))
            self.pid = self._connection.recv()
        self._reading = threading.Lock()

    def poll(self, timeout=0):
        with self._reading:
            if self.returncode is None and can_read(self._connection, timeout):
                with self._connection:
                    self.returncode = self._connection.recv()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None and not self._connection.poll():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def start(command, *, env, stdin, stdout, stderr, cwd=None):
    is_runner = command[0] == COMMAND[0] or str(command[0]).startswith(EARLIER)
    if is_runner and _read_at_start(env) == _read_at_start(_ENVIRONMENT):
        return Fork(command, env, (stdin, stdout, stderr), cwd)
    return subprocess.Popen(command, env=env, stdin=stdin, stdout=stdout, stderr=stderr, cwd=cwd)


def run(command, *, env=None, cwd=None, input="", check=False):
    """Like `subprocess.run`, with the output captured as text."""
    with ExitStack() as stack:
        given, out, err = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3))
        given.write(input)
        given.seek(0)
        process = start(command, env=env or os.environ, stdin=given, stdout=out, stderr=err, cwd=cwd)
        stack.callback(process.kill)
        process.wait(300)
        out.seek(0)
        err.seek(0)
        done = subprocess.CompletedProcess(command, process.returncode, out.read(), err.read())
    assert not (check and done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done
