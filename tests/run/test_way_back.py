"""A broken release does not stay live, and a rollback can always start."""

import shutil
import signal
import subprocess
import sys

import pytest

from tests.run.sites import NEW_HOME, OLD_HOME, command_project, failing_on_live, unknown_on_live
from tests.support.project import COMMAND, Project, nginx_project
from tests.targets.test_nginx_faults import fill, small_disk

UNATTENDED = {"auto": [1, 2, 3, 4]}
# Reloads nginx. Then, if the file `afterwards` is there, runs it once with the runner's process ID.
RELOAD_AND_MEDDLE = """
import os, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
if os.path.exists("afterwards"):
    os.rename("afterwards", "meddled")
    subprocess.run(["sh", "meddled", str(os.getppid())], check=True)
"""


def just_after_the_switch(project, script):
    """Approves the gates, and has the script run once live has moved."""
    reload = [sys.executable, "-c", RELOAD_AND_MEDDLE, *project.settings["deploy"]["reload"]]
    project.configure(deploy={"reload": reload}, gates={"auto": [1, 2, 3]})
    runner = project.start()
    runner.reach(4)
    project.write({"afterwards": script})
    return runner


def ship(project, text):
    project.write({"index.html": f"<title>{text}</title>{text}"}, "dist")
    project.cli("run")
    return project.live_release()


@pytest.mark.parametrize(
    "trouble",
    [
        'kill -HUP "$1"',
        "rm -r evidence; touch evidence",
        "echo 'verify = tpyo' >> release.toml",
        "rm evidence/site/plan.json; for file in ../www/records/manifest-*; do : > $file; done",
        ": > ../www/records/site",
        "rm ../www/records/*",
    ],
    ids=[
        "SIGHUP",
        "no evidence can be written",
        "a typo",
        "the manifest is emptied",
        "the ledger is emptied",
        "the ledger is lost",
    ],
)
def test_no_local_trouble_after_the_switch_keeps_a_broken_release_live(folder, trouble):
    with failing_on_live(folder) as project:
        just_after_the_switch(project, trouble).finish(8)
        assert project.live().body == OLD_HOME


def test_a_start_with_a_typo_first_finishes_the_switch_that_it_finds(folder):
    with failing_on_live(folder) as project:
        just_after_the_switch(project, 'kill -KILL "$1"').finish(-signal.SIGKILL)
        project.configure(verify={"alow": []})
        project.cli("run", expect=8)
        assert project.live().body == OLD_HOME
        assert "alow" in project.cli("run", expect=2).stderr


def test_evidence_that_cannot_be_written_stops_the_run_before_the_switch(blog):
    blog.configure(gates={"auto": [1, 2, 3]})
    runner = blog.start()
    runner.reach(4)
    (blog.evidence / "ledger-seen.json").unlink()
    (blog.evidence / "ledger-seen.json").mkdir()
    runner.finish(3)
    blog.cli("run", expect=3)
    assert blog.live().body == OLD_HOME
    (blog.evidence / "ledger-seen.json").rmdir()
    assert blog.release().approved == []


def test_a_manifest_that_is_emptied_while_hold_4_waits_is_written_again(blog):
    blog.configure(gates={"auto": [1, 2, 3]})
    runner = blog.start()
    runner.reach(4)
    manifest = blog.served.root / f"records/manifest-{blog.sealed_release()}"
    manifest.write_bytes(b"")
    runner.finish()
    assert manifest.stat().st_size


def test_a_failed_rollback_is_on_record_until_the_site_is_mended(folder):
    with failing_on_live(folder) as project:
        test = project.settings["deploy"]["test"]
        project.configure(deploy={"test": ["sh", "-c", 'test ! -e refuses && exec "$@"', "sh", *test]})
        said = just_after_the_switch(project, "touch refuses").finish(3).output
        assert "the rollback to adopted-" in said and "live is broken" in said
        assert project.live().body == NEW_HOME and "410" in project.json("status")["broken"]
        (project.folder / "refuses").unlink()
        assert "live is broken" in project.cli("doctor", expect=6).stderr

        project.write({"index.html": "a fix that is none"}, "dist")
        project.configure(verify={"allow": []})
        project.cli("seal")
        runner = project.start()
        runner.reach(4)
        assert "NOT PROVED: it is broken" in project.hold(4)

        project.cli("rollback", "--to", "previous")
        assert project.live().body == OLD_HOME and project.json("status")["broken"] is None


@pytest.mark.parametrize(("status", "code"), [(503, 8), (429, 75)])
def test_a_site_that_is_down_after_the_switch_goes_back(folder, status, code):
    with nginx_project(folder, live=f"if (-f $document_root/a.css) {{ return {status}; }}") as project:
        project.configure(gates=UNATTENDED, verify={"patience": 0}, cutover={"patience": 0.1})
        project.release(expect=code)
        assert project.live().status == (200 if code == 8 else status)


def test_previous_undoes_what_is_live_while_another_folder_waits_at_a_gate(blog, folder):
    blog.configure(gates=UNATTENDED)
    first, second = ship(blog, "First"), ship(blog, "Second")
    blog.write({"index.html": "third"}, "dist")
    blog.configure(gates={"auto": [1, 2, 3]})
    runner = blog.start()
    runner.reach(4)
    settings = {**blog.settings, "verify": {"concurency": 3}}
    with Project(folder / "elsewhere", settings) as elsewhere:
        elsewhere.cli("rollback", "--to", "previous")
        assert blog.live_release() == first
        again = elsewhere.cli("rollback", "--to", "Previous").stdout
    assert again.startswith(f"{first} is live") and blog.live_release() == first
    [choice] = [line for line in again.splitlines() if f"--to {second}" in line]
    assert all(part in choice for part in (" UTC ", " Second ", " rolled back"))
    runner.finish(4)
    assert blog.live_release() == first


def test_plain_rollback_says_what_is_live_and_names_previous(blog):
    blog.configure(gates=UNATTENDED)
    first = ship(blog, "First")
    blog.write({"index.html": "second"}, "dist")
    blog.cli("seal")
    said = blog.cli("rollback").stdout
    assert said.startswith(f"{first} is live") and "--to previous" in said


def test_pruning_counts_only_releases_that_were_good(folder):
    with failing_on_live(folder) as project:
        project.configure(gates=UNATTENDED, deploy={"keep_releases": 3})
        (folder / "broken").unlink()
        first, second = ship(project, "First"), ship(project, "Second")
        project.configure(gates={"auto": [1, 2]})
        for number in range(2):
            project.write({"index.html": f"draft {number}"}, "dist")
            project.cli("seal")
            runner = project.start()
            runner.reach(3)
            runner.kill()
        project.configure(gates=UNATTENDED)
        project.write({"index.html": "<title>Third</title>Third"}, "dist")
        project.cli("seal")
        third = ship(project, "Third")
        assert {path.name for path in (project.served.root / "releases").iterdir()} == {first, second, third}


@pytest.mark.parametrize("damage", ["records/site", "records/.format", "records"])
def test_a_ledger_that_a_power_cut_emptied_is_mended_with_no_gate_opened(blog, damage):
    blog.configure(gates=UNATTENDED)
    first, second = ship(blog, "First"), ship(blog, "Second")
    assert "nothing to rebuild" in blog.cli("rebuild-ledger", expect=3).stderr
    path, approvals = blog.served.root / damage, blog.events("approval")
    shutil.rmtree(path) if path.is_dir() else path.write_bytes(b"")
    if damage == "records/site":
        assert "rebuild-ledger" in blog.cli("run", expect=4).stderr
    if damage != "records/.format":
        assert f"{second} is live" in blog.cli("rebuild-ledger").stdout
    blog.cli("doctor")
    assert "sweep of base" in blog.cli("rollback", "--to", "previous").stdout
    assert blog.live_release() == first and blog.events("approval") == approvals


def test_a_person_can_approve_a_way_back_that_nothing_records(blog):
    blog.configure(gates=UNATTENDED)
    first, _ = ship(blog, "First"), ship(blog, "Second")
    for lost in (blog.served.root / "records", blog.state, blog.evidence):
        shutil.rmtree(lost)
    assert f"--to {first} --with-approval" in blog.cli("rollback", "--to", first, expect=3).stderr
    asking = ["sh", "-c", f'exec "$0" rollback "$2" --to {first} --with-approval', *COMMAND]
    runner = blog.start(command=asking)
    blog.cli("reject", "--sha", runner.reach(4))
    runner.ended(5)
    runner = blog.start(command=asking)
    assert runner.finish().approved == [4] and blog.live_release() == first


def test_rollback_ends_a_sweep_that_stays_unknown_with_no_terminal(folder):
    with unknown_on_live(folder) as project:
        project.configure(gates=UNATTENDED)
        project.cli("run", expect=75)
        subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *COMMAND, "rollback", project.file], check=True)
        assert project.live().body == OLD_HOME


@pytest.mark.root
def test_a_rollback_works_and_is_noted_with_the_servers_disk_full(folder):
    with small_disk(folder / "disk", "4m") as disk, nginx_project(folder, root=disk / "www") as project:
        project.configure(gates=UNATTENDED)
        project.cli("run")
        fill(disk)
        assert "could not be written" not in project.cli("rollback").stderr
        assert (
            project.live().body == OLD_HOME
            and project.json("releases")["releases"][0]["outcome"] == "rolled_back"
        )


@pytest.mark.parametrize("is_restored", [True, False])
def test_previous_does_not_guess_from_a_ledger_that_is_behind(blog, is_restored):
    blog.configure(gates=UNATTENDED)
    ship(blog, "First")
    ledger = blog.served.root / "records/site"
    backup = ledger.read_bytes()
    second, third = ship(blog, "Second"), ship(blog, "Third")
    ledger.write_bytes(backup) if is_restored else ledger.unlink()
    said = blog.cli("rollback", "--to", "previous", expect=3).stderr
    assert "rebuild-ledger" in said and "by hand" not in said and blog.live_release() == third
    blog.cli("rebuild-ledger")
    blog.cli("rollback", "--to", "previous")
    assert blog.live_release() == second


@pytest.mark.parametrize("adopted", [False, True], ids=["no base", "a base that is down"])
def test_a_site_that_cannot_be_verified_can_still_be_given_a_fix(folder, adopted):
    traps = "if (-f $document_root/bad) { return 503; } location = /worse { return 410; }"
    with nginx_project(folder, adopted=False, live=traps) as project:
        project.configure(gates={"auto": [1, 2, 3]}, verify={"patience": 0}, cutover={"patience": 0.1})
        project.write({"bad": ""}, "dist")
        project.release(expect=75)
        (project.folder / "dist/bad").unlink()
        if adopted:
            project.write({"worse": ""}, "dist")
            project.release(expect=8)
            (project.folder / "dist/worse").unlink()
        assert "could not be verified" in project.json("status")["broken"]
        assert "waiting up to" not in project.release().output
        assert project.live().body == NEW_HOME and project.json("status")["broken"] is None


def test_a_switch_command_that_works_and_then_fails_leaves_no_broken_release_live(folder):
    with command_project(folder, live="location = /a.css { return 410; }") as project:
        switch = ["sh", "-c", './host.sh switch && test "$ROLLBACK" = 1']
        project.configure(gates={"auto": [1, 2, 3]}, deploy={"switch": switch})
        project.release(expect=8)
        assert project.live_release() is None
