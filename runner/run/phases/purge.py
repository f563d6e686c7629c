"""Empties the CDN's cache of the site after a move."""

from runner.run.phases.reporting import Reporter
from runner.run.workspace import Workspace
from runner.system import console
from runner.system.errors import BadInput, RunnerError, collect


def purge(workspace: Workspace) -> str:
    from runner.targets import cloudflare_cache  # httpx is slow to import

    config = workspace.config
    if config.cloudflare is None:
        raise BadInput(f"{config.place()}: there is no [cloudflare] table", "add one that names the zone")
    summary = f"all of {cloudflare_cache.purge(config.cloudflare, workspace.live.url)} purged"
    console.say(f"purge: {summary}")
    return summary


def try_to_purge(workspace: Workspace, reporter: Reporter) -> None:
    """A failed purge rolls nothing back: the sweep shows whether it mattered."""
    errors: list[RunnerError] = []
    with collect(errors):
        reporter.record_if_possible("write", what="purge", summary=purge(workspace))
    for error in errors:
        reporter.record_if_possible("write", what="purge", summary=f"failed: {error.cause}")
        console.warn(f"the purge failed: {error}\n  To repeat it: {workspace.paths.command('purge')}")
