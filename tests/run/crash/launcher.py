"""`python -m tests.run.crash.launcher SOCKET`: forks one `release-runner` for each connection.

Imports are most of what a small release costs, so they are paid once, here. Each fork reports its
effects and its output over the connection, and waits for the answer.
"""

import functools
import gc
import importlib
import io
import os
import pkgutil
import sys
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Listener
from pathlib import Path

import botocore.session
import httpx
import hyperscan
import sqlalchemy

import runner
from runner.approval.review import page
from runner.checks.guard import search
from runner.cli.main import main
from runner.system.processes import die_with_parent
from runner.targets.nginx.settings import NginxConfig
from runner.targets.registry import ReleaseToml
from runner.targets.vercel.settings import VercelConfig
from tests.run.crash.effects import Effects


def preload():
    for module in pkgutil.walk_packages(runner.__path__, "runner."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    botocore.session.get_session = functools.cache(botocore.session.get_session)
    botocore.session.get_session().create_client("s3", "us-east-1", endpoint_url="http://127.0.0.1")
    transports = httpx._transports.default
    transports.create_ssl_context = functools.cache(transports.create_ssl_context)
    httpx.Client().close()
    sqlalchemy.create_engine("postgresql+psycopg://")
    sqlalchemy.create_engine("sqlite://").connect().close()
    for target in (NginxConfig, VercelConfig, ReleaseToml):
        target.model_rebuild()
    page._template()
    gc.freeze()


def share_compiled_rules(folder):
    """Every start in one folder would compile the content guard's rules anew."""
    compile_rules = search._compile

    def compiled(hints):
        file = Path(folder, f"rules-{hash(tuple(hints.items()))}")
        if not file.exists():
            file.with_suffix(".new").write_bytes(hyperscan.dumpb(compile_rules(hints)))
            file.with_suffix(".new").replace(file)
        database = hyperscan.loadb(file.read_bytes(), hyperscan.HS_MODE_BLOCK)
        database.scratch = hyperscan.Scratch(database)
        return database

    search._compile = compiled


def run(connection):
    turn = threading.Lock()

    def ask(*message):
        with turn:
            connection.send(message)
            return connection.recv()

    class Output(io.TextIOBase):
        def write(self, text):
            ask("said", text)

    arguments, environment, folder = ask("pid", os.getpid())
    os.environ.update(environment)
    tempfile.tempdir = f"{folder}/tmp"
    share_compiled_rules(tempfile.tempdir)
    sys.argv, sys.stdout, sys.stderr = ["release-runner", *arguments], Output(), Output()
    Effects(ask, folder).install()
    try:
        main()
    except SystemExit as end:
        connection.send(("exit", end.code))


def serve(address):
    die_with_parent()
    preload()
    with Listener(address, backlog=64) as listener:
        print("ready", flush=True)
        while True:
            with listener.accept() as connection:
                if os.fork() == 0:
                    try:
                        die_with_parent()
                        run(connection)
                    finally:
                        os._exit(0)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass


if __name__ == "__main__":
    serve(sys.argv[1])
