"""The process that `launcher.py` forks commands from. Its standard input is a listening socket.

Imports and schemas are most of what a small release costs, so they are paid once, here. It runs on the Python
of the version under test, which may be an earlier one.
"""

import atexit
import gc
import importlib
import os
import pkgutil
import select
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

import pydantic
import typer

import runner
from runner.cli.app import build_app
from tests.support.huge_pages import use_huge_pages

_LIBRARIES = ("dotenv", "encodings.utf_8_sig", "psycopg")  # imported late by the commands


def preload():
    for name in [*(module.name for module in pkgutil.walk_packages(runner.__path__, "runner.")), *_LIBRARIES]:
        if not name.endswith("__main__"):
            # One that cannot be imported fails only the commands that need it.
            with suppress(ImportError):
                importlib.import_module(name)
    models = [pydantic.BaseModel]
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith("runner."):
            model.model_rebuild(raise_errors=False)
    # typer imports and prepares a part of itself only as it parses.
    typer.main.get_command(build_app(["run"])).commands["run"].make_context("run", ["release.toml"])


def serve(listener, lifeline):
    """Returns only in a fork, with what it is to become. Ends, with its forks, when `lifeline` closes."""
    forks = {}
    while True:
        ready = select.select([lifeline, *forks, listener], [], [])[0][0]
        if ready == lifeline:
            for ended in forks:
                signal.pidfd_send_signal(ended, signal.SIGKILL)
            os._exit(0)
        if ready in forks:
            pid, connection = forks.pop(ready)
            os.close(ready)
            with connection, suppress(ConnectionError):
                connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            continue
        client = listener.accept()[0]
        streams = socket.recv_fds(client, 1, 3)[1]
        connection = Connection(client.detach())
        request = connection.recv()
        if (pid := os.fork()) == 0:
            for opened in (listener, connection, *(other for _, other in forks.values())):
                opened.close()
            for descriptor in (lifeline, *forks):
                os.close(descriptor)
            return streams, *request
        forks[os.pidfd_open(pid)] = pid, connection
        for descriptor in streams:
            os.close(descriptor)
        connection.send(pid)


def become(streams, entry_point, command, environment, folder, umask):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    # Python's streams remember what kind of file they were opened on.
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = sys.__stdout__ = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = sys.__stderr__ = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    os.chdir(folder)
    os.umask(umask)
    sys.argv, sys.orig_argv = command, [sys.executable, *command]
    try:
        code = pkgutil.resolve_name(entry_point)()
    except SystemExit as end:
        code = end.code
    # As Python ends, but without freeing each module, which would cost more than many a command.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code or 0)


def main(lifeline, *modules):
    preload()
    for name in modules:
        importlib.import_module(name)
    gc.freeze()
    use_huge_pages()
    become(*serve(socket.socket(fileno=os.dup(0)), int(lifeline)))
