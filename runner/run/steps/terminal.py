"""A tool in a terminal of its own, which cannot outlive the runner."""

import os
import select
import shlex
import signal
import termios
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pexpect

from runner.system import processes
from runner.system.errors import Refused
from runner.system.tether import tethered

COLUMNS = 4096  # tools wrap JSON at the terminal's width
_READ_BYTES = 1 << 16
# A pager would wait for a key.
_ENVIRONMENT = {"COLUMNS": str(COLUMNS), "TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat", "AWS_PAGER": ""}


class Terminal:
    def __init__(self, child: "pexpect.spawn[bytes]") -> None:
        self._child = child

    def read(self, seconds: float) -> bytes:
        """What arrives within that time, if anything."""
        # Not pexpect's read: at the end of the output it waits, with no timeout, for the tool to exit.
        readable = select.poll()
        readable.register(self._child.child_fd, select.POLLIN)
        if not readable.poll(seconds * 1000):
            return b""
        try:
            return os.read(self._child.child_fd, _READ_BYTES)
        except OSError:  # nobody holds the tool's side open any more
            time.sleep(seconds / 20)
            return b""

    def type(self, keys: str) -> None:
        with suppress(OSError):  # the tool has gone, and its exit code will say how
            self._child.send(keys)

    def reads_lines(self) -> bool:
        """False while the tool takes each key as it is pressed."""
        with suppress(termios.error):
            return bool(termios.tcgetattr(self._child.child_fd)[3] & termios.ICANON)
        return True

    def exit_code(self) -> int | None:
        """As a shell reports it; None while the tool runs."""
        if self._child.isalive():
            return None
        return 128 + self._child.signalstatus if self._child.signalstatus else self._child.exitstatus


@contextmanager
def start(command: Sequence[str], folder: Path) -> Iterator[Terminal]:
    """Leaving the block ends the tool, and what it started, if it is still running."""
    with tethered() as tether:
        child = _spawn(command, folder, tether.environment)
        try:
            tether.follow(child.pid)
            yield Terminal(child)
        finally:
            _end(child)
            tether.follow(None)


def _spawn(command: Sequence[str], folder: Path, variables: dict[str, str]) -> "pexpect.spawn[bytes]":
    processes.require_program(command, folder)
    program, *arguments = command
    if "/" in program:
        program = str(folder.absolute() / program)
    try:
        child: pexpect.spawn[bytes] = pexpect.spawn(
            program if arguments else shlex.quote(program),  # alone, pexpect takes it for a command line
            arguments,
            cwd=str(folder),
            env=processes.child_environment() | _ENVIRONMENT | variables,
            dimensions=(50, COLUMNS),
            preexec_fn=_prepare_child,
        )
    except (OSError, pexpect.ExceptionPexpect) as error:
        raise Refused(
            f"cannot run `{shlex.join(command)}`: {getattr(error, 'strerror', error)}",
            "check that the program and its interpreter exist, and that this account may run them",
        ) from error
    child.delaybeforesend = None
    child.ptyproc.delayafterclose = 0  # type: ignore[attr-defined]
    return child


def _prepare_child() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the tool would inherit that


def _end(child: "pexpect.spawn[bytes]") -> None:
    if child.pid and child.isalive():
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    # A tool under sudo cannot be signalled. Closing its terminal ends it.
    with suppress(pexpect.ExceptionPexpect):
        child.close()
