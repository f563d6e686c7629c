import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.servers import REPOSITORY, readable_folder

pytest.register_assert_rewrite("tests.run.crash.world", "tests.run.crash.targets")


class Databases:
    """Lends empty databases. Emptying one costs far less than making one."""

    def __init__(self, server):
        self.server, self._idle = server, []

    @contextmanager
    def empty_database(self):
        try:
            url = self._idle.pop()
        except IndexError:
            url = self.server.new_database()
        yield url
        with self.server.connect(url.rpartition("/")[2]) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        self._idle.append(url)


@pytest.fixture(scope="session")
def services(s3, postgres):
    # safeguards.py names a copy of the source here.
    paths = os.pathsep.join(filter(None, [os.environ.get("CRASH_TEST_SOURCE"), str(REPOSITORY)]))
    with readable_folder() as folder:
        address = str(folder / "launcher")
        command = [sys.executable, "-P", "-X", "utf8", "-m", "tests.run.crash.launcher", address]
        environment = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "PATH"))}
        with subprocess.Popen(
            command, env={**environment, "PYTHONPATH": paths}, stdout=subprocess.PIPE
        ) as launcher:
            try:
                assert launcher.stdout.readline() == b"ready\n"
                yield address, s3, Databases(postgres)
            finally:
                launcher.kill()


@pytest.fixture(scope="session")
def soak(request):
    return request.config.getoption("--soak")
