"""The startup checks that try the setup itself, so that none of its faults costs an approval."""

import os
from collections.abc import Mapping
from pathlib import Path

from runner.approval.gates import signatures
from runner.approval.gates.rules import rules_for
from runner.checks.own_checks import missing_programs
from runner.checks.sweep.probes import try_servers
from runner.release.settings.policy import load_policy
from runner.run.workspace import Workspace
from runner.system import processes
from runner.system.errors import Refused, RunnerError, collect


def wiring_errors(workspace: Workspace) -> list[RunnerError]:
    config, paths = workspace.config, workspace.paths
    folders = {"[paths] state": paths.state, "[paths] evidence": paths.evidence}
    errors = _unwritable_folders(
        folders | ({"[paths] inbox": config.paths.inbox} if config.paths.inbox else {})
    )
    errors += missing_programs(config)
    with collect(errors):
        errors += unusable_keys(rules_for(config, load_policy()).signers or {}, signatures.PROGRAM)
    with collect(errors):
        others = [config.site.live_url, *([config.media.public_url] if config.media else [])]
        errors += try_servers(config.verify, workspace.target.disks.wiring(), others)
    if config.browser:
        from runner.checks.browser.check import require_browser_starts

        with collect(errors):
            require_browser_starts(config.browser, config.folder)
    return errors


# What a release needs of the host that runs it.


def _unwritable_folders(folders: Mapping[str, Path]) -> list[RunnerError]:
    """`folders` is by the setting that moves each. One that is missing must be possible to make."""
    settings: dict[Path, list[str]] = {}
    for setting, folder in folders.items():
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            settings.setdefault(nearest, []).append(setting)
    return [
        Refused(
            f"{folder} is not a folder that this account can write to, and the runner keeps its files there",
            f"give it to this account, or set {' and '.join(names)} to a place that it can write to",
        )
        for folder, names in settings.items()
    ]


def unusable_keys(signers: Mapping[str, str], keygen: str) -> list[RunnerError]:
    """A key that was cut short in copying looks right, and no signature ever matches it."""
    return [
        Refused(
            f"the public key of the signer {name} is damaged or cut short",
            "copy the whole line of their .pub file again, into `signers` in release.toml or the policy",
        )
        for name, key in signers.items()
        if processes.run([keygen, "-l", "-f", "-"], cwd=Path("/"), stdin=f"{key}\n".encode()).exit_code
    ]
