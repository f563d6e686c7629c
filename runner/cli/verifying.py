"""`verify` and `monitor`: sweeps outside a release."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from runner.checks.sweep import sweep as sweeper
from runner.checks.sweep.access import check_settings
from runner.checks.sweep.findings import UrlFinding, UrlKind
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.report import Report
from runner.cli.common import AsJson, ReleaseFile
from runner.release.deployment import Deployment, Endpoint
from runner.release.locations import Locations
from runner.release.release import Release
from runner.release.settings.fields import OriginUrl
from runner.release.url_lists import read_keep
from runner.run.phases import sweeps
from runner.run.phases.live import sweep_what_is_live
from runner.run.workspace import Workspace, opened
from runner.system import console, stopping
from runner.system.errors import BadInput, Refused, RunnerError, VerificationFailed, raise_all
from runner.system.files import write_atomic
from runner.system.secrets import mask
from runner.targets.protocol import Target


def verify(
    file: ReleaseFile,
    base: Annotated[
        str | None, typer.Option(metavar="URL", help="The server.", show_default="the candidate, or live")
    ] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Judge the last sweep again, offline.")] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Sweep live against the release that is live, whatever is sealed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Sweep a server against the seal. Exits 6 on a failure, and 75 if an answer stays unknown."""
    if live and (replay or base is not None):
        raise BadInput("--live takes neither --base nor --replay", "give only one of them")
    if base is not None:
        base = _origin(base)
        if replay or not base:
            raise BadInput(
                "--base takes a scheme and a host, and no --replay", "such as --base http://127.0.0.1:8081"
            )
    with opened(file) as workspace, stopping.stop_on_signals():
        if live:
            _verify_live(workspace, as_json)
        else:
            _verify_seal(workspace, base, replay=replay, as_json=as_json)


def monitor(file: ReleaseFile) -> None:
    """Sweep live, report any drift, and write metrics."""
    from runner.run.monitor import monitor_once  # the notifiers are slow to import

    with opened(file) as workspace, stopping.stop_on_signals():
        monitor_once(workspace)


def _verify_live(workspace: Workspace, as_json: bool) -> None:
    live, url, report = sweep_what_is_live(workspace)
    if not as_json:
        console.say(f"Live: {live}")
    _show(report, live.release, workspace.paths, as_json)
    command = workspace.paths.command
    correct = (
        f"put back what was changed on the server, release a fix with {command('run')},"
        f" or go back with {command('rollback', '--to', 'previous')}"
    )
    sweeps.require_passed(report, url, correct)


def _verify_seal(workspace: Workspace, url: str | None, *, replay: bool, as_json: bool) -> None:
    config, command = workspace.config, workspace.paths.command
    folder, check_live = sweeps.observations_folder(workspace.paths), command("verify", "--live")
    if (seal := workspace.seal()) is None:
        raise Refused("there is no seal to verify against", f"{command('seal')}; or check live: {check_live}")
    release, base, keep = seal.release, seal.base, read_keep(config.verify.keep, config.site.live_url)
    del seal  # its lists of changes may be as large as the release
    if replay:
        job = sweeps.sweep_of(workspace, release, Endpoint(config.site.live_url), keep)
        report = sweeper.replay(_with_base(job, workspace.contents, base), _newest(folder, workspace.paths))
    else:
        raise_all(check_settings(config.verify))
        endpoint = (
            workspace.target.endpoint(url)
            if url
            else _where_it_answers(workspace.live, workspace.target, release)
        )
        job = sweeps.sweep_of(workspace, release, endpoint, keep)
        if job.is_of_live:  # there is no other site to compare with
            job = replace(job, excused=workspace.ledger.approved_sweep(release.id)["excused"])
        else:
            job = _with_base(job, workspace.contents, base)
        # An account that may only watch can still sweep.
        may_keep = os.access(folder if folder.exists() else folder.parent, os.W_OK)
        report = sweeper.sweep(replace(job, observations=folder / "verify" if may_keep else None))
    _show(report, release.id, workspace.paths, as_json)
    what = "the recorded sweep" if replay else job.endpoint.url
    if not replay and job.is_of_live and any(_is_about_the_marker(one) for one in report.failures):
        raise VerificationFailed(
            f"{what} failed verification: {sweeps.main_cause(report)}",
            f"the sealed release is not what live serves. To check the one that is live: {check_live}",
        )
    sweeps.require_passed(report, what, "correct the site")


def _is_about_the_marker(finding: UrlFinding) -> bool:
    return finding.kind is UrlKind.MARKER and not finding.symptom


def _with_base(
    job: Sweep, contents: Callable[[Deployment | None], Release | None], base: Deployment | None
) -> Sweep:
    """A sweep can do without the base, and a replay must work with the target out of reach."""
    with suppress(RunnerError):
        return replace(job, base=contents(base))
    return job


def _origin(typed: str) -> str | None:
    with suppress(ValidationError):
        return TypeAdapter[str](OriginUrl).validate_python(typed)
    return None


def _where_it_answers(live: Endpoint, target: Target, release: Release) -> Endpoint:
    candidate = target.find(release.id)
    if candidate and candidate.url and candidate != target.current():
        return target.endpoint(candidate.url)
    return live


def _newest(folder: Path, paths: Locations) -> Path:
    kept = [path for name in ("candidate", "sample", "live", "verify") if (path := folder / name).is_file()]
    if not kept:
        raise Refused(f"{folder} holds no sweep to replay", paths.command("verify"))
    return max(kept, key=lambda path: path.stat().st_mtime_ns)


def _show(report: Report, release_id: str | None, paths: Locations, as_json: bool) -> None:
    if as_json:
        console.set_json({**report.to_json(), "release": release_id})
        return
    console.say("\n".join([*report.evidence(), *report.explain()]))
    if report.failures or report.unknown:
        full_list = sweeps.observations_folder(paths) / "verify.json"
        with suppress(OSError):
            write_atomic(full_list, mask(json.dumps(report.to_json(), indent=1)).encode())
            console.say(f"Full list: {full_list}")
