"""What the startup checks hand to the rest of a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.machine.concerns import Concerns
from runner.run.phases.site_checks import SiteChecks
from runner.stores.seal import Seal


@dataclass(frozen=True)
class Prepared:
    seal: Seal
    needs_seal: bool  # the seal is new, and the caller writes it
    is_live: bool
    notes: tuple[str, ...] = ()  # for HOLD-1
    keep: Sequence[str] = ()  # the URLs of `[verify] keep`
    keep_assets_days: float = 0
    has_browser: bool = False
    concerns: Concerns = Concerns()  # what the files alone show
    public_writes: tuple[str, ...] = ()
    step_gates: tuple[int, ...] = ()
    site_checks: SiteChecks | None = None  # with the questions that are left for the candidate
