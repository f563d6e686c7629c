"""Ends everything that a command started, even if the runner is killed while the command runs.

A small shell waits on a pipe from the runner. When the pipe closes, however that came about, the shell kills
the command and its process group. Where there is a /proc, it then kills every process that bears the tether's
mark, which finds those that left the group, as `timeout` and `setsid` do. It cannot reach a process of
another account, or on another machine.
"""

import os
import secrets
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from runner.system import linux

VARIABLE = "RELEASE_RUNNER_TETHER"
_WATCHER = """
while read -r line; do command=$line; done
[ -z "$command" ] || kill -s KILL -- "-$command" || kill -s KILL "$command"
for _ in 1 2 3 4 5 6 7 8; do  # again, since one of them may just have forked
    found=$(grep -lsF "$1" /proc/[0-9]*/environ /proc/[0-9]*/limits | cut -d/ -f3)
    [ "$found" ] || break
    kill -s KILL $found
done
"""
# Hold it to start or fork a process, or that could be born with the mark of another thread's command.
STARTING = threading.Lock()


def start_untethered(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """For a process that no tether may kill."""
    with STARTING:
        return subprocess.Popen(command, **options)


class Tether:
    def __init__(self) -> None:
        self._mark = 10**18 + secrets.randbelow(10**18)
        self.environment = {VARIABLE: str(self._mark)}  # each command must be given this
        self._watcher = start_untethered(
            ["/bin/sh", "-c", _WATCHER, "release-runner-tether", str(self._mark)],
            bufsize=0,
            cwd="/",
            env={"PATH": os.environ.get("PATH", os.defpath)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def start(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """The command never runs unwatched: it is born with the mark, or else names itself before its exec.

        The second way is the slower by far, since Python must then copy the whole runner for each command.
        """
        with STARTING, linux.marking_children(self._mark) as is_marked:
            name_itself = None if is_marked else lambda: self.follow(os.getpid())
            child = subprocess.Popen(command, preexec_fn=name_itself, **options)
        self.follow(child.pid)
        return child

    def follow(self, pid: int | None) -> None:
        """Name the running command; None once it has ended, since IDs are reused."""
        assert self._watcher.stdin
        with suppress(BrokenPipeError):
            self._watcher.stdin.write(f"{pid or ''}\n".encode())

    def end_all(self) -> None:
        with self._watcher:  # closes the pipe, and waits
            pass

    def let_go(self) -> None:
        with self._watcher:
            self._watcher.kill()


@contextmanager
def tethered() -> Iterator[Tether]:
    """If the block fails or the runner dies in it, its commands end. Otherwise their daemons stay."""
    tether = Tether()
    try:
        yield tether
    except BaseException:
        tether.end_all()
        raise
    tether.let_go()
