"""The sweep inside a run, and `verify --live` beside one."""

import shutil

from tests.support.project import OLD_SITE


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def test_verify_live_checks_what_is_live_beside_a_waiting_runner_and_changes_nothing(blog):
    runner = blog.start()
    runner.reach(1)
    adopted = blog.json("verify", "--live")
    assert (adopted["release"], adopted["checked"], adopted["failed"]) == (None, len(OLD_SITE), 0)
    runner.finish()
    first = blog.live_release()

    blog.write({"post.html": "<title>Next</title>"}, "dist")
    runner = blog.start()
    runner.reach(1)
    shutil.rmtree(blog.folder / "dist")
    assert "verify release.toml --live" in blog.cli("verify", expect=6).stderr.replace(f"{blog.folder}/", "")
    before = snapshot(blog.served.root)
    assert blog.json("verify", "--live")["release"] == first
    assert snapshot(blog.served.root) == before and runner.process.poll() is None

    page = blog.served.root / "live/../site/index.html"
    page.chmod(0o644)
    page.write_text("defaced")
    [failure] = blog.json("verify", "--live", expect=6)["failures"]
    assert failure["url"] == blog.served.live_url + "/" and blog.live_release() == first
    blog.configure(verify={"allow": [{"path": "/", "reason": "known"}]})
    assert "Allowed: / (known)" in blog.cli("verify", "--live").stdout
