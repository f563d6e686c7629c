"""The seal that a person asks for."""

from runner.release.reading import read_release
from runner.run import building, sealing
from runner.run.phases.kept_assets import with_kept
from runner.run.phases.reporting import Reporter
from runner.run.workspace import Workspace
from runner.stores.seal import Seal
from runner.system.errors import RunnerError, raise_all


def seal(workspace: Workspace) -> Seal:
    """The caller holds the lock."""
    from runner.run.phases.reviews import ready_for_review

    config, paths = workspace.config, workspace.paths
    reporter = Reporter(config, paths, workspace.audit)
    with reporter.session("seal"):
        ledger = workspace.settled_ledger()
        receipt = building.build(config) if config.site.build else None
        release = read_release(config).release
        errors: list[RunnerError] = []
        previous = sealing.readable_seal(paths)
        release = with_kept(workspace, release, previous)
        sealed = sealing.make_seal(workspace, release, previous, receipt, errors)
        raise_all(errors)
        sealed = ready_for_review(workspace, sealed, previous)
        reporter.about(sealed)
        sealing.write_seal(paths, workspace.audit, sealed)
        if ledger.live and ledger.live.release == release.id and ledger.is_sound(ledger.live):
            reporter.final_state = "live"
        return sealed
