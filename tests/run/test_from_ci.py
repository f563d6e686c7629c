"""`pack`, `run --from` and the inbox, on real nginx."""

import shutil
import subprocess

import pytest

from tests.support.project import OLD_SITE, Project
from tests.support.servers import REPOSITORY, wait_until
from tests.support.systemd import documented

ACTIONLINT = REPOSITORY / ".tools/actionlint/bin/actionlint"
RUN_URL = "https://gitlab.example/site/-/pipelines/7"


@pytest.fixture
def ci(blog, folder):
    """The same release.toml in a checkout of its own. The release host keeps no site folder."""
    blog.configure(site={"build": ["cp", "-rT", "source", "dist"]}, gates={"auto": [1, 2, 4]})
    shutil.rmtree(blog.folder / "dist")
    made = Project(folder / "ci", dict(blog.settings), env={"CI_PIPELINE_URL": RUN_URL})

    def pack(home, output, **files):
        made.write({"index.html": home, **files}, "source")
        return made.json("pack", "--output", output)

    made.pack = pack
    return made


def test_an_archive_is_released_as_its_folders_would_be_and_another_is_refused_meanwhile(blog, ci, folder):
    ci.write({"source/index.html": "first"})
    git = "git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm 'Mend a typo'"
    subprocess.run(git, shell=True, cwd=ci.folder, check=True)
    first, second = ci.pack("first", folder / "1.zip"), ci.pack("second", folder / "2.zip")
    (folder / "cut.zip").write_bytes((folder / "1.zip").read_bytes()[:-30])
    events = blog.events()
    assert "cut short" in blog.cli("run", "--from", folder / "cut.zip", expect=2).stderr
    assert blog.events() == events

    runner = blog.start("--from", folder / "1.zip")
    sha256 = runner.reach(3)
    assert blog.sealed_release() == first["release"]
    assert f"Archive {first['sha256']}, from {RUN_URL}" in blog.hold(3)
    assert ", clean" in blog.hold(3) and "Mend a typo" in blog.hold(3)
    runner.kill()

    assert f"--from {folder}/2.zip" in blog.cli("run", "--from", folder / "2.zip", expect=3).stderr
    runner = blog.start()
    assert runner.reach(3) == sha256
    runner.kill()
    assert blog.json("seal", "--from", folder / "2.zip")["release"] == second["release"]
    blog.release()
    assert (blog.live_release(), blog.live().body) == (second["release"], b"second")

    blog.write({"source/index.html": "built here"})
    assert blog.json("seal")["receipt"]["built"]
    assert not list((blog.evidence / "unpacked").iterdir())


def test_the_inbox_goes_in_order_and_a_later_archive_replaces_one_that_failed(blog, ci, folder):
    inbox = folder / "inbox"
    inbox.mkdir()
    refuses_bad = {"name": "good", "command": ["sh", "-c", '! curl -s "$CHECK_URL" | grep bad']}
    blog.configure(paths={"inbox": inbox}, checks=[refuses_bad])
    assert "Every other check passes" in blog.cli("doctor").stdout

    ci.pack("first", inbox / "site.zip")
    runner = blog.start()
    approved = runner.reach(3)
    (inbox / "junk.zip").symlink_to(blog.file)
    ci.pack("bad", inbox / "bad.zip")
    last = ci.pack("mended", inbox / "site.zip")
    runner.kill()
    assert blog.live().body.decode() == OLD_SITE["index.html"]

    runner = blog.start()
    assert runner.reach(3) == approved
    runner.pass_gate(3)
    assert runner.reach(3) != approved
    assert (blog.live().body, blog.sealed_release()) == (b"first", last["release"])
    runner.finish()
    assert blog.live().body == b"mended" and not list(inbox.iterdir())
    ends = [end["exit_code"] for end in blog.events("end")]
    assert ends == [0, 2, 6, 0, 0]  # the last two are the seal of "mended", and its release


def test_an_archive_that_was_rolled_back_does_not_go_out_again_by_itself(blog, ci, folder):
    (folder / "inbox").mkdir()
    blog.configure(paths={"inbox": folder / "inbox"}, cutover={"watch": 300}, gates={"auto": [1, 2, 3, 4]})
    ci.pack("regretted", folder / "inbox/site.zip")
    runner = blog.start()
    runner.says("watching")
    runner.kill()
    blog.cli("rollback")
    assert "was rolled back after" in blog.start().ended(5).output
    assert blog.live().body.decode() == OLD_SITE["index.html"] and not list((folder / "inbox").iterdir())


def test_an_archive_cuts_the_watch_short_and_a_stray_file_does_not(blog, ci, folder):
    (inbox := folder / "inbox").mkdir()
    blog.configure(paths={"inbox": inbox}, cutover={"watch": 300}, gates={"auto": [1, 2, 3, 4]})
    ci.pack("first", inbox / "site.zip")
    runner = blog.start()
    runner.says("watching")
    (inbox / "stray.zip").symlink_to(blog.file)
    wait_until(lambda: list(inbox.glob("*stray.zip.waiting")), "the runner to see the stray file")
    ci.pack("second", folder / "second.zip")
    assert "cut short" in blog.cli("run", "--from", blog.file, expect=2).stderr
    assert not blog.events("end")
    (folder / "second.zip").rename(inbox / "site.zip")
    runner.says("watching", times=2)
    assert blog.live().body == b"second" and len(list(inbox.iterdir())) == 2  # with stray.zip.refused


def test_an_archive_that_was_replaced_by_hand_does_not_go_out_over_its_replacement(blog, ci, folder):
    (inbox := folder / "inbox").mkdir()
    blog.configure(paths={"inbox": inbox})
    ci.pack("flawed", inbox / "site.zip")
    ci.pack("fixed", folder / "fixed.zip")
    runner = blog.start()
    runner.reach(3)
    runner.kill()
    blog.cli("seal", "--from", folder / "fixed.zip")
    blog.release()
    assert blog.live().body == b"fixed" and not list(inbox.iterdir())


def test_the_documented_workflow_passes_actionlint():
    workflow = documented("from-ci.md", "runs-on:")
    for text, exit_code in ((workflow, 0), (workflow.replace("runner.temp", "runner.tmp"), 1)):
        done = subprocess.run([ACTIONLINT, "-"], input=text, text=True, capture_output=True)
        assert done.returncode == exit_code, done.stdout
