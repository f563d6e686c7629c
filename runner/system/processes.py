"""Every subprocess that needs no terminal starts here: no shell, bounded in time and output."""

import ctypes
import os
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from runner.system import stopping
from runner.system.errors import Refused
from runner.system.secrets import mask
from runner.system.tether import Tether, tethered

KEPT_OUTPUT_BYTES = 16 << 20
MAX_OUTPUT_BYTES = 256 << 20
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


class TimedOut(Refused):
    """The command was ended, so what it did is unknown."""


@dataclass(frozen=True)
class Finished:
    command: Sequence[str]
    exit_code: int
    stdout: str
    stderr: str

    def describe(self) -> str:
        """The command, its exit code and the end of its output, for an error message."""
        last = (self.stdout.splitlines()[-8:] + self.stderr.splitlines()[-12:])[-12:]
        quoted = "".join(f"\n  | {mask(line)[:300]}" for line in last)
        return f"`{shlex.join(self.command)}` exited {self.exit_code}{quoted}"


def die_with_parent() -> None:
    """Call in a child, so that it cannot go on writing beside a restarted runner."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def child_environment() -> dict[str, str]:
    # A child that inherits the socket could speak to systemd for the unit.
    return {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}


def require_program(command: Sequence[str], cwd: Path) -> None:
    program = command[0]
    if shutil.which(str(cwd / program) if "/" in program else program) is None:
        raise Refused(
            f"`{program}` is not an executable file in {cwd if '/' in program else 'PATH'}",
            "install it, or give its full path",
        )


def run(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float = 120,
    stoppable: bool = True,
    may_prompt: bool = False,
    tether: Tether | None = None,
) -> Finished:
    """Run to the end, whatever the exit code. A stop ends the command too, if it is `stoppable`.

    Only a command that `may_prompt` can reach the user's terminal. Whatever the command started ends with
    a runner that dies meanwhile. Give a `tether` to extend that past the command's own end.
    """
    # Files, not pipes: a daemon that the command leaves behind would hold a pipe open for ever.
    with (
        _scratch() as given,
        _scratch() as out,
        _scratch() as err,
        nullcontext(tether) if tether else tethered() as tether,
    ):
        given.write(stdin)
        given.seek(0)
        try:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env={**(child_environment() if env is None else env), **tether.environment},
                stdin=given,
                stdout=out,
                stderr=err,
                start_new_session=not may_prompt,
                preexec_fn=die_with_parent,
            )
        except OSError as error:
            raise Refused(
                f"cannot run `{shlex.join(command)}`: {error.strerror}",
                "check that the program and its interpreter exist, and that this account may run them",
            ) from error
        try:
            tether.follow(None if may_prompt else child.pid)
            _wait(child, shlex.join(command), timeout, (out, err), stoppable)
        except BaseException:
            with suppress(ProcessLookupError, PermissionError):
                (os.kill if may_prompt else os.killpg)(child.pid, signal.SIGKILL)
                child.wait()
            raise
        finally:
            tether.follow(None)
        return Finished(command, child.returncode, _tail(out), _tail(err))


def _scratch() -> IO[bytes]:
    """In memory, so that a full disk keeps no command of a rollback from running or from being heard."""
    return open(os.memfd_create("release-runner"), "w+b")


def _wait(
    child: subprocess.Popen[bytes], shown: str, timeout: float, outputs: Sequence[IO[bytes]], stoppable: bool
) -> None:
    deadline = time.monotonic() + timeout
    while True:
        with suppress(subprocess.TimeoutExpired):
            child.wait(stopping.POLL_SECONDS)
            return
        if stoppable:
            stopping.safe_point()
        if time.monotonic() > deadline:
            raise TimedOut(f"`{shown}` did not end within {timeout:g} s", "run it by hand to see why")
        if sum(os.fstat(output.fileno()).st_size for output in outputs) > MAX_OUTPUT_BYTES:
            raise Refused(f"`{shown}` printed more than {MAX_OUTPUT_BYTES >> 20} MB", "make it print less")


def _tail(output: IO[bytes]) -> str:
    output.seek(max(0, os.fstat(output.fileno()).st_size - KEPT_OUTPUT_BYTES))
    return output.read(KEPT_OUTPUT_BYTES).decode(errors="replace")
