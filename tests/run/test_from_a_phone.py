"""Whole releases, reviewed in the Telegram stand-in."""

import subprocess
import tomllib
from datetime import UTC, datetime, timedelta

import pytest

from runner.machine.gate import Subject, tap_line
from tests.support.servers import wait_until
from tests.support.telegram import REVIEWER, SECOND_REVIEWER, STRANGER, TOKEN, TelegramServer


@pytest.fixture
def telegram(blog):
    with TelegramServer() as server:
        blog.env.update(server.environment)
        blog.configure(**tomllib.loads(server.toml), gates={"auto": [1, 2, 4]}, cutover={"countdown": 2})
        blog.write({"tides.html": "<title>Tide tables</title>"}, "dist")
        yield server


def test_a_post_takes_one_tap_and_one_message(blog, telegram):
    runner = blog.start()
    runner.reach(3)
    telegram.press("Approve", user=STRANGER).wait_for_answer()
    assert not (blog.state / "GO-3").exists()
    telegram.press("Approve")
    runner.ended(0)

    [message] = telegram.messages
    assert message.pinned and "Tide tables" in message.text and blog.served.live_url in message.text
    assert any(blog.served.preview_url in text and blog.sha256(3)[:8] in text for text in message.earlier)
    assert blog.events("approval")[2]["by"] == [f"telegram:{REVIEWER}"]
    assert not any(TOKEN.encode() in path.read_bytes() for path in blog.folder.rglob("*") if path.is_file())

    shown = message.text
    blog.cli("run")
    assert [one.text for one in telegram.messages] == [shown]
    blog.cli("rollback")
    assert "Rolled back" in message.text and not message.pinned


def test_after_a_crash_the_same_message_counts_down_again_and_cancel_ends_only_that_release(blog, telegram):
    blog.configure(cutover={"countdown": None})
    runner = blog.start()
    old_button = telegram.button("Approve")
    telegram.press("Approve")
    runner.says("countdown: 300 s")
    telegram.button("Cancel")
    runner.kill()

    runner = blog.start()
    runner.says("countdown: 300 s")
    telegram.press("Cancel")
    runner.ended(5)
    [message] = telegram.messages
    assert "Tide tables" in message.text and "http" not in message.text and blog.live_release() is None

    blog.write({"next.html": "<title>Tomorrow</title>"}, "dist")
    blog.configure(cutover={"countdown": 0})
    runner = blog.start()
    runner.reach(3)
    assert "still in the build: a.css, title [-Old-]{+New+} on /, tides.html, text" in blog.hold(3)
    telegram.press(data=old_button).wait_for_answer()
    assert not (blog.state / "GO-3").exists()
    runner.finish()
    assert len(telegram.messages) == 2


def test_a_release_that_waits_for_its_window_says_when_and_can_be_cancelled(blog, telegram):
    starts = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    blog.configure(window_starts=starts)
    runner = blog.start()
    telegram.press("Approve")
    telegram.button("Cancel")
    assert f"going live at {starts.isoformat()}" in telegram.messages[0].text
    telegram.press("Cancel")
    runner.ended(5)
    assert blog.live_release() is None


def test_a_countdown_that_a_tap_began_pauses_while_cancel_cannot_be_heard(blog, telegram):
    blog.configure(cutover={"countdown": 8})
    runner = blog.start()
    telegram.press("Approve")
    runner.says("s to the switch. ")
    telegram.go_down()
    wait_until(lambda: "paused" in runner.output.rpartition("countdown: ")[2], "the pause")
    with pytest.raises(subprocess.TimeoutExpired):
        runner.process.wait(9)
    assert blog.live_release() is None
    telegram.come_back()
    runner.ended(0)


def test_a_release_approved_by_hand_ships_while_telegram_is_down(blog, telegram):
    telegram.go_down()
    assert blog.release().approved == [3]


def test_a_go_written_by_hand_updates_the_message(blog, telegram):
    blog.configure(cutover={"countdown": 300})
    runner = blog.start()
    telegram.button("Approve")
    runner.pass_gate(3)
    wait_until(lambda: list(telegram.messages[0].buttons) == ["Cancel"], "the countdown's button")


def test_under_a_policy_only_the_taps_that_it_names_count_and_none_can_be_forged(blog, telegram):
    blog.set_policy(auto=[1, 2, 4], telegram={"users": {"second": SECOND_REVIEWER}, "api": telegram.url})
    runner = blog.start()
    sha256 = runner.reach(3)
    (blog.state / "GO-3").write_text(f"tapped {sha256} telegram:{SECOND_REVIEWER} {'0' * 64}\n")
    runner.says("does not open the gate")
    telegram.press("Approve", user=REVIEWER).wait_for_answer()
    runner.says("does not open the gate", 2)
    telegram.press("Approve", user=SECOND_REVIEWER)
    assert "HOLD-3 approved by second" in runner.ended(0).output


def test_a_user_who_is_removed_while_the_gate_waits_opens_nothing(blog, telegram):
    runner = blog.start()
    sha256 = runner.reach(3)
    telegram.button("Approve")
    blog.configure(telegram={"users": [SECOND_REVIEWER]})
    telegram.press("Approve").wait_for_answer()
    assert not (blog.state / "GO-3").exists()
    # As if the tap had come just before the edit.
    (blog.state / "GO-3").write_text(tap_line(Subject("site", 3, sha256), REVIEWER, TOKEN))
    runner.says("a Telegram user who is not listed")
    assert blog.live_release() is None


def test_the_reviewers_are_those_listed_at_the_moment_of_the_tap(blog, telegram):
    runner = blog.start()
    runner.reach(3)
    blog.configure(telegram={"users": [STRANGER]}, cutover={"countdown": 0})
    assert "not a reviewer" in telegram.press("Approve").wait_for_answer()
    assert telegram.press("Approve", user=STRANGER).wait_for_answer() == "Approved."
    runner.ended(0)
    assert blog.events("approval")[2]["by"] == [f"telegram:{STRANGER}"]
