"""A stand-in for the Telegram Bot API that keeps state and has the real service's odd ways.

with TelegramServer() as telegram:
    # release.toml gets telegram.toml, and the runner's environment telegram.environment
    telegram.press("Approve")  # waits for the button, presses it, and returns the press
    telegram.wait_for("Published").pinned
"""

import email
import email.policy
import json
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.servers import free_port, wait_until

TOKEN = "7001002003:loopback-Zq4v8Kd2Lm9Xw5Tn1Rb7Yc3Hs6J"
CHAT, NAME = -1001234567890, "HarbourReleases"
REVIEWER, SECOND_REVIEWER, STRANGER = 1111, 2222, 9999
PRESS_SECONDS = 150


class ApiError(Exception):
    def __init__(self, status, description, **parameters):
        self.status = status
        self.reply = {"ok": False, "error_code": status, "description": description}
        if parameters:
            self.reply["parameters"] = parameters


@dataclass
class Message:
    id: int
    text: str
    buttons: dict  # callback data by label
    silent: bool
    reply_to: int | None
    earlier: list = field(default_factory=list)  # its text before each edit
    pinned: bool = False
    deleted: bool = False
    document: tuple | None = None  # its file name and bytes; then the text is its caption


@dataclass
class Press:
    update_id: int
    user: int
    data: str
    at: float
    chat: int
    answer: str | None = None
    confirmed: bool = False

    def wait_for_answer(self):
        wait_until(lambda: self.answer is not None, "the answer to a press")
        return self.answer


def _units(text):
    return len(text.encode("utf-16-le")) // 2


class TelegramServer:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {"TELEGRAM_BOT_TOKEN": TOKEN}
        self.toml = (
            f'[telegram]\nchat = {CHAT}\nusers = [{REVIEWER}, {SECOND_REVIEWER}]\napi = "{self.url}"\n'
        )
        self.sent, self.presses = [], []  # every one ever, in order
        self.requests = []  # (method, parameters)
        self.answered = Counter()  # successful calls, by method
        self.has_webhook = False  # then getUpdates answers 409
        self.may_pin = self.may_send_documents = True
        self.largest_upload = 50 << 20
        self.latency = 0  # seconds until a reply to getUpdates arrives
        self.is_silent = False  # it takes connections and answers nothing
        self._lose_reply, self._flooded_until, self._poller, self._skipped = set(), 0, None, 0
        self._changed = threading.Condition()
        self._server, self._last_poll = None, (None, 0)

    def __enter__(self):
        self.come_back()
        return self

    def __exit__(self, *error):
        self.go_down()

    # What a person sees and does

    @property
    def messages(self):
        """The chat as it stands, without the replies that only ring."""
        return [message for message in self.sent if not message.deleted and message.reply_to is None]

    @property
    def sounds(self):
        """The text of each message that rang, as it was then."""
        return [[*message.earlier, message.text][0] for message in self.sent if not message.silent]

    @property
    def documents(self):
        return [message for message in self.sent if message.document and not message.deleted]

    def wait_for(self, text):
        return wait_until(
            lambda: next((m for m in self.messages if text in m.text), None), f"{text!r} in chat"
        )

    def button(self, label):
        """The data behind the newest button with that label, once there is one."""
        return wait_until(
            lambda: next(filter(None, (m.buttons.get(label) for m in reversed(self.messages))), None),
            f"the {label} button",
        )

    def press(self, label=None, user=REVIEWER, data=None, chat=CHAT):
        """With `data`, as from a phone that still shows an old button. It works while we are down."""
        data = data or self.button(label)
        with self._changed:
            self.presses.append(Press(500 + len(self.presses), user, data, self._now(), chat))
            self._changed.notify_all()
            return self.presses[-1]

    # What goes wrong

    def go_down(self):
        """Refuse connections, and drop those that are open."""
        with self._changed:
            server, self._server = self._server, None
            self._changed.notify_all()
        if server:
            server.shutdown()
            server.server_close()

    def come_back(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.telegram = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def flood(self, seconds):
        """Answer 429 to everything but getUpdates for that long."""
        self._flooded_until = time.monotonic() + seconds

    def lose_next_reply(self, method):
        self._lose_reply.add(method)

    def let_pass(self, seconds):
        """Age the presses that wait to be fetched."""
        self._skipped += seconds

    # The API

    def handle(self, path, parameters):
        """The status and the reply, or None to drop the connection."""
        _, token, method = urlsplit(path).path.split("/")
        with self._changed:
            self.requests.append((method, parameters))
            try:
                reply = 200, {"ok": True, "result": self._call(token, method, parameters)}
                self.answered[method] += 1
            except ApiError as error:
                reply = error.status, error.reply
            while self.is_silent and self._server:
                self._changed.wait(0.05)
            if method in self._lose_reply or not self._server:
                self._lose_reply.discard(method)
                return None
            return reply

    def _call(self, token, method, parameters):
        if token != f"bot{TOKEN}":
            raise ApiError(401, "Unauthorized")
        if method != "getUpdates" and (left := self._flooded_until - time.monotonic()) > 0:
            raise ApiError(429, f"Too Many Requests: retry after {int(left) + 1}", retry_after=int(left) + 1)
        if str(parameters.pop("chat_id", CHAT)).lower() not in (str(CHAT), f"@{NAME.lower()}"):
            raise ApiError(400, "Bad Request: chat not found")
        if not hasattr(self, f"_api_{method}"):
            raise ApiError(404, "Not Found")
        return getattr(self, f"_api_{method}")(**parameters)

    def _now(self):
        return time.monotonic() + self._skipped

    def _find(self, message_id, verb):
        for message in self.sent:
            if message.id == message_id and not message.deleted:
                return message
        raise ApiError(400, f"Bad Request: message to {verb} not found")

    def _content(self, text, reply_markup=None, entities=(), link_preview_options=None):
        if not text.strip():
            raise ApiError(400, "Bad Request: message text is empty")
        if _units(text) > 4096:
            raise ApiError(400, "Bad Request: message is too long")
        if any(entity["offset"] + entity["length"] > _units(text) for entity in entities):
            raise ApiError(400, "Bad Request: entity ends after the end of the text")
        buttons = [button for row in (reply_markup or {}).get("inline_keyboard", []) for button in row]
        for button in buttons:
            if "url" in button and "." not in urlsplit(button["url"]).hostname:
                raise ApiError(400, "Bad Request: BUTTON_URL_INVALID")
            if "url" not in button and not 1 <= len(button["callback_data"].encode()) <= 64:
                raise ApiError(400, "Bad Request: BUTTON_DATA_INVALID")
        return text.strip(), {button["text"]: button.get("callback_data") for button in buttons}

    def _api_sendMessage(self, disable_notification=False, reply_parameters=None, **content):
        reply_to = reply_parameters and reply_parameters["message_id"]
        if reply_to and not reply_parameters.get("allow_sending_without_reply"):
            self._find(reply_to, "be replied")
        self.sent.append(
            Message(len(self.sent) + 1, *self._content(**content), disable_notification, reply_to)
        )
        return {"message_id": self.sent[-1].id}

    def _api_sendDocument(self, document, caption="", disable_notification="false", reply_parameters="null"):
        """It comes as a form, so each field is text, and an object is JSON within that."""
        if isinstance(document, str):  # that would be the ID or the URL of a file
            raise ApiError(400, "Bad Request: wrong file identifier/HTTP URL specified")
        if not document[1]:
            raise ApiError(400, "Bad Request: file must be non-empty")
        if not self.may_send_documents:
            raise ApiError(400, "Bad Request: not enough rights to send documents to the chat")
        if _units(caption) > 1024:
            raise ApiError(400, "Bad Request: message caption is too long")
        try:
            reply = json.loads(reply_parameters)
        except ValueError:
            raise ApiError(400, "Bad Request: can't parse reply parameters JSON object") from None
        if reply and not reply.get("allow_sending_without_reply"):
            self._find(reply["message_id"], "be replied")
        is_silent, reply_to = disable_notification == "true", reply and reply["message_id"]
        self.sent.append(Message(len(self.sent) + 1, caption, {}, is_silent, reply_to, document=document))
        return {"message_id": self.sent[-1].id}

    def _api_editMessageText(self, message_id, **content):
        message, new = self._find(message_id, "edit"), self._content(**content)
        if new == (message.text, message.buttons):
            raise ApiError(400, "Bad Request: message is not modified: specified new message content and ...")
        message.earlier.append(message.text)
        message.buttons, message.text = new[1], new[0]
        return {"message_id": message_id}

    def _api_deleteMessage(self, message_id):
        self._find(message_id, "delete").deleted = True
        return True

    def _api_pinChatMessage(self, message_id, disable_notification=False):
        if not self.may_pin:
            raise ApiError(400, "Bad Request: not enough rights to manage pinned messages in the chat")
        self._find(message_id, "pin").pinned = True
        return True

    def _api_unpinChatMessage(self, message_id):
        self._find(message_id, "unpin").pinned = False
        return True

    def _api_answerCallbackQuery(self, callback_query_id, text=""):
        press = self.presses[int(callback_query_id) - 500]
        if _units(text) > 200:
            raise ApiError(400, "Bad Request: MESSAGE_TOO_LONG")
        if press.answer is not None or self._now() - press.at > PRESS_SECONDS:
            raise ApiError(
                400, "Bad Request: query is too old and response timeout expired or query ID is invalid"
            )
        press.answer = text
        return True

    def _api_getUpdates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        if self.has_webhook:
            raise ApiError(409, "Conflict: can't use getUpdates method while webhook is active")
        for press in self.presses:
            press.confirmed |= press.update_id < offset
        # As process_get_updates_query does, in Client.cpp of tdlib/telegram-bot-api.
        (last_offset, last_began), self._last_poll = self._last_poll, (offset, time.monotonic())
        if offset == last_offset and (since := time.monotonic() - last_began) < 3:
            timeout, limit = max(timeout, 3), 1 if since < 0.5 else limit
        self._poller = me = object()
        self._changed.notify_all()
        self._changed.wait_for(lambda: self._waiting() or self._poller is not me or not self._server, timeout)
        if self._poller is not me:
            raise ApiError(409, "Conflict: terminated by other getUpdates request")
        return [
            {
                "update_id": press.update_id,
                "callback_query": {
                    "id": str(press.update_id),
                    "from": {"id": press.user},
                    "data": press.data,
                    "message": {
                        "chat": {"id": press.chat, **({"username": NAME} if press.chat == CHAT else {})}
                    },
                },
            }
            for press in self._waiting()[:limit]
        ]

    def _waiting(self):
        return [p for p in self.presses if not p.confirmed and self._now() - p.at <= PRESS_SECONDS]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        with suppress(OSError, json.JSONDecodeError):  # the runner was killed
            if len(body) > self.server.telegram.largest_upload:
                self.send_error(413)  # in HTML, from the nginx in front of the API
                return
            answer = self.server.telegram.handle(self.path, self._parameters(body))
            time.sleep(self.server.telegram.latency * self.path.endswith("/getUpdates"))
            if answer is None:
                self.connection.shutdown(socket.SHUT_RDWR)
                return
            reply = json.dumps(answer[1]).encode()
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    def _parameters(self, body):
        if not (kind := self.headers["Content-Type"]).startswith("multipart/form-data"):
            return json.loads(body)
        form = email.message_from_bytes(
            f"Content-Type: {kind}\r\n\r\n".encode() + body, policy=email.policy.HTTP
        )
        fields = {}
        for part in form.iter_parts():
            name, data = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
            fields[name] = (part.get_filename(), data) if part.get_filename() else data.decode()
        return fields

    def log_message(self, *arguments):
        pass
