"""A shell that stays open on a server, for reads.

The runner asks each server what it serves before every step. Starting `ssh` for each question would cost
more than all the rest of a small release.
"""

import os
import secrets
import select
import subprocess
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from shlex import quote

from runner.system.files import CHUNK
from runner.system.processes import child_environment

_PATIENCE_SECONDS = 30


class Session:
    """It ends with the runner, since the shell then reads the end of its stdin."""

    def __init__(self, shell: Sequence[str], cwd: Path) -> None:
        self._process = subprocess.Popen(
            shell,
            cwd=cwd,
            env=child_environment(),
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
