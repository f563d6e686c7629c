"""What opens a gate, and what does not."""

import os
import shutil

from tests.support.servers import wait_until


def assert_still_waits(runner, number, reports):
    runner.says("does not open the gate", reports)
    assert runner.open_hold()["number"] == number
    assert number not in [event["gate"] for event in runner.project.events("approval")]


def test_nothing_is_written_before_its_go(project):
    runner, served = project.start(), project.served
    runner.reach(1)
    assert not list(served.media_dir.iterdir()) and not (project.folder / "mappings.db").exists()
    runner.reach(2)
    assert (served.media_dir / "a.png").exists()
    assert project.sealed_release() not in os.listdir(served.root / "releases")
    runner.reach(4)
    assert project.live_release() is None
    assert runner.finish().approved == [1, 2, 3, 4]
    assert project.live_release() == project.sealed_release()


def test_a_go_written_early_with_the_right_hash_opens_nothing(blog):
    runner = blog.start()
    second = runner.reach(2)
    runner.kill()
    shutil.rmtree(blog.state)

    runner = blog.start()
    runner.reach(1)
    blog.go(2, second)
    assert runner.reach(2) == second
    assert not (blog.state / "GO-2").exists()
    assert list((blog.state / "archive").glob("GO-2.*"))


def test_a_go_older_than_its_hold_opens_nothing(blog):
    runner = blog.start()
    early = blog.write({"early": f"reviewed {runner.reach(1)}\n"}) / "early"
    os.utime(early, (1, 1))
    early.replace(blog.state / "GO-1")
    assert_still_waits(runner, 1, reports=1)


def test_a_wrong_hash_and_another_gates_hash_open_nothing(blog):
    runner = blog.start()
    first = runner.reach(1)
    second = runner.reach(2)
    for reports, wrong in enumerate(["0" * 64, first, second[:-1]], start=1):
        blog.go(2, wrong)
        assert_still_waits(runner, 2, reports)
    blog.cli("approve", "--sha", first, expect=3)
    blog.cli("approve", "--sha", second, "--note", "looks right")
    runner.says("HOLD-2 approved")
    assert blog.events("approval")[1]["note"] == "looks right"


def test_an_edited_hold_with_its_own_hash_opens_nothing(blog):
    runner = blog.start()
    runner.reach(1)
    runner.kill()
    true_text = blog.hold(1)
    (blog.state / "HOLD-1.txt").write_text(true_text.replace("2 changed", "0 changed"))
    blog.go(1)

    runner = blog.start()
    runner.reach(1)
    assert blog.hold(1) == true_text and not (blog.state / "GO-1").exists()

    (blog.state / "HOLD-1.txt").write_text("harmless\n")
    runner.says("was edited or deleted")
    wait_until(lambda: blog.hold(1) == true_text, "the HOLD to be restored")
    assert not blog.events("approval")


def test_the_go_of_an_earlier_seal_opens_nothing(blog):
    runner = blog.start()
    earlier = runner.reach(1)
    runner.reach(3)
    runner.kill()
    blog.write({"index.html": "edited"}, "dist")
    blog.cli("seal")
    assert not list(blog.state.glob("GO-*")) and not list(blog.state.glob("HOLD-*"))

    runner = blog.start()
    assert runner.reach(1) != earlier
    blog.go(1, earlier)
    runner.says("does not open the gate")
    assert runner.open_hold()["number"] == 1


def test_evidence_is_the_same_under_any_hash_seed_locale_and_time_zone(project):
    project.write({"café/文.html": "odd", "B.html": "b", "a.html": "a"}, "dist")
    project.configure(verify={"allow": [{"path": f"/{name}/*", "reason": "gone"} for name in "xyz"]})
    shown = []
    for env in (
        {"PYTHONHASHSEED": "1", "LC_ALL": "C.UTF-8", "TZ": "UTC"},
        {"PYTHONHASHSEED": "2", "LC_ALL": "C", "PYTHONUTF8": "0", "TZ": "Asia/Kathmandu"},
        {"PYTHONHASHSEED": "3", "LC_ALL": "tr_TR.ISO-8859-9", "TZ": "America/St_Johns"},
    ):
        runner = project.start(env=env)
        runner.reach(4)
        runner.kill()
        shown.append([*map(project.hold, (1, 2, 3, 4)), (project.evidence / "plan.json").read_bytes()])
        shutil.rmtree(project.state)
        shutil.rmtree(project.evidence)
    assert shown[0] == shown[1] == shown[2]


def test_auto_gates_pass_alone_until_the_release_is_rolled_back(blog):
    blog.configure(gates={"auto": [1, 2, 4]})
    assert blog.release().approved == [3]
    assert [event["method"] for event in blog.events("approval")] == ["auto", "auto", "file", "auto"]
    blog.cli("rollback")

    runner = blog.start()
    runner.reach(4)
    assert runner.approved == [1, 2]  # the person's approval of the results still holds
    assert "this release was rolled back before" in blog.hold(4)
    assert blog.live_release() is None


def test_a_rejection_ends_that_release_only_and_the_next_hold_names_its_page(blog):
    blog.configure(gates={"auto": [1, 2, 3, 4]})
    blog.release()
    blog.configure(gates={"auto": [1, 2, 4]})
    blog.write({"draft.html": "not yet"}, "dist")
    runner = blog.start()
    blog.cli("reject", "--sha", runner.reach(3))
    runner.ended(5)
    assert blog.json("history")["releases"][-1]["outcome"] == "rejected"

    blog.configure(gates={"auto": [1, 2, 3, 4]})
    blog.write({"post.html": "tomorrow"}, "dist")
    runner = blog.start()
    assert runner.next_hold()["number"] == 3
    assert "rejected before, and still in the build: draft.html" in blog.hold(3)
    runner.finish()
    assert blog.live("/post.html").status == 200


def test_a_go_that_cannot_be_read_is_reported(blog):
    runner = blog.start()
    elsewhere = blog.write({"approval": f"reviewed {runner.reach(1)}\n"}) / "approval"
    (blog.state / "GO-1").symlink_to(elsewhere)
    assert_still_waits(runner, 1, 1)
