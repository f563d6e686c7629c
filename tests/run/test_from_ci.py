"""`pack`, `run --from` and the inbox, on real nginx."""

import shutil
import subprocess
import zipfile

import pytest

from tests.support.git import commit, git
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

    made.write({"about/index.html": "about"}, "source")  # a dropped page would need a person

    def pack(home, output, **files):
        made.write({"index.html": home, **files}, "source")
        return made.json("pack", "--output", output)

    made.pack = pack
    return made


def test_an_archive_is_released_as_its_folders_would_be_and_another_replaces_it_only_if_told(
    blog, ci, folder
):
    ci.write({"source/index.html": "first"})
    commit(ci.folder, "Mend a typo")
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
    runner = blog.start()
    assert runner.reach(3) == sha256
    runner.kill()
    blog.go(3)

    assert f"--replace --from {folder}/2.zip" in blog.cli("run", "--from", folder / "2.zip", expect=3).stderr
    blog.release("--replace", "--from", folder / "2.zip")
    assert (blog.live_release(), blog.live().body) == (second["release"], b"second")

    blog.write({"source/index.html": "built here"})
    assert blog.json("seal")["receipt"]["built"]
    assert not list((blog.evidence / "unpacked").iterdir())


def test_an_approved_archive_goes_first_and_then_the_newest_of_those_that_wait(blog, ci, folder):
    inbox = folder / "inbox"
    inbox.mkdir()
    blog.configure(paths={"inbox": inbox})
    assert "Every other check passes" in blog.cli("doctor").stdout

    ci.pack("first", inbox / "site.zip")
    runner = blog.start()
    runner.reach(3)
    (inbox / "junk.zip").symlink_to(blog.file)
    ci.pack("skipped", inbox / "second.zip")
    last = ci.pack("mended", inbox / "site.zip")
    runner.kill()
    assert blog.live().body.decode() == OLD_SITE["index.html"]

    blog.go(3)
    runner = blog.start()
    runner.reach(3)
    assert (blog.live().body, blog.sealed_release()) == (b"first", last["release"])
    runner.finish()
    assert blog.live().body == b"mended" and [path.suffix for path in inbox.iterdir()] == [".refused"]
    assert [end["exit_code"] for end in blog.events("end")] == [2, 0, 0]


def test_going_behind_live_needs_a_person_on_a_host_with_no_repository(blog, ci, folder):
    (inbox := folder / "inbox").mkdir()
    blog.configure(paths={"inbox": inbox}, gates={"auto": [1, 2, 3, 4]})
    for day in (1, 2, 3):
        ci.write({"source/index.html": f"day {day}"})
        commit(ci.folder, date=f"2026-01-0{day}")
        git(folder, "clone", "--depth=1", ci.folder.as_uri(), f"job-{day}")  # as CI does
        Project(folder / f"job-{day}", ci.settings).cli("pack", "--output", folder / f"{day}.zip")
    for day in (1, 3):
        (folder / f"{day}.zip").rename(inbox / "site.zip")
        assert blog.release().approved == []
    (folder / "2.zip").rename(inbox / "site.zip")
    blog.start().reach(3)
    assert "WARNING: this release goes behind live" in blog.hold(3) and blog.live().body == b"day 3"


def test_a_start_after_a_kill_in_the_watch_does_not_release_the_hosts_old_folder(blog, ci, folder):
    blog.configure(site={"build": None}, cutover={"watch": 300}, gates={"auto": [1, 2, 3, 4]})
    blog.write({"index.html": "last year's"}, "dist")
    ci.configure(paths={"state": "closed", "evidence": "closed"})
    ci.pack("from CI", folder / "site.zip")
    assert not (ci.folder / "closed").exists()
    for arguments in (("--from", folder / "site.zip"), ()):
        runner = blog.start(*arguments)
        runner.says("watching")
        runner.kill()
        assert blog.live().body == b"from CI" and blog.json("status")["next"].endswith(f"run {blog.file}")


def test_a_stray_zip_file_keeps_no_release_of_the_folders_back(blog, folder):
    (inbox := folder / "inbox").mkdir()
    blog.configure(paths={"inbox": inbox}, gates={"auto": [1, 2, 3, 4]})
    with zipfile.ZipFile(inbox / "logs.zip", "w") as logs:
        logs.writestr("today.log", "-")
    assert "logs.zip.refused has no valid" in blog.release().output
    assert blog.live_release() == blog.sealed_release() and len(list(inbox.iterdir())) == 1


def test_an_archive_is_not_blamed_for_the_failed_watch_of_the_release_before(blog, ci, folder):
    (inbox := folder / "inbox").mkdir()
    blog.configure(paths={"inbox": inbox}, cutover={"watch": 300}, gates={"auto": [1, 2, 3, 4]})
    first = ci.pack("first", inbox / "site.zip")
    runner = blog.start()
    runner.says("watching")
    runner.kill()
    (blog.served.root / "releases" / first["release"] / "site/index.html").unlink()
    ci.pack("second", inbox / "site.zip")
    blog.configure(cutover={"watch": 0})
    assert "rolled back, since" in blog.release().output
    assert blog.live().body == b"second" and not list(inbox.iterdir())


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
    ci.pack("damaged", folder / "damaged.zip", **{"a.bin": bytes(range(256)) * 9})
    with zipfile.ZipFile(folder / "damaged.zip") as packed:
        crc = packed.getinfo("site/a.bin").CRC.to_bytes(4, "little")
    (inbox / "stray.zip").write_bytes((folder / "damaged.zip").read_bytes().replace(crc, b"none"))
    wait_until(lambda: list(inbox.glob("*stray.zip.waiting")), "the runner to see the stray file")
    ci.pack("second", folder / "second.zip")
    assert "CRC" in blog.cli("run", "--from", next(inbox.glob("*stray*")), expect=2).stderr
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
    ci.pack("also flawed", inbox / "next.zip")
    blog.release("--from", folder / "fixed.zip")
    assert blog.live().body == b"fixed" and not list(inbox.iterdir())


def test_the_documented_workflow_passes_actionlint():
    workflow = documented("from-ci.md", "runs-on:")
    for text, exit_code in ((workflow, 0), (workflow.replace("runner.temp", "runner.tmp"), 1)):
        done = subprocess.run([ACTIONLINT, "-"], input=text, text=True, capture_output=True)
        assert done.returncode == exit_code, done.stdout
