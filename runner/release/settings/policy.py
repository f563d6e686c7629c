"""The host's policy on who may approve. A policy that cannot be read or trusted refuses every release."""

import os
import stat
from pathlib import Path

from runner.release.settings.gates import HostPolicy
from runner.release.settings.toml_files import load_toml
from runner.system import formats
from runner.system.errors import Refused

HOST_POLICY = Path("/etc/release-runner/policy.toml")
VARIABLE = "RELEASE_RUNNER_POLICY"


def load_policy() -> HostPolicy | None:
    """The host's policy in /etc or, only if there is none, the file that the environment variable names.

    The variable is for an account that cannot write to /etc.
    """
    if _is_present(HOST_POLICY):
        policy = load_toml(HOST_POLICY, HostPolicy, formats.HOST_POLICY)
        _require_out_of_reach(HOST_POLICY)
        return policy
    named = os.environ.get(VARIABLE)
    return load_toml(Path(named), HostPolicy, formats.HOST_POLICY) if named else None


def _is_present(path: Path) -> bool:
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        raise Refused(
            f"this account may not look for the host's policy, {path}",
            "start the release through its unit, or let the unit's account search that folder",
        ) from None
    return True


def _require_out_of_reach(path: Path) -> None:
    real = path.resolve()
    for part in {*path.parents, real, *real.parents}:
        info = part.stat()
        if info.st_uid != 0 or info.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise Refused(
                f"{part}: accounts other than root can change it, so the policy cannot be trusted",
                f"run `chown root {part} && chmod go-w {part}`",
            )
