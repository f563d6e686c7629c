"""A run's waits: at a gate, and in the countdown."""

import math
import time
from collections.abc import Sequence
from typing import NoReturn

from runner.errors import Stopped
from runner.gates.gate import Gate, Rejection
from runner.model import evidence
from runner.model.cutover import Ending
from runner.model.gate import Approval
from runner.phases.reporting import Declined
from runner.phases.run import Run
from runner.system import console, stopping
from runner.system.locks import DisplacedByRollback

_MAIN_GATES = {1, 2, 3, 4}
_LAST_CALL_SECONDS = 30


def gate_for(run: Run, number: int, text: bytes, *, needs_person: bool = False) -> Gate:
    plan = run.plan
    # A rejected page may not slip out with tomorrow's post: one gate, at least, shows it to a person.
    would_slip_out = number == 3 and run.rules.auto >= _MAIN_GATES and run.record.rejected_pages_in(plan)
    needs_person = needs_person or bool(would_slip_out or run.record.setbacks(plan.release.id))
    return Gate(
        run.workspace.paths.state,
        plan.name,
        number,
        text,
        run.rules,
        run.reporter.record,
        may_pass_alone=number in run.rules.auto and not needs_person,
        bot_token=run.reporter.bot_token,
    )


def hold(run: Run, number: int, subject: str, body: Sequence[str]) -> None:
    pass_gate(run, gate_for(run, number, evidence.hold_text(number, subject, run.plan, run.record, body)))


def pass_gate(run: Run, gate: Gate) -> None:
    stopping.safe_point()
    if (answer := gate.poll()) is None:
        gate.announce(run.workspace.paths.command("approve", "--sha", gate.subject.sha256))
        run.reporter.holding(gate.files, gate.subject.sha256, signers=run.rules.signers)
        answer = gate.wait(run.reporter.keep_status)
        run.reporter.running()
        if isinstance(answer, Approval):
            run.reporter.notify("working")
    if isinstance(answer, Rejection):
        was_counting = gate.subject.gate == 4 and gate.files.go.exists()
        _decline(run, gate, "cancelled" if was_counting else "rejected", answer.by)
    run.approvals[gate.subject.gate] = answer
    run.check_budget()


def count_down(run: Run, gate: Gate) -> bool:
    """Leave time to cancel. False if GO-4 has gone meanwhile."""
    if not run.workspace.config.countdown:
        return True
    try:
        return _count(run, gate)
    except Stopped as stop:
        by_rollback = isinstance(stop, DisplacedByRollback)
        if not isinstance(stop, Declined) and (by_rollback or run.workspace.paths.stop_file.exists()):
            _end_release(run, gate, "cancelled", "rollback" if by_rollback else "STOP", pages=False)
            raise Declined(
                f"{stop.cause}; the countdown is cancelled, and GO-4 is void", stop.remedy
            ) from None
        raise


def _count(run: Run, gate: Gate) -> bool:
    total = run.workspace.config.countdown
    marks = sorted({mark for mark in (total / 2, _LAST_CALL_SECONDS) if mark < total})
    left, shown, ticked = float(total), None, time.monotonic()
    while left > 0:
        answer = gate.poll()
        if isinstance(answer, Rejection):
            _decline(run, gate, "cancelled", answer.by)
        if answer is None:
            return False
        run.approvals[4] = answer
        paused = _began_with_tap(run) and not run.reporter.hears_cancel()
        now = time.monotonic()
        left, ticked = left - (0 if paused else now - ticked), now
        if left > 0 and shown != (showing := (paused, sum(left <= mark for mark in marks))):
            shown = showing
            _show_countdown(run, gate, math.ceil(left), paused)
        run.reporter.keep_status()
        stopping.sleep(stopping.POLL_SECONDS)
    return True


def _began_with_tap(run: Run) -> bool:
    by_people = [approval for _, approval in sorted(run.approvals.items()) if approval.method != "auto"]
    return bool(by_people) and by_people[-1].method == "telegram"


def _show_countdown(run: Run, gate: Gate, seconds: int, paused: bool) -> None:
    line = f"countdown: {seconds} s to the switch"
    if paused:
        line += f"; paused until the cancel button can be heard, or {gate.files.go} is replaced by hand"
    console.say(f"{line}. To cancel: {run.workspace.paths.command('stop')}")
    run.reporter.running(line)
    run.reporter.notify("countdown", gate=4, sha256=gate.subject.sha256, seconds_left=seconds, paused=paused)


def _decline(run: Run, gate: Gate, ending: Ending, by: str) -> NoReturn:
    _end_release(run, gate, ending, by, pages=True)
    raise Declined(
        f"release {run.plan.release.id} was {ending} by {by}",
        "nothing went live; the next start seals the inputs as they are then",
    )


def _end_release(run: Run, gate: Gate, ending: Ending, by: str, *, pages: bool) -> None:
    """The site's record comes first: it changes HOLD-4, which voids GO-4 even if we die here."""
    plan = run.plan
    run.workspace.memory.change(lambda r: (r.reject_pages(plan) if pages else r).end(plan.release.id, ending))
    run.reporter.record("outcome", outcome=ending, by=by, cause=f"at HOLD-{gate.subject.gate}")
    gate.files.void()
