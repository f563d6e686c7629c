"""A deployment that takes no traffic, and the proof that live did not move."""

import time
from collections.abc import Sequence

from runner.errors import Mismatch
from runner.model import budget
from runner.model.cutover import is_live
from runner.model.release import Release
from runner.model.text import listed
from runner.phases.run import Phase, Run
from runner.system import console, stopping

_LISTING_POLL_SECONDS = 3


def require_live_unmoved(run: Run) -> None:
    target, plan, paths = run.workspace.target, run.plan, run.workspace.paths
    live = target.current()
    if is_live(plan.release, live) and live != plan.base:
        raise Mismatch(
            f"release {plan.release.id} went live before its cutover",
            f"start again to sweep it as it stands, or go back: {paths.command('rollback')}",
        )
    if live != plan.base:
        raise Mismatch(
            f"live is {live or 'nothing'}, but the release was sealed over {plan.base or 'nothing'}",
            f"find out who changed it; to release over it: {paths.command('seal')}",
        )
    now = target.footprint()
    moved = [
        f"{name}: was {plan.footprint.get(name)}, is {now.get(name)}"
        for name in sorted({*now, *plan.footprint})
        if now.get(name) != plan.footprint.get(name)
    ]
    if moved:
        raise Mismatch(
            f"these moved since the seal, and only a cutover may move them:{listed(moved)}",
            f"put them back, or accept them as they are: {paths.command('seal')}",
        )


def observe(run: Run) -> Sequence[Release]:
    require_live_unmoved(run)
    release = run.plan.release
    run.candidate = run.workspace.target.find(release.id)
    run.work["deploy"] = 0 if run.candidate else budget.units(file.size for file in release.site.values())
    return [] if run.candidate else [release]


def apply(run: Run, absent: Sequence[Release]) -> None:
    for release in absent:
        _await_earlier_attempt(run)
        deployment = run.workspace.target.deploy(release, run.workspace.config.site.dir)
        run.reporter.record("write", what="deployment", summary=str(deployment))
    console.say(
        "deploy: deployed, with no traffic" if absent else f"deploy: {run.candidate} is there already"
    )


def _await_earlier_attempt(run: Run) -> None:
    """Where a new deployment is listed late, a quick restart would take it for absent and make another."""
    workspace, release_id = run.workspace, run.plan.release.id
    delay = workspace.config.deploy.seconds_until_listed()
    if not delay or not workspace.memory.note_deploy(release_id):
        return
    console.say(f"an earlier start may have made a deployment; looking for it for {delay:g} s")
    deadline = time.monotonic() + delay
    while (left := deadline - time.monotonic()) > 0 and not workspace.target.find(release_id):
        stopping.sleep(min(left, _LISTING_POLL_SECONDS))


DEPLOY = Phase("deploy", observe, apply, lambda _: "no deployment of this release")
