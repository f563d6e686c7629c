"""Whether the remaining work, and a rollback, fit before the window ends."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from runner.system.errors import Refused

PHASES = ("checks", "upload", "mappings", "steps", "deploy", "verify", "cutover")

# Work is counted in units: one for each file, row or URL, and one for each 100 kB.
_BYTES_A_UNIT = 100_000
# Units a second until a run has measured its own: 5 MB/s up, 200 small requests a second.
ASSUMED_RATES = {"upload": 50.0, "mappings": 1000.0, "steps": 0.2, "deploy": 200.0, "verify": 200.0}
# With fewer units than this, start-up time distorts the measured rate.
MEASURABLE_UNITS = 500


def units(sizes: Iterable[int]) -> float:
    return sum(1 + size / _BYTES_A_UNIT for size in sizes)


def seconds_needed(work: Mapping[str, float], rates: Mapping[str, float], *, fixed: float) -> float:
    """`work` is what remains of each phase. That of the cutover is sweeps, so it goes at their rate."""
    return fixed + sum(
        amount / rates["verify" if phase == "cutover" else phase] for phase, amount in work.items()
    )


def check_window(starts: datetime | None, ends: datetime | None, now: float, needed: float) -> None:
    if ends is None:
        return
    if (left := ends.timestamp() - max(now, starts.timestamp() if starts else now)) >= needed:
        return
    remains = f"{left:,.0f} s are left" if left > 0 else "that has passed"
    raise Refused(
        f"the remaining work and a rollback need about {needed:,.0f} s, "
        f"but window_ends is {ends.isoformat()} and {remains}",
        "move window_ends, which needs no reseal, and start again",
    )


def is_in_window(starts: datetime | None, ends: datetime | None, now: float) -> bool:
    return (starts is None or starts.timestamp() <= now) and (ends is None or now <= ends.timestamp())
