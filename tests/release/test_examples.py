"""The examples in the reference pages."""

import re
from pathlib import Path

import pytest

from runner.checks.guard.guard import Guard
from runner.release.reading import read_release
from tests.release.projects import project, rows_of

REFERENCE = Path(__file__).parents[2] / "docs/reference"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (REFERENCE / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize(
    ("language", "name", "row"),
    [
        ("csv", "m.csv", ("/blog/*", "/posts/:splat", 308)),
        ("redirects", "_redirects", ("/blog/*", "/posts/:splat", 301)),
        ("json", "v.json", ("/sale", "/shop/", 307)),
    ],
)
def test_the_redirect_files(tmp_path, language, name, row):
    assert row in rows_of(tmp_path, name, example("redirects.md", language))


def test_the_guard_settings(tmp_path):
    config = project(
        tmp_path, {"config/secrets": "", "dist/a.txt": "DRAFT"}, example("content-guard.md", "toml")
    )
    verdict = Guard(config).scan_release(read_release(config).release)
    assert [error.cause for error in verdict.errors] == ["dist/a.txt:1: draft: DRAFT"]
