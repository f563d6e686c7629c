"""The entry point: finds the command, and turns its error into an exit code, a message and JSON."""

import gc
import os
import sys
import traceback
from itertools import takewhile
from typing import Any

import typer

from runner.cli.app import COMMANDS, build_app
from runner.system import console, streams
from runner.system.errors import BadInput, RunnerError, errors_as_json, from_os_error

_UsageError: Any = typer.BadParameter.__base__  # typer does not export it


def main() -> None:
    # File names are part of the release ID, so no locale may change how they are read.
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    streams.make_unfailing()
    # A release is very many small objects that form no cycles. Without this, `seal` is a sixth slower.
    gc.set_threshold(500_000)
    # Before the words are parsed, so that a mistake in them is told in JSON too.
    if "--json" in takewhile(lambda word: word != "--", sys.argv[1:]):
        console.keep_stdout_for_json()
    try:
        error = _run_command()
    finally:
        gc.freeze()  # or Python would spend a tenth of a second on collecting before it exits
    try:
        console.write_json({"errors": errors_as_json([error])} if error else {})
    except OSError as unwritten:
        console.warn(str(from_os_error(unwritten)))
        error = error or from_os_error(unwritten)
    sys.exit(error.exit_code if error else 0)


def _run_command() -> RunnerError | None:
    """Returns the command's error, once that has been printed."""
    try:
        # Only the command that was asked for is imported, since some take a second to load.
        asked = [name for name in sys.argv[1:2] if name in COMMANDS]
        build_app(asked or COMMANDS)(prog_name="release-runner")
    except SystemExit as end:  # how typer ends, also when all went well
        if isinstance(mistake := end.__context__, _UsageError):
            return BadInput(mistake.format_message(), " ".join(["release-runner", *asked, "--help"]))
        if end.code:
            raise
    except (RunnerError, OSError) as raised:
        error = raised if isinstance(raised, RunnerError) else from_os_error(raised)
        console.warn(str(error))
        return error
    except Exception:
        bug = RunnerError(f"{traceback.format_exc()}This is a bug in release-runner. Starting again is safe.")
        console.warn(str(bug))
        return bug
    return None
