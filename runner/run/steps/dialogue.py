"""One run of a tool that prints a plan and asks. authorisation.py decides what to answer."""

import os
import select
import shlex
import signal
import termios
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pexpect

from runner.run.steps import authorisation
from runner.run.steps.transcript import Transcript
from runner.system import processes, stopping
from runner.system.errors import Refused
from runner.system.secrets import mask
from runner.system.tether import tethered

# A tool in a terminal of its own, which cannot outlive the runner.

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
        # Not `poll` either, which on macOS does not work on a terminal.
        if not select.select([self._child.child_fd], [], [], seconds)[0]:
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
def _started(command: Sequence[str], folder: Path) -> Iterator[Terminal]:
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


MAX_BYTES_BEFORE_YES = 32 << 20
_QUIET_SECONDS = 0.1  # only output that has come to rest can be a question
_SECONDS_TO_LEAVE = 10  # for a tool that was told no, and may have a lock to give back
_SECONDS_OF_LAST_WORDS = 3
_MOST_ANSWERS = 5


@dataclass
class DialogueEnd:
    exit_code: int | None = None  # None: the runner ended it
    plan: str | None = None  # what it printed before its first prompt
    authorised: bool = False  # it got a `y`
    refusal: str = ""  # why it first got an `n`, or else why it was ended


@dataclass
class Dialogue:
    """With no `expected` plan, the answer is always `n`."""

    expected: str | None
    transcript: Transcript
    timeout: float
    silence: float

    def run(self, command: Sequence[str], folder: Path) -> DialogueEnd:
        self._outcome = DialogueEnd()
        self._answers = 0
        self._enter_due = False
        self._heard_at = time.monotonic()
        self._deadline = self._heard_at + self.timeout
        try:
            with _started(command, folder) as tool:
                self._converse(tool)
        finally:
            self.transcript.flush()
        return self._outcome

    def _converse(self, tool: Terminal) -> None:
        outcome = self._outcome
        while (exit_code := tool.exit_code()) is None:
            if not outcome.authorised:
                stopping.safe_point()
            if not self._listen(tool) and time.monotonic() - self._heard_at >= _QUIET_SECONDS:
                self._respond(tool)
            if reason := self._reason_to_end():
                outcome.refusal = outcome.refusal or reason
                return
        outcome.exit_code = exit_code
        # Read its remaining output, but not for ever: a daemon that it started may go on printing.
        give_up = time.monotonic() + _SECONDS_OF_LAST_WORDS
        while self._listen(tool) and time.monotonic() < give_up and self.transcript.size < self._most_bytes():
            pass

    def _listen(self, tool: Terminal) -> bool:
        if data := tool.read(_QUIET_SECONDS):
            self.transcript.add(data)
            self._heard_at = time.monotonic()
        return bool(data)

    def _respond(self, tool: Terminal) -> None:
        recent = self.transcript.since_answer()
        if self._enter_due:
            # A tool that acted on the key alone would take Enter as the default answer to its next question.
            self._enter_due = False
            if not tool.reads_lines() and "\n" not in recent and not authorisation.question(recent):
                self._type(tool, "\r")
        elif asked := authorisation.question(recent):
            key = self._answer(asked)
            self._enter_due = not tool.reads_lines()
            self.transcript.note_answer()
            self._type(tool, key if self._enter_due else key + "\n")

    def _type(self, tool: Terminal, keys: str) -> None:
        tool.type(keys)
        self._heard_at = time.monotonic()

    def _answer(self, asked: str) -> str:
        outcome, first = self._outcome, self._answers == 0
        output = self.transcript.before_answer() if first else ""
        decision = authorisation.decide(output, asked, self.expected, mask, first=first)
        self._answers += 1
        outcome.plan = outcome.plan or decision.plan
        outcome.refusal = outcome.refusal or decision.refusal
        if not decision.refusal:
            stopping.safe_point()
            outcome.authorised = True
            return "y"
        if not outcome.authorised:
            self._deadline = min(self._deadline, time.monotonic() + _SECONDS_TO_LEAVE)
        return "n"

    def _most_bytes(self) -> int:
        return processes.MAX_OUTPUT_BYTES if self._outcome.authorised else MAX_BYTES_BEFORE_YES

    def _reason_to_end(self) -> str | None:
        now = time.monotonic()
        if self.transcript.size > self._most_bytes():
            return f"it printed more than the limit of {self._most_bytes() >> 20} MB"
        if self._answers > _MOST_ANSWERS:
            return "it kept asking"
        if now > self._deadline:
            return f"it did not end within its timeout of {self.timeout:g} s"
        if now - self._heard_at > self.silence:
            if not self._outcome.authorised:
                return f"it was silent for {self.silence:g} s without asking `{authorisation.PROMPT}`"
            # After a y, a silent tool is probably working, and ending it would leave the work half done.
            if self.transcript.since_answer().rstrip(" ").endswith("?"):
                return f"it was silent for {self.silence:g} s after a question that has no known answer"
        return None
