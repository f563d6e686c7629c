"""`releases`: what the target holds, and what is live."""

from typing import Any

from runner.cli.common import AsJson, ReleaseFile
from runner.machine import rollback
from runner.machine.actions import Choice
from runner.run import sealing
from runner.run.phases.moves import list_choices, live_and_ahead
from runner.run.release_file import load_config_for_rollback
from runner.run.workspace import opened
from runner.system import console, stopping
from runner.system.text import one_line


def releases(file: ReleaseFile, as_json: AsJson = False) -> None:
    """Ask the target what is live, and list its deployments."""
    with opened(file, load_config_for_rollback) as workspace, stopping.stop_on_signals():
        ledger = workspace.ledger.read()
        live, ahead = live_and_ahead(workspace.target, ledger)
        choices = list_choices(workspace.target, workspace.ledger, workspace.audit, ledger)
        if live and live not in (choice.deployment for choice in choices):
            choices = (Choice(live), *choices)
        seal = sealing.readable_seal(workspace.paths)
        situation = rollback.Situation(
            ledger, seal.summary() if seal else None, live, choices, workspace.paths.command
        )
    rows = [_row(situation, choice) for choice in choices]
    broken = ledger.broken if live == ledger.live else ""
    if as_json:
        facts = {"live": live and live.release, "live_deployment": live and live.id, "broken": broken or None}
        console.set_json({**facts, "releases": rows})
        return
    lines = [
        f"Live: {live or 'nothing'}",
        *(f"A switch is under way: {name} has {one}" for name, one in ahead.items()),
        *([f"WARNING: live is broken: {broken}"] if broken else []),
        "",
    ]
    for row in rows:
        commit = f"commit {row['commit'][:12]}" if row["commit"] else ""
        reach = "can be rolled back to" if row["can_roll_back"] else ""
        lines.append(f"{row['deployment']}  {row['date'] or 'date unknown'}  {row['title'] or ''}".rstrip())
        lines.append("  " + "; ".join(filter(None, [row["outcome"].replace("_", " "), commit, reach])))
    console.say("\n".join(map(one_line, lines)).rstrip())


def _row(situation: rollback.Situation, choice: Choice) -> dict[str, Any]:
    deployment, entry = choice.deployment, situation.ledger.entry(choice.deployment)
    is_live = deployment == situation.live
    return {
        "release": deployment.release,
        "deployment": deployment.id,
        "date": rollback.date_of(choice, entry) or None,
        "title": (entry.title if entry else "") or choice.title or None,
        "commit": (entry.commit if entry else "") or None,
        "outcome": situation.outcome(deployment),
        "is_live": is_live,
        "can_roll_back": situation.has_been_live(deployment) and not is_live,
    }
