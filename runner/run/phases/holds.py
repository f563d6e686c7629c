"""The waits: at a gate, for the window, in the countdown, and for the settings to be corrected."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from runner.approval.gates.asking import TerminalApproval, is_at_a_terminal
from runner.approval.gates.gate import Gate
from runner.approval.gates.rules import rules_for
from runner.approval.notify.opening import BOT_TOKEN
from runner.machine.actions import CountDown, GateAnswer, Hold
from runner.machine.facts import Terms
from runner.machine.gate import Approval, GateRules, Rejection, warnings_in
from runner.release.locations import Locations
from runner.release.settings import Config
from runner.release.settings.policy import load_policy
from runner.run.phases.reporting import Reporter
from runner.run.release_file import reread_config
from runner.system import console, stopping
from runner.system.errors import RunnerError, SeveralErrors, Stopped, collect
from runner.system.locks import Displaced
from runner.system.secrets import credential

if TYPE_CHECKING:
    from runner.run.phases.reviews import ReviewFiles

_LAST_CALL_SECONDS = 30
_REREAD_SECONDS = 0.5


def read_terms(file: Path) -> Terms | RunnerError:
    """From release.toml and the host's policy, as they are at this moment."""
    errors: list[RunnerError] = []
    with collect(errors):
        config = reread_config(file)
        return Terms(rules_for(config, load_policy()), config.window_starts, config.window_ends)
    return SeveralErrors(errors)


class Holds:
    """`unlock` gives up the site's lock, since a runner that only waits must not block a rollback."""

    def __init__(
        self, config: Config, paths: Locations, reporter: Reporter, unlock: Callable[[], None]
    ) -> None:
        self._config, self._paths, self._reporter, self._unlock = config, paths, reporter, unlock
        self._gates: dict[Hold, tuple[GateRules, Gate]] = {}  # each remembers what it has recorded
        self._terms_read_at = 0.0
        self.review_files: ReviewFiles | None = None  # set once the startup checks have passed

    def await_answer(self, hold: Hold, terms: Terms | RunnerError) -> GateAnswer:
        assert isinstance(terms, Terms)
        gate, reporter = self._gate(hold, terms.rules), self._reporter
        if (given := gate.poll()) is not None:
            return GateAnswer(self._with_ending(given, gate), waited=False)
        self._unlock()
        command = self._paths.command("approve", "--sha", hold.sha256)
        key = " --key KEY" * (terms.rules.signers is not None)
        with self._review(hold, command + key) as page:
            signers = terms.rules.signers
            # Whoever starts a release may not be one of its signers, so only a plain gate asks.
            will_ask = signers is None and is_at_a_terminal()
            gate.announce(command, will_ask=will_ask)
            if page and (url := self._config.deploy.review_url()) and url.encode() not in hold.text:
                console.say(f"Review page: {url}")
            reporter.holding(
                gate.files, hold.sha256, signers=signers, warnings=warnings_in(hold.text), page=page
            )
            with closing(TerminalApproval(gate, hold.text, will_ask=will_ask)) as terminal:
                while (
                    not self._have_changed(terms, at_once=gate.files.go.exists())
                    and (given := gate.poll()) is None
                ):
                    terminal.poll()
                    reporter.keep_status()
                    stopping.sleep(stopping.POLL_SECONDS)
        reporter.running()
        if isinstance(given, Approval):
            reporter.notify("working")
        return GateAnswer(self._with_ending(given, gate), waited=True)

    def count_down(self, action: CountDown, terms: Terms | RunnerError) -> GateAnswer:
        assert isinstance(terms, Terms)
        gate = self._gate(action.hold, terms.rules)
        self._unlock()
        given = self._await_window(gate, terms)
        self._reporter.running()
        if isinstance(given, Approval) and self._config.countdown:
            try:
                given = self._count(gate, terms, given, action.began_with_tap)
            except Stopped as stop:
                is_displaced = isinstance(stop, Displaced)
                if not (is_displaced or self._paths.stop_file.exists()):
                    raise
                given = Rejection("another command" if is_displaced else "STOP", stop=stop)
        return GateAnswer(
            given._replace(ending="cancelled") if isinstance(given, Rejection) else given, waited=True
        )

    def await_settings(self, error: RunnerError) -> None:
        self._unlock()
        console.warn(f"{error}\nNo gate opens until that is corrected. The runner waits, and then goes on.")
        self._reporter.running(f"waiting for a correction: {error.cause.splitlines()[0]}")
        while str(read_terms(self._config.file)) == str(error):
            stopping.sleep(_REREAD_SECONDS)
        self._reporter.running()

    @contextmanager
    def _review(self, hold: Hold, command: str) -> Iterator[bytes]:
        """review.html, which lies beside the HOLD for as long as that waits."""
        if self.review_files is None:  # the gate of a rollback
            yield b""
            return
        try:
            yield self.review_files.write(hold, command, self._reporter.preview_url)
        finally:
            self.review_files.remove_page()

    def _gate(self, hold: Hold, rules: GateRules) -> Gate:
        if hold not in self._gates or self._gates[hold][0] != rules:
            gate = Gate(
                self._paths.state,
                self._config.name,
                hold.gate,
                hold.text,
                rules,
                self._reporter.record,
                may_pass_alone=hold.gate in rules.auto and not hold.needs_person,
                bot_token=credential(BOT_TOKEN) if self._config.telegram else None,
            )
            self._gates[hold] = rules, gate
        return self._gates[hold][1]

    def _have_changed(self, terms: Terms, *, at_once: bool = False) -> bool:
        if not at_once and time.monotonic() - self._terms_read_at < _REREAD_SECONDS:
            return False
        self._terms_read_at = time.monotonic()
        return read_terms(self._config.file) != terms

    @staticmethod
    def _with_ending(given: Approval | Rejection | None, gate: Gate) -> Approval | Rejection | None:
        """A rejection after GO-4 counts as a cancel: it was aimed at the countdown of a runner that died."""
        was_counting = gate.subject.gate == 4 and gate.files.go.exists()
        return given._replace(ending="cancelled") if isinstance(given, Rejection) and was_counting else given

    def _await_window(self, gate: Gate, terms: Terms) -> Approval | Rejection | None:
        given, starts = gate.poll(), terms.window_starts
        if starts and time.time() < starts.timestamp():
            line = f"approved; the switch waits for window_starts, {starts.isoformat()}"
            console.say(
                f"{line}. To call it off: {self._paths.command('reject', '--sha', gate.subject.sha256)}"
            )
            self._reporter.running(line)
            self._reporter.scheduled(gate.files, gate.subject.sha256, starts.isoformat())
            while isinstance(given := gate.poll(), Approval) and time.time() < starts.timestamp():
                if self._have_changed(terms):
                    return None
                self._reporter.keep_status()
                stopping.sleep(stopping.POLL_SECONDS)
        return given

    def _count(
        self, gate: Gate, terms: Terms, first: Approval, began_with_tap: bool
    ) -> Approval | Rejection | None:
        """One who approved from a phone must be able to cancel from it, so the count waits for the button."""
        total = self._config.countdown
        marks = sorted({mark for mark in (total / 2, _LAST_CALL_SECONDS) if mark < total})
        left, shown, ticked = float(total), None, time.monotonic()
        given: Approval | Rejection | None = first
        while left > 0 and isinstance(given := gate.poll(), Approval):
            if self._have_changed(terms):
                return None
            is_by_tap = given.method == "telegram" or (began_with_tap and given.method == "auto")
            paused = is_by_tap and not self._reporter.hears_cancel()
            now = time.monotonic()
            left, ticked = left - (0 if paused else now - ticked), now
            if left > 0 and shown != (showing := (paused, sum(left <= mark for mark in marks))):
                shown = showing
                self._show_countdown(gate, math.ceil(left), paused)
            self._reporter.keep_status()
            stopping.sleep(stopping.POLL_SECONDS)
        return given

    def _show_countdown(self, gate: Gate, seconds: int, paused: bool) -> None:
        line = f"countdown: {seconds} s to the switch"
        if paused:
            line += (
                "; paused until the runner can receive the cancel button from Telegram again, or "
                f"{gate.files.go} is replaced by hand"
            )
        console.say(f"{line}. To cancel: {self._paths.command('stop')}")
        self._reporter.running(line)
        self._reporter.notify(
            "countdown", gate=4, sha256=gate.subject.sha256, seconds_left=seconds, paused=paused
        )
