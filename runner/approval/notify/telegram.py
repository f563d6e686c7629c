"""One chat message a release, drawn anew from each notice."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.approval.notify import wording
from runner.approval.notify.bot import Bot
from runner.approval.notify.buttons import keyboard
from runner.approval.notify.courier import Courier
from runner.approval.notify.listener import Listener, Reviewers
from runner.approval.notify.notice import Alert, Notice, Tap
from runner.approval.notify.posting import Outage, Rejected, Unanswered
from runner.approval.notify.sent import SentMessages, Told, news_of
from runner.release.changes.comparison import Blocks
from runner.release.settings.gates import TelegramConfig
from runner.system import console

_HEARD = ("waiting", "failed", "rolled_back")
_GONE = ("message to edit not found", "message can't be edited", "MESSAGE_ID_INVALID")
_ANSWER_LENGTH = 200
# To draw a link's preview, Telegram's servers would fetch a page that is not public yet.
_NO_PREVIEW = {"is_disabled": True}


class Telegram:
    name = "Telegram"

    def __init__(
        self,
        config: TelegramConfig,
        token: str,
        sent_folder: Path,
        on_tap: Callable[[Tap], str],
        blocks: Blocks,
        reviewers: Reviewers | None = None,
    ) -> None:
        self._bot, self._chat, self._blocks = Bot(config.api, token), config.chat, blocks
        self._sent = SentMessages(sent_folder, "telegram", config.chat)
        self._listener = Listener(
            self._bot,
            config.chat,
            reviewers or (lambda: config.users),
            lambda tap: wording.screen(on_tap(tap), blocks, _ANSWER_LENGTH),
        )
        self._courier = Courier(self._deliver, Outage(self.name, "the release goes on"), latest_only=True)
        self._wanted: Notice | None = None
        self._cancel_on_show = ""  # the hash that it is bound to

    def show(self, notice: Notice) -> None:
        self._wanted = notice
        self._listener.follow(notice, was_cancelled=self._sent.of(notice.release).stage == "cancelled")
        self._courier.send(notice)

    def send(self, alert: Alert) -> None:
        text = wording.alert_message(wording.screened_alert(alert, self._blocks))
        self._call("sendMessage", text=text, link_preview_options=_NO_PREVIEW)

    def hears_cancel(self) -> bool:
        notice = self._wanted
        is_on_show = (
            notice is not None and notice.stage == "countdown" and notice.sha256 == self._cancel_on_show
        )
        return is_on_show and self._listener.hears()

    def close(self) -> None:
        self._courier.close()
        self._listener.close()

    def _deliver(self, whole: Notice, advanced: bool) -> None:
        """Safe to repeat: each step is noted as soon as it is done."""
        told, notice = self._sent.of(whole.release), wording.screened(whole, self._blocks)
        # A later start for a release that is live leaves its message alone.
        stands = told.stage == "published" and not advanced and notice.stage != "rolled_back"
        try:
            if notice.release and not stands:
                self._draw(notice, told, advanced)
            self._announce(notice, told, advanced)
            if told.message and not stands:
                self._pin(notice, told)
                told.stage = notice.stage
                self._attach(whole, told)
        finally:
            self._sent.save(notice.release)
        if advanced:
            self._sent.forget_unsealed()

    def _draw(self, notice: Notice, told: Told, advanced: bool) -> None:
        text, news = wording.message(notice, self._blocks), news_of(notice)
        content: dict[str, object] = {
            "text": text,
            "entities": wording.emphasis(text),
            "reply_markup": keyboard(notice),
            "link_preview_options": _NO_PREVIEW,
        }
        if notice.stage != "countdown":
            self._cancel_on_show = ""
        if told.message and not self._edit(told.message, content):
            told.message, told.pinned, self._cancel_on_show = 0, False, ""
        if not told.message and (advanced or notice.stage in _HEARD):
            is_quiet = told.news == news or notice.stage in ("working", "stopped", "cancelled")
            told.message = self._call("sendMessage", **content, disable_notification=is_quiet)["message_id"]
            if not is_quiet:
                told.news = news
            self._sent.save(notice.release)
        if notice.stage == "countdown":
            self._cancel_on_show = notice.sha256

    def _edit(self, message: int, content: dict[str, object]) -> bool:
        """False if the message is gone."""
        try:
            self._call("editMessageText", message_id=message, **content)
        except Rejected as refusal:
            if any(words in str(refusal) for words in _GONE):
                return False
            if "message is not modified" not in str(refusal):
                raise
        return True

    def _announce(self, notice: Notice, told: Told, advanced: bool) -> None:
        """Send a short reply, since an edit makes no sound. A gate's reply is deleted when it closes."""
        news = news_of(notice)
        may_return_to_gate = notice.stage == "working" and not advanced
        if told.ping and told.news != news and not may_return_to_gate:
            with suppress(Rejected):
                self._call("deleteMessage", message_id=told.ping)
            told.ping = 0
        if notice.stage in _HEARD and told.news != news:
            reply = {"reply_parameters": {"message_id": told.message, "allow_sending_without_reply": True}}
            with suppress(Unanswered):  # it may have arrived, so it is not sent again
                sent = self._call(
                    "sendMessage",
                    text=wording.ping(notice, self._blocks),
                    link_preview_options=_NO_PREVIEW,
                    **(reply if told.message else {}),
                )
                told.ping = sent["message_id"] if notice.stage == "waiting" else 0
        if notice.stage not in ("working", "stopped"):
            told.news = news

    def _attach(self, notice: Notice, told: Told) -> None:
        """Once for each HOLD, in the place of the last HOLD's page. The buttons never wait for it."""
        if notice.stage != "waiting" or not notice.page or told.page_of == notice.sha256:
            return
        if told.page:
            with suppress(Rejected):
                self._call("deleteMessage", message_id=told.page)
            told.page = 0
        if (page := wording.sendable_page(notice, self._blocks)) is None:
            console.warn("Telegram: review.html is not attached, since the content guard objects to its text")
        else:
            try:
                told.page = self._call(
                    "sendDocument",
                    files={"document": ("review.html", page, "text/html")},
                    caption=f"The changes, for HOLD-{notice.gate} {notice.sha256[:12]}",
                    disable_notification=True,
                    reply_parameters={"message_id": told.message, "allow_sending_without_reply": True},
                )["message_id"]
            except (Rejected, Unanswered) as error:  # a slow upload would be sent again and again
                console.warn(f"Telegram: review.html may be missing from the chat ({error})")
        told.page_of = notice.sha256

    def _pin(self, notice: Notice, told: Told) -> None:
        wanted = notice.stage == "published"
        try:
            if wanted:
                self._call("pinChatMessage", message_id=told.message, disable_notification=True)
            elif told.pinned or notice.stage == "rolled_back":  # a crash may have left a pin unrecorded
                self._call("unpinChatMessage", message_id=told.message)
        except Rejected as refusal:
            if wanted:
                console.warn(f"Telegram: the message is not pinned ({refusal}); let the bot pin messages")
        told.pinned = wanted

    def _call(self, method: str, **parameters: Any) -> Any:
        return self._bot.call(method, chat_id=self._chat, **parameters)
