"""The entry point: finds the command, and turns its error into an exit code."""

import gc
import os
import sys
import traceback

from runner.cli.app import COMMANDS, build_app
from runner.system import console, streams
from runner.system.errors import RunnerError, from_os_error


def main() -> None:
    # File names are part of the release ID, so no locale may change how they are read.
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    streams.make_unfailing()
    # A release is very many small objects that form no cycles. Without this, `seal` is a sixth slower.
    gc.set_threshold(100_000)
    try:
        # Only the command that was asked for is imported, since some take a second to load.
        build_app([name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS)(
            prog_name="release-runner"
        )
    except (RunnerError, OSError) as raised:
        error = raised if isinstance(raised, RunnerError) else from_os_error(raised)
        console.warn(str(error))
        sys.exit(error.exit_code)
    except Exception:
        console.warn(f"{traceback.format_exc()}This is a bug in release-runner. Starting again is safe.")
        sys.exit(RunnerError.exit_code)
    finally:
        gc.freeze()  # or Python would spend a tenth of a second on collecting before it exits
