"""`scan`: the content guard, for any files."""

from pathlib import Path
from typing import Annotated

import typer

from runner.cli.common import AsJson
from runner.system import console
from runner.system.errors import raise_all
from runner.system.text import count


def scan(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files and folders to scan.")],
    rules: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also use this release file's patterns and exceptions."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Search files for what must not become public. Exits 7 if it finds any, or cannot read a file."""
    from runner.checks.guard.guard import Guard
    from runner.run.release_file import load_config

    verdict, scanned = Guard(load_config(rules) if rules else None).scan_paths(paths)
    if as_json:
        findings = [
            {
                "file": one.file,
                "line": one.line or None,
                "kind": one.kind,
                "detail": one.detail,
                "blocks": one.blocks,
            }
            for one in verdict.findings
        ]
        console.set_json(
            {
                "scanned": scanned,
                "blocked": bool(verdict.errors),
                "findings": findings,
                "notes": verdict.lines(),
            }
        )
    else:
        for note in verdict.lines():
            console.say(note)
        if not verdict.errors:
            console.say(f"Scanned {count(scanned, 'file')}: nothing blocks")
    raise_all(verdict.errors)
