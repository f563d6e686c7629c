"""The lists that a HOLD cuts short, in full."""

from runner.guard.guard import Guard
from runner.model import evidence
from runner.model.config import Config
from runner.model.ledger import Ledger
from runner.model.plan import Plan
from runner.model.register import promise_of


def whole_lists(
    config: Config, plan: Plan, ledger: Ledger, notes: dict[str, list[str]]
) -> dict[str, list[str]]:
    """By the words that start each list's line. An empty list is left out."""
    lists = {
        **notes,
        "Changed rows": [
            f"{row.source}: was {plan.row_changes[row.source]}, becomes {promise_of(row)}"
            for row in plan.release.mappings
            if row.source in plan.row_changes
        ],
        "Live redirects that will lead elsewhere": [
            f"{source} (was {target})" for source, target in sorted(plan.retargeted.items())
        ],
        "Rejected before, and still in the build": evidence.rejected_files(plan.summary(), ledger),
        **_guard_lists(config, plan),
    }
    return {name: cases for name, cases in lists.items() if cases}


def _guard_lists(config: Config, plan: Plan) -> dict[str, list[str]]:
    # With no exceptions, so that what they cover is listed too, and with no commands of the operator's.
    settings = config.guard.model_copy(update={"advisory": [], "allow": []})
    lists: dict[str, list[str]] = {}
    for finding in Guard(config.model_copy(update={"guard": settings})).scan_release(plan.release).findings:
        lists.setdefault(f"Guard: {finding.kind}", []).append(finding.place)
    return lists
