"""The table of commands."""

from collections.abc import Collection
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from runner.system import console

# The module of each command, under its heading in the help.
GROUPS = {
    "Every day": {
        "diff": "diff",
        "run": "releasing",
        "status": "status",
        "review": "reviewing",
        "rollback": "releasing",
    },
    "Set up": {
        "init": "setup",
        "adopt": "releasing",
        "serve": "setup",
        "install-units": "setup",
        "install-skill": "setup",
    },
    "Check": {
        "doctor": "read_commands",
        "plan": "read_commands",
        "releases": "releases",
        "verify": "verifying",
        "monitor": "verifying",
    },
    "Steer a release": {
        "seal": "releasing",
        "approve": "reviewing",
        "reject": "reviewing",
        "stop": "reviewing",
        "purge": "releasing",
        "rebuild-ledger": "releasing",
    },
    "Account for what happened": {"history": "records", "report": "records", "audit": "records"},
    "For CI and shell scripts": {
        "inspect": "inspecting",
        "scan": "scan",
        "pack": "packing",
        "hold": "hold",
        "authorize": "authorize",
    },
}
COMMANDS = {name: module for group in GROUPS.values() for name, module in group.items()}


class _GroupedHelp(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(200)) for name in names])


def build_app(names: Collection[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        name="release-runner",
        cls=_GroupedHelp,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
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
