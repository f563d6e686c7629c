from contextlib import contextmanager

import pytest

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
    return s3, Databases(postgres)


@pytest.fixture(scope="session")
def soak(request):
    return request.config.getoption("--soak")
