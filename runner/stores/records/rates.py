"""How fast each phase went last time, for the time budget. Losing them only makes the estimate cruder."""

import json
from contextlib import suppress
from pathlib import Path

from runner.system.files import write_atomic

FORMAT = 1


def read_rates(state_folder: Path) -> dict[str, float]:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        rates = json.loads((state_folder / "rates.json").read_bytes())["units_a_second"]
        return {phase: float(rate) for phase, rate in rates.items() if rate > 0}
    return {}


def note_rate(state_folder: Path, phase: str, rate: float) -> None:
    document = {"format": FORMAT, "units_a_second": {**read_rates(state_folder), phase: rate}}
    with suppress(OSError):
        write_atomic(state_folder / "rates.json", json.dumps(document).encode())
