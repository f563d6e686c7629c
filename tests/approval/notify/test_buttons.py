"""Which presses reach the run, and when a cancel counts as heard."""

import threading

import httpx
import pytest

from runner.approval.notify.notice import Tap
from tests.support.servers import wait_until
from tests.support.telegram import CHAT, NAME, REVIEWER, SECOND_REVIEWER, STRANGER, TOKEN


def hears(site, expected=True):
    wait_until(lambda: site.notifier.hears_cancel() == expected, f"hears_cancel() to be {expected}")


def actions(site):
    return [tap.action for tap in site.taps]


@pytest.mark.parametrize(
    "stage, label", [("waiting", "Approve"), ("waiting", "Reject"), ("countdown", "Cancel")]
)
def test_one_tap_reaches_the_run_once(site, telegram, stage, label):
    site.show(stage, 4)
    press = telegram.press(label)
    assert press.wait_for_answer() == f"Recorded: {label.lower()}"
    site.end()
    assert press.confirmed
    assert site.taps == [Tap(label.lower(), 4, "4" * 64, REVIEWER)]


def test_a_press_is_confirmed_only_after_it_was_recorded(site, telegram):
    entered, recorded = threading.Event(), threading.Event()
    site.on_tap = lambda tap: (entered.set(), recorded.wait(90), "ok")[-1]
    site.show("countdown", 4)
    hears(site)
    press = telegram.press("Cancel")
    assert entered.wait(90)
    assert not press.confirmed and not site.notifier.hears_cancel()
    recorded.set()
    wait_until(lambda: press.confirmed, "the confirmation")


def test_strangers_old_buttons_and_nonsense_do_nothing(site, telegram):
    site.show("waiting", 3)
    old = telegram.button("Approve")
    assert str(STRANGER) in telegram.press("Approve", user=STRANGER).wait_for_answer()
    site.show("waiting", 3, sha256="f" * 64)
    for data in (old, "approve:3:", "approve:3:f", "approve:4:" + "f" * 40, "💥"):
        assert "out of date" in telegram.press(data=data).wait_for_answer()
    assert site.taps == []


def test_an_approval_at_gate_4_is_no_cancel_but_a_late_reject_is(site, telegram):
    site.show("waiting", 4)
    approve, reject = telegram.button("Approve"), telegram.button("Reject")
    site.show("working")
    assert "out of date" in telegram.press(data=approve).wait_for_answer()
    telegram.press(data=reject).wait_for_answer()
    site.show("countdown", 4)
    hears(site)
    assert actions(site) == ["reject"]


@pytest.mark.parametrize("stage, label", [("waiting", "Approve"), ("countdown", "Cancel")])
def test_a_press_made_while_the_runner_was_down_counts_at_its_gate(site, telegram, stage, label):
    site.show(stage, 4)
    site.end()
    press = telegram.press(label)
    site.show("working")
    assert "Noted" in press.wait_for_answer()
    telegram.let_pass(1000)  # the way back to the gate takes longer than Telegram keeps a press
    assert site.taps == []
    site.show(stage, 4)
    hears(site) if stage == "countdown" else wait_until(lambda: site.taps, "the tap")
    assert actions(site) == [label.lower()]


def test_a_kept_cancel_outlives_a_second_crash(site, telegram):
    site.run("countdown")
    press = telegram.press("Cancel")
    site.show("working")
    press.wait_for_answer()
    polls = telegram.answered["getUpdates"]
    wait_until(lambda: telegram.answered["getUpdates"] > polls, "another poll")
    site.run("failed")
    site.show("countdown", 4)
    hears(site)
    assert actions(site) == ["cancel"]


def test_a_kept_press_is_dropped_if_the_evidence_changed(site, telegram):
    site.run("waiting")
    press = telegram.press("Approve")
    site.show("working")
    press.wait_for_answer()
    site.show("waiting", 3, sha256="f" * 64)
    wait_until(lambda: press.confirmed, "the press to be dropped")
    assert site.taps == []


def test_a_cancel_behind_a_long_backlog_is_read_before_the_countdown_runs(site, telegram):
    site.run("countdown")
    for _ in range(120):
        telegram.press("Cancel", user=STRANGER)
    telegram.press("Cancel")
    site.show("countdown", 4)
    hears(site)
    assert actions(site) == ["cancel"]


def test_a_reject_beats_an_approval_that_arrives_with_it_or_after_the_end(site, telegram):
    site.run("waiting")
    approval = telegram.press("Approve")
    telegram.press("Reject", user=SECOND_REVIEWER)
    site.show("waiting", 3)
    assert "out of date" in approval.wait_for_answer()
    site.run("cancelled")
    late = telegram.press(data=approval.data)
    site.show("waiting", 3)
    assert "out of date" in late.wait_for_answer()
    assert actions(site) == ["reject"]
    assert telegram.press("Approve").wait_for_answer() == "Recorded: approve"


def test_a_cancel_that_cannot_be_written_pauses_until_it_can(site, telegram):
    def full_disk(tap):
        raise OSError("No space left on device")

    site.on_tap = full_disk
    site.show("countdown", 4)
    telegram.press("Cancel").wait_for_answer()
    assert not site.notifier.hears_cancel()
    del site.on_tap
    hears(site)
    assert actions(site) == ["cancel"]


@pytest.mark.parametrize("fault", ["down", "has_webhook", "is_silent"])
def test_a_cancel_is_unheard_during_a_fault_and_arrives_after_it(site, telegram, fault):
    site.show("countdown", 4)
    hears(site)
    telegram.go_down() if fault == "down" else setattr(telegram, fault, True)
    hears(site, False)
    telegram.press("Cancel")
    telegram.come_back() if fault == "down" else setattr(telegram, fault, False)
    wait_until(lambda: site.taps, "the cancel")
    hears(site)
    assert actions(site) == ["cancel"]


def test_a_cancel_is_unheard_while_its_button_is_not_on_show(site, telegram):
    telegram.flood(900)
    site.show("countdown", 4)
    wait_until(lambda: telegram.answered["getUpdates"] >= 2, "polling")
    assert not site.notifier.hears_cancel()


def test_a_second_poller_is_named(site, telegram, capsys):
    def compete():
        httpx.post(f"{telegram.url}/bot{TOKEN}/getUpdates", json={})
        return "a bot of its own" in capsys.readouterr().err

    site.show("waiting", 3)
    wait_until(compete, "the warning")
    assert telegram.press("Approve").wait_for_answer() == "Recorded: approve"


def test_an_expired_press_is_lost(site, telegram):
    site.run("countdown")
    telegram.press("Cancel")
    telegram.let_pass(151)
    site.show("countdown", 4)
    hears(site)
    assert site.taps == []


@pytest.mark.parametrize("chat", [CHAT, f"@{NAME.lower()}"])
def test_a_reviewers_press_counts_only_in_the_sites_own_chat(site, telegram, chat):
    site.sections["telegram"]["chat"] = chat
    site.show("waiting", 3)
    assert "own chat" in telegram.press("Approve", chat=REVIEWER).wait_for_answer()
    assert site.taps == []
    assert telegram.press("Approve").wait_for_answer() == "Recorded: approve"


def test_a_slow_link_does_not_pause_the_countdown(site, telegram):
    telegram.latency = 1.2
    site.show("countdown", 4)
    hears(site)
    heard = set()
    wait_until(
        lambda: heard.add(site.notifier.hears_cancel()) or telegram.answered["getUpdates"] >= 3, "3 polls"
    )
    assert heard == {True}
