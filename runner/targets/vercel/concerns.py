"""What a reviewer should know before a release is deployed to Vercel."""

from runner.machine.concerns import Concerns
from runner.release.release import Release
from runner.system.text import some

# From Vercel's page on limits. Its changelog says that some CLI limits were lifted, so these only warn.
_UPLOAD_MEGABYTES = {"hobby": 100, "pro": 1000}
_RESERVED = "/.well-known/"


def about_crons(own: str | None, running: str | None) -> Concerns:
    """`own` lists the release's cron jobs, and `running` those of production."""
    if not (own or running):
        return Concerns()
    effect = (
        f"This release's crons ({own}) may then run against production"
        if own
        else f"This release has none, so those of production ({running}) may then stop"
    )
    return Concerns(
        needs_person=(
            f"Vercel can hand the cron jobs to a deployment as soon as it is made. {effect}, before "
            "HOLD-3 and HOLD-4. If the release is then rejected, check the project's Cron Jobs page.",
        )
    )


def about_size(release: Release, plan: str | None) -> Concerns:
    megabytes, limit = (
        sum(file.size for file in release.site.values()) / 1e6,
        _UPLOAD_MEGABYTES.get(plan or ""),
    )
    if limit is None or megabytes <= limit:
        return Concerns()
    return Concerns(
        warnings=(
            f"The site is {megabytes:,.0f} MB before compression, and Vercel may refuse an upload over "
            f"{limit:,} MB on this plan. Large files can go under [media] instead.",
        )
    )


def about_reserved_paths(release: Release) -> Concerns:
    sources = {row.source for row in release.mappings} | {rule.source for rule in release.rules}
    if not (reserved := sorted(source for source in sources if source.startswith(_RESERVED))):
        return Concerns()
    return Concerns(
        warnings=(
            f"Vercel reserves {_RESERVED}, and may not redirect or rewrite {some(reserved)}. "
            "If the sweep fails there, ship a file at that path instead.",
        )
    )
