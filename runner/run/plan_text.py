"""What a HOLD says of a seal: the plan, the writes and the changes. The same seal gives the same lines."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.machine import evidence
from runner.machine.concerns import Concerns
from runner.machine.ledger import Ledger
from runner.release.changes.commits import commit_lines
from runner.release.changes.comparison_text import hold_lines
from runner.release.changes.pictures import NO_PICTURES, changes_code
from runner.release.difference import Difference
from runner.release.files import kept_assets
from runner.release.mapping_rows import destination_of
from runner.release.release import Release, digest
from runner.release.settings import Config
from runner.run.steps.authorisation import show_plan
from runner.stores.seal import Seal
from runner.system.text import count, size, some

_SHOWN_ROW_CHANGES = 10


@dataclass(frozen=True)
class Destinations:
    live_url: str
    target: str
    objects: str | None
    mappings: str | None


def change_lines(seal: Seal, keep_assets_days: float, *, has_browser: bool) -> tuple[str, ...]:
    if seal.comparison is None:
        return ()
    kept = kept_assets.expiry_lines(seal.release, keep_assets_days)
    unseen = [f"{NO_PICTURES}, since [browser] is off"] * (changes_code(seal.comparison) and not has_browser)
    return (*unseen, *commit_lines(seal.receipt), *hold_lines(seal.comparison), *kept, "")


def retargeting(seal: Seal) -> Concerns:
    if not seal.retargeted:
        return Concerns()
    rows = _retargeted_rows(seal)
    redirects = count(len(rows), "live redirect")
    return Concerns(needs_person=(f"{redirects} will lead elsewhere: {some(rows)}",))


def _retargeted_rows(seal: Seal) -> list[str]:
    return [f"{source} (was {target})" for source, target in sorted(seal.retargeted.items())]


def changes(seal: Seal) -> list[str]:
    """The short form, for a chat message."""
    files = seal.differences.site.but_for(seal.release.kept)
    found = seal.differences._replace(site=files)._asdict()
    lines = [
        f"{part.capitalize()}: {difference.summary()}"
        for part, difference in found.items()
        if any(difference)
    ]
    site = [f"{kind}: {some(names)}" for kind, names in files._asdict().items() if names]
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
    lines += _listing(seal.differences.site.but_for(release.kept)) + kept_assets.evidence_lines(release)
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


def _changed_rows(seal: Seal) -> list[str]:
    return [
        f"{row.source}: was {seal.row_changes[row.source]}, becomes {destination_of(row)}"
        for row in seal.release.mappings
        if row.source in seal.row_changes
    ]


def _row_changes(seal: Seal) -> list[str]:
    changing = _changed_rows(seal)
    lines = [f"  row {row}" for row in changing[:_SHOWN_ROW_CHANGES]]
    rest = len(changing) - len(lines)
    return [*lines, f"  and {count(rest, 'more changed row')}"] if rest else lines


def the_writes(seal: Seal, to: Destinations, *, create_only: bool) -> list[str]:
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
    ]


def lasting_writes(release: Release) -> tuple[str, ...]:
    return (
        *([count(len(release.media), "stored object")] if release.media else []),
        *([count(len(release.mappings), "mapping row")] if release.mappings else []),
        *(f"step {step.name}" for step in release.steps),
    )


def whole_lists(
    config: Config, seal: Seal, ledger: Ledger, notes: dict[str, list[str]]
) -> dict[str, list[str]]:
    """The lists that a HOLD cuts short, by the words that start their lines. An empty one is left out."""
    lists = {
        **notes,
        "Changed rows": _changed_rows(seal),
        "Live redirects that will lead elsewhere": _retargeted_rows(seal),
        "Rejected before, and still in the build": evidence.rejected_files(seal.summary(), ledger),
        **_guard_lists(config, seal),
    }
    return {name: cases for name, cases in lists.items() if cases}


def _guard_lists(config: Config, seal: Seal) -> dict[str, list[str]]:
    from runner.checks.guard.guard import Guard  # slow to import

    # With no exceptions, so that what they cover is listed too, and with no commands of the operator's.
    settings = config.guard.model_copy(update={"advisory": [], "allow": []})
    lists: dict[str, list[str]] = {}
    for finding in Guard(config.model_copy(update={"guard": settings})).scan_release(seal.release).findings:
        lists.setdefault(f"Guard: {finding.kind}", []).append(finding.place)
    return lists
