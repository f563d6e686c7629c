"""`verify`: a sweep outside a release."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from runner.cli.common import AsJson, ReleaseFile
from runner.errors import BadInput, Refused, raise_all
from runner.inputs.url_lists import read_keep
from runner.model.config.fields import Origin
from runner.model.deployment import Endpoint
from runner.model.release import Release
from runner.phases import sweeps
from runner.system import console, stopping
from runner.system.files import write_atomic
from runner.system.secrets import mask
from runner.verify import sweep as sweeper
from runner.verify.access import check_settings
from runner.verify.report import Report
from runner.workspace import Workspace, opened


def verify(
    file: ReleaseFile,
    base: Annotated[
        str | None, typer.Option(metavar="URL", help="The server.", show_default="the candidate, or live")
    ] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Judge the last sweep again, offline.")] = False,
    as_json: AsJson = False,
) -> None:
    """Sweep a server against the seal. Exits 6 on a failure, and 75 if an answer stays unknown."""
    if base is not None:
        base = _origin(base)
        if replay or not base:
            raise BadInput(
                "--base takes a scheme and a host, and no --replay", "such as --base http://127.0.0.1:8081"
            )
    with opened(file) as workspace, stopping.stop_on_signals():
        config, folder = workspace.config, sweeps.observations_folder(workspace.paths)
        if (plan := workspace.seal()) is None:
            raise Refused("there is no seal to verify against", workspace.paths.command("seal"))
        release, keep = plan.release, read_keep(config.verify.keep, config.site.live_url)
        del plan  # its lists of changes may be as large as the release
        if replay:
            job = sweeps.sweep_of(workspace, release, Endpoint(config.site.live_url), keep)
            report = sweeper.replay(job, _newest(folder, workspace))
        else:
            raise_all(check_settings(config.verify))
            endpoint = workspace.target.endpoint(base) if base else _where_it_answers(workspace, release)
            job = sweeps.sweep_of(workspace, release, endpoint, keep)
            if endpoint.url == workspace.live.url:  # there is no other site to compare with
                job = replace(job, excused=workspace.ledger.approved_sweep(release.id)["excused"])
            # An account that may only watch can still sweep.
            may_keep = os.access(folder if folder.exists() else folder.parent, os.W_OK)
            report = sweeper.sweep(replace(job, observations=folder / "verify" if may_keep else None))
    _show(report, folder / "verify.json", as_json)
    what = "the recorded sweep" if replay else job.endpoint.url
    sweeps.require_passed(report, what, "correct the site, or add a [verify] allow entry with its reason")


def _origin(typed: str) -> str | None:
    with suppress(ValidationError):
        return TypeAdapter[str](Origin).validate_python(typed)
    return None


def _where_it_answers(workspace: Workspace, release: Release) -> Endpoint:
    candidate = workspace.target.find(release.id)
    if candidate and candidate.url and candidate != workspace.target.current():
        return workspace.target.endpoint(candidate.url)
    return workspace.live


def _newest(folder: Path, workspace: Workspace) -> Path:
    kept = [path for name in ("candidate", "sample", "live", "verify") if (path := folder / name).is_file()]
    if not kept:
        raise Refused(f"{folder} holds no sweep to replay", workspace.paths.command("verify"))
    return max(kept, key=lambda path: path.stat().st_mtime_ns)


def _show(report: Report, full_list: Path, as_json: bool) -> None:
    if as_json:
        console.print_json(report.to_json())
        return
    console.say("\n".join([*report.evidence(), *report.explain()]))
    if report.failures or report.unknown:
        with suppress(OSError):
            write_atomic(full_list, mask(json.dumps(report.to_json(), indent=1)).encode())
            console.say(f"Full list: {full_list}")
