"""Opens the notifiers that release.toml names."""

from collections.abc import Callable, Collection

from runner.approval.notify.notice import Tap
from runner.approval.notify.protocol import Notifier
from runner.release.changes.comparison import Blocks
from runner.release.settings import Config
from runner.system.errors import RunnerError, collect
from runner.system.secrets import credential, required_credential

BOT_TOKEN = "TELEGRAM_BOT_TOKEN"
WEBHOOK_URL = "WEBHOOK_URL"


def check_notifiers(config: Config) -> list[RunnerError]:
    """Missing credentials. A service that is down is no reason to refuse a release, so none is asked."""
    errors: list[RunnerError] = []
    if config.telegram:
        with collect(errors):
            required_credential(BOT_TOKEN, "[telegram]")
    if config.webhook and not config.webhook.url:
        with collect(errors):
            required_credential(WEBHOOK_URL, "[webhook]")
    return errors


def open_notifiers(
    config: Config,
    *,
    blocks: Blocks,
    on_tap: Callable[[Tap], str] = lambda tap: "",
    reviewers: Callable[[], Collection[int]] | None = None,
) -> list[Notifier]:
    """One that lacks its credential is left out, so that the other can announce that refusal."""
    notifiers: list[Notifier] = []
    sent_folder = config.locations.evidence / "notified"
    if config.telegram and (token := credential(BOT_TOKEN)):
        from runner.approval.notify.telegram import Telegram

        notifiers.append(Telegram(config.telegram, token, sent_folder, on_tap, blocks, reviewers))
    if config.webhook and (url := config.webhook.url or credential(WEBHOOK_URL)):
        from runner.approval.notify.webhook import Webhook

        notifiers.append(Webhook(url, sent_folder, blocks))
    return notifiers
