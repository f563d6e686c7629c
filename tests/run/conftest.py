import pytest

from tests.support.project import nginx_project

MEDIA = {"a.png": b"\x89PNG one", "b/c.mp3": b"ID3 two"}
REDIRECTS = "source,target\n/old,/about/\n"


@pytest.fixture
def project(folder):
    with nginx_project(folder, media=MEDIA, redirects=REDIRECTS) as made:
        yield made


@pytest.fixture
def blog(folder):
    """No media and no redirects."""
    with nginx_project(folder) as made:
        yield made
