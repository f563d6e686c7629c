"""The commands that read the audit log."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runner.cli.common import AsJson
from runner.system import console
from runner.system.errors import BadInput, Mismatch
from runner.system.text import count, one_line

if TYPE_CHECKING:
    from runner.stores.records.checking import AuditResult
    from runner.stores.records.history import ReleaseHistory

FileOrFolder = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="The release file, or a copy of evidence/NAME/.", show_default=False),
]
_SHOWN_PROBLEMS = 50


def audit(
    file: FileOrFolder,
    head: Annotated[
        list[str] | None,
        typer.Option(metavar="HASH", help="A head noted elsewhere, which must be in the chain. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the audit log, its files and its signatures.

    Exits 4 on a problem. As for `history` and `report`, FILE may be a copy of `evidence/NAME`.
    """
    heads = [noted.strip().lower() for noted in head or []]
    if wrong := [noted for noted in heads if not re.fullmatch(r"[0-9a-f]{12,64}", noted)]:
        raise BadInput(f"--head {one_line(wrong[0])} is not a hash", "give at least its first 12 hex digits")
    _, folder = _locate(file)
    result = _check(folder)
    for noted in heads:
        if not any(known.startswith(noted) for known in result.hashes):
            result.problems.append(
                f"{folder}: no event has the hash {noted}: the log was cut off or rewritten"
            )
    if as_json:
        facts = {key: getattr(result, key) for key in ("events", "head", "problems", "notes")}
        console.set_json({"ok": not result.problems, **facts})
    else:
        _print_verdict(result, folder)
    if result.problems:
        found = f"the audit found {count(len(result.problems), 'problem')}"
        raise Mismatch(
            "\n".join([*result.problems[:_SHOWN_PROBLEMS], found]),
            f"keep {folder} as it is, and compare it with a copy that you trust",
        )


def history(file: FileOrFolder, as_json: AsJson = False) -> None:
    """List the releases, their outcomes and their approvers."""
    from runner.stores.records.audit import AuditLog
    from runner.stores.records.checking import check_audit
    from runner.stores.records.history import read_history

    name, folder = _locate(file)
    past = read_history(AuditLog(folder).events())
    if check_audit(folder, kept_files=False).problems:
        console.warn(f"The log is damaged, so this may be wrong. See `release-runner audit {file}`.")
    if as_json:
        releases = [_release_json(release) for release in past.releases]
        live = {"live": past.live_release and past.live_release.id, "broken": past.is_broken}
        starts = [asdict(start) for start in past.starts]
        console.set_json({"name": name, **live, "releases": releases, "starts": starts})
    else:
        console.say("\n\n".join(map(_release_text, past.releases)) or f"No release is recorded in {folder}.")
        if past.is_broken:
            console.say(f"\nWARNING: what is live, {one_line(past.live)}, failed its last sweep.")


def report(
    file: FileOrFolder,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="Where to write it.",
            show_default="evidence/NAME/report.html",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page of the releases and their approvals."""
    from runner.stores.records.report import render_report
    from runner.system.files import write_atomic

    name, folder = _locate(file)
    output = output or folder / "report.html"
    if output.is_dir():
        output /= "report.html"
    if output.exists() and not (output.is_file() and output.suffix.lower() in (".html", ".htm")):
        raise BadInput(f"{output} exists and is not an HTML file", "give --output another path")
    result = _check(folder)
    write_atomic(output, render_report(folder, name, result).encode(errors="replace"))
    if result.problems:
        console.warn(
            f"The audit found {count(len(result.problems), 'problem')}, as the page says at its top."
        )
    if as_json:
        console.set_json({"path": str(output.absolute()), "head": result.head, "problems": result.problems})
    else:
        console.say(str(output))


def _locate(file: Path) -> tuple[str, Path]:
    """The site's name and its evidence folder."""
    from runner.cli.common import locate
    from runner.stores.records.chain import HEAD, LOG

    if file.name == LOG and file.exists():
        file = file.parent
    if not file.is_dir():
        places = locate(file)
        return places.name, places.evidence
    if not any((file / name).exists() for name in (LOG, HEAD, "releases")):
        raise BadInput(f"{file} holds no {LOG}", "give the release file, or the folder evidence/NAME/")
    return file.resolve().name, file


def _check(folder: Path) -> "AuditResult":
    from runner.approval.gates.signatures import check_recorded_approval
    from runner.stores.records.checking import check_audit

    return check_audit(folder, check_recorded_approval)


def _print_verdict(result: "AuditResult", folder: Path) -> None:
    for note in result.notes:
        console.warn(note)
    if result.problems:
        return
    if result.events:
        console.say(f"The chain of {count(result.events, 'event')} and its kept files verify.")
        console.say(f"Head: {result.head}")
    else:
        console.say(f"Nothing is recorded in {folder}, so nothing was checked.")


def _release_json(release: "ReleaseHistory") -> dict[str, object]:
    keys = ("title", "base", "first_seen", "outcome", "outcome_time", "outcome_by", "cause", "approvers")
    approvals = [asdict(approval) for approval in release.approvals]
    commit = {key: getattr(release.receipt, key) for key in ("commit", "subject", "dirty", "since")}
    return {
        "release": release.id,
        **{key: getattr(release, key) for key in keys},
        "state": release.state,
        "is_live": release.is_live,
        **commit,
        "approvals": approvals,
    }


def _release_text(release: "ReleaseHistory") -> str:
    time = (release.outcome_time or release.first_seen)[:16].replace("T", " ")
    outcome = release.state.replace("_", " ")
    lines = [f"{time} UTC  {release.id}  {outcome}  {release.title}" if release.id else "Gates of a script"]
    lines += [f"  {line}" for line in release.commit_lines]
    for approval in release.approvals:
        who = f"{', '.join(approval.by)} ({approval.method})" if approval.by else approval.method
        lines.append(f"  gate {approval.gate}  {approval.sha256[:12]}  {who}  {approval.note}")
    if release.cause or release.outcome_by:
        by = f" by {', '.join(release.outcome_by)}" if release.outcome_by else ""
        cause = release.cause.partition("\n")[0]
        lines.append(f"  {outcome}{by}{cause and ': '}{cause}")
    return "\n".join(one_line(line).rstrip() for line in lines)
