"""A step of a release: whether it is done, what it plans, and doing exactly that."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

from runner.release.settings.steps import StepConfig
from runner.run.steps.authorisation import PROMPT
from runner.run.steps.dialogue import Dialogue, DialogueEnd
from runner.run.steps.transcript import Transcript
from runner.system import processes
from runner.system.errors import Refused, RunnerError, Transient
from runner.system.retry import retrying

# Interpreters exit 1 when a program dies, which must not be read as "to do".
_CRASH = re.compile(
    r"""^ Traceback\ \(most\ recent\ call\ last\)
      | ^ (?:Syntax|Indentation|Tab|Import|ModuleNotFound)Error:
      | ^ \S*python[\d.]*:\ (?:No\ module\ named|Error\ while\ finding\ module)
      | ^ Fatal\ Python\ error:
      | ^ Node\.js\ v\d+ | ^ Error:\ Cannot\ find\ module
      | \(LoadError\)$ | ^ \S+\.rb:\d+:in\ .*\(\w*Error\)$
      | ^ Exception\ in\ thread\ "main" | ^ Error:\ Could\ not\ find\ or\ load\ main\ class""",
    re.MULTILINE | re.VERBOSE,
)
_RESEAL = (
    "if the new plan is right, as after a half-finished attempt, `release-runner seal FILE` captures it, "
    "and the next run shows it for approval anew"
)


def is_done(step: StepConfig, folder: Path) -> bool:
    processes.require_program(step.check, folder)
    checked = processes.run(step.check, cwd=folder, timeout=step.check_timeout)
    if checked.exit_code == 0:
        return True
    if checked.exit_code == 1 and not (_CRASH.search(checked.stderr) or _CRASH.search(checked.stdout)):
        processes.require_program(step.command, folder)
        return False
    how = "crashed" if checked.exit_code == 1 else "failed"
    raise Refused(
        f"step {step.name}: its check {how}: {checked.describe()}",
        "make it exit 0 (done) or 1 (to do) in the runner's environment, which `release-runner doctor` tries",
    )


def capture_plan(step: StepConfig, folder: Path) -> str:
    """Run the tool, answer `n`, and return its plan as canonical JSON with secrets concealed."""

    def attempt() -> str:
        transcript = Transcript()
        outcome = Dialogue(None, transcript, step.timeout, step.silence).run(step.command, folder)
        if outcome.plan is None:
            raise _failure(step, outcome, transcript)
        return outcome.plan

    return retrying(attempt, attempts=step.attempts)


def apply_step(step: StepConfig, folder: Path, expected: str, keep_transcript: Callable[[str], None]) -> None:
    """Return only once `check` says that the step is done."""

    def attempt() -> None:
        if is_done(step, folder):
            return
        transcript = Transcript()
        try:
            outcome = Dialogue(expected, transcript, step.timeout, step.silence).run(step.command, folder)
        finally:
            keep_transcript(transcript.masked())
        if outcome.refusal or outcome.exit_code != 0 or not outcome.authorised:
            raise _failure(step, outcome, transcript)
        if not is_done(step, folder):
            raise Refused(
                f"step {step.name}: its command succeeded, but `{shlex.join(step.check)}` still says to do"
                + transcript.last_words(),
                "find out which of the two is wrong, then start again",
            )

    retrying(attempt, attempts=step.attempts)


def _failure(step: StepConfig, outcome: DialogueEnd, transcript: Transcript) -> RunnerError:
    subject = f"step {step.name}: `{shlex.join(step.command)}`"
    if outcome.refusal and outcome.plan and not outcome.authorised:
        return Refused(f"{subject} was answered n, since {outcome.refusal}", _RESEAL)
    if outcome.refusal:
        cause = f"{subject} was refused, since {outcome.refusal}"
    elif outcome.exit_code == 0:
        cause = f"{subject} ended without asking `{PROMPT}`"
    else:
        cause = f"{subject} exited {outcome.exit_code}"
    cause += transcript.last_words()
    if _is_safe_to_retry(step, outcome, transcript):
        return Transient(cause)
    if outcome.authorised:
        return Refused(
            cause,
            "it had been answered y, so see what it did; the next start runs its check before anything else",
        )
    return Refused(
        cause, f"run it by hand: it must print a JSON plan, then ask `{PROMPT}` once, and nothing else"
    )


def _is_safe_to_retry(step: StepConfig, outcome: DialogueEnd, transcript: Transcript) -> bool:
    # Output that was left out may have held a line that forbids the retry.
    if outcome.refusal or outcome.exit_code is None or not transcript.complete:
        return False
    return any(failure.covers(outcome.exit_code, transcript.apart_from_plan()) for failure in step.retry)
