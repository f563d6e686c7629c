"""What a release needs of the host that runs it."""

import os
from collections.abc import Mapping
from pathlib import Path

from runner.system import processes
from runner.system.errors import Refused, RunnerError


def unwritable_folders(folders: Mapping[str, Path]) -> list[RunnerError]:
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
