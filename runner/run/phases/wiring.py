"""The startup checks that try the setup itself, so that none of its faults costs an approval."""

from runner.approval.gates import signatures
from runner.approval.gates.rules import rules_for
from runner.checks.own_checks import missing_programs
from runner.checks.sweep.probes import try_servers
from runner.release.settings.policy import load_policy
from runner.run import host
from runner.run.workspace import Workspace
from runner.system.errors import RunnerError, collect


def wiring_errors(workspace: Workspace) -> list[RunnerError]:
    config, paths = workspace.config, workspace.paths
    folders = {"[paths] state": paths.state, "[paths] evidence": paths.evidence}
    errors = host.unwritable_folders(
        folders | ({"[paths] inbox": config.paths.inbox} if config.paths.inbox else {})
    )
    errors += missing_programs(config)
    with collect(errors):
        errors += host.unusable_keys(rules_for(config, load_policy()).signers or {}, signatures.PROGRAM)
    with collect(errors):
        others = [config.site.live_url, *([config.media.public_url] if config.media else [])]
        errors += try_servers(config.verify, workspace.target.disks.wiring(), others)
    if config.browser:
        from runner.checks.browser.check import require_browser_starts

        with collect(errors):
            require_browser_starts(config.browser, config.folder)
    return errors
