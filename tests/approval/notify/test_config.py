import pytest
from pydantic import ValidationError

from runner.release.settings.gates import TelegramConfig, WebhookConfig


@pytest.mark.parametrize("given, meant", [(-100123, -100123), ("-100123", -100123), ("@example", "@example")])
def test_a_chat_may_be_quoted(given, meant):
    assert TelegramConfig(chat=given, users=["1111"]) == TelegramConfig(chat=meant, users=[1111])


@pytest.mark.parametrize(
    "section, settings, words",
    [
        (TelegramConfig, {"chat": "My group", "users": [1]}, "must be a chat ID"),
        (TelegramConfig, {"chat": 1, "users": [-100123]}, "greater than 0"),
        (WebhookConfig, {"url": "hooks.example.org/x"}, "must be a URL"),
        (WebhookConfig, {"url": "https://me:secret@example.org/"}, "WEBHOOK_URL"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(section, settings, words):
    with pytest.raises(ValidationError, match=words):
        section(**settings)
