"""Ends everything that a command started, even if the runner is killed while the command runs.

The kernel can end a child with its parent, but not that child's children. So a small shell waits on a pipe
from the runner. When the pipe closes, however that came about, the shell kills the command's process group.
It then kills every process whose environment has the tether's token, which finds those that left the group,
as `timeout` and `setsid` do. It cannot reach a process of another account, or on another machine.
"""

import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

VARIABLE = "RELEASE_RUNNER_TETHER"
_WATCHER = """
while read -r line; do group=$line; done
[ -z "$group" ] || kill -s KILL -- "-$group"
for _ in 1 2 3 4 5 6 7 8; do  # again, since one of them may just have forked
    found=$(grep -lsF "$1" /proc/[0-9]*/environ | cut -d/ -f3)
    [ "$found" ] || break
    kill -s KILL $found
done
"""


class Tether:
    def __init__(self) -> None:
        token = secrets.token_hex(16)
        self.environment = {VARIABLE: token}  # each command must be given this
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHER, "release-runner-tether", f"{VARIABLE}={token}"],
            bufsize=0,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def follow(self, group: int | None) -> None:
        """Name the running command's process group; None once it has ended, since IDs are reused."""
        assert self._watcher.stdin
        with suppress(BrokenPipeError):
            self._watcher.stdin.write(f"{group or ''}\n".encode())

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
