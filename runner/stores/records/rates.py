"""How fast each phase went last time, for the time budget. Losing them only makes the estimate cruder."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.system import formats
from runner.system.files import write_atomic
from runner.system.formats import Record


@dataclass
class _Rates:
    units_a_second: dict[str, float]  # by phase


_RATES, _FILE = Record(_Rates, formats.RATES), "rates.json"


def read_rates(state_folder: Path) -> dict[str, float]:
    noted = _RATES.read_or_none(state_folder / _FILE) or _Rates({})
    return {phase: rate for phase, rate in noted.units_a_second.items() if rate > 0}


def note_rate(state_folder: Path, phase: str, rate: float) -> None:
    rates = _Rates({**read_rates(state_folder), phase: rate})
    with suppress(OSError):
        write_atomic(state_folder / _FILE, _RATES.to_bytes(rates))
