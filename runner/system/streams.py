"""Standard streams that cannot fail. A closed pipe, a full log or a lost terminal must not end a release."""

import errno
import io
import os
import sys
from typing import Any, TextIO

# Nobody is reading, so nothing of use was lost.
_NO_READER = (errno.EPIPE, errno.EIO, errno.EBADF)


class _Output(io.FileIO):
    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            return len(data)


def make_unfailing() -> None:
    """Call first of all. It covers the libraries that print, and the interpreter's last flush."""
    # The next file to be opened would take the place of a closed stream, and receive its output.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())
    if sys.stdout is sys.__stdout__:
        sys.stdout = _reopened(1, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _reopened(2, sys.stderr)


def _reopened(descriptor: int, stream: TextIO | None) -> TextIO:
    buffer = io.BufferedWriter(_Output(descriptor, "w", closefd=False))
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=True)


def require_written() -> None:
    """For output that is the command's result: raise if it was cut short, as by a full disk."""
    sys.stdout.flush()
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    if isinstance(raw, _Output) and raw.failure and raw.failure.errno not in _NO_READER:
        raise OSError(raw.failure.errno, raw.failure.strerror, "standard output")
