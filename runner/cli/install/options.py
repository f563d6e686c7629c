"""The account and the credentials that a release's units are given."""

import pwd
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from runner.system.errors import BadInput

_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


def account_for(file: Path, wanted: str | None) -> pwd.struct_passwd:
    """The account that the units run as. By default the file's owner, so that editing it gains no rights."""
    name = wanted or str(file.stat().st_uid)
    try:
        return pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, OverflowError):
        raise BadInput(
            f"this host has no account {name}", "create it with useradd, or name another with --account"
        ) from None


def credential_files(options: Sequence[str]) -> dict[str, Path]:
    """No error quotes what was given as FILE: it may be the secret itself."""
    files = {}
    for option in options:
        name, _, given = option.partition("=")
        if not (_NAME.fullmatch(name) and given.strip("=")):
            raise BadInput("--credential takes NAME=FILE", "write it like VERCEL_TOKEN=/path/to/token")
        if name in files:
            raise BadInput(f"--credential names {name} twice", "keep one")
        try:
            files[name] = Path(given).expanduser().resolve()
            is_file = files[name].is_file()
        except (OSError, RuntimeError):
            is_file = False
        if not is_file:
            raise BadInput(
                f"--credential {name}: what follows = is not a file that this account can find",
                "put the secret in a file with mode 600, and give that file's path",
            )
    return files


def exposures(file: Path, uid: int, credentials: Mapping[str, Path]) -> Iterator[str]:
    """How others than root and the units' account could get at the credentials, or act as that account."""
    for name, path in credentials.items():
        if path.stat().st_mode & stat.S_IROTH and all(p.stat().st_mode & stat.S_IXOTH for p in path.parents):
            yield f"every account can read {name}: run `chmod 600` on {path}"
    for part in (file, *file.parents):
        info = part.stat()
        is_open_to_all = info.st_mode & stat.S_IWOTH and not info.st_mode & stat.S_ISVTX
        if info.st_uid not in (0, uid) or is_open_to_all:
            yield f"another account can change {part}, and so run commands with the units' credentials"
            return
