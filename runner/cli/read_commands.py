"""The commands that look and change nothing."""

from dataclasses import replace
from typing import Annotated

import typer

from runner.approval.gates.files import stop_request
from runner.cli.common import AsJson, ReleaseFile
from runner.machine import evidence
from runner.machine.concerns import Concerns
from runner.machine.ledger import Ledger
from runner.release.reading import read_release
from runner.run import plan_text, sealing
from runner.run.input_source import opened_read_only
from runner.run.phases.kept_assets import with_kept
from runner.run.workspace import Workspace
from runner.stores.seal import Seal
from runner.system import console, stopping
from runner.system.errors import Refused, RunnerError, collect, errors_as_json, raise_all
from runner.system.text import count, one_line


def doctor(file: ReleaseFile, as_json: AsJson = False) -> None:
    """Run every startup check, with a remedy for each finding.

    It tries the inputs, credentials, stores, certificates and the host's set-up, and builds nothing.
    Exits as a start would, or with 6 while live is broken.
    """
    errors: list[RunnerError] = []
    with collect(errors), opened_read_only(file) as workspace, stopping.stop_on_signals():
        from runner.run.phases.checks import check_for_the_doctor

        if stop := stop_request(workspace.paths.stop_file):
            errors.append(Refused(f"every start will be {stop.cause}", stop.remedy))
        with collect(errors):
            workspace.lock.require_free()
        prepared = check_for_the_doctor(workspace)
        if not (errors or as_json):
            warnings = [f"WARNING: {one_line(line)}" for line in prepared.concerns.shown] if prepared else []
            notes = (
                [f"Note: {note}" for note in prepared.notes] if prepared else ["The site is not built yet."]
            )
            is_all = prepared and not warnings
            console.say("\n".join([*warnings, *notes, f"Every {'' if is_all else 'other '}check passes."]))
    if as_json:
        console.set_json({"ok": not errors, "findings": errors_as_json(errors)})
    raise_all(errors)


def plan(
    file: ReleaseFile,
    offline: Annotated[
        bool, typer.Option("--offline", help="Compare with the last seal; use no network.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a release would write and change. Builds nothing."""
    from runner.run.phases import site_checks

    with opened_read_only(file) as workspace, stopping.stop_on_signals():
        inputs, sealed = read_release(workspace.config), sealing.readable_seal(workspace.paths)
        release, errors = inputs.release, list[RunnerError]()
        config, ledger, to_do, checked = workspace.config, Ledger(), {}, None
        if offline:
            found = sealing.offline_seal(config, release, sealed.release if sealed else None, None)
            against = f"the seal of {sealed.release.id}" if sealed else "nothing"
            checked = site_checks.check_files_offline(workspace, release, sealed.release if sealed else None)
        elif (live := workspace.target.current()) and live.release == release.id:
            found = sealing.offline_seal(config, release, release, None)
            against, to_do = "itself: it is live already", {"objects": 0, "rows": 0}
        else:
            release = with_kept(workspace, release, sealed)
            found = sealing.make_seal(workspace, release, sealed, None, errors, steps=False)
            against, ledger = str(found.base or "nothing"), workspace.ledger.read()
            to_do = _to_do(workspace, found, ledger, errors)
            checked = site_checks.check_files(workspace, release, found.base)
        concerns = checked.verdict.concerns() if checked else Concerns()
        errors += concerns.blocks
        if ledger.undone:
            from runner.run.phases import reviews, undone_changes

            compared = replace(found, comparison=reviews.compare_with(workspace, found.base, release))
            returned = undone_changes.find_returns(workspace, compared, ledger.undone)
            concerns = Concerns(needs_person=returned) + concerns
        warnings = evidence.warnings(found.summary(), ledger, concerns)
        if as_json:
            lists = plan_text.whole_lists(config, found, ledger, inputs.whole_notes)
            facts = {"notes": inputs.notes, "lists": lists, "warnings": warnings, "to_write": to_do or None}
            faults = {"site_checks": checked.verdict.to_json() if checked else []}
            console.set_json({**_plan_json(found), **facts, **faults, "findings": errors_as_json(errors)})
        else:
            place = config.deploy.target if offline else workspace.target.describe(found).place
            lines = [
                *(f"WARNING: {warning}" for warning in warnings),
                f"Release {release.id}, compared with {against}",
                *plan_text.what_ships(found, workspace.destinations(release, place), inputs.notes),
                *concerns.evidence,
                *(f"To write: {count(number, noun[:-1])}" for noun, number in to_do.items() if number),
            ]
            console.say("\n".join(map(one_line, lines)))
    raise_all(errors)


def _to_do(workspace: Workspace, seal: Seal, ledger: Ledger, errors: list[RunnerError]) -> dict[str, int]:
    from runner.run.phases import writes
    from runner.run.phases.progress import Progress

    to_do, release, progress = {}, seal.release, Progress(workspace.paths.state)
    with collect(errors):
        to_do["objects"] = len(release.media and writes.survey_media(workspace, release.media, progress))
    with collect(errors):
        command = workspace.paths.command
        to_do["rows"] = len(
            release.mappings and writes.survey_rows(workspace.mappings, seal, ledger, progress, command)
        )
    return to_do


def _plan_json(seal: Seal) -> dict[str, object]:
    release = seal.release
    sizes = {"site": len(release.site), "media": len(release.media), "mappings": len(release.mappings)}
    parts = {
        part: {"count": sizes[part], **found._asdict()} for part, found in seal.differences._asdict().items()
    }
    return {
        "release": release.id,
        "base": seal.base and seal.base.id,
        **parts,
        "kept_assets": [*release.kept],
    }
