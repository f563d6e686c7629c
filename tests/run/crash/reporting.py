"""The command as the crash tests start it: it reports each effect and its output, and waits for an answer."""

import io
import os
import sys
import tempfile
import threading
from multiprocessing.connection import Connection

from runner.cli.main import main
from runner.stores import s3_ledger
from tests.run.crash.effects import Effects


def run():
    """Standard input is the connection to the test."""
    connection, turn = Connection(os.dup(0)), threading.Lock()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    def ask(*message):
        with turn:
            connection.send(message)
            return connection.recv()

    class Output(io.TextIOBase):
        def write(self, text):
            ask("said", text)

    folder = connection.recv()
    tempfile.tempdir = f"{folder}/tmp"
    sys.stdout, sys.stderr = Output(), Output()
    s3_ledger.LEASE_SECONDS = s3_ledger.RENEWAL_SECONDS = 3600  # or the clock would add effects
    Effects(ask, folder).install()
    try:
        main()
    except SystemExit as end:
        connection.send(("exit", end.code))
    finally:
        os._exit(0)
