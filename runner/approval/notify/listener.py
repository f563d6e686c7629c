"""Long-polls for button presses. A press is confirmed to Telegram only after it has been acted on."""

import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from runner.approval.notify.bot import Bot
from runner.approval.notify.buttons import Press, comes_from, judge, parse
from runner.approval.notify.notice import Notice, Tap
from runner.approval.notify.posting import Outage, Rejected, Undelivered
from runner.system import console

# Asked at each press, since release.toml may be edited while a gate waits.
Reviewers = Callable[[], Collection[int]]

_POLL_SECONDS = 10
# Telegram holds a call this long, whatever it asks for, if it repeats the offset of a call just before.
_SHORTEST_POLL_SECONDS = 3
_REPEAT_SECONDS = 0.7  # a repeat within half a second is given only one update, which could hide a veto
_GRACE_SECONDS = 3
_BATCH = 100
_STALE = "This button is out of date. Nothing was changed."
_KEPT = "Noted. It counts once the run is back at this gate with the same evidence."
_NOT_LISTED = "You are not a reviewer of this site. Your user ID is {}."
_OTHER_CHAT = "Only the buttons in this site's own chat count. Nothing was changed."
_NOT_RECORDED = "The runner could not record this. Press again."


@dataclass
class _Query:
    id: str  # empty once it has been answered
    user: int
    is_from_the_chat: bool
    press: Press | None
    has_failed: bool = False


class Listener:
    def __init__(self, bot: Bot, chat: int | str, users: Reviewers, on_tap: Callable[[Tap], str]) -> None:
        self._bot, self._chat, self._users, self._on_tap = bot, chat, users, on_tap
        self._outage = Outage("Telegram's buttons", "approving by file or command still works")
        self._shown: tuple[Notice, int] | None = None  # the notice and the last gate shown, set together
        self._approvals_void = False
        self._open: dict[int, _Query] = {}  # by update ID
        self._next_update = self._confirmed = 0
        self._heard_until = 0.0
        # The offset and time of the last poll. The first value assumes that an earlier start has just polled.
        self._last_poll = (0, time.monotonic())
        self._vetoed = ""
        self._wake, self._closed, self._acting = threading.Event(), threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._listen, daemon=True)

    def follow(self, notice: Notice, *, was_cancelled: bool) -> None:
        """`was_cancelled`: an earlier start ended in a veto, which no press from that time may undo."""
        reached = notice.gate if notice.stage in ("waiting", "countdown") else None
        self._shown = notice, reached or (self._shown[1] if self._shown else 0)
        self._wake.set()
        if self._thread.ident is None and notice.release and (reached or notice.stage == "working"):
            self._approvals_void = was_cancelled
            self._thread.start()

    def hears(self) -> bool:
        """Whether a press would be noticed now: earlier ones are dealt with, and Telegram is answering."""
        return time.monotonic() < self._heard_until and not self._open

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        # Confirm the presses that were handled, or the next start would get the one that ended this start.
        if self._acting.acquire(timeout=_GRACE_SECONDS):
            self._acting.release()
            if self._offset() > self._confirmed:
                # A repeat confirms as soon as it arrives, but its reply is held back.
                patience = _REPEAT_SECONDS if self._offset() == self._last_poll[0] else _GRACE_SECONDS
                with suppress(Undelivered):
                    self._bot.call("getUpdates", patience=patience, offset=self._offset(), limit=1)

    def _listen(self) -> None:
        poll_at = 0.0
        while not self._closed.is_set():
            self._wake.clear()
            if time.monotonic() >= poll_at:
                try:
                    poll_at = self._poll()
                except Exception as error:  # nothing that goes wrong here may reach the release
                    self._heard_until = 0
                    if not self._closed.is_set():
                        poll_at = time.monotonic() + self._outage.failed(error)
            self._act()
            self._wake.wait(max(0, poll_at - time.monotonic()))

    def _offset(self) -> int:
        return min(self._open, default=self._next_update)

    def _poll(self) -> float:
        """Fetch presses into `_open`, and return when to fetch again."""
        assert self._shown
        # Short in a countdown, so that a connection gone silent is noticed soon.
        seconds = _SHORTEST_POLL_SECONDS if self._shown[0].stage == "countdown" else _POLL_SECONDS
        if self._open or not self._heard_until:
            seconds = 0
        # Kept presses stay unconfirmed, for the next start, unless they would hide newer ones.
        offset = self._offset() if self._next_update - self._offset() < _BATCH else self._next_update
        if offset == self._last_poll[0] and time.monotonic() < self._last_poll[1] + _REPEAT_SECONDS:
            return self._last_poll[1] + _REPEAT_SECONDS
        started = time.monotonic()
        self._last_poll = offset, started
        held = max(seconds, _SHORTEST_POLL_SECONDS)
        if self._heard_until:
            self._heard_until = started + held + _GRACE_SECONDS
        updates = self._bot.call(
            "getUpdates",
            patience=held + 2 * _GRACE_SECONDS,
            offset=offset,
            limit=_BATCH,
            timeout=seconds,
            allowed_updates=["callback_query"],
        )
        self._outage.over()
        with self._acting:
            self._confirmed = offset
            if offset == self._next_update and not self._open:
                # After a quiet week, Telegram numbers its updates from anywhere.
                self._confirmed = self._next_update = 0
            fresh = [update for update in updates if update["update_id"] >= self._next_update]
            for update in [] if self._closed.is_set() else fresh:
                self._take(update)
        is_drained = len(updates) < _BATCH
        self._approvals_void &= not is_drained
        self._heard_until = time.monotonic() + _GRACE_SECONDS if is_drained else 0
        # Telegram answers at once while a press is unconfirmed.
        return 0 if fresh else started + (1 if self._open else 0.2)

    def _take(self, update: dict[str, Any]) -> None:
        self._next_update = update["update_id"] + 1
        if query := update.get("callback_query"):
            press = parse(query.get("data"))
            is_void = press and not press.is_veto and self._approvals_void
            self._open[update["update_id"]] = _Query(
                query["id"], query["from"]["id"], comes_from(query, self._chat), None if is_void else press
            )

    def _act(self) -> None:
        answers = {}
        with self._acting:
            # Of an approval and a veto that arrive together, the veto wins.
            queries = sorted(
                self._open.items(), key=lambda item: not (item[1].press and item[1].press.is_veto)
            )
            for update_id, query in [] if self._closed.is_set() else queries:
                answer = self._settle(query)
                if answer is not None:
                    del self._open[update_id]
                answers[query.id], query.id = _KEPT if answer is None else answer, ""
            answers.pop("", None)
            for query_id, text in answers.items():
                try:
                    self._bot.call(
                        "answerCallbackQuery", patience=_GRACE_SECONDS, callback_query_id=query_id, text=text
                    )
                except Rejected:  # too old to answer, which changes nothing
                    continue
                except Undelivered:
                    break

    def _settle(self, query: _Query) -> str | None:
        """The answer to a press, or None to keep it for later."""
        assert self._shown
        (notice, reached), press = self._shown, query.press
        if query.user not in self._users():
            return _NOT_LISTED.format(query.user)
        if not query.is_from_the_chat:
            return _OTHER_CHAT
        if press is None or (press.bound_to == self._vetoed and not press.is_veto):
            return _STALE
        if (verdict := judge(press, notice, reached)) != "act":
            return None if verdict == "keep" else _STALE
        try:
            answer = self._on_tap(Tap(press.action, press.gate, notice.sha256, query.user))
        except Exception as error:
            if not query.has_failed:
                console.warn(f"Telegram: the {press.action} of user {query.user} was not recorded: {error}")
            query.has_failed = True
            # A veto is tried again, and until it is recorded `hears` keeps the countdown paused.
            return None if press.is_veto else _NOT_RECORDED
        if press.is_veto:
            self._vetoed = press.bound_to
        return answer
