"""The table of commands."""

from collections.abc import Collection
from importlib import import_module
from typing import Annotated

import typer

from runner.system import console

# The module of each command, in the order of the help.
COMMANDS = {
    "init": "setup",
    "adopt": "releasing",
    "doctor": "looking",
    "plan": "looking",
    "diff": "diff",
    "pack": "packing",
    "seal": "releasing",
    "run": "releasing",
    "status": "reviewing",
    "review": "review",
    "approve": "reviewing",
    "reject": "reviewing",
    "stop": "reviewing",
    "rollback": "releasing",
    "rebuild-ledger": "releasing",
    "purge": "releasing",
    "verify": "verifying",
    "monitor": "monitoring",
    "audit": "records",
    "releases": "releases",
    "history": "records",
    "report": "records",
    "install-units": "setup",
    "hold": "hold",
    "authorize": "authorize",
    "scan": "scan",
    "inspect": "inspecting",
}


def build_app(names: Collection[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        name="release-runner", no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_options)
    for name in names:
        app.command(name)(getattr(import_module(f"runner.cli.{COMMANDS[name]}"), name.replace("-", "_")))
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        console.say(version("release-runner"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Ship a website, its media and its redirects to production: gated, verified and resumable."""
