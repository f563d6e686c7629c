"""Asks a person whether to approve a HOLD. It never blocks, so that a GO file can open the gate meanwhile."""

import hashlib
import os
import select
import subprocess
import termios
from contextlib import suppress
from typing import Literal

from runner.approval.gates.files import GateFiles
from runner.approval.gates.gate import Gate
from runner.machine.gate import reviewed_line
from runner.release.changes.comparison_text import DIFF_FILE, digest_named_in
from runner.release.changes.edit_text import painted
from runner.system import console, stopping
from runner.system.accounts import starting_accounts
from runner.system.pager import start_pager
from runner.system.text import one_line

TypedAnswer = Literal["approve", "reject", "later"]

_REPLIES: dict[str, TypedAnswer] = {
    **dict.fromkeys(("y", "yes", "approve"), "approve"),
    **dict.fromkeys(("r", "reject"), "reject"),
    **dict.fromkeys(("n", "no", "q"), "later"),
}
_STDIN, _STDOUT = 0, 1


def is_at_a_terminal() -> bool:
    """Under --json a program reads the output, even if it has given the runner a terminal."""
    has_terminal = os.isatty(_STDIN) and os.isatty(_STDOUT) and not _is_in_the_background()
    return has_terminal and not console.is_for_json()


def _is_in_the_background() -> bool:
    """Reading the terminal would then suspend the process."""
    with suppress(OSError):
        return os.tcgetpgrp(_STDIN) != os.getpgrp()
    return False


def says_yes(question: str) -> bool:
    """Waits for an answer at the terminal. What was typed before the question is none."""
    with suppress(termios.error):
        termios.tcflush(_STDIN, termios.TCIFLUSH)
    console.say(question)
    while not select.select([_STDIN], [], [], stopping.POLL_SECONDS)[0]:
        stopping.safe_point()
    with suppress(OSError):
        return os.read(_STDIN, 1024).strip().lower() in (b"y", b"yes")
    return False


def printable(data: bytes) -> str:
    """Others can write the state folder, so a file from there may hold anything."""
    return "\n".join(map(one_line, data.decode(errors="replace").rstrip("\n").split("\n")))


class Question:
    def __init__(self, files: GateFiles, hold: bytes) -> None:
        self._files, self._digest = files, digest_named_in(hold)
        self._pager: subprocess.Popen[bytes] | None = None
        self._typed = b""
        self.reason = ""  # the words after an `r`
        self._ask()

    def poll(self) -> TypedAnswer | None:
        if self._pager:
            if self._pager.poll() is None:
                return None
            self._pager = None
            self._ask()
        if (line := self._line()) is None:
            return None
        word, _, rest = line.partition(" ")
        if _REPLIES.get(word.lower()) == "reject":
            self.reason = rest
            return "reject"
        line = line.lower()
        if reply := _REPLIES.get(line):
            return reply
        if line in ("d", "diff") and self._digest:
            self._show_diff()
        if not self._pager:
            self._ask()
        return None

    def close(self) -> None:
        if self._pager and self._pager.poll() is None:
            self._pager.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._pager.wait(1)

    def _ask(self) -> None:
        if is_at_a_terminal():  # what was typed before this HOLD was shown is no answer to it
            with suppress(termios.error):
                termios.tcflush(_STDIN, termios.TCIFLUSH)
            self._typed = b""
        diff = "d = show the full diff, " if self._digest else ""
        answers = f"y = yes, {diff}n = not now, r = reject the release (r REASON tells the author why)"
        console.say(f"Approve HOLD-{self._files.number}? {answers}")

    def _line(self) -> str | None:
        if b"\n" not in self._typed and not _is_in_the_background() and select.select([_STDIN], [], [], 0)[0]:
            try:
                self._typed += os.read(_STDIN, 1024) or b"\nn\n"  # the end of the input approves nothing
            except OSError:
                return "n"
        if b"\n" not in self._typed:
            return None
        line, _, self._typed = self._typed.lstrip(b"\n").partition(b"\n")
        return line.decode(errors="replace").strip()

    def _show_diff(self) -> None:
        diff = self._files.read_beside(DIFF_FILE)
        if diff is not None and hashlib.sha256(diff).hexdigest() == self._digest:
            self._pager = start_pager(printable(diff), painted)
        else:
            console.warn(
                f"{self._files.folder / DIFF_FILE} is missing, unreadable, or not the diff that this HOLD "
                "names, so it is not shown. Restart the runner, which writes it again."
            )


class TerminalApproval:
    """Lets whoever sits at a waiting runner answer its gate. It only writes files, which the gate judges."""

    def __init__(self, gate: Gate, hold: bytes, *, will_ask: bool) -> None:
        self._gate = gate
        self._question = Question(gate.files, hold) if will_ask else None

    def poll(self) -> None:
        if self._question is None or (reply := self._question.poll()) is None:
            return
        reason, files, subject = self._question.reason, self._gate.files, self._gate.subject
        self._question = None
        if reply == "approve":
            files.add_to_go(reviewed_line(subject, "at the terminal"), subject.sha256)
        elif reply == "reject":
            files.write_rejection(subject.sha256, starting_accounts()[0], reason)
        else:
            console.say("Still waiting. `release-runner review` asks again, and Ctrl-C stops the runner.")

    def close(self) -> None:
        if self._question:
            self._question.close()
