"""Every subprocess that needs no terminal starts here: no shell, bounded in time and output."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import IO

from runner.system import console, linux, stopping
from runner.system.errors import Refused, RunnerError, collect
from runner.system.secrets import mask
from runner.system.tether import Tether, tethered

KEPT_OUTPUT_BYTES = 16 << 20
MAX_OUTPUT_BYTES = 256 << 20
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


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


def missing_programs(commands: Iterable[Sequence[str]], cwd: Path) -> list[RunnerError]:
    errors: list[RunnerError] = []
    for command in commands:
        with collect(errors):
            require_program(command, cwd)
    return errors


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
    leave_daemons: bool = True,
    show_output: bool = False,
) -> Finished:
    """Run to the end, whatever the exit code. A stop ends the command too, if it is `stoppable`.

    Only a command that `may_prompt` can reach the user's terminal. Whatever the command started ends with
    a runner that dies meanwhile. Give a `tether` to extend that past the command's own end. Unless it may
    `leave_daemons`, they end when the command does. `show_output` prints each line as it comes, masked.
    """
    # Files, not pipes: a daemon that the command leaves behind would hold a pipe open for ever.
    with (
        linux.scratch_file() as given,
        linux.scratch_file() as out,
        linux.scratch_file() as err,
        nullcontext(tether) if tether else tethered() as tether,
    ):
        given.write(stdin)
        given.seek(0)
        try:
            child = tether.start(
                command,
                cwd=cwd,
                env={**(child_environment() if env is None else env), **tether.environment},
                stdin=given,
                stdout=out,
                stderr=err,
                start_new_session=not may_prompt,
            )
        except OSError as error:
            raise Refused(
                f"cannot run `{shlex.join(command)}`: {error.strerror}",
                "check that the program and its interpreter exist, and that this account may run them",
            ) from error
        echoes = [_Echo(out), _Echo(err)] if show_output else []

        def meanwhile() -> None:
            for echo in echoes:
                echo.print_new_lines()
            if stoppable:
                stopping.safe_point()

        try:
            _wait(child, shlex.join(command), timeout, (out, err), meanwhile)
        except BaseException:
            with suppress(ProcessLookupError, PermissionError):
                (os.kill if may_prompt else os.killpg)(child.pid, signal.SIGKILL)
                child.wait()
            raise
        finally:
            if leave_daemons:
                tether.follow(None)
            else:
                tether.end_all()
            for echo in echoes:
                echo.print_new_lines(has_ended=True)
        return Finished(command, child.returncode, _tail(out), _tail(err))


class _Echo:
    """Prints a command's output by whole lines, so that no secret is cut in two before it is masked."""

    def __init__(self, output: IO[bytes]) -> None:
        self._descriptor, self._printed = output.fileno(), 0

    def print_new_lines(self, *, has_ended: bool = False) -> None:
        unread = max(0, os.fstat(self._descriptor).st_size - self._printed)
        # Not `read`: the command writes at the same file position.
        new = os.pread(self._descriptor, unread, self._printed)
        whole = new if has_ended else new[: new.rfind(b"\n") + 1]
        self._printed += len(whole)
        if whole:
            console.warn("\n".join(_COLOUR.sub("", whole.decode(errors="replace")).splitlines()))


def _wait(
    child: subprocess.Popen[bytes],
    shown: str,
    timeout: float,
    outputs: Sequence[IO[bytes]],
    meanwhile: Callable[[], None],
) -> None:
    deadline = time.monotonic() + timeout
    # With a timeout, `wait` would sleep ever longer between looks, and a short command seem twice as slow.
    waiter = Thread(target=child.wait, daemon=True)
    waiter.start()
    while True:
        waiter.join(stopping.POLL_SECONDS)
        if child.returncode is not None:
            return
        meanwhile()
        if time.monotonic() > deadline:
            raise TimedOut(f"`{shown}` did not end within {timeout:g} s", "run it by hand to see why")
        if sum(os.fstat(output.fileno()).st_size for output in outputs) > MAX_OUTPUT_BYTES:
            raise Refused(f"`{shown}` printed more than {MAX_OUTPUT_BYTES >> 20} MB", "make it print less")


def _tail(output: IO[bytes]) -> str:
    output.seek(max(0, os.fstat(output.fileno()).st_size - KEPT_OUTPUT_BYTES))
    return output.read(KEPT_OUTPUT_BYTES).decode(errors="replace")
