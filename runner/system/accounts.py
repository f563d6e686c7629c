"""Who is acting."""

import os
import pwd

from runner.system import linux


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
