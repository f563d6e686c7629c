"""Single messages that belong to no release in progress. The caller learns whether each arrived."""

import html
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from runner.approval.notify import webhook, wording
from runner.approval.notify.bot import Bot
from runner.approval.notify.opening import BOT_TOKEN, WEBHOOK_URL
from runner.approval.notify.posting import Poster, Unanswered, Undelivered
from runner.release.settings import Config
from runner.system import console
from runner.system.secrets import credential

_LONGEST_CAUSE = 1500


class Alert(NamedTuple):
    event: str
    stage: str
    headline: str
    cause: str = ""
    release: str = ""


def channels(config: Config) -> list[str]:
    return [name for name, table in (("Telegram", config.telegram), ("Webhook", config.webhook)) if table]


def send_alert(config: Config, channel: str, alert: Alert, blocks: wording.Blocks) -> bool:
    """False, with a warning, if it surely did not arrive."""
    alert = alert._replace(cause=wording.screen(alert.cause, blocks, _LONGEST_CAUSE))
    reference = config.name + (alert.release and f", release {alert.release[:12]}")
    text = "\n\n".join(filter(None, [f"{config.site.url}\n{alert.headline}", alert.cause, reference]))
    send: Callable[[Config, Alert, str], None] = _to_telegram if channel == "Telegram" else _to_webhook
    try:
        with suppress(Unanswered):  # it may have arrived, and a slow receiver would get it every time
            send(config, alert, text)
    except Undelivered as error:
        console.warn(f"{channel}: {error}")
        return False
    return True


def _to_telegram(config: Config, _alert: Alert, text: str) -> None:
    assert config.telegram is not None
    bot = Bot(config.telegram.api, _required(BOT_TOKEN))
    bot.call(
        "sendMessage", chat_id=config.telegram.chat, text=text, link_preview_options={"is_disabled": True}
    )


def _to_webhook(config: Config, alert: Alert, text: str) -> None:
    assert config.webhook is not None
    body = {
        "format": webhook.FORMAT,
        "text": html.escape(text, quote=False),
        "mrkdwn": False,
        "unfurl_links": False,
        "event": alert.event,
        "stage": alert.stage,
        "name": config.name,
        "release": alert.release,
        "live_url": config.site.url,
        "cause": alert.cause,
    }
    response = Poster().post(config.webhook.url or _required(WEBHOOK_URL), body)
    if not response.is_success:
        raise Undelivered(f"HTTP {response.status_code}")


def _required(name: str) -> str:
    if value := credential(name):
        return value
    raise Undelivered(f"{name} is not set")
