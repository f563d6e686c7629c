"""Posts holds, stops and cutovers as JSON, in a shape that Slack also takes."""

import html
from pathlib import Path

from runner.approval.notify import wording
from runner.approval.notify.courier import Courier
from runner.approval.notify.notice import Alert, Notice
from runner.approval.notify.posting import Outage, Poster, Unanswered, Undelivered
from runner.approval.notify.sent import SentMessages, news_of
from runner.release.changes.comparison import Blocks
from runner.system import console, formats

_EVENTS = {
    "waiting": "hold",
    "scheduled": "cutover",
    "countdown": "cutover",
    "published": "cutover",
    "rolled_back": "cutover",
    "cancelled": "stop",
    "stopped": "stop",
    "failed": "stop",
}


class Webhook:
    name = "Webhook"

    def __init__(self, url: str, sent_folder: Path, blocks: Blocks) -> None:
        self._url, self._blocks = url, blocks
        self._sent, self._poster = SentMessages(sent_folder, "webhook"), Poster()
        self._courier = Courier(self._deliver, Outage(self.name, "the release goes on"), latest_only=False)

    def show(self, notice: Notice) -> None:
        if notice.stage != "working":
            self._courier.send(notice)

    def send(self, alert: Alert) -> None:
        alert = wording.screened_alert(alert, self._blocks)
        response = self._poster.post(self._url, _common_body("monitor", wording.alert_message(alert), alert))
        if not response.is_success:
            raise Undelivered(f"HTTP {response.status_code}")

    def hears_cancel(self) -> bool:
        return False

    def close(self) -> None:
        self._courier.close()

    def _deliver(self, notice: Notice, advanced: bool) -> None:
        told, news = self._sent.of(notice.release), news_of(notice)
        # If the release was live already, announce it only if an earlier start died during the switch.
        if notice.stage == "published" and not advanced and told.stage != "switching":
            return
        if notice.stage in _EVENTS and told.news != news:
            self._post(self._body(wording.screened(notice, self._blocks)))
        told.news = news
        if notice.stage not in ("stopped", "failed"):
            told.stage = notice.stage
        self._sent.save(notice.release)
        if advanced:
            self._sent.forget_unsealed()

    def _body(self, notice: Notice) -> dict[str, object]:
        return {
            **_common_body(_EVENTS[notice.stage], wording.message(notice, self._blocks), notice),
            "title": notice.title,
            "changes": notice.changes,
            "summary": notice.summary,
            "commit": notice.commit,
            "preview_url": notice.preview_url,
            "review_url": notice.review_url,
            "gate": notice.gate,
            "sha256": notice.sha256,
            "seconds_left": notice.seconds_left,
            "exit_code": notice.exit_code,
            "audit_head": notice.audit_head,
        }

    def _post(self, body: dict[str, object]) -> None:
        """Raises only if the receiver surely did not take the message, and a retry might succeed."""
        try:
            response = self._poster.post(self._url, body)
        except Unanswered as error:
            console.warn(f"Webhook: {error}; it may have arrived, so it is not sent again")
            return
        status = response.status_code
        if status in (408, 429) or response.is_server_error:
            asked = response.headers.get("Retry-After", "")
            raise Undelivered(f"HTTP {status}", int(asked) if asked.isdecimal() else 0)
        if not response.is_success:
            hint = "redirects are not followed, so give the final URL" if status < 400 else "check its URL"
            console.warn(f"Webhook: HTTP {status}; {hint}")


def _common_body(event: str, text: str, about: Notice | Alert) -> dict[str, object]:
    return {
        "format": formats.WEBHOOK.version,
        "text": html.escape(text, quote=False),
        "mrkdwn": False,
        "unfurl_links": False,
        "event": event,
        "stage": about.stage,
        "name": about.name,
        "release": about.release,
        "live_url": about.live_url,
        "cause": about.cause,
    }
