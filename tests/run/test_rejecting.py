"""Nothing is public before a person approves, and what a person undid stays undone."""

import sqlite3
from contextlib import closing

from tests.run.sites import OLD_HOME, revert_by_hand
from tests.run.test_steps import STEP, indexed
from tests.run.test_way_back import UNATTENDED, just_after_the_switch
from tests.support.nginx_site import get

ONE_APPROVAL = {"auto": [1, 2, 4]}


def rows(project, name):
    with closing(sqlite3.connect(project.folder / name)) as database:
        return dict(database.execute("SELECT source, target FROM mappings"))


def test_a_rejected_release_leaves_only_what_it_says_and_its_correction_ships(project):
    project.configure(gates=UNATTENDED, mappings={"store": "sqlite:///shared.db"})
    project.cli("run")
    before, photo = rows(project, "shared.db"), project.served.media_dir / "photo.png"

    project.configure(gates=ONE_APPROVAL)
    project.write({"media/photo.png": b"\x89PNG wrong", "mappings.csv": "source,target\n/old,/\n/more,/\n"})
    project.write({"draft.html": "<title>Draft</title>Not yet"}, "dist")
    runner = project.start()
    assert runner.next_hold()["number"] == 1 and "1 object, 3 mapping rows" in runner.output
    assert not photo.exists() and rows(project, "shared.db") == before
    sha256 = runner.reach(3)
    assert (
        get(project.served.preview_url, "/draft.html").status == 200 and rows(project, "shared.db") != before
    )
    said = project.cli("reject", "--sha", sha256, "--reason", "the photo is wrong").stdout
    assert "What stays: 1 stored object" in said and "the photo is wrong" in runner.ended(5).output
    assert (
        get(project.served.preview_url, "/draft.html").status != 200 and rows(project, "shared.db") == before
    )

    project.write({"media/photo.png": b"\x89PNG right", "mappings.csv": "source,target\n/old,/about/\n"})
    assert project.release().approved == [1, 3] and photo.read_bytes() == b"\x89PNG right"
    assert "the photo is wrong" in project.hold(3).splitlines()[1]

    # Now it has been live, and a rollback could go there.
    project.cli("rollback")
    project.write({"media/photo.png": b"\x89PNG third"})
    assert "holds other bytes" in project.cli("run", expect=4).stderr
    assert photo.read_bytes() == b"\x89PNG right"


def test_an_edit_with_a_redirect_in_the_local_table_takes_one_approval(project):
    project.configure(gates=ONE_APPROVAL)
    assert project.release().approved == [1, 3]
    project.write({"dist/about/index.html": "newer", "mappings.csv": "source,target\n/old,/about/\n/b,/\n"})
    assert project.release().approved == [3]


def test_a_price_that_was_rolled_back_needs_a_person_once_when_it_returns(blog):
    def page(price, story):
        blog.write({"index.html": f"<title>Shop</title><p>It costs {price} euros</p><p>{story}</p>"}, "dist")

    blog.configure(gates=UNATTENDED)
    for price in (10, 99):
        page(price, "Spring")
        blog.cli("run")
    blog.cli("rollback")
    page(99, "Summer")
    assert "rolled back before" in blog.cli("plan").stdout
    assert blog.release().approved == [3]
    top = blog.hold(3).splitlines()[1]
    assert top.startswith("WARNING: rolled back before") and "{+99+}" in top and "Summer" not in top
    for price in (10, 99):
        page(price, "Autumn")
        assert blog.release().approved == []


def test_a_revert_by_hand_after_a_kill_just_after_the_switch_stays(blog):
    just_after_the_switch(blog, 'kill -KILL "$1"').finish(-9)
    revert_by_hand(blog)
    runner = blog.start()
    runner.reach(4)
    assert "rolled back before" in blog.hold(4) and blog.live().body == OLD_HOME


def test_a_step_waits_for_a_person_and_a_rejection_says_that_it_stays(blog):
    blog.configure(gates=ONE_APPROVAL, steps=[STEP])
    runner = blog.start()
    assert runner.next_hold()["number"] == 1 and indexed(blog) == []
    assert "What stays: what step index did" in blog.cli("reject", "--sha", runner.reach(3)).stdout
