"""The entry point: finds the command, and turns its error into an exit code."""

import gc
import os
import sys
import traceback
from pathlib import Path

from runner.errors import RunnerError, from_os_error
from runner.system import console, streams


def main() -> None:
    # File names are part of the release ID, so no locale may change how they are read.
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    streams.make_unfailing()
    gc.set_threshold(100_000)  # a release is very many small objects that form no cycles
    try:
        _dispatch(sys.argv[1:])
    except (RunnerError, OSError) as raised:
        error = raised if isinstance(raised, RunnerError) else from_os_error(raised)
        console.warn(str(error))
        sys.exit(error.exit_code)
    except Exception:
        console.warn(f"{traceback.format_exc()}This is a bug in release-runner. Starting again is safe.")
        sys.exit(RunnerError.exit_code)
    finally:
        gc.freeze()  # or the interpreter would search all of them once more as it exits


def _dispatch(words: list[str]) -> None:
    """Imports only the command that was asked for. Scripts poll `status`, so that skips even the parser."""
    match words:
        case ["status", file] | ["status", file, "--json"] | ["status", "--json", file] if file[:1] != "-":
            from runner.cli.status import show_status

            show_status(Path(file), as_json="--json" in words)
        case _:
            from runner.cli.app import COMMANDS, build_app

            build_app([name for name in words[:1] if name in COMMANDS] or COMMANDS)(
                prog_name="release-runner"
            )
