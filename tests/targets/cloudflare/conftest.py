import pytest

from tests.targets.hosts import cloudflare_host


@pytest.fixture
def host(folder):
    with cloudflare_host(folder) as host:
        yield host
