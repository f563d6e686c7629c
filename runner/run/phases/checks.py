"""The startup checks: everything that could stop the release, found at once and before any write."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from time import time
from typing import NamedTuple

from runner.approval.gates import signatures
from runner.approval.gates.rules import rules_for
from runner.approval.notify.opening import check_notifiers
from runner.checks.sweep.access import check_settings
from runner.checks.sweep.probes import try_servers
from runner.machine import budget
from runner.machine.actions import Checked
from runner.machine.choosing import is_unfinished, other_inputs
from runner.machine.concerns import Concerns
from runner.machine.gating import require_base_is_live
from runner.machine.ledger import Ledger
from runner.release.deployment import Deployment
from runner.release.reading import read_release
from runner.release.release import Release, Serving
from runner.release.settings import Config
from runner.release.settings.policy import load_policy
from runner.release.text_files import PLACEHOLDER
from runner.release.url_lists import read_keep
from runner.run import plan_text, sealing
from runner.run.phases import candidate, health, kept_assets, promotion, repairing, site_checks
from runner.run.phases.candidate import Prepared
from runner.run.phases.progress import Progress
from runner.run.phases.sources import SourceReader
from runner.run.phases.writes import own_gate, survey_media, survey_rows, survey_steps, visible_to_others
from runner.run.steps.step import is_done
from runner.run.workspace import Workspace
from runner.stores.records.checking import check_audit
from runner.stores.seal import Seal
from runner.system import console, processes
from runner.system.errors import Mismatch, Refused, RunnerError, Transient, collect, raise_all
from runner.system.files import obstacle_to_writing
from runner.system.secrets import own_credentials
from runner.system.text import count, listed

_SHOWN_PROBLEMS = 5
Errors = list[RunnerError]


class _Observed(NamedTuple):
    sealed: Seal | None
    ledger: Ledger | None  # None if the ledger or live could not be read
    live: Deployment | None


class _Draft(NamedTuple):
    """Where no seal can be made, a rough draft of one still lets the other checks find what they can."""

    prepared: Prepared
    knows_base: bool
    knows_steps: bool


def check_for_a_start(
    workspace: Workspace, progress: Progress, sources: SourceReader, *, seals_anew: bool
) -> Prepared:
    """Writes nothing but a note that staging had these files."""
    errors: Errors = []
    observed, draft = _observe(workspace, sources, errors), None
    with collect(errors):
        progress.require_known_phase()
    with collect(errors):
        draft = _draft(workspace, observed, sources, errors, seals_anew=seals_anew)
    # Once the inputs are live nothing is left to write, so nothing can stand in the way.
    if draft and draft.prepared.is_live and not errors:
        return draft.prepared
    prepared = _check(workspace, progress, observed, draft, errors)
    assert prepared is not None
    promotion.remember_promotion(workspace.config, workspace.paths, prepared.seal)
    if prepared.needs_seal or prepared.seal.comparison is None:  # the second: a seal of an older version
        from runner.run.phases.reviews import ready_for_review

        seal = ready_for_review(workspace, prepared.seal, observed.sealed)
        return replace(prepared, seal=seal, needs_seal=True)
    return prepared


def check_for_the_doctor(workspace: Workspace) -> Prepared | None:
    """None if the site is not built yet, so that only the host could be checked."""
    errors: Errors = []
    config, draft = workspace.config, None
    observed = _observe(workspace, sources := SourceReader(workspace), errors)
    with collect(errors):
        errors += health.ledger_findings(workspace.ledger, workspace.paths, observed.live)
    with collect(errors):
        if observed.live:
            repairing.require_undamaged(workspace, observed.live)
    awaits_archive = config.paths.inbox and not config.site.dir.is_dir()
    with collect(errors):
        if config.site.build and not awaits_archive:
            processes.require_program(config.site.build, config.folder)
    with collect(errors):
        if awaits_archive or (config.site.build and not config.site.dir.is_dir()):
            errors += workspace.target.check(Release(site={}, serving=Serving(base=config.site.base)))
        else:
            inputs, (sealed, ledger, live) = sources.read_inputs(), observed
            seal = sealed.summary() if sealed else None
            is_open = seal is not None and (ledger is None or is_unfinished(seal, ledger, live))
            is_other = seal is not None and inputs.release not in ("", seal.release)
            if seal and is_open and is_other and (found := sources.read_sources()).is_approved:
                errors.append(other_inputs(seal, inputs, found, workspace.paths.command))
            draft = _draft(workspace, observed, sources, errors, seals_anew=is_other or not is_open)
    return _check(workspace, Progress(workspace.paths.state), observed, draft, errors)


def summarise(prepared: Prepared, workspace: Workspace) -> Checked:
    """What the machine needs, with the body of HOLD-1."""
    seal, concerns, live_url = prepared.seal, prepared.concerns, workspace.config.site.url
    if seal.receipt.behind_live:
        concerns = Concerns(needs_person=(seal.receipt.behind_live,)) + concerns
    if prepared.is_live:
        return Checked(seal.summary(), live_url, was_live=True)
    for warning in concerns.shown:
        console.warn(f"WARNING: {warning}")
    destinations = workspace.destinations(seal.release, prepared.description.place)
    body = (*plan_text.the_plan(seal, destinations, prepared.notes), *concerns.evidence)
    return Checked(
        seal.summary(),
        live_url,
        concerns,
        body,
        plan_text.change_lines(seal, prepared.keep_assets_days, has_browser=prepared.has_browser),
        plan_text.lasting_writes(seal.release),
        steps=tuple(step.name for step in seal.release.steps),
        public_writes=prepared.public_writes,
        step_gates=prepared.step_gates,
    )


def _observe(workspace: Workspace, sources: SourceReader, errors: Errors) -> _Observed:
    sealed = ledger = live = None
    with collect(errors):
        sealed = sources.seal or workspace.seal()  # the second says what is wrong with it
    with collect(errors):
        ledger, live = workspace.settled_ledger(), workspace.target.current()
    return _Observed(sealed, ledger, live)


def _draft(
    workspace: Workspace, observed: _Observed, sources: SourceReader, errors: Errors, *, seals_anew: bool
) -> _Draft:
    inputs, (sealed, ledger, live) = sources.inputs or read_release(workspace.config), observed
    release, seal, receipt, known = inputs.release, None, sources.receipt, len(errors)
    if seals_anew and ledger:
        with collect(errors):
            release = kept_assets.with_kept(workspace, release, sealed)
            seal = sealing.make_seal(workspace, release, sealed, receipt, errors)
    elif sealed and sealed.release.id == release.id:
        console.warn(f"no input differs from the seal of release {release.id}")
        seal = sealed
        if receipt and receipt.sources != sealed.receipt.sources:  # other sources gave the same bytes
            seal = replace(sealed, receipt=sealed.receipt._replace(sources=receipt.sources))
    elif not errors:
        errors.append(Transient("the inputs changed while they were read"))
    is_live = live is not None and live.release == release.id
    knows_base = seal is not None and ledger is not None and not is_live
    needs_seal = seal is not sealed
    seal = seal or sealing.offline_seal(workspace.config, release, None, None)
    prepared = Prepared(seal, needs_seal, is_live, tuple(inputs.notes))
    return _Draft(prepared, knows_base, knows_base and len(errors) == known)


def _check(
    workspace: Workspace, progress: Progress, observed: _Observed, draft: _Draft | None, errors: Errors
) -> Prepared | None:
    config, prepared = workspace.config, None
    errors += _check_credentials(config)  # first, so that the content guard knows their values
    if draft:
        prepared = _check_release(workspace, progress, observed, draft, errors)
    if not (draft and draft.knows_steps):
        for step in config.steps:
            with collect(errors):
                is_done(step, config.folder)
    _check_host(workspace, errors)
    errors += _try_setup(workspace)
    with collect(errors):
        keep = read_keep(config.verify.keep, config.site.live_url)
        prepared = prepared and replace(prepared, keep=keep)
    if prepared:
        with collect(errors):
            candidate.estimate(progress, prepared.seal.release, prepared.keep, len(workspace.target.servers))
            needed = progress.seconds_needed(config, workspace.target.behaviour) + config.countdown
            budget.check_window(config.window_starts, config.window_ends, time(), needed)
    errors += [
        Refused(f"the credential {name} still holds a placeholder", "put in the real value")
        for name, value in sorted(own_credentials().items())
        if PLACEHOLDER.search(value)
    ]
    raise_all(errors)
    return prepared


def _check_release(
    workspace: Workspace, progress: Progress, observed: _Observed, draft: _Draft, errors: Errors
) -> Prepared:
    seal, notes, command = draft.prepared.seal, list(draft.prepared.notes), workspace.paths.command
    release, target, concerns, checked = seal.release, workspace.target, Concerns(), None
    public_writes: list[str] = []
    step_gates: tuple[int, ...] = ()
    description = draft.prepared.description
    with collect(errors):
        errors += target.check(release)
    with collect(errors):
        verdict = kept_assets.scan_with_kept(workspace, seal)
        errors += verdict.errors
        notes += verdict.notes
        concerns += verdict.concerns()
    if release.media:
        with collect(errors):
            errors += workspace.objects.check(release.media)
        with collect(errors):
            if missing := survey_media(workspace, release.media, progress):
                public_writes.append(count(len(missing), "object"))
    if release.mappings:
        with collect(errors):
            errors += workspace.mappings.check()
    if draft.knows_base and observed.ledger:
        with collect(errors):
            if release.mappings:
                writes = survey_rows(workspace.mappings, seal, observed.ledger, progress, command)
                if rows := visible_to_others(workspace.config.mappings, writes):
                    public_writes.append(count(len(rows), "mapping row"))
        with collect(errors):
            require_base_is_live(observed.live, seal.base, command)
            candidate.require_footprint(target, seal, command)
            if found := candidate.find(target, progress, release):
                candidate.relied_on_sweep(workspace.ledger, progress, found)
            description = target.describe(seal)
            if exposure := description.exposure:
                notes.append(f"once it is deployed, anyone with the address can see {exposure}")
                public_writes += [] if found else [exposure]
        with collect(errors):
            checked = site_checks.check_files(workspace, release, seal.base, may_keep=not errors)
            concerns += checked.verdict.concerns() + plan_text.retargeting(seal)
            errors += concerns.blocks
        with collect(errors):
            concerns += promotion.check_promotion(workspace, seal)
    if draft.knows_steps:
        with collect(errors):
            to_do = survey_steps(workspace.config, seal, progress, command)
            public_writes += [f"step {step.name}" for step in to_do]
            step_gates = tuple(own_gate(workspace.config, step) for step in to_do if step.after_upload)
    with collect(errors):
        if auto := rules_for(workspace.config, load_policy()).auto:
            notes.append(
                f"gates that open automatically, with no review: {', '.join(map(str, sorted(auto)))}"
            )
    if not workspace.ledger.store.excludes_other_hosts:
        notes.append(
            "release this site from one host only: the lock keeps out other hosts only if [ledger] store "
            "names a bucket or PostgreSQL"
        )
    return replace(
        draft.prepared,
        notes=tuple(notes),
        concerns=concerns,
        site_checks=checked,
        description=description,
        public_writes=tuple(public_writes),
        step_gates=step_gates,
        keep_assets_days=workspace.config.site.keep_assets_days,
        has_browser=workspace.config.browser is not None,
    )


def _check_credentials(config: Config) -> Errors:
    errors = [*check_notifiers(config), *check_settings(config.verify)]
    if config.cloudflare:
        from runner.targets import cloudflare_cache  # httpx is slow to import

        errors += cloudflare_cache.check(config.cloudflare)
    return errors


def _check_host(workspace: Workspace, errors: Errors) -> None:
    config, folder = workspace.config, workspace.paths.evidence
    with collect(errors):
        if workspace.ledger.store.is_locked_by_another():
            raise Refused(
                f"another runner holds the lock on {config.site.url}",
                "wait for it or stop it; the lock ends with that runner, and there is nothing to remove",
            )
    with collect(errors):
        if problems := check_audit(folder, kept_files=False).problems:
            raise Mismatch(
                f"the audit chain is broken:{listed(problems[:_SHOWN_PROBLEMS])}",
                f"find out who changed it; then move {folder} aside, and the next start begins a new chain",
            )
    with collect(errors):
        if rules_for(config, load_policy()).signers:
            processes.require_program([signatures.PROGRAM], config.folder)


def _try_setup(workspace: Workspace) -> Errors:
    """Folders, programs, keys and servers are really tried, so that no fault of theirs costs an approval."""
    config, paths = workspace.config, workspace.paths
    folders = {"[paths] state": paths.state, "[paths] evidence": paths.evidence}
    errors = _unwritable_folders(
        folders | ({"[paths] inbox": config.paths.inbox} if config.paths.inbox else {})
    )
    errors += processes.missing_programs((check.command for check in config.checks), config.folder)
    with collect(errors):
        errors += _unusable_keys(rules_for(config, load_policy()).signers or {})
    with collect(errors):
        others = [config.site.live_url, *([config.media.public_url] if config.media else [])]
        errors += try_servers(config.verify, workspace.target.disks.wiring(), others)
    if config.browser:
        from runner.checks.browser.check import require_browser_starts

        with collect(errors):
            require_browser_starts(config.browser, config.folder)
    return errors


def _unwritable_folders(folders: Mapping[str, Path]) -> list[RunnerError]:
    """`folders` is by the setting that moves each. One that is missing must be possible to make."""
    settings: dict[Path, list[str]] = {}
    for setting, folder in folders.items():
        if obstacle := obstacle_to_writing(folder):
            settings.setdefault(obstacle, []).append(setting)
    return [
        Refused(
            f"{folder} is not a folder that this account can write to, and the runner keeps its files there",
            f"give it to this account, or set {' and '.join(names)} to a place that it can write to",
        )
        for folder, names in settings.items()
    ]


def _unusable_keys(signers: Mapping[str, str]) -> list[RunnerError]:
    """A key that was cut short in copying looks right, and no signature ever matches it."""
    return [
        Refused(
            f"the public key of the signer {name} is damaged or cut short",
            "copy the whole line of their .pub file again, into `signers` in release.toml or the policy",
        )
        for name, key in signers.items()
        if processes.run(
            [signatures.PROGRAM, "-l", "-f", "-"], cwd=Path("/"), stdin=f"{key}\n".encode()
        ).exit_code
    ]
