import os

import pytest

from runner.checks.guard.guard import Guard
from runner.release.reading import read_release
from runner.system import secrets
from tests.release.projects import project


@pytest.fixture(autouse=True)
def no_inherited_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_asked_for", {})
    monkeypatch.setattr(secrets, "_concealed", set())
    for name in secrets.known_secrets().keys() & os.environ.keys():
        monkeypatch.delenv(name)


@pytest.fixture
def scan(tmp_path):
    """The verdict on a release with these files, and with `more` at the end of its release.toml."""

    def scan(files, more="", folder=tmp_path):
        config = project(folder, files, more)
        return Guard(config).scan_release(read_release(config).release)

    return scan
