"""Steps inside a release."""

import sys
from pathlib import Path

from tests.support import step_tool

TOOL = [sys.executable, Path(step_tool.__file__)]
STEP = {"name": "index", "command": [*TOOL, "apply"], "check": [*TOOL, "check"]}


def indexed(project):
    path = project.folder / "index.txt"
    return path.read_text().split() if path.exists() else []


def test_hold_1_shows_the_captured_plan_and_a_done_step_keeps_the_approvals(blog):
    blog.configure(steps=[STEP])
    runner = blog.start()
    runner.reach(1)
    assert "search" in blog.hold(1) and indexed(blog) == []
    runner.reach(3)
    runner.kill()
    assert indexed(blog) == ["a", "b", "c"] and "Step index is done" in blog.hold(3)
    blog.cli("seal")
    assert blog.release().approved == [3, 4]
    assert "added c" in next(blog.evidence.glob("releases/*/step-index*")).read_text()


def test_a_plan_that_changed_after_its_approval_is_answered_no(blog):
    blog.configure(steps=[STEP])
    runner = blog.start()
    runner.reach(1)
    blog.write({"wanted.txt": "a\nb\nz\n"})
    assert "add[2]" in runner.finish(3).output and indexed(blog) == []


def test_a_half_finished_step_is_resealed_and_approved_again(blog):
    blog.configure(steps=[STEP])
    blog.write({"faults.txt": "halfway\n"})
    blog.release(expect=3)
    assert "seal" in blog.release(expect=3).output and indexed(blog) == ["a"]
    blog.cli("seal")
    assert blog.release().approved == [1, 2, 3, 4] and indexed(blog) == ["a", "b", "c"]


def test_a_plan_that_exists_only_after_the_upload_gets_gate_5(project):
    project.configure(steps=[{**STEP, "after_upload": True}])
    runner = project.start()
    runner.reach(5)
    assert (
        (project.served.media_dir / "a.png").exists() and "search" in project.hold(5) and not indexed(project)
    )
    assert runner.finish().approved == [1, 5, 2, 3, 4]
