"""Past a limit, the refusal fits in a process that has little memory and little processor time."""

import os
import subprocess
import sys

import pytest

from runner.release.files import listing
from tests.release.projects import assert_refusals, inputs_of, project, refusals

CAPPED_READER = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from runner.release.reading import read_release
from runner.run.release_file import load_config
from runner.system.errors import RunnerError
try:
    read_release(load_config(pathlib.Path(sys.argv[1])))
except RunnerError as error:
    print(error)
    sys.exit(error.exit_code)
"""
OVERSIZED = {
    "bytes": ("m.csv", None, "m.csv:1: the file is over the limit of 100 MB"),
    "rows": ("m.csv", lambda: "/a,/b\n" * 3_000_000, "m.csv:1050001: the file is over the limit"),
    "long rows": (
        "m.csv",
        lambda: f"/{'a' * 40},/{'b' * 40}\n" * 1_100_000,
        "m.csv:1050001: the file is over",
    ),
    "line": ("_redirects", lambda: "/a /b\n/" + "a" * 50_000_000, "_redirects:2: the line is over the limit"),
    "source": ("m.csv", lambda: f"/{'a' * 60_000}!,/b", "m.csv:1: the source is over the limit"),
    "target": ("m.csv", lambda: f"/a,{'a.' * 30_000}!", "m.csv:1: the encoded target is over the limit"),
    "open quote": ("m.csv", lambda: '/a,"/b\n' + "/c,/d\n" * 500_000, "m.csv:1: a quote opens here"),
    "errors": ("_redirects", lambda: "/a /b 403\n" * 500_000, "stopped reading after 1,000 errors"),
    "one source": (
        "_redirects",
        lambda: "/a /b 200\n" * 20_000 + "/c /c\n",
        "_redirects:20001: a redirect loop",
    ),
    "doubling splat": ("m.csv", lambda: "/*,/" + ":splat" * 600, "m.csv:1: a redirect loop"),
    "JSON nesting": ("vercel.json", lambda: "[" * 1_000_000, "vercel.json:1: nested over the limit"),
    "TOML nesting": ("release.toml", lambda: "a = " + "[" * 50_000, "release.toml:1: nested over the limit"),
    "TOML key": (
        "release.toml",
        lambda: "\n" + "a." * 40_000 + "a = 1",
        "release.toml:2: nested over the limit",
    ),
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_an_oversized_file_is_refused_under_a_memory_cap(tmp_path, case):
    name, content, refusal = OVERSIZED[case]
    project(tmp_path, more=f'[mappings]\nfile = "{name}"')
    (tmp_path / name).write_text(content() if content else "")
    if content is None:
        os.truncate(tmp_path / name, 10 << 30)
    command = [sys.executable, "-c", CAPPED_READER, tmp_path / "release.toml"]
    finished = subprocess.run(command, capture_output=True, text=True)
    (tmp_path / name).unlink()
    assert (finished.returncode, finished.stderr) == (2, "")
    assert refusal in finished.stdout


def test_a_tree_that_is_too_deep(tmp_path):
    [error] = refusals(tmp_path, inputs_of, tmp_path, {"dist/" + "a/" * 70 + "b": ""})
    assert "nested over the limit of 64 folders" in error


def test_symlinks_that_multiply_a_tree_end_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_ENTRIES", 2_000)
    for level in range(40):
        (tmp_path / f"dist/{level}").mkdir(parents=True)
        for name in "ab" if level else "":
            (tmp_path / f"dist/{level}/{name}").symlink_to(f"../{level - 1}")
    assert_refusals(refusals(tmp_path, inputs_of, tmp_path), ("dist", "more than the limit of 2,000"))
