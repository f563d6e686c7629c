"""Who is acting, and how they get into a folder that is closed to them."""

import grp
import os
import pwd
import shlex
import stat
from pathlib import Path

from runner.system import linux
from runner.system.errors import Refused


def account_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def starting_accounts() -> list[str]:
    """The accounts behind this process, the one nearest to a person first."""
    names = [os.environ.get("SUDO_USER", "")]
    if (login := linux.login_uid()) is not None:
        names.append(account_name(login))
    return list(dict.fromkeys(filter(None, [*names, account_name(os.getuid())])))


def require_access(folder: Path, *, to_write: bool = False) -> None:
    """Raises if this account may not read `folder`, or write there. A missing folder is no error."""
    wanted = os.R_OK | os.X_OK | (os.W_OK if to_write else 0)
    folder = Path(os.path.realpath(folder))
    above = [(parent, os.X_OK) for parent in reversed(folder.parents)]
    for place, access in [*above, (folder, wanted)]:
        if os.path.isdir(place) and not os.access(place, access):
            if os.access(place, access & ~os.W_OK):
                raise Refused(f"this account may not write to {place}", _way_in(place, access))
            raise Refused(f"{place} is closed to this account", _way_in(place, access))


def _way_in(folder: Path, access: int) -> str:
    info, me, quoted = folder.stat(), account_name(os.getuid()), shlex.quote(str(folder))
    if access & os.W_OK and os.statvfs(folder).f_flag & os.ST_RDONLY:
        return "it is mounted read-only here; do this where it is not"
    if info.st_uid == os.getuid():
        return f"run `chmod u+rwx {quoted}`"
    group_may = (info.st_mode & stat.S_IRWXG) >> 3
    if group_may & access != access or info.st_gid == 0:  # nobody should join root's group for this
        rights = "g+rwx" if access & os.W_OK else "g+rx"
        return (
            f"use the account {account_name(info.st_uid)}; or have root give the folder to a group that "
            f"{me} is in: `chgrp GROUP {quoted} && chmod {rights} {quoted}`"
        )
    try:
        group = grp.getgrgid(info.st_gid)
    except KeyError:
        return f"have root add {me} to the group with the ID {info.st_gid}, then log in again"
    if me in group.gr_mem:
        return f"log in again, since this login is older than your place in the group {group.gr_name}"
    return (
        f"join the group {group.gr_name}: have root run `usermod -aG {group.gr_name} {me}`, then log in again"
    )
