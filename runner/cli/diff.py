"""`diff`: the inputs against live, in words."""

import hashlib

from runner.cli.common import AsJson, ReleaseFile
from runner.release.changes.comparison_text import full_diff
from runner.release.changes.edit_text import painted
from runner.release.reading import read_release
from runner.run.input_source import opened_for_looking
from runner.system import console, stopping, streams
from runner.system.pager import start_pager


def diff(file: ReleaseFile, as_json: AsJson = False) -> None:
    """Show how the inputs differ from live: words, links, scripts and rules. Builds and writes nothing."""
    from runner.run.phases.reviews import compare_with

    with opened_for_looking(file) as workspace, stopping.stop_on_signals():
        release, live = read_release(workspace.config).release, workspace.target.current()
        found = compare_with(workspace, live, release)
    text = full_diff(found)
    if as_json:
        facts = {"release": release.id, "base": live and live.id, "sha256": hashlib.sha256(text).hexdigest()}
        console.print_json({**facts, **found.to_json()})
        return
    console.warn(f"Release {release.id}, compared with {live or 'nothing, since nothing is live'}")
    if pager := start_pager(text.decode().rstrip("\n"), painted):
        with stopping.stop_on_signals():  # Ctrl-C is for the pager, which still has the terminal
            pager.wait()
    streams.require_written()
