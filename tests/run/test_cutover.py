"""The switch, its countdown, and the ways back."""

import shutil
import signal
import sys

import pytest

from tests.support.project import NEW_SITE, OLD_SITE, nginx_project

OLD_HOME, NEW_HOME = (site["index.html"].encode() for site in (OLD_SITE, NEW_SITE))
# The operator's own rule, on the live server only, so that the preview cannot show it.
BREAKS_CSS = "location = /a.css { return 410; }"
# Reloads nginx, then kills the runner if the file `die` is there.
DYING_RELOAD = """
import os, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
if os.path.exists("die"):
    os.remove("die")
    os.kill(os.getppid(), 9)
"""


def kill_in_the_switch(project):
    reload = [sys.executable, "-c", DYING_RELOAD, *project.settings["deploy"]["reload"]]
    project.configure(deploy={"reload": reload})
    runner = project.start()
    runner.reach(4)
    project.write({"die": ""})
    runner.finish(-signal.SIGKILL)


def test_a_failed_sweep_of_live_rolls_back_and_no_old_go_ships_it_again(folder):
    with nginx_project(folder, live=BREAKS_CSS) as project:
        assert "410" in project.release(expect=8).output
        assert project.live().body == OLD_HOME and project.json("status")["state"] == "rolled_back"
        old_hold = project.hold(4)

        runner = project.start()
        assert runner.next_hold()["number"] == 4
        assert project.hold(4) != old_hold and "Rollbacks of this site so far: 1" in project.hold(4)


def test_a_failed_sweep_with_no_base_is_never_reported_as_live(folder):
    with nginx_project(folder, adopted=False, live=BREAKS_CSS) as project:
        project.release(expect=6)
        project.cli("run", expect=6)


def test_a_sweep_that_stays_unknown_rolls_nothing_back_and_is_finished_later(folder):
    with nginx_project(
        folder, live=f"location = /a.css {{ if (-f {folder}/busy) {{ return 429; }} }}"
    ) as project:
        project.configure(verify={"patience": 0})
        (folder / "busy").touch()
        project.release(expect=75)
        assert project.live().body == NEW_HOME
        assert "is unfinished" in project.cli("seal", expect=3).stderr
        (folder / "busy").unlink()
        assert project.release().approved == []


def test_a_404_that_a_cache_kept_from_before_the_switch_rolls_nothing_back(folder):
    with nginx_project(
        folder, live="location = /a.css { add_header X-Cache HIT always; return 404; }"
    ) as project:
        project.configure(verify={"patience": 0})
        assert "still answers as the previous release" in project.release(expect=75).output
        assert project.live().body == NEW_HOME


def test_a_start_settles_an_unfinished_switch_whatever_stop_and_the_inputs_say(blog):
    kill_in_the_switch(blog)
    shutil.rmtree(blog.state)
    shutil.rmtree(blog.folder / "dist")
    blog.cli("stop")
    assert "sweep of live" in blog.cli("run", expect=5).stdout
    assert blog.json("history")["releases"][-1]["outcome"] == "live"


def test_rollback_undoes_an_unfinished_switch(blog):
    kill_in_the_switch(blog)
    blog.cli("rollback")
    assert blog.live().body == OLD_HOME
    assert blog.start().next_hold()["number"] == 4


def test_a_configuration_that_fails_its_test_moves_nothing_and_keeps_go_4(blog):
    test = blog.settings["deploy"]["test"]
    blog.configure(deploy={"test": ["sh", "-c", 'test ! -e broken && exec "$@"', "sh", *test]})
    runner = blog.start()
    runner.reach(4)
    blog.write({"broken": ""})
    runner.finish(3)
    assert blog.live().body == OLD_HOME
    (blog.folder / "broken").unlink()
    assert blog.release().approved == []


def test_rollback_stops_the_local_runner_and_offers_other_places_to_go(blog):
    blog.release()
    blog.write({"index.html": "second"}, "dist")
    runner = blog.start()
    runner.reach(3)
    offer = blog.cli("rollback").stdout
    runner.ended(5)
    assert blog.live().body == NEW_HOME

    adopted = next(word for word in offer.split() if word.startswith("adopted-"))
    assert f"--to {adopted}" in blog.cli("rollback", "--to", "nonesuch", expect=3).stderr
    blog.cli("rollback", "--to", adopted)
    assert blog.live().body == OLD_HOME
    assert "neither the sealed release nor its base" in blog.cli("rollback", expect=3).stderr


@pytest.mark.parametrize("is_running", [True, False])
def test_stop_in_the_countdown_voids_go_4(blog, is_running):
    blog.configure(cutover={"countdown": 3000})
    runner = blog.start()
    runner.pass_gate(4)
    runner.says("countdown: ")
    if not is_running:
        runner.kill()
    blog.cli("stop")
    (runner if is_running else blog.start()).ended(5)
    assert not (blog.state / "GO-4").exists() and blog.live().body == OLD_HOME

    (blog.state / "STOP").unlink()
    blog.configure(cutover={"countdown": 1}, gates={"auto": [1, 2, 3, 4]})
    assert blog.release().approved == [1, 4]  # HOLD-1 names the automatic gates, so it has changed too


def test_a_way_back_that_cannot_be_proved_needs_a_person(folder):
    with nginx_project(folder, preview="if (!-f $document_root/a.css) { return 410; }") as project:
        project.configure(gates={"auto": [1, 2, 3, 4]})
        assert project.start().next_hold()["number"] == 4
        assert "NOT PROVED" in project.hold(4)


def test_old_releases_are_pruned_but_never_live_or_the_one_before(blog):
    blog.configure(gates={"auto": [1, 2, 3, 4]}, deploy={"keep_releases": 2})
    shipped = []
    for day in range(4):
        blog.write({"index.html": f"day {day}"}, "dist")
        blog.cli("run")
        shipped.append(blog.live_release())
    kept = {path.name for path in (blog.served.root / "releases").iterdir()}
    assert kept >= set(shipped[-2:]) and shipped[0] not in kept
    blog.cli("rollback")
    assert blog.live().body == b"day 2"


def test_rollback_neither_offers_nor_publishes_a_candidate_that_was_never_approved(blog):
    runner = blog.start()
    blog.cli("reject", "--sha", runner.reach(3))
    runner.ended(5)
    rejected = blog.sealed_release()
    assert rejected not in blog.cli("rollback").stdout
    blog.write({"index.html": "second"}, "dist")
    blog.cli("seal")
    assert "that has been live" in blog.cli("rollback", "--to", rejected, expect=3).stderr
    assert blog.live().body == OLD_HOME


def test_a_base_that_cannot_be_previewed_is_a_doubt_and_no_refusal(blog):
    blog.configure(deploy={"test": ["sh", "-c", f"! readlink {blog.served.root}/preview | grep -q adopted"]})
    blog.start().reach(4)
    assert "NOT PROVED: it has no preview URL" in blog.hold(4)


def test_a_seal_that_cannot_be_read_does_not_stop_a_rollback(blog):
    blog.release()
    (blog.evidence / "plan.json").unlink()
    (blog.evidence / "plan.json").mkdir()
    blog.cli("rollback")
    assert blog.live().body == OLD_HOME
