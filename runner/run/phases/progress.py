"""The phases of one start: which RESUME_AT skips, which have been entered, and how much work is left."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from runner.machine import budget
from runner.machine.budget import PHASES
from runner.release.deployment import Behaviour
from runner.release.settings import Config
from runner.stores.records.rates import note_rate, read_rates
from runner.system import stopping
from runner.system.errors import BadInput, Refused
from runner.system.text import one_line


class Progress:
    def __init__(
        self, state: Path, on_enter: Callable[[str], None] = lambda phase: None, resume_at: str | None = None
    ) -> None:
        self._state, self._on_enter, self._resume_at = state, on_enter, resume_at or PHASES[0]
        self.work: dict[str, float] = {}  # the time budget's units that remain, by phase
        self.entered: set[str] = set()

    def require_known_phase(self) -> None:
        if self._resume_at not in PHASES:
            raise BadInput(
                f"RESUME_AT={one_line(self._resume_at)[:40]} names no phase",
                f"use one of {', '.join(PHASES)}",
            )

    def skips(self, phase: str) -> bool:
        return self._resume_at in PHASES and PHASES.index(phase) < PHASES.index(self._resume_at)

    def refuse_if_skipped(self, phase: str, to_do: Sequence[object], what: str) -> None:
        if to_do and self.skips(phase):
            raise Refused(
                f"RESUME_AT is {self._resume_at}, but {phase} is unfinished: {what}",
                f"start with RESUME_AT={phase}, or without RESUME_AT",
            )

    def seconds_needed(self, config: Config, behaviour: Behaviour) -> float:
        """For the work that remains, the switch and a rollback."""
        rates = dict(self._rates)
        if limit := behaviour.max_rate if config.verify.max_rate is None else config.verify.max_rate:
            rates["verify"] = min(rates["verify"], limit)
        return budget.seconds_needed(self.work, rates, fixed=config.deploy.switch_seconds)

    @contextmanager
    def doing(self, phase: str) -> Iterator[None]:
        stopping.safe_point()
        self.entered.add(phase)
        self._on_enter(phase)
        started = time.monotonic()
        yield
        if (done := self.work.pop(phase, 0)) >= budget.MEASURABLE_UNITS:
            note_rate(self._state, phase, done / (time.monotonic() - started))

    @cached_property
    def _rates(self) -> dict[str, float]:
        return {**budget.ASSUMED_RATES, **read_rates(self._state)}
