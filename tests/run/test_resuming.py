"""Starting again: after a kill, a stop, an edit, or what others did meanwhile."""

import shutil
import signal
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.faulty_proxy import FaultyProxy, drop, on


@pytest.fixture
def proxy(project, s3):
    prefix = s3.new_prefix()
    with FaultyProxy(s3.port) as proxy:
        store = {
            "store": f"s3://{s3.bucket}/{prefix}",
            "endpoint": proxy.url,
            "public_url": s3.public_url(prefix),
        }
        project.configure(media=store)
        proxy.prefix = prefix
        yield proxy


def uploads(proxy):
    return [request.path for request in proxy.requests if request.is_upload]


def stored(s3, proxy):
    pages = s3.client.get_paginator("list_objects_v2").paginate(Bucket=s3.bucket, Prefix=proxy.prefix)
    keys = (item["Key"] for page in pages for item in page.get("Contents", []))
    return {f"/{s3.bucket}/{key}" for key in keys if ".release-runner" not in key}


def test_an_upload_cut_off_by_a_kill_sends_only_the_rest(project, proxy, s3):
    project.write({f"m/{number}.png": b"%d" % number for number in range(98)}, "media")
    runner, is_cut_off = project.start(), threading.Event()

    def cut_off(request):
        runner.process.kill()
        is_cut_off.set()
        drop()

    proxy.before = on(cut_off, "PUT", ".png", skip=60, times=None)
    runner.pass_gate(1)
    assert is_cut_off.wait(300)
    runner.ended(-signal.SIGKILL)
    before, proxy.before = stored(s3, proxy), None
    proxy.requests.clear()

    runner = project.release()
    assert runner.approved == [2, 3, 4]
    assert 33 < len(before) <= 62 and len(stored(s3, proxy)) == 100
    assert not before & set(uploads(proxy))
    [counts] = [event for event in project.events("write") if event["what"] == "objects"]
    assert counts["uploaded"] + counts["skipped"] == 100 and counts["skipped"] >= len(before)


def test_a_reply_lost_after_the_object_was_stored_is_settled_by_reading(project, proxy):
    proxy.after = on(drop, "PUT", "/a.png")
    project.release()
    assert [path for path in uploads(proxy) if path.endswith("/a.png")] == [f"/media/{proxy.prefix}/a.png"]


def test_an_object_deleted_at_hold_2_is_sent_again_under_the_same_approvals(project, proxy, s3):
    runner = project.start()
    runner.reach(2)
    s3.client.delete_object(Bucket=s3.bucket, Key=f"{proxy.prefix}/a.png")
    assert runner.finish().approved == [1, 2, 3, 4]
    assert len(stored(s3, proxy)) == 2


@pytest.mark.parametrize("gate", [2, 4])
def test_what_another_changed_at_a_gate_is_a_mismatch(project, gate):
    runner = project.start()
    runner.reach(gate)
    with closing(sqlite3.connect(project.folder / "mappings.db")) as database, database:
        database.execute("update mappings set target = '/elsewhere' where source = '/old'")
    assert "/elsewhere" in runner.finish(4).output
    assert project.live_release() is None


def test_a_live_site_that_another_moved_at_a_gate_is_a_mismatch(blog):
    runner = blog.start()
    runner.reach(4)
    blog.serve_by_hand({"index.html": "hot fix"})
    assert "but the release was sealed over" in runner.finish(4).output
    assert blog.live().body == b"hot fix"


@pytest.mark.parametrize("while_running", [True, False])
def test_deleting_state_at_every_gate_costs_only_approvals(project, while_running):
    runner = project.start()
    for number in (1, 2, 3, 4):
        sha256 = runner.reach(number)
        if not while_running:
            runner.kill()
        shutil.rmtree(project.state)
        if while_running:
            assert "holds the lock" in project.cli("run", expect=3).stderr
        else:
            runner = project.start()
        assert runner.reach(number) == sha256
    runner.finish()
    assert project.live_release() == project.sealed_release()
    project.cli("audit")


def test_a_kill_a_signal_and_a_reseal_keep_the_approvals(project):
    runner = project.start()
    runner.reach(2)
    runner.kill()
    assert project.json("status")["state"] == "stopped" and project.json("status")["hold"] is None

    runner = project.start()
    runner.reach(4)
    runner.kill(signal.SIGTERM).ended(5)
    assert runner.approved == [2, 3]

    project.configure(window_ends=datetime.now(UTC) + timedelta(days=1), verify={"concurrency": 3})
    project.cli("seal")
    runner = project.release()
    assert runner.approved == [4] and "no input differs from the seal" in runner.output


def test_inputs_edited_after_an_approval_are_named_and_refused(project):
    runner = project.start()
    runner.reach(2)
    runner.kill()
    project.write({"dist/a.css": "b {}", "media/new.png": "new"})
    refusal = project.cli("run", expect=3).stderr
    assert "site changed: a.css" in refusal and "media new: new.png" in refusal and " --replace;" in refusal


@pytest.mark.parametrize(("name", "gate"), [("media/a.png", 1), ("dist/a.css", 2)])
def test_a_file_edited_while_the_runner_waits_cannot_ship(project, name, gate):
    runner = project.start()
    runner.reach(gate)
    project.write({name: "edited"})
    assert "has changed since the seal" in runner.finish(3).output
    shipped = [*project.served.media_dir.rglob("*"), *project.served.root.glob("releases/*/site/*")]
    assert not any(path.is_file() and path.read_bytes() == b"edited" for path in shipped)


def test_in_a_unit_the_remedies_name_the_units_which_have_the_credentials(blog):
    blog.cli("seal")
    blog.serve_by_hand({"index.html": "hot fix"})
    refusal = blog.cli("run", expect=4, env={"RELEASE_PYTHON": "python"}).stderr
    assert "start release-runner-seal@site" in refusal
    assert blog.json("status")["next"].endswith("start release-runner-doctor@site")


def test_stop_ends_the_run_and_every_start_until_it_is_removed(blog):
    runner = blog.start()
    runner.reach(2)
    blog.cli("stop")
    runner.ended(5)
    blog.cli("run", expect=5)
    status = blog.json("status")
    assert status["state"] == "stopped" and status["next"] is None
    assert status["next_for_person"].startswith(f"rm {blog.state}/STOP && ")
    (blog.state / "STOP").unlink()
    assert blog.release().approved == [2, 3, 4]


def test_resume_at_refuses_an_unfinished_phase_and_names_it(project):
    assert "RESUME_AT=upload" in project.cli("run", "--resume-at", "deploy", expect=3).stderr
    assert "names no phase" in project.cli("run", env={"RESUME_AT": "cutovr"}, expect=2).stderr
    runner = project.start()
    runner.reach(3)
    runner.kill()
    project.write({"resume.env": "\ufeffRESUME_AT=Cutover  # after lunch\r\n"}, "state/site")
    assert "RESUME_AT=verify" in project.cli("run", expect=3).stderr
    assert not (project.state / "resume.env").exists()


def test_resume_at_cutover_takes_a_sample_in_place_of_the_sweep(blog):
    blog.write({f"p{number}.html": str(number) for number in range(400)}, "dist")
    runner = blog.start()
    runner.reach(4)
    runner.kill()
    assert blog.release(env={"RESUME_AT": "cutover"}).approved == [4]
    checked = {event["of"]: event["checked"] for event in blog.events("sweep")}
    assert checked["sample"] < 210 and (checked["candidate"], checked["live"]) == (406, 404)


def test_too_short_a_window_is_refused_before_any_write_and_after_a_wait(project):
    project.configure(window_ends=datetime.now(UTC) + timedelta(seconds=2))
    assert "window_ends" in project.cli("run", expect=3).stderr
    assert not list(project.served.media_dir.iterdir())

    project.configure(window_ends=datetime.now(UTC) + timedelta(hours=1))
    runner = project.start()
    runner.reach(4)
    project.configure(window_ends=datetime.now(UTC))
    runner.finish(3)
    assert project.live_release() is None

    project.configure(window_ends=None)
    assert project.release().approved == []
