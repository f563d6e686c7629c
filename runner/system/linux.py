"""What Linux offers beyond POSIX. On any other system, each function does the nearest thing or nothing."""

import errno
import os
import re
import resource
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from runner.system.files import opened_folder

_CPU_INFO = Path("/proc/cpuinfo")
_NO_LOGIN = 2**32 - 1
_RLIMIT_LOCKS = 10


def _is_linux() -> bool:
    return sys.platform == "linux"


def usable_cores() -> int:
    """A container or a unit may be given fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if _is_linux() else os.cpu_count() or 1


def processor_flags() -> list[str] | None:
    """The instruction sets of an x86 processor. None for any other, and where that cannot be seen."""
    with suppress(OSError):
        if flags := re.search(r"^flags\s*:(.*)", _CPU_INFO.read_text(), re.MULTILINE):
            return flags[1].split()
    return None


def scratch_file() -> IO[bytes]:
    """In memory, so that a full disk keeps no command of a rollback from running or from being heard."""
    if _is_linux() and hasattr(os, "memfd_create"):  # conda's Pythons are built without it
        return open(os.memfd_create("release-runner"), "w+b")
    return tempfile.TemporaryFile()


@contextmanager
def marking_children(mark: int) -> Iterator[bool]:
    """Show `mark` in /proc/PID/limits of all that descends from a start in the block. Yields whether it can.

    The limit on file locks is no longer enforced, and it is inherited even where the environment is emptied.
    """
    with ExitStack() as stack:
        is_marking = False
        if _is_linux() and Path("/proc/self/limits").exists():
            with suppress(OSError, ValueError):  # the hard limit is lower
                own = resource.getrlimit(_RLIMIT_LOCKS)
                stack.callback(resource.setrlimit, _RLIMIT_LOCKS, own)
                resource.setrlimit(_RLIMIT_LOCKS, (mark, own[1]))
                is_marking = True
        yield is_marking


def login_uid() -> int | None:
    """The account that logged in, which `sudo` and `su` do not change."""
    with suppress(OSError, ValueError):
        if (login := int(Path("/proc/self/loginuid").read_text())) != _NO_LOGIN:
            return login
    return None


def is_suspended(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"T")
    return False


def has_open(pid: int, file: Path) -> bool:
    """False if that cannot be seen."""
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(OSError):  # it has closed that one since
            if descriptor.samefile(file):
                return True
    return False


def sync_file_system(folder: Path) -> None:
    """One call in place of an fsync for each file. Elsewhere, every file system is synced."""
    if not _is_linux():
        os.sync()
        return
    import ctypes

    with opened_folder(folder) as descriptor:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))


def set_attribute(descriptor: int, name: str, value: bytes) -> None:
    if _is_linux():
        with suppress(OSError):  # not every file system has attributes
            os.setxattr(descriptor, name, value)


def attribute(path: Path, name: str) -> bytes | None:
    with suppress(OSError):
        return os.getxattr(path, name) if _is_linux() else None
    return None


def keeps_attributes(path: Path) -> bool:
    """Whether `set_attribute` works on that file's file system."""
    if not _is_linux():
        return False
    try:
        os.getxattr(path, "user.release-runner")
    except OSError as error:
        return error.errno != errno.ENOTSUP
    return True
