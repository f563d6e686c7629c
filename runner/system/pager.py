"""Shows a long text: through the user's pager at a terminal, and plainly anywhere else."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress

from runner.system import console
from runner.system.processes import child_environment


def start_pager(text: str, paint: Callable[[str], str]) -> subprocess.Popen[bytes] | None:
    """The pager, which the caller waits for or ends. None if the text has been printed instead."""
    if sys.stdout.isatty() and (pager := os.environ.get("PAGER", "less").strip()):
        # A file, so that nobody is blocked while the reader stays on the first page.
        with suppress(OSError, ValueError), tempfile.TemporaryFile() as file:
            file.write(console.for_output(text, paint).encode(errors="backslashreplace") + b"\n")
            file.seek(0)
            # As git has it: show colours, leave the text on the screen, and end at once if it fits.
            environment = {"LESS": "FRX", **child_environment()}
            return subprocess.Popen(shlex.split(pager), stdin=file, env=environment)
    console.say(text, paint)
    return None
