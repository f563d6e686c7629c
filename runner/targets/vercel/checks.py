"""What would stop a release on Vercel, and what a reviewer should know before its deploy."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from runner.machine.concerns import Concerns
from runner.release.release import Release, Serving
from runner.system import console
from runner.system.errors import Refused, RunnerError
from runner.system.secrets import credential
from runner.system.text import count, some
from runner.targets.rest import Json
from runner.targets.vercel.api import VercelApi
from runner.targets.vercel.layout import MOST_ROUTES
from runner.targets.vercel.switching import rolling_releases

BYPASS_SECRET = "VERCEL_AUTOMATION_BYPASS_SECRET"
# From Vercel's page on limits. Its changelog says that some CLI limits were lifted, so these only warn.
_UPLOAD_MEGABYTES = {"hobby": 100, "pro": 1000}
_RESERVED = "/.well-known/"
_INCLUDED_BULK = {"pro": 1_000, "enterprise": 10_000}


def default_alias_faults(domains: list[str], live_url: str) -> Iterator[RunnerError]:
    for name in sorted({*domains, urlsplit(live_url).hostname or ""}):
        if name.endswith(".vercel.app"):
            yield Refused(
                f"{name} moves to each new production deployment by itself, so it would go live "
                "before any approval",
                "add a domain of your own to the project, and use that in `domains` and `live_url`",
            )


def host_faults(domains: list[str], live_url: str, serving: Serving) -> Iterator[RunnerError]:
    if missing := [alias for alias in serving.aliases if alias not in domains]:
        yield Refused(
            f"site.aliases names {some(missing)}, which would not move with the release",
            "add each to the Vercel project and to `domains` under [deploy], or remove it from site.aliases",
        )
    if serving.base and serving.prebuilt:
        yield Refused(
            f"prebuilt output says for itself where it is served, so it cannot be put under {serving.base}/",
            "set the base path in the framework, and remove the path from `live_url`",
        )
    elif serving.base and (host := urlsplit(live_url).netloc) in domains:
        yield Refused(
            f"a Vercel deployment replaces all of {host}, so the paths outside {serving.base}/ would be gone",
            f"give the project a domain of its own in `domains`, and proxy {serving.base}/ to it",
        )


def project_faults(api: VercelApi, project: Json) -> Iterator[RunnerError]:
    if project.get("rollingRelease"):
        yield rolling_releases()
    if (_is_protected(project) or api.config.protected_live) and not credential(BYPASS_SECRET):
        yield Refused(
            f"the project's deployments are protected, and {BYPASS_SECRET} is not set",
            f"create a Protection Bypass for Automation in its settings, and export it as {BYPASS_SECRET}",
        )
    live = api.live()
    if not live:
        yield Refused("every one of `domains` only redirects", "add the domain that serves the site")
    unassigned = {name for name, deployment in live.items() if deployment is None}
    if unassigned and (foreign := sorted(unassigned - api.production_domains())):
        yield Refused(
            f"Vercel project {api.config.project} does not hold {some(foreign)} as a production domain",
            "add it to the project, or correct `domains` under [deploy]",
        )


def capacity_faults(api: VercelApi, project: Json | None, needed: int) -> Iterator[RunnerError]:
    if not needed:
        return
    need = f"{count(needed, 'mapping')} do not fit Vercel's {MOST_ROUTES:,} routes, even when folded"
    fewer = "or replace mappings with splats"
    plan = api.plan(project) if project else None
    if needed > api.config.bulk_redirects:
        cause = f"{need}, and `bulk_redirects` allows {api.config.bulk_redirects:,}"
        yield Refused(cause, f"buy more bulk redirects and raise that number, {fewer}")
    elif plan == "hobby":
        yield Refused(f"{need}, and the Hobby plan has no bulk redirects", f"move to a paid plan, {fewer}")
    elif "bulk_redirects" not in api.config.model_fields_set and needed > _INCLUDED_BULK.get(
        plan or "", needed
    ):
        # Vercel does not say how much capacity was bought, so this cannot be a refusal.
        console.warn(
            f"{need}: more than the plan includes as bulk redirects; set `bulk_redirects` to your capacity"
        )


def _is_protected(project: Json) -> bool:
    walls = (project.get(name) for name in ("ssoProtection", "passwordProtection"))
    return any(
        isinstance(wall, dict) and wall.get("deploymentType") not in (None, "preview") for wall in walls
    )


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
