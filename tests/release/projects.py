"""A project folder, read as the commands read it."""

import pytest

from runner.release.reading import read_release
from runner.run.release_file import load_config
from runner.system.errors import BadInput, RunnerError
from tests.support.sites import write_files

RELEASE_TOML = """\
name = "autumn"

[site]
dir = "dist"
live_url = "https://www.example.org"

[deploy]
target = "nginx"
root = "www"
preview_url = "http://127.0.0.1:8081"
reload = ["nginx", "-s", "reload"]
"""
MEDIA = """
[media]
dir = "media"
store = "bucket"
public_url = "https://media.example.org/m"
"""


def project(folder, files=None, more="", site=""):
    """`more` follows RELEASE_TOML, from line 12. `site` goes into that table."""
    text = RELEASE_TOML.replace("\n\n[deploy]", f"\n{site}\n[deploy]") + more
    write_files(folder, {"release.toml": text, "dist/index.html": "home", **(files or {})})
    return load_config(folder / "release.toml")


def inputs_of(folder, files=None, more="", site=""):
    return read_release(project(folder, files, more, site))


def with_redirects(folder, name, text, files=None):
    return inputs_of(folder, {name: text, **(files or {})}, f'[mappings]\nfile = "{name}"\n')


def rows_of(folder, name, text):
    return [tuple(row[:3]) for row in with_redirects(folder, name, text).release.mappings]


def refusals(folder, function, *arguments, **named):
    """Each error that the call raises, with its remedy, and with paths relative to `folder`."""
    with pytest.raises(RunnerError) as raised:
        function(*arguments, **named)
    errors = getattr(raised.value, "errors", [raised.value])
    assert all(isinstance(error, BadInput) for error in errors)
    return [str(error).replace(f"{folder}/", "") for error in errors]


def assert_refusals(found, *expected):
    """Each of `expected` is FILE:LINE, then phrases of that error."""
    assert [error.partition(": ")[0] for error in found] == [place for place, *_ in expected], found
    for error, (_, *phrases) in zip(found, expected, strict=True):
        assert all(phrase in error for phrase in phrases), error
