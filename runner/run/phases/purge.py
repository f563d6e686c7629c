"""Takes what a move changed out of the CDN's cache."""

from runner.machine.ledger import Move
from runner.release.difference import changed_paths
from runner.run.phases.reporting import Reporter
from runner.run.workspace import Workspace
from runner.system import console
from runner.system.errors import BadInput, RunnerError, collect
from runner.system.text import count


def purge(workspace: Workspace, move: Move) -> str:
    from runner.targets import cloudflare_cache  # httpx is slow to import

    config = workspace.config
    if config.cloudflare is None:
        raise BadInput(f"{config.place()}: there is no [cloudflare] table", "add one that names the zone")
    old, new = workspace.contents(move.source), workspace.contents(move.to)
    paths = changed_paths(old and old.as_served(), new and new.as_served())
    cloudflare_cache.purge(config.cloudflare, [workspace.live.url + path for path in paths])
    summary = f"{count(len(paths), 'URL')} purged"
    console.say(f"purge: {summary}")
    return summary


def try_to_purge(workspace: Workspace, reporter: Reporter, move: Move) -> None:
    """A failed purge rolls nothing back: the sweep shows whether it mattered."""
    errors: list[RunnerError] = []
    with collect(errors):
        reporter.record_if_possible("write", what="purge", summary=purge(workspace, move))
    for error in errors:
        reporter.record_if_possible("write", what="purge", summary=f"failed: {error.cause}")
        console.warn(f"the purge failed: {error}\n  To repeat it: {workspace.paths.command('purge')}")
