"""The site checks: a release's files against the base's at startup, then what only the candidate knows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from runner.checks.site.findings import ServerQuestion
from runner.checks.site.inspection import Inspection, inspect
from runner.checks.site.live_copy import listed_on
from runner.checks.site.questions import SpotChecker, ask
from runner.checks.site.site import BuiltSite, Hosts
from runner.checks.site.verdict import SiteVerdict
from runner.checks.sweep.site_client import SiteClient
from runner.machine.concerns import Concerns
from runner.release.changes.comparison import WITHHELD
from runner.release.deployment import Deployment, Endpoint
from runner.release.release import Release
from runner.release.routing.router import encode_path
from runner.run.workspace import Workspace, deployment_reader, input_reader
from runner.stores.contents.reader import Folder, Reader
from runner.system.errors import Transient, VerificationFailed
from runner.system.text import count, one_line


@dataclass(frozen=True)
class SiteChecks:
    """What is known before there is a candidate."""

    inspection: Inspection
    answered_by_live: set[ServerQuestion]
    verdict: SiteVerdict


def check_files(
    workspace: Workspace, release: Release, base: Deployment | None, *, may_keep: bool = False
) -> SiteChecks:
    """`may_keep` what is parsed only if the content guard passed it: an address may hold a secret."""
    release, served, older = _without_kept(release), workspace.contents(base), None
    if base and served:
        older = BuiltSite(_without_kept(served), deployment_reader(workspace, base, served, release))
    listed = (
        listed_on(_client(workspace, workspace.live), release.serving.base) if base and not served else ()
    )
    inspection = _inspect(workspace, release, older, may_keep=may_keep, live_urls=listed)
    if listed:
        inspection = _without_dead_entries(inspection, _server(workspace, workspace.live, patient=False))
    for_live = {question for question in inspection.questions if question.live_knows}
    answered = set[ServerQuestion]()
    if base and for_live:  # a live site that is down answers none of them, and holds nothing up
        answered, _ = ask(_server(workspace, workspace.live, patient=False), for_live, release.serving.base)
    return _early(workspace, inspection, answered)


def check_files_offline(workspace: Workspace, release: Release, sealed: Release | None) -> SiteChecks:
    inputs = [Folder(workspace.config.site.dir, release.site)]
    older = BuiltSite(_without_kept(sealed), Reader(sealed.site, inputs)) if sealed else None
    return _early(workspace, _inspect(workspace, _without_kept(release), older, may_keep=False), set())


def ask_candidate(workspace: Workspace, checks: SiteChecks, release: Release, preview: Endpoint) -> Concerns:
    """Settles the findings that waited for the candidate, and takes back their first wording."""
    waiting = [one.finding for one in checks.verdict.judged if one.awaits_candidate]
    questions = {finding.question for finding in waiting if finding.question}
    # A finding that only warns is not worth a wait, and stands if the candidate cannot tell.
    decisive = {
        one.finding.question.address
        for one in checks.verdict.judged
        if one.finding.question and one.level in ("block", "person")
    }
    server = _server(workspace, preview, patient=bool(decisive))
    answered, unknown = ask(server, questions, release.serving.base)
    if undecided := decisive & unknown.keys():
        path = min(undecided)
        outcome = unknown[path]
        url = WITHHELD if workspace.guard.blocks(path) else preview.url + path
        raise Transient(
            one_line(f"{url} {outcome.fault}, so it is unknown whether the candidate has it"),
            "start again; or if it never will answer, correct the link or excuse it under [[inspect.allow]]",
        )
    verdict_on = partial(SiteVerdict, settings=workspace.config.inspect, blocks=workspace.guard.blocks)
    settled = verdict_on(replace(checks.inspection, findings=waiting), answered=answered).concerns()
    answered |= checks.answered_by_live
    lines = verdict_on(checks.inspection, answered=answered).concerns().evidence
    if answered:
        paths = count(len({question.address for question in answered}), "path")
        lines += (f"Site checks: {paths} not in the build, which the server answers itself",)
    again = f". Then: {workspace.paths.command('run')}"
    blocks = tuple(VerificationFailed(error.cause, error.remedy + again) for error in settled.blocks)
    return replace(settled, blocks=blocks, evidence=lines, taken_back=checks.verdict.provisional_lines())


def _inspect(
    workspace: Workspace,
    release: Release,
    base: BuiltSite | None,
    *,
    may_keep: bool,
    live_urls: Iterable[str] = (),
) -> Inspection:
    build = BuiltSite(release, input_reader(workspace.config, release))
    config, cache = workspace.config, workspace.cache(may_keep=may_keep)
    return inspect(
        build,
        base,
        Hosts.of(config),
        cache,
        trace_loads=config.verify.scope == "changed",
        live_urls=live_urls,
    )


def _without_dead_entries(inspection: Inspection, live: SpotChecker) -> Inspection:
    """A page that live lists and does not have cannot be lost."""
    gone = {encode_path(one.subject): one for one in inspection.findings if one.kind == "gone_page"}
    dead = {gone[path].subject for path, reply in live(gone).items() if reply.status in (404, 410)}
    left = [one for one in inspection.findings if one.kind != "gone_page" or one.subject not in dead]
    return replace(inspection, findings=left)


def _early(workspace: Workspace, inspection: Inspection, answered: set[ServerQuestion]) -> SiteChecks:
    settings, guard = workspace.config.inspect, workspace.guard
    verdict = SiteVerdict(inspection, settings, answered, is_final=False, blocks=guard.blocks)
    return SiteChecks(inspection, answered, verdict)


def _without_kept(release: Release) -> Release:
    """A page must not lean on an asset that is served only for old tabs, and only for some days."""
    if release.kept.keys().isdisjoint(release.site):
        return release
    return replace(
        release, site={name: file for name, file in release.site.items() if name not in release.kept}
    )


def _client(workspace: Workspace, endpoint: Endpoint) -> SiteClient:
    config = workspace.config
    aliases = [config.site.live_url, *config.deploy.aliases()]
    return SiteClient(endpoint, config.verify, aliases, workspace.target.behaviour.max_rate)


def _server(workspace: Workspace, endpoint: Endpoint, *, patient: bool) -> SpotChecker:
    return partial(_client(workspace, endpoint).spot_check, patient=patient)
