"""The text of each HOLD. It describes end states only, so the same facts always give the same bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.model import kept_assets
from runner.model.actions import Checked, Sealed
from runner.model.authorisation import show_plan
from runner.model.commits import commit_lines
from runner.model.comparison_text import hold_lines
from runner.model.concerns import Concerns
from runner.model.deployment import Deployment
from runner.model.difference import Difference
from runner.model.ledger import Ledger
from runner.model.mapping_rows import destination_of
from runner.model.release import Release, digest
from runner.model.seal import Seal
from runner.model.text import count, one_line, size, some

COUNTDOWN_CANCELLED = "the countdown is cancelled, and GO-4 is void"
MOST_LINES = 60
_ROOMS = (35, 30, 25, 20, 15, 10)
_SHOWN_ROW_CHANGES = 10
_SETBACKS = {
    "failed": "this release failed on live before",
    "rolled_back": "this release was rolled back before",
    "replaced": "someone replaced this release by hand before",
    "rejected": "this release was rejected before",
    "cancelled": "this release was cancelled before",
    "unknown": "the ledger was lost or restored, so this release may have been rolled back before",
}


@dataclass(frozen=True)
class Destinations:
    live_url: str
    target: str
    objects: str | None
    mappings: str | None


def hold_text(
    gate: int, subject: str, checked: Checked, ledger: Ledger, concerns: Concerns, body: Sequence[str]
) -> bytes:
    """Every HOLD carries the warnings and the changes, since the other gates may pass with nobody looking."""
    seal = checked.seal
    stays = ledger.endings(seal.release).count("live")
    heading = (
        f"HOLD-{gate} of {seal.name}: {subject}",
        *(f"WARNING: {warning}" for warning in warnings(seal, ledger, concerns)),
        f"Release: {seal.release}",
        f"Base: {seal.base or 'none'}",
        # This line changes the hash, so approvals from an earlier time live do not count. After a setback,
        # HOLD-4 differs anyway.
        *(
            [f"It has been live {count(stays, 'time')} before."]
            if stays and not ledger.setbacks(seal.release)
            else []
        ),
        "",
    )
    room = MOST_LINES - len(heading) - len(body)
    fitting = [changes for changes in checked.changes if len(changes) <= room] or checked.changes[-1:] or [()]
    return _text(*heading, *fitting[0], *body)


def told_changes(seal: Seal) -> tuple[tuple[str, ...], ...]:
    """The commit and the comparison at several lengths, the longest first."""
    if seal.comparison is None:
        return ()
    return tuple((*commit_lines(seal.receipt), *lines, "") for lines in hold_lines(seal.comparison, *_ROOMS))


def retargeting(seal: Seal) -> Concerns:
    if not seal.retargeted:
        return Concerns()
    rows = [f"{source} (was {target})" for source, target in sorted(seal.retargeted.items())]
    redirects = count(len(rows), "live redirect")
    return Concerns(needs_person=(f"{redirects} will lead elsewhere: {some(rows)}",))


def _text(*lines: str) -> bytes:
    return "".join(one_line(line) + "\n" for line in lines).encode()


def warnings(seal: Sealed, ledger: Ledger, concerns: Concerns) -> list[str]:
    found = [*concerns.needs_person, *concerns.warnings]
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


def count_pages(names: Sequence[str]) -> int:
    return sum(name.endswith((".html", ".htm")) for name in names)


def changes(seal: Seal) -> list[str]:
    """The short form, for a chat message."""
    found = seal.differences._asdict()
    lines = [
        f"{part.capitalize()}: {difference.summary()}"
        for part, difference in found.items()
        if any(difference)
    ]
    site = [f"{kind}: {some(names)}" for kind, names in seal.differences.site._asdict().items() if names]
    return [*lines[:1], *site, *lines[1:]]  # the names are the site's, so they follow its line


def the_plan(seal: Seal, to: Destinations, notes: Sequence[str]) -> list[str]:
    lists = digest([seal.differences, seal.row_changes, seal.step_plans])
    return [*what_ships(seal, to, notes), f"Full lists: plan.json, digest {lists}"]


def what_ships(seal: Seal, to: Destinations, notes: Sequence[str]) -> list[str]:
    release = seal.release
    site_size = size(sum(file.size for file in release.site.values()))
    lines = [f"Site: {count(len(release.site), 'file')}, {site_size}, for {to.live_url}", f"  to {to.target}"]
    if seal.base and seal.base_files is None:
        lines.append("  what the base holds is unknown, so every file counts as new")
    lines += _listing(seal.differences.site) + kept_assets.evidence_lines(release)
    if release.media or seal.differences.media.dropped:
        media_size = size(sum(item.size for item in release.media))
        lines += [
            f"Media: {count(len(release.media), 'file')}, {media_size}",
            f"  to {to.objects or 'no store'}",
        ]
        lines += _listing(seal.differences.media)
    if release.mappings or seal.differences.mappings.dropped:
        lines += [
            f"Mappings: {count(len(release.mappings), 'redirect')}",
            f"  to {to.mappings or 'no store'}",
        ]
        lines += _listing(seal.differences.mappings) + _row_changes(seal)
    for step in release.steps:
        lines.append(f"Step {step.name}: {' '.join(step.command)}")
        sealed = seal.step_plans.get(step.name)
        lines += [
            f"  {line}"
            for line in (
                show_plan(sealed)
                if sealed
                else ["the seal has no plan for this step: it is done already, or gets a gate of its own"]
            )
        ]
    return [*lines, *(f"Note: {note}" for note in notes)]


def _listing(difference: Difference) -> list[str]:
    lines = [
        f"  {len(names):,} {kind}: {some(names, 5)}" for kind, names in difference._asdict().items() if names
    ]
    return lines or ["  as in the base"]


def _row_changes(seal: Seal) -> list[str]:
    changing = [row for row in seal.release.mappings if row.source in seal.row_changes]
    lines = [
        f"  row {row.source}: was {seal.row_changes[row.source]}, becomes {destination_of(row)}"
        for row in changing[:_SHOWN_ROW_CHANGES]
    ]
    rest = len(changing) - len(lines)
    return [*lines, f"  and {count(rest, 'more changed row')}"] if rest else lines


def the_writes(seal: Seal, to: Destinations, *, create_only: bool, deploy_notes: Sequence[str]) -> list[str]:
    release, lines = seal.release, []
    if release.media:
        lines.append(f"Media: {count(len(release.media), 'object')} read back from {to.objects}")
        lines.append(f"  digest {digest(release.media)}")
        if not create_only:
            lines.append(
                "  WARNING: the store ignores create-only writes, so a racing writer could be overwritten"
            )
    if release.mappings:
        lines.append(f"Mappings: {count(len(release.mappings), 'row')} read back from {to.mappings}")
        lines.append(f"  digest {digest(release.mappings)}")
    lines += [f"Step {step.name}: its check says done" for step in release.steps]
    return [
        *(lines or ["This release has no media, mappings or steps to write."]),
        f"Next: a deployment that takes no traffic, to {to.target}",
        *(f"Note: {note}" for note in deploy_notes),
    ]


def cutover_warnings(release: str, ledger: Ledger, doubt: str) -> tuple[str, ...]:
    setbacks = [_SETBACKS[ending] for ending in dict.fromkeys(ledger.setbacks(release))]
    return (*setbacks, *(["a rollback may not work; see below"] if doubt else []))


def lasting_writes(release: Release) -> tuple[str, ...]:
    return (
        *([count(len(release.media), "stored object")] if release.media else []),
        *([count(len(release.mappings), "mapping row")] if release.mappings else []),
        *(f"step {step.name}" for step in release.steps),
    )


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
