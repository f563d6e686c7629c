"""The paths that people take every week need no workaround."""

import shutil
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from tests.support.nginx_site import get
from tests.support.project import NEW_SITE, OLD_SITE, nginx_project

OLD_HOME, NEW_HOME = (site["index.html"].encode() for site in (OLD_SITE, NEW_SITE))
BUILD = "import pathlib, shutil; shutil.rmtree('dist', ignore_errors=True); shutil.copytree('src', 'dist')"


@contextmanager
def visitor(project):
    """Polls live without a pause, and counts what it sees."""
    seen, is_done = Counter(), threading.Event()

    def poll():
        while not is_done.wait(0.003):
            try:
                reply = project.live()
                seen[reply.status, reply.body] += 1
            except Exception as error:
                seen["error", repr(error)] += 1

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield seen
    finally:
        is_done.set()
        thread.join()


def test_visitors_see_only_the_old_site_before_go_4_and_no_error_in_a_switch_or_rollback(project):
    with visitor(project) as seen:
        runner = project.start()
        runner.reach(4)
        assert set(seen) == {(200, OLD_HOME)}
        runner.finish()
        assert project.live().body == NEW_HOME
        assert project.live("/old?a=1").headers["Location"].endswith("/about/?a=1")
        project.cli("rollback")
    assert set(seen) == {(200, OLD_HOME), (200, NEW_HOME)}
    assert project.live().body == OLD_HOME and project.live("/old").status == 404


def test_a_mistyped_redirect_fails_verification_is_corrected_and_ships(project):
    project.write({"mappings.csv": "source,target\n/old,/abuot/\n"})
    assert "/old" in project.release(expect=6).output
    assert project.live().body == OLD_HOME
    [failure] = project.json("verify", expect=6)["failures"]
    assert "404" in failure["cause"]

    project.write({"mappings.csv": "source,target\n/old,/about/\n"})
    project.cli("seal")
    project.release()
    assert "row /old: was /abuot/ (308), becomes /about/ (308)" in project.hold(1)


def test_a_fix_to_the_allow_list_is_replayed_offline_and_needs_no_reseal(blog):
    blog.write({"keep.txt": "/legacy/page\n"})
    blog.serve_by_hand({**OLD_SITE, "legacy/page": "was here"})
    blog.configure(verify={"keep": ["keep.txt"]})
    blog.release(expect=6)
    assert blog.json("verify", "--replay", expect=6)["failed"] == 1
    blog.configure(verify={"allow": [{"path": "/legacy/*", "reason": "retired"}]})
    assert blog.json("verify", "--replay")["failed"] == 0
    assert blog.release().approved == [3, 4]
    assert "Allowed: /legacy/* (retired)" in blog.hold(3)


def test_a_url_that_was_broken_before_blocks_neither_sweep(blog):
    blog.write({"keep.txt": "/long-gone\n"})
    blog.configure(verify={"keep": ["keep.txt"]})
    blog.release()
    assert "Already broken on live" in blog.hold(3) and "/long-gone" in blog.hold(3)
    assert blog.json("verify")["failed"] == 0


def test_each_days_post_is_one_start_and_a_start_with_nothing_new_changes_nothing(blog):
    blog.write(NEW_SITE, "src")
    shutil.rmtree(blog.folder / "dist")
    blog.configure(site={"build": [sys.executable, "-c", BUILD]})
    blog.release()
    first, seal = blog.live_release(), (blog.evidence / "plan.json").read_bytes()

    blog.configure(window_ends=datetime.now(UTC) - timedelta(days=1))
    assert "already live" in blog.cli("run").stdout
    assert (blog.evidence / "plan.json").read_bytes() == seal and blog.json("status")["state"] == "live"

    blog.configure(window_ends=None)
    blog.write({"post.html": "<title>Tides &amp; moons</title>"}, "src")
    assert blog.release().approved == [1, 2, 3, 4]
    assert f"Base: {first}" in blog.hold(1) and "1 new: post.html" in blog.hold(1)
    history = blog.json("history")["releases"]
    assert [(one["outcome"], one["title"]) for one in history] == [("live", "New"), ("live", "Tides & moons")]


def test_a_second_release_changes_a_picture_and_with_leave_a_redirect(project):
    project.configure(media={"keys": "content"})
    project.release()
    before = project.live("/assets/a.png").headers["Location"]
    project.write({"media/a.png": b"\x89PNG two", "mappings.csv": "source,target\n/old,/\n"})
    assert "WARNING: 1 live redirect will lead elsewhere" in project.cli("doctor").stdout

    project.configure(mappings={"allow_changes": True})
    assert "lead elsewhere" not in project.release().output
    after = project.live("/assets/a.png")
    assert after.status == 307
    bodies = [get(url, urlsplit(url).path).body for url in (before, after.headers["Location"])]
    assert bodies == [b"\x89PNG one", b"\x89PNG two"]


def test_a_rollback_the_next_day_ignores_the_window_stop_and_the_build_folder(project):
    project.release()
    first = project.live_release()
    project.write({"index.html": "second"}, "dist")
    project.release()
    project.configure(window_ends=datetime.now(UTC) - timedelta(hours=20))
    shutil.rmtree(project.folder / "dist")
    project.cli("stop")

    project.cli("rollback")
    assert project.live_release() == first and project.json("status")["state"] == "rolled_back"
    assert "nothing was changed" in project.cli("rollback").stdout
    assert project.live_release() == first and project.json("status")["state"] == "rolled_back"


def test_a_site_with_no_base_is_told_that_there_is_no_way_back(folder):
    with nginx_project(folder, adopted=False) as project:
        project.release()
        assert "there is no way back" in project.hold(4)
        assert "no base" in project.cli("rollback", expect=3).stderr
        assert project.live().body == NEW_HOME


def test_the_receipt_describes_this_build_and_a_failed_build_leaves_none(blog):
    def git(*arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments]
        return subprocess.run(command, cwd=blog.folder, check=True, capture_output=True, text=True).stdout

    blog.write(NEW_SITE, "src")
    blog.configure(site={"build": [sys.executable, "-c", BUILD]})
    git("init")
    git("add", "src", "release.toml")
    git("commit", "-m", "Site")
    clean = blog.json("seal")["receipt"]
    assert (clean["commit"], clean["dirty"]) == (git("rev-parse", "HEAD").strip(), False)

    blog.write({"a.css": "b {}"}, "src")
    dirty = blog.json("seal")["receipt"]
    assert dirty["dirty"] and dirty["output_digest"] != clean["output_digest"]

    shutil.rmtree(blog.evidence)
    blog.configure(site={"build": ["sh", "-c", "echo half > dist/a.css; echo out of ink; exit 1"]})
    for command in ("seal", "run"):
        assert "out of ink" in blog.cli(command, expect=3).stderr
    assert not (blog.evidence / "plan.json").exists()
