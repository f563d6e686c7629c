"""Running a shell script or rsync on one server, through the system's OpenSSH and one shared connection."""

import errno
import os
import secrets
import select
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from shlex import quote

from runner.system import processes
from runner.system.errors import Refused, Unreachable
from runner.system.files import CHUNK
from runner.system.processes import Finished
from runner.system.tether import start_untethered

KEY_CREDENTIAL = "SSH_KEY"
LONG_SECONDS = 24 * 3600  # for work that grows with the site; the keep-alives notice a lost server
_SSH_FAILED = 255
_PASSED_OVER_SECONDS = 30
_PATIENCE_SECONDS = 30
_OPTIONS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "RequestTTY=no",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
)
_LONGEST_SOCKET_PATH = 85  # Linux allows 107 bytes, and ssh adds a suffix while it binds
# The account's own shell, whichever it is, sees only this. The script travels on stdin.
_READ_SCRIPT = """sh -c 'eval "$(cat)"'"""
_PREAMBLE = "set -e; export LC_ALL=C; umask 022"
_BEGUN = "release-runner-output:"  # a login script may print before it
_REMEDIES = {
    "REMOTE HOST IDENTIFICATION HAS CHANGED": "find out why its host key has changed; if that is in order, "
    "replace the key in known_hosts",
    "Host key verification failed": "check its host key, and add that to this account's known_hosts",
    "Permission denied": "let this account's key log in there with no prompt; under systemd, give the key "
    f"with `install-units --credential {KEY_CREDENTIAL}=FILE`",
}


class Ssh:
    def __init__(self, host: str, program: Sequence[str], cwd: Path) -> None:
        self.host, self.program, self.cwd = host, program, cwd
        self._last_failure: tuple[Unreachable, float] | None = None
        self._session: Session | None = None

    def shell(self) -> list[str]:
        return [*self._command, self.host, "sh"]

    def attempt(self, script: str, *, timeout: float = 120, stoppable: bool = False) -> Finished:
        """Run a script up to its first failing command. It must not exit 255, which is how ssh fails."""
        # In braces, so that no part runs of a script that a lost connection has cut short.
        whole = f"{{ {_PREAMBLE}; printf {_BEGUN}\n{script}\n}}"
        finished = self._run([*self._command, self.host, _READ_SCRIPT], whole, timeout, stoppable)
        _, begun, output = finished.stdout.partition(_BEGUN)
        if not begun:
            raise Refused(
                f"server {self.host} ran no shell script, or its answer was over "
                f"{processes.KEPT_OUTPUT_BYTES >> 20} MB: {self._last_words(finished)}",
                "give the account there a login shell, and its key no forced command",
            )
        return replace(finished, stdout=output)

    def script(self, script: str, *, is_long: bool = False) -> str:
        """Its output. Raises OSError if it fails. Only a long one is ended by a stop."""
        try:
            finished = self.attempt(script, timeout=LONG_SECONDS if is_long else 120, stoppable=is_long)
        except processes.TimedOut as error:
            raise Unreachable(f"server {self.host} gave no answer in time", self._remedy("")) from error
        self.require_success(finished)
        return finished.stdout

    def read(self, script: str) -> str:
        """As `script`, for one that writes nothing. If the open shell fails, a new call finds out why."""
        if session := self._session:
            if (output := session.ask(f"{_PREAMBLE}\n{script}")) is not None:
                return output
            self._session = None
            session.close()
        output = self.script(script)
        self._session = Session(self.shell(), self.cwd)
        return output

    def rsync(self, folder: Path, arguments: Sequence[str], names: Sequence[str] = ()) -> Finished:
        """`HOST:.` in the arguments is `folder` on the server. `names` are given on stdin."""
        # With `cd`, since versions of rsync differ in how they quote a remote path.
        there = f"cd {shlex.quote(str(folder))} && rsync"
        command = ["rsync", f"--rsh={shlex.join(self._command)}", f"--rsync-path={there}", *arguments]
        finished = self._run(command, "\n".join(names), LONG_SECONDS, stoppable=True)
        if finished.exit_code:
            self.script(":")  # rsync has several exit codes for a lost connection
        return finished

    def require_success(self, finished: Finished) -> None:
        if finished.exit_code:
            full = (code for code in (errno.ENOSPC, errno.EDQUOT) if os.strerror(code) in finished.stderr)
            raise OSError(next(full, errno.EIO), self._last_words(finished), f"server {self.host}")

    def _run(self, command: list[str], stdin: str, timeout: float, stoppable: bool) -> Finished:
        started = time.monotonic()
        if self._last_failure and started < self._last_failure[1]:
            raise self._last_failure[0]
        finished = processes.run(
            command, cwd=self.cwd, stdin=os.fsencode(stdin), timeout=timeout, stoppable=stoppable
        )
        if finished.exit_code != _SSH_FAILED:
            return finished
        error = Unreachable(
            f"server {self.host} cannot be reached: {self._last_words(finished)}",
            self._remedy(finished.stderr),
        )
        if "timed out" in finished.stderr:
            # A server that is silent would otherwise cost every step of a rollback the whole wait again.
            self._last_failure = error, time.monotonic() + _PASSED_OVER_SECONDS
        raise error

    def _remedy(self, stderr: str) -> str:
        known = (remedy for symptom, remedy in _REMEDIES.items() if symptom in stderr)
        usual = f"bring it back (try `{shlex.join([*self.program, self.host, 'true'])}`), or take it out of "
        return next(known, usual + "the balancer and of [[deploy.servers]]") + "; then start again"

    @staticmethod
    def _last_words(finished: Finished) -> str:
        lines = [line.strip()[:300] for line in finished.stderr.splitlines() if line.strip()]
        return "; ".join(lines[-3:]) or f"{Path(finished.command[0]).name} exited {finished.exit_code}"

    @cached_property
    def _command(self) -> list[str]:
        """ssh takes the first value that it meets, so these options overrule every ssh_config."""
        options = [*_OPTIONS, *self._sharing(), *_key_options()]
        return [*self.program, *(f"-o{option}" for option in options)]

    def _sharing(self) -> list[str]:
        """With no place for the socket, as on a full disk, each call makes a connection of its own."""
        with suppress(OSError):
            folder = tempfile.mkdtemp(prefix="rr-ssh-")
            path = f"ControlPath={_as_ssh_reads(f'{folder}/s')}"
            leave = [*self.program, f"-o{path}", "-Oexit", self.host]
            weakref.finalize(self, _close, leave, self.cwd, folder, os.getpid())
            if len(os.fsencode(folder)) < _LONGEST_SOCKET_PATH:
                return ["ControlMaster=auto", path, "ControlPersist=30"]
        return ["ControlPath=none"]


def _key_options() -> list[str]:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if folder and os.path.isfile(key := f"{folder}/{KEY_CREDENTIAL}"):
        return [f"IdentityFile={_as_ssh_reads(key)}", "IdentitiesOnly=yes"]
    return []


def _as_ssh_reads(path: str) -> str:
    return '"' + path.replace("%", "%%") + '"'


def _close(leave: list[str], cwd: Path, folder: str, owner: int) -> None:
    if os.getpid() != owner:  # a fork must leave the connection to its parent
        return
    with suppress(OSError, subprocess.SubprocessError):
        if os.listdir(folder):
            subprocess.run(leave, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=5)
    shutil.rmtree(folder, ignore_errors=True)


class Session:
    """A shell that stays open on a server for reads, and ends with the runner, which holds its stdin.

    The runner asks each server what it serves before every step. Starting `ssh` for each question would cost
    more than all the rest of a small release.
    """

    def __init__(self, shell: Sequence[str], cwd: Path) -> None:
        self._process = start_untethered(
            shell,
            cwd=cwd,
            env=processes.child_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._turn = threading.Lock()
        self.close = weakref.finalize(self, _end, self._process, os.getpid())

    def ask(self, script: str) -> str | None:
        """The output of a script that writes nothing. None if it failed, whatever the reason."""
        assert self._process.stdin and self._process.stdout
        token = secrets.token_hex(16)
        line = f"printf {token}; (eval {quote(script)}) </dev/null; echo {token}$(($? > 0))\n"
        endings, output = (f"{token}0\n".encode(), f"{token}1\n".encode()), bytearray()
        with self._turn, suppress(BrokenPipeError, ValueError):  # ValueError: the pipe is closed
            self._process.stdin.write(os.fsencode(line))
            self._process.stdin.flush()
            readable = select.poll()
            readable.register(self._process.stdout, select.POLLIN)
            while not output.endswith(endings) and readable.poll(_PATIENCE_SECONDS * 1000):
                if not (chunk := os.read(self._process.stdout.fileno(), CHUNK)):
                    break
                output += chunk
        return output.decode(errors="replace").split(token)[1] if output.endswith(endings[0]) else None


def _end(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:  # a fork must leave it to its parent
        with suppress(BrokenPipeError), process:
            process.kill()
