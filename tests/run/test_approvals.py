"""Live moves forward only under a fresh approval, whatever is lost, restored or changed."""

import json
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from tests.run.sites import NEW_HOME, OLD_HOME, command_project, revert_by_hand, unknown_on_live
from tests.support.fleet import reload
from tests.support.project import COMMAND, NEW_SITE, OLD_SITE, nginx_project
from tests.support.servers import wait_until

DAILY = {"auto": [1, 2, 4]}


def key(folder, name):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    return folder / name, (folder / f"{name}.pub").read_text()


def test_a_draft_whose_runner_died_after_the_deploy_is_no_way_back(blog):
    blog.configure(gates={"auto": [1, 2]})
    runner = blog.start()
    runner.says("deploy: deployed")
    runner.kill()
    draft = blog.sealed_release()
    blog.write({"index.html": "second"}, "dist")
    blog.cli("seal")
    assert draft not in blog.cli("rollback").stdout
    for words in ([], ["--with-approval"]):
        assert "that has been live" in blog.cli("rollback", "--to", draft, *words, expect=3).stderr
    assert blog.live().body == OLD_HOME


@pytest.mark.parametrize("gates", [{"auto": [1, 2, 3]}, DAILY], ids=["GO-4", "GO-3"])
def test_a_restored_ledger_revives_no_approval(blog, gates):
    blog.configure(gates=gates)
    ledger, runner = blog.served.root / "records/site", blog.start()
    runner.next_hold()
    backup = ledger.read_bytes()
    runner.finish()
    blog.cli("rollback")
    ledger.write_bytes(backup)

    runner = blog.start()
    assert runner.next_hold()["number"] == 4 and blog.live().body == OLD_HOME
    assert "the ledger was lost or restored" in blog.hold(4)
    assert runner.finish().approved == [4]


@pytest.mark.parametrize("loss", ["deleted", "another store", "with the state and the evidence"])
def test_a_lost_ledger_revives_no_approval(folder, loss):
    with command_project(folder) as project:
        project.configure(gates={"auto": [1, 2, 3, 4]})
        project.cli("run")
        project.cli("rollback")
        if loss == "another store":
            project.configure(ledger={"store": "sqlite:///ledger.db"})
        else:
            (project.folder / "mappings.db").unlink()
        if loss.startswith("with"):
            shutil.rmtree(project.state)
            shutil.rmtree(project.evidence)
        assert project.start().next_hold()["number"] == 4 and project.live_release() is None
        assert (project.folder / "ledger.db").exists() == (loss == "another store")


def test_signers_count_as_they_are_named_at_that_moment(blog, folder):
    (leaver, leavers), (joiner, joiners) = key(folder, "leaver"), key(folder, "joiner")
    blog.configure(gates={"auto": [2, 3], "signers": {"leaver": leavers}})
    runner = blog.start()
    first = runner.reach(1)
    blog.cli("approve", "--sha", first, "--key", leaver)
    runner.says("Waiting at HOLD-4")
    last = blog.sha256(4)
    signed = subprocess.check_output(
        [*COMMAND, "approve", blog.state / "HOLD-4.txt", "--key", leaver], text=True
    )

    blog.configure(gates={"signers": {"joiner": joiners}})
    (blog.state / "GO-4").write_text(signed)
    for times, (number, sha256) in enumerate([(1, first), (4, last)]):
        runner.says(f"Waiting at HOLD-{number}", 2)
        wait_until(runner.open_hold, "the gate")
        assert blog.live().body == OLD_HOME and len(blog.events("approval")) >= 3 + times
        blog.cli("approve", "--sha", sha256, "--key", joiner)
    runner.ended(0)


def test_a_go_4_does_not_outlive_the_results_that_it_was_given_for(blog):
    blog.configure(gates={"auto": [1, 2, 3]})
    runner = blog.start()
    runner.reach(4)
    assert f"HOLD-3, SHA-256 {blog.sha256(3)}" in blog.hold(4)
    runner.kill()
    blog.go(4)
    blog.configure(verify={"allow": [{"path": "*", "reason": "anything goes"}]})
    assert blog.start().next_hold()["number"] == 4 and blog.live().body == OLD_HOME


def test_adopt_publishes_nothing_over_an_adopted_base(blog):
    same = {"index.html": OLD_HOME, "about/index.html": "old about", ".env": "TOKEN=1"}
    for name, files in {"draft": NEW_SITE, "part": {"index.html": OLD_HOME}}.items():
        assert "is not what" in blog.cli("adopt", blog.write(files, name), expect=3).stderr
    assert "does not serve them: .env" in blog.cli("adopt", blog.write(same, "same")).stderr
    assert blog.live().body == OLD_HOME and blog.live("/.env").status == 404


def test_adopt_fills_no_empty_site_and_whoever_added_the_include_too_early_has_a_way_on(folder):
    with nginx_project(folder, adopted=False) as project:
        served, old = project.served, project.write(OLD_SITE, "old")
        assert "put `root` back in its place" in project.cli("adopt", old, expect=3).stderr
        assert project.live().status == 404

        served.configure(live=f"root {old};")  # beside the include, which is one step short
        reload(served.nginx)
        assert "leave the reload to the runner" in project.cli("adopt", old, expect=3).stderr
        served.configure()
        project.cli("adopt", old)
        (old / "index.html").unlink()
        assert project.live().body == OLD_HOME


@pytest.mark.parametrize("with_stop", [True, False])
def test_a_revert_by_hand_after_exit_75_stays(folder, with_stop):
    with unknown_on_live(folder) as project:
        project.configure(gates={"auto": [1, 2, 3, 4]})
        project.cli("run", expect=75)
        revert_by_hand(project)
        (folder / "busy").unlink()
        if with_stop:
            project.cli("stop")
            project.cli("run", expect=5)
        else:
            assert project.start().next_hold()
        assert project.live().body == OLD_HOME


def test_a_revert_by_hand_of_a_finished_release_stays(blog):
    blog.configure(gates={"auto": [1, 2, 3, 4]})
    blog.cli("run")
    revert_by_hand(blog)
    runner = blog.start()
    assert runner.next_hold() and blog.live().body == OLD_HOME
    assert "by hand" in runner.output


@pytest.mark.parametrize("typos", [{"window_ends": "tomorow"}, {"window_ends": "x", "verify": {"alow": []}}])
def test_a_typo_made_during_a_wait_is_told_and_keeps_the_gate_shut(blog, typos):
    blog.configure(gates={"auto": [1, 2, 3]})
    runner = blog.start()
    runner.reach(4)
    blog.configure(**typos)
    blog.go(4)
    runner.says("No gate opens until that is corrected")
    assert "window_ends" in runner.output and blog.live().body == OLD_HOME
    blog.configure(**dict.fromkeys(typos))
    assert runner.ended(0).approved == [] and blog.live().body == NEW_HOME


def test_the_switch_waits_for_the_window_and_reads_everything_again(blog):
    blog.configure(gates={"auto": [1, 2, 3, 4]}, window_starts=datetime.now(UTC) + timedelta(hours=9))
    runner = blog.start()
    runner.says("the switch waits for window_starts")
    assert blog.live().body == OLD_HOME
    [page] = blog.served.root.glob("releases/adopted-*/site/about/index.html")
    os.chmod(page, 0o644)
    page.write_text("damaged")
    blog.configure(window_starts=datetime.now(UTC) + timedelta(seconds=1))
    assert runner.next_hold()["number"] == 4 and "missing from the target" in blog.hold(4)
    runner.finish()
    assert json.loads(blog.live("/.well-known/release-runner.json").body)["release"] == blog.sealed_release()


def test_after_an_own_check_the_folders_that_the_way_back_shares_are_hashed_again(blog):
    blog.configure(gates={"auto": [1, 2, 3, 4]})
    blog.write({"shared/page.html": "in both releases"}, "dist")
    blog.release()
    [page] = blog.served.root.glob(f"releases/{blog.live_release()}/site/shared/page.html")
    blog.write({"index.html": "a typo is mended"}, "dist")
    blog.cli("seal")
    damage = ["sh", "-c", 'chmod u+w "$0" && echo damaged > "$0"', str(page)]
    blog.configure(checks=[{"name": "own", "command": damage}])
    assert blog.start().next_hold()["number"] == 4 and "missing from the target" in blog.hold(4)
    assert blog.live().body == NEW_HOME
