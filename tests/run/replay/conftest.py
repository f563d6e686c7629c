import pytest

from tests.run.replay.stack import original_stack


@pytest.fixture(scope="session")
def stores(s3, postgres):
    # SeaweedFS holds conditional writes back for its first 15 seconds.
    s3.client.put_object(Bucket=s3.bucket, Key=s3.new_prefix(), Body=b"x", IfNoneMatch="*")
    return s3, postgres


@pytest.fixture
def stack(folder, stores):
    with original_stack(folder, *stores) as made:
        yield made


@pytest.fixture
def real_cli_stack(folder, stores):
    with original_stack(folder, *stores, real_cli=True) as made:
        yield made
