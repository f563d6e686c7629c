import pytest
import tenacity

from runner.system import retry
from tests.stores.places import Database, InBucket, InDirectory
from tests.support.faulty_proxy import FaultyProxy


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(retry, "_backoff", tenacity.wait_exponential(0.01))


@pytest.fixture
def directory(tmp_path):
    return InDirectory(tmp_path)


@pytest.fixture(scope="session")
def settled_s3(s3):
    """SeaweedFS holds conditional writes back for its first 15 seconds."""
    s3.client.put_object(Bucket=s3.bucket, Key=s3.new_prefix(), Body=b"x", IfNoneMatch="*")
    return s3


@pytest.fixture
def bucket(tmp_path, settled_s3):
    return InBucket(tmp_path, settled_s3)


@pytest.fixture(params=["directory", "bucket"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(s3, bucket):
    """Stands between `bucket.open()` and the server."""
    with FaultyProxy(s3.port) as proxy:
        bucket.settings["endpoint"] = proxy.url
        yield proxy


@pytest.fixture
def sqlite(tmp_path):
    return Database(tmp_path)


@pytest.fixture
def postgresql(tmp_path, postgres):
    return Database(tmp_path, postgres.new_database())


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    return request.getfixturevalue(request.param)
