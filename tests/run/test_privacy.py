"""With no setting, nothing private becomes public: not on the site, not on the host, and not in git."""

import os
import shutil
import stat
import subprocess
from contextlib import nullcontext

import pytest

from runner.checks.guard.guard import Guard
from runner.release.locations import locations_of
from runner.run.workspace import Workspace, keep_private
from runner.system import stopping
from runner.system.files import write_atomic
from tests.checks.guard.leaks import chars
from tests.release.projects import project as plain_project
from tests.support.generators import GENERATORS, Source


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def test_a_secret_is_masked_and_blocked_and_only_the_first_source_map_waits(blog):
    secret, advisory = chars(24), [{"name": "spelling", "command": ["false"]}]
    git(blog.folder, "init", "-q")
    blog.write({".env": f"CMS_TOKEN={secret}\n", "mappings.csv": "/old,/about/\n"})
    blog.configure(
        gates={"auto": [1, 2, 3, 4]}, guard={"advisory": advisory}, mappings={"file": "mappings.csv"}
    )

    blog.configure(site={"build": ["sh", "-c", "cat .env; cat .env >&2; exit 1"]})
    blog.cli("seal", expect=3)
    (blog.folder / "dist").rename(blog.folder / "built")
    assert "CMS_TOKEN=[masked]" in blog.release(expect=3).output
    assert "CMS_TOKEN=[masked]" in (blog.evidence / "audit.jsonl").read_text()
    (blog.folder / "built").rename(blog.folder / "dist")
    blog.configure(site={"build": None})

    blog.write({"dist/app.js": f"fetch('/api?{secret}')"})
    assert "dist/app.js:1: secret:CMS_TOKEN: [masked]" in blog.release(expect=7).output
    holding = subprocess.run(["grep", "-rl", secret, "."], cwd=blog.folder, capture_output=True, text=True)
    assert sorted(holding.stdout.split()) == ["./.env", "./dist/app.js"]

    blog.write({"dist/app.js": "1", "dist/app.js.map": "{1}"})
    assert "WARNING: should this be public? source-map" in blog.cli("doctor").stdout
    assert blog.release().approved == [1]
    for gate in (1, 2, 3, 4):
        assert "WARNING: should this be public? source-map in dist/app.js.map" in blog.hold(gate)
        assert "WARNING: content guard: advisory spelling exited 1" in blog.hold(gate)
    blog.write({"dist/app.js.map": "{2}", "dist/more.js.map": "{3}"})
    assert blog.release().approved == []

    assert [stat.S_IMODE(one.stat().st_mode) for one in (blog.state, blog.evidence)] == [0o700] * 2
    assert (blog.folder / "mappings.db").exists()
    added = git(blog.folder, "add", "-A", "--dry-run")
    assert "release.toml" in added and not any(own in added for own in ("state/", "evidence/", "mappings.db"))


@pytest.mark.parametrize(
    ("above", "before", "after"),
    [(0o755, 0o755, 0o700), (0o755, 0o2775, 0o2770), (0o755, 0o750, 0o750), (0o750, 0o775, 0o775)],
    ids=["open", "a reviewers' group", "closed by hand", "closed above"],
)
def test_folders_that_exist_are_closed_too(tmp_path, above, before, after):
    config = plain_project(tmp_path, {"state/autumn/GO-1": ""})
    paths = locations_of(config.file, config.name, None, None)
    os.chmod(paths.state, before)
    os.chmod(paths.state.parent, above)
    keep_private(config, paths)
    assert stat.S_IMODE(paths.state.stat().st_mode) == after


def test_a_folder_that_is_deleted_during_a_run_comes_back_closed(tmp_path):
    workspace = Workspace(plain_project(tmp_path, {}))
    state = workspace.paths.state
    with workspace.locked(nullcontext()):
        shutil.rmtree(state.parent)
        write_atomic(state / "HOLD-3.txt", b"")
        stopping.safe_point()
    assert not state.stat().st_mode & stat.S_IRWXO and (state / ".gitignore").exists()


def test_git_ignores_the_database_in_a_folder_of_any_name_and_no_file_of_the_project_changes(tmp_path):
    files = dict.fromkeys(["mappings.db", "mappings.db-journal", "mappings.db.a.lock", "mappings.dbx"], "")
    config = plain_project(tmp_path / "my [site]*", {**files, ".gitignore": "dist"})
    git(tmp_path, "init", "-q")
    for _ in range(2):
        keep_private(config, locations_of(config.file, config.name, None, None))
    listed = git(config.folder, "ls-files", "--others", "--exclude-standard")
    assert listed.split() == [".gitignore", "mappings.dbx", "release.toml"]
    assert (config.folder / ".gitignore").read_text() == "dist"
    assert (tmp_path / ".git/info/exclude").read_text().count("release-runner") == 1


@pytest.mark.parametrize("generator", GENERATORS)
def test_no_generators_output_has_a_finding(generator):
    verdict, scanned = Guard(None).scan_paths([Source(generator).built()])
    assert scanned and verdict.findings == []
