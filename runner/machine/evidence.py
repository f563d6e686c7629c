"""The text of each HOLD. It describes end states only, so the same facts always give the same bytes."""

from collections.abc import Sequence

from runner.machine.actions import Checked, Sealed
from runner.machine.concerns import Concerns
from runner.machine.ledger import Ledger
from runner.release.deployment import Deployment
from runner.system.text import count, one_line, some

COUNTDOWN_CANCELLED = "the countdown is cancelled, and GO-4 is void"
_SETBACKS = {
    "failed": "this release failed on live before",
    "rolled_back": "this release was rolled back before",
    "replaced": "someone replaced this release by hand before",
    "rejected": "this release was rejected before",
    "cancelled": "this release was cancelled before",
    "unknown": "the ledger was lost or restored, so this release may have been rolled back before",
}


def hold_text(
    gate: int, subject: str, checked: Checked, ledger: Ledger, concerns: Concerns, body: Sequence[str]
) -> bytes:
    """Every HOLD carries the warnings and the changes, since the other gates may pass with nobody looking."""
    seal = checked.seal
    stays = ledger.endings(seal.release).count("live")
    return _text(
        f"HOLD-{gate} of {seal.name}: {subject}",
        *(f"WARNING: {warning}" for warning in warnings(seal, ledger, concerns)),
        # This line changes the hash, so approvals from an earlier time live do not count. After a setback,
        # HOLD-4 differs anyway.
        *(
            [f"It has been live {count(stays, 'time')} before."]
            if stays and not ledger.setbacks(seal.release)
            else []
        ),
        "",
        *checked.changes,
        f"Release: {seal.release}",
        f"Base: {seal.base or 'none'}",
        *body,
    )


def _text(*lines: str) -> bytes:
    return "".join(one_line(line) + "\n" for line in lines).encode()


def warnings(seal: Sealed, ledger: Ledger, concerns: Concerns) -> list[str]:
    found = list(concerns.shown)
    if rejected := rejected_files(seal, ledger):
        found.append(f"rejected before, and still in the build: {some(rejected, 10)}")
    return found


def rejected_files(seal: Sealed, ledger: Ledger) -> list[str]:
    """Those that came back unchanged, and those that were edited but have never been live."""
    return sorted(
        name
        for name, sha256 in ledger.rejected_pages.items()
        if name in seal.new_files or seal.changed_files.get(name) == sha256
    )


def cutover_warnings(release: str, ledger: Ledger, doubt: str) -> tuple[str, ...]:
    setbacks = [_SETBACKS[ending] for ending in dict.fromkeys(ledger.setbacks(release))]
    return (*setbacks, *(["a rollback may not work; see below"] if doubt else []))


def the_cutover(
    checked: Checked, ledger: Ledger, candidate: Deployment, results_sha256: str, doubt: str
) -> tuple[str, ...]:
    base, lasting = checked.seal.base, ", ".join(checked.lasting)
    way_back = (
        f"to {base}, NOT PROVED: {doubt}" if doubt else f"to {base}, which is kept and answers as live does"
    )
    return (
        f"Switch {checked.live_url}",
        f"  from {base or 'nothing'}",
        f"  to {candidate}",
        f"Results: HOLD-3, SHA-256 {results_sha256}",
        f"Rollback: {way_back if base else 'there is no way back, since nothing is live yet'}",
        f"A rollback will not undo: {lasting}" if lasting else "A rollback undoes this release completely.",
        f"Rollbacks of this site so far: {ledger.rollbacks}",
        f"Switches of this site so far: {ledger.switches}",
        _single_use(ledger),
    )


def unrecorded_rollback(
    gate: int, name: str, ledger: Ledger, live: Deployment | None, to: Deployment
) -> bytes:
    return _text(
        f"HOLD-{gate} of {name}: a rollback",
        "WARNING: the ledger does not say that this deployment has ever been live. It may be a draft.",
        "",
        f"Switch from {live or 'what is live'}",
        f"  to {to}",
        "It is checked only after the switch.",
        _single_use(ledger),
    )


def _single_use(ledger: Ledger) -> str:
    return f"This approval works once. Ledger {ledger.identity}, code {ledger.approval_code}"
