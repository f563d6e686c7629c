"""`authorize`: exact authorisation, for a shell script."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from runner.release.settings.steps import SILENCE_SECONDS, TIMEOUT_SECONDS
from runner.system import console, stopping
from runner.system.errors import BadInput, Refused
from runner.system.files import write_atomic

_CAPTURE = "the same command with --capture writes the tool's present plan there"


def authorize(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The tool to run.")],
    expect: Annotated[Path, typer.Option(metavar="PLAN.json", help="The one plan that gets a y.")],
    capture: Annotated[bool, typer.Option("--capture", help="Answer n, and write PLAN.json.")] = False,
    transcript: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Keep the masked output there.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(min=0.1, metavar="SECONDS", help="For the whole run.")
    ] = TIMEOUT_SECONDS,
    silence: Annotated[
        float, typer.Option(min=0.1, metavar="SECONDS", help="Without output, before the prompt.")
    ] = SILENCE_SECONDS,
) -> None:
    """Run a tool, and answer y only to the expected plan.

    Exits 3 if it ever answered n or had to end the tool, else as the tool did.
    """
    from runner.run.steps.dialogue import Dialogue
    from runner.run.steps.transcript import Transcript

    expected = None if capture else _read_plan(expect)
    output = Transcript(show=console.say)
    try:
        with stopping.stop_on_signals():
            outcome = Dialogue(expected, output, timeout, silence).run(command, Path.cwd())
    finally:
        if transcript:
            write_atomic(transcript, output.masked().encode())

    shown = f"`{shlex.join(command)}`"
    if capture and outcome.plan:
        write_atomic(expect, outcome.plan.encode() + b"\n")
    elif outcome.refusal and outcome.plan and not outcome.authorised:
        raise Refused(f"{shown} was answered n, since {outcome.refusal}", f"if {expect} is stale, {_CAPTURE}")
    elif outcome.refusal or capture:
        reason = outcome.refusal or "it ended without asking"
        raise Refused(
            f"{shown} was refused, since {reason}{output.last_words()}", "run it by hand to see why"
        )
    else:
        if not outcome.authorised:
            console.warn(f"{shown} ended without asking, so nothing was authorised")
        raise typer.Exit(outcome.exit_code or 0)


def _read_plan(path: Path) -> str:
    from runner.run.steps import step_plan

    try:
        text = path.read_text(encoding="utf-8-sig")
        plan = step_plan.parse(text)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}", _CAPTURE) from None
    except UnicodeDecodeError:
        raise BadInput(f"{path}:1: the plan is not UTF-8", f"save it as UTF-8; or {_CAPTURE}") from None
    except step_plan.BadPlan as problem:
        raise BadInput(f"{path}:{problem.line}: the plan {problem}", f"correct it; or {_CAPTURE}") from None
    if not isinstance(plan, dict | list):
        raise BadInput(f"{path}:1: the plan is not a JSON object or list", _CAPTURE)
    return text
