"""The chat message through a release's life."""

import logging
import shutil

import pytest

from runner.approval.notify.opening import check_notifiers, open_notifiers
from tests.support.servers import free_port, wait_until
from tests.support.telegram import TOKEN


def headlines(texts):
    return [text.removeprefix("Tide tables\n").split("\n")[0].split(":")[0] for text in texts]


def test_one_message_goes_from_waiting_to_published(site, telegram):
    site.show("working")
    site.show("waiting", 3, audit_head="e" * 64, review_url="https://preview.example.org/review")
    message = telegram.wait_for("Waiting")
    assert message.text == (
        "Tide tables\nWaiting for approval at gate 3\n\n• 1 new page: /tides/\n\n"
        "Preview: http://localhost:8081\nReview page: https://preview.example.org/review\n\n"
        "blog, release a1a1a1a1a1a1\nHOLD-3 333333333333\nAudit head eeeeeeeeeeeeeeee"
    )
    assert list(message.buttons) == ["Approve", "Reject"]
    for seconds, words in [(300, "5 min"), (150, "2 min 30 s"), (30, "30 s")]:
        site.show("countdown", 4, seconds_left=seconds)
        assert list(telegram.wait_for(f"Going live in {words}\n").buttons) == ["Cancel"]
    site.show("countdown", 4, seconds_left=30, paused=True)
    assert list(telegram.wait_for("paused").buttons) == ["Cancel"]
    site.run("switching", "published")
    assert telegram.sent == [message]
    assert (message.pinned, message.buttons) == (True, {})
    assert "https://www.example.org" in message.text and "Preview" not in message.text


def test_each_gate_rings_once_and_its_ping_is_cleared(site, telegram):
    for gate in (1, 3):
        for stage in ("waiting", "working", "stopped", "waiting"):
            site.show(stage, gate if stage == "waiting" else None)
            site.end()
    assert headlines(telegram.sounds) == ["Waiting for approval at gate 1", "Waiting for approval at gate 3"]
    site.run("switching", "published")
    assert [message.deleted for message in telegram.sent] == [False, True]


def test_a_cancelled_message_keeps_its_title_and_loses_its_link(site, telegram):
    site.run("waiting")
    site.run("cancelled", cause="rejected by telegram:1111")
    (message,) = telegram.sent
    assert message.text.startswith("Tide tables\nCancelled\n\nrejected by telegram:1111")
    assert "http" not in message.text and not message.buttons
    site.run("waiting")
    site.run("waiting", release="b2" * 12)
    assert (len(telegram.messages), len(telegram.sounds)) == (2, 3)


@pytest.mark.parametrize("loss", [None, "sent_folder", "message"])
def test_a_release_that_is_live_already_says_nothing(site, telegram, loss):
    site.run("switching", "published")
    if loss == "sent_folder":
        shutil.rmtree(site.sent_folder)
    telegram.sent[0].deleted = loss == "message"
    telegram.requests.clear()
    site.run("working")
    site.run("working", "published")
    assert {method for method, _ in telegram.requests} <= {"getUpdates"}


def test_a_start_that_died_in_mid_switch_is_finished_by_the_next(site, telegram):
    site.run("switching")
    site.run("working", "published")
    assert telegram.wait_for("Published").pinned and len(telegram.sent) == 1


def test_a_refused_start_is_heard_but_leaves_the_published_message(site, telegram):
    site.run("switching", "published")
    for _ in range(2):
        site.run("working", "failed", cause="no credentials", exit_code=3)
    assert telegram.sounds[1:] == ["Failed (exit 3): Tide tables\nno credentials"]
    assert telegram.wait_for("Published").pinned


def test_a_rollback_is_heard_once_and_unpins(site, telegram):
    site.run("switching", "published")
    for _ in range(2):
        site.run("rolled_back", cause="2 URLs failed")
    message = telegram.wait_for("Rolled back\n\n2 URLs failed")
    assert not message.pinned and "http" not in message.text
    assert headlines(telegram.sounds[1:]) == ["Rolled back"]


def test_a_failure_before_any_seal_is_heard_again_only_after_progress(site, telegram):
    for _ in range(2):
        site.run("failed", release="", cause="the build failed")
    assert len(telegram.sounds) == 1
    site.run("waiting")
    site.run("failed", release="", cause="the build failed")
    assert len(telegram.sounds) == 3


def test_a_deleted_message_is_sent_anew(site, telegram):
    site.run("waiting")
    telegram.sent[0].deleted = True
    site.run("waiting")
    assert [list(message.buttons) for message in telegram.messages] == [["Approve", "Reject"]]
    assert len(telegram.sounds) == 1


def test_a_ping_whose_reply_is_lost_does_not_ring_twice(site, telegram):
    site.run("switching")
    telegram.lose_next_reply("sendMessage")
    site.run("failed")
    assert headlines(telegram.sounds) == ["Going live now", "Failed"]


@pytest.mark.parametrize(
    "text", ["<b>*a*</b> [x](y) &amp; `_", "😀" * 5000, "a\0\x1b\u202e\udcff", " "], ids=len
)
def test_any_text_is_delivered_as_text(site, telegram, text):
    links = dict.fromkeys(["preview_url", "review_url"], "http://a/" + "x" * 290)
    site.run("waiting", title=text, cause=text, changes=(text,) * 50, **links)
    site.run("failed", title=text, cause=text)
    assert len(telegram.sounds) == 2
    assert telegram.sounds[0].startswith(
        {"a": "a\\x00\\x1b\\u202e\\udcff", " ": "blog"}.get(text[0], text[:90])
    )
    assert not any("parse_mode" in parameters for _, parameters in telegram.requests)


def test_what_the_guard_blocks_is_left_out_and_secrets_are_masked(site, telegram):
    changes = ("/DRAFT/", "/public/", f"/{TOKEN}/", "x" * 158 + "DRAFT")
    site.on_tap = lambda tap: "DRAFT"
    site.show("waiting", 3, title="DRAFT plans", changes=changes, preview_url="https://DRAFT.example.org")
    assert telegram.press("Approve").wait_for_answer() == "[withheld by the content guard]"
    site.run("failed", cause="DRAFT\nits second line")
    assert telegram.sounds[0].startswith("blog\nWaiting") and "• /public/\n• /[masked]/" in telegram.sounds[0]
    for leak in ("DRAFT", TOKEN, "second line", "xxx"):
        assert leak not in str(telegram.requests)


def test_an_outage_is_reported_once_and_the_newest_state_follows_it(site, telegram, capsys, caplog):
    caplog.set_level(logging.DEBUG)
    telegram.go_down()
    site.show("waiting", 1)
    printed = []
    wait_until(
        lambda: printed.append(capsys.readouterr().err) or "Telegram: no" in "".join(printed), "a warning"
    )
    site.show("waiting", 3)
    telegram.come_back()
    telegram.wait_for("gate 3")
    site.end()
    output = "".join(printed) + capsys.readouterr().err
    assert output.count("Telegram: no connection") == len(telegram.sounds) == 1
    assert TOKEN not in output + caplog.text


def test_the_last_state_waits_out_a_short_429_but_not_a_long_one(site, telegram):
    telegram.flood(0.9)
    site.run("failed")
    assert len(telegram.sounds) == 1 and len(telegram.requests) <= 2
    telegram.flood(900)
    site.run("rolled_back")
    assert len(telegram.sounds) == 1


@pytest.mark.parametrize(
    "variable, value, words",
    [
        ("TELEGRAM_BOT_TOKEN", "1:a-revoked-token", "does not know the token"),
        ("TELEGRAM_BOT_TOKEN", "1:a-pasted\ntoken", "cannot be used"),
        ("ALL_PROXY", "gopher://127.0.0.1:1", "a proxy variable"),
    ],
)
def test_a_bad_setting_is_a_warning(site, telegram, monkeypatch, capsys, variable, value, words):
    monkeypatch.setenv(variable, value)
    site.run("failed")
    warning = capsys.readouterr().err
    assert words in warning and "1:a-" not in warning


def test_the_proxy_variables_are_honoured(site, telegram, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", telegram.url)
    site.sections["telegram"]["api"] = f"http://127.0.0.1:{free_port()}"
    site.run("failed")
    assert len(telegram.sounds) == 1


def test_a_bot_that_may_not_pin_still_publishes(site, telegram, capsys):
    telegram.may_pin = False
    site.run("switching", "published")
    assert not telegram.wait_for("Published").pinned
    assert capsys.readouterr().err.count("let the bot pin") == 1


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1}', '{"format": 2}'])
def test_unusable_memory_costs_only_a_new_message(site, telegram, content):
    site.run("waiting")
    (file,) = site.sent_folder.iterdir()
    file.write_text(content)
    site.run("waiting")
    assert len(telegram.messages) == 2
    assert (file.read_text() == content) == ("2" in content)


def test_only_a_missing_credential_is_a_finding(site, telegram, monkeypatch):
    telegram.go_down()
    assert check_notifiers(site.config()) == []
    monkeypatch.delenv("TELEGRAM_BOT_TOKEN")
    site.sections["webhook"] = {}
    assert [error.cause.split()[0] for error in check_notifiers(site.config())] == [
        "TELEGRAM_BOT_TOKEN",
        "WEBHOOK_URL",
    ]
    assert open_notifiers(site.config(), on_tap=site.on_tap, blocks=site.blocks) == []
