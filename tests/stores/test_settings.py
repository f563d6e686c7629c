import subprocess
import sys

import pytest
from pydantic import ValidationError

from tests.stores.places import UNUSED_URL, config
from tests.support.servers import REPOSITORY


def media(folder, **settings):
    return config(folder, media={"dir": "media", "public_url": UNUSED_URL, "store": "out", **settings}).media


@pytest.mark.parametrize("typed", ["s3://bucket/a/b", "S3://bucket/a/b/"])
def test_spellings_of_a_bucket_agree(tmp_path, typed):
    assert media(tmp_path, store=typed).store == "s3://bucket/a/b"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"store": "s3:/bucket"}, "must be s3://BUCKET/PREFIX"),
        ({"store": f"{UNUSED_URL}/bucket"}, "goes in `endpoint`"),
        ({"store": "s3://key:secret@bucket"}, "keys come from the environment"),
        ({"store": "s3://bucket/a/../b"}, "in its prefix"),
        ({"endpoint": UNUSED_URL}, "this is a directory"),
        ({"site_path": "/assets/*"}, "a path such as /assets"),
    ],
)
def test_mistakes_under_media_name_their_cause(tmp_path, settings, cause):
    with pytest.raises(ValidationError, match=cause):
        media(tmp_path, **settings)


@pytest.mark.parametrize(
    ("store", "cause"),
    [
        ("postgresql://me:hunter2@127.0.0.1/db", "PGPASSWORD"),
        ("postgresql://me:p/ss@127.0.0.1/db", "PGPASSWORD"),
        ("postgresql://127.0.0.1/db?sslmode=require&%70assword=x", "PGPASSWORD"),
        ("mappings.db", "sqlite:///FILE"),
        ("sqlite:///:memory:", "must name a file"),
    ],
)
def test_mistakes_under_mappings_name_their_cause(tmp_path, store, cause):
    with pytest.raises(ValidationError, match=cause):
        config(tmp_path, mappings={"store": store})


@pytest.mark.parametrize(
    "store", ["postgres://me@127.0.0.1:5433/db?options=a@b", "postgresql://me@[::1]:5433/db"]
)
def test_a_port_is_no_password(tmp_path, store):
    assert config(tmp_path, mappings={"store": store}).mappings.store == store


def test_no_client_library_is_imported_before_it_is_needed():
    program = "import sys, runner.stores.opening; print({'botocore', 'psycopg'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=REPOSITORY) == b"set()\n"
