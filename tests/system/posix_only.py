"""Runs `release-runner` with what only Linux has taken away from Python, as it would be on macOS.

The programs that it starts, such as nginx and the tether's shell, still see the real system.
"""

import ctypes
import errno
import fcntl
import os
import resource
import select
import signal
import sys

LINUX_ONLY = {
    os: """memfd_create pidfd_open sched_getaffinity getxattr setxattr listxattr eventfd pipe2 splice waitid
        copy_file_range fdatasync posix_fallocate posix_fadvise getresuid O_TMPFILE O_PATH O_NOATIME""",
    signal: "pidfd_send_signal sigtimedwait sigwaitinfo SIGRTMIN",
    fcntl: "F_OFD_SETLK F_OFD_SETLKW F_OFD_GETLK F_SETPIPE_SZ",
    resource: "prlimit",
    select: "epoll",
}


def refuse_linux(event, arguments):
    if event == "ctypes.dlsym" and arguments[1] in ("prctl", "syncfs", "renameat2", "syscall"):
        raise AttributeError(arguments[1])
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith(("/proc", "/sys")):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(arguments[0]))


def main():
    for module, names in LINUX_ONLY.items():
        for name in names.split():
            vars(module).pop(name, None)
    sys.addaudithook(refuse_linux)
    assert not hasattr(ctypes.CDLL(None), "prctl")

    from runner.cli.main import main as release_runner
    from runner.system import linux

    # For this module alone: the libraries would look for their builds for macOS.
    linux.sys = type("sys", (), {"platform": "darwin"})
    release_runner()


if __name__ == "__main__":
    main()
