"""What a notice says to a person, once it is fit to leave the machine. Plain text, with no markup."""

import html
import re
from collections.abc import Sequence
from dataclasses import replace

from runner.approval.notify.notice import Alert, Notice
from runner.release.changes.comparison import WITHHELD, Blocks
from runner.release.changes.edit_text import MARKED
from runner.system.secrets import mask
from runner.system.text import one_line

# In UTF-16 units, as Telegram counts. Together they stay below its 4,096 for a message.
_TITLE, _CHANGE, _CAUSE, _URL = 200, 160, 1500, 300
_MOST_CHANGES = 8
_SUMMARY = 2600  # with the cause
_EMBEDDED_IMAGE = re.compile(r'src="data:[^"]*"')
_HEADLINES = {
    "working": "In progress",
    "waiting": "Waiting for approval at gate {gate}",
    "scheduled": "Approved; going live at {starts}",
    "countdown": "Going live in {left}",
    "switching": "Going live now",
    "published": "Published",
    "cancelled": "Cancelled",
    "stopped": "Stopped; it resumes at the next start",
    "failed": "Failed",
    "rolled_back": "Rolled back",
}


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def screen(text: str, blocks: Blocks, limit: int, instead: str = WITHHELD) -> str:
    """Mask the text, run the content guard on it, and only then shorten it: half a secret would pass."""
    text = mask(text)
    if text and blocks(text):
        return instead
    text = "\n".join(map(one_line, text.splitlines()))
    if units(text) <= limit:
        return text
    return text.encode("utf-16-le")[: 2 * (limit - 1)].decode("utf-16-le", errors="ignore") + "…"


def screened(notice: Notice, blocks: Blocks) -> Notice:
    """The notice without any part that the guard objects to."""

    def line(text: str, limit: int, instead: str = WITHHELD) -> str:
        return screen(text, blocks, limit, instead).replace("\n", " ")

    def link(url: str) -> str:
        return url if line(url, _URL) == url else ""

    changes = [line(change, _CHANGE) for change in notice.changes[:_MOST_CHANGES]]
    if (rest := len(notice.changes) - _MOST_CHANGES) > 0:
        changes.append(f"and {rest:,} more")
    name, cause = line(notice.name, _TITLE), screen(notice.cause, blocks, _CAUSE)
    limits = _shared_out([units(one_line(text)) for text in notice.summary], _SUMMARY - units(cause))
    return replace(
        notice,
        name=name,
        title=line(notice.title, _TITLE, instead="").strip() or name,
        changes=tuple(changes),
        summary=tuple(map(line, notice.summary, limits)),
        commit=line(notice.commit, _TITLE, instead=""),
        cause=cause,
        live_url=link(notice.live_url),
        preview_url=link(notice.preview_url),
        review_url=link(notice.review_url),
    )


def _shared_out(lengths: list[int], room: int) -> list[int]:
    """How long each line may be. Only the longest are shortened, and none is left out."""
    limits: dict[int, int] = {}
    for number in sorted(range(len(lengths)), key=lengths.__getitem__):
        limits[number] = max(room // (len(lengths) - len(limits)) - 1, 2)
        room -= min(limits[number], max(lengths[number], len(WITHHELD))) + 1
    return [limits[number] for number in range(len(lengths))]


def sendable_page(notice: Notice, blocks: Blocks) -> bytes | None:
    """review.html, unless it holds a secret or anything else that the guard objects to."""
    page = notice.page.decode()
    if notice.preview_url and blocks(notice.preview_url):  # as a pattern such as `localhost` does
        page = page.replace(notice.preview_url, "")
    # Without the tags, so that marking one word of a secret as changed cannot hide it.
    texts = (markup := _EMBEDDED_IMAGE.sub("", page), re.sub(r"<[^<>]*>", "", markup))
    text = html.unescape("\n".join(texts))
    return None if mask(text) != text or blocks(text) else page.encode()


def emphasis(text: str) -> list[dict[str, object]]:
    """Telegram's entities for a message: a bold title, added words in bold, removed ones struck through."""
    spans = [("bold", 0, len(text.partition("\n")[0]))]
    for mark in MARKED.finditer(text, spans[0][2]):
        spans.append(
            ("bold" if mark.lastgroup == "added" else "strikethrough", *mark.span(mark.lastgroup or 0))
        )
    return [
        {"type": kind, "offset": units(text[:start]), "length": units(text[start:end])}
        for kind, start, end in spans
        if end > start
    ]


def headline(notice: Notice) -> str:
    minutes, seconds = divmod(notice.seconds_left, 60)
    left = f"{minutes} min" * bool(minutes) + f" {seconds} s" * bool(seconds or not minutes)
    if notice.stage == "countdown" and notice.paused:
        return f"Countdown paused at {left.strip()}, until the runner can receive the Cancel button again"
    code = f" (exit {notice.exit_code})" if notice.stage == "failed" and notice.exit_code else ""
    return _HEADLINES[notice.stage].format(gate=notice.gate, left=left.strip(), starts=notice.starts) + code


def message(notice: Notice, blocks: Blocks) -> str:
    """The whole state of a screened notice. The title is the first line."""
    links = {
        "waiting": notice.preview_url and f"Preview: {notice.preview_link}",
        "countdown": notice.preview_url and f"Preview: {notice.preview_link}",
        "published": notice.live_url,
    }
    is_void = notice.stage in ("cancelled", "failed", "rolled_back")
    references = [
        notice.commit and f"Commit {notice.commit}",
        notice.release and f"{notice.name}, release {notice.release[:12]}",
        notice.sha256 and f"HOLD-{notice.gate} {notice.sha256[:12]}",
        notice.audit_head and f"Audit head {notice.audit_head[:16]}",
    ]
    paragraphs: list[Sequence[str | None]] = [
        [notice.title, headline(notice)],
        [notice.cause],
        [] if is_void else notice.summary or [f"• {change}" for change in notice.changes],
        [links.get(notice.stage), notice.review_url and f"Review page: {notice.review_url}"],
        references,
    ]
    text = "\n\n".join("\n".join(filter(None, lines)) for lines in paragraphs if any(lines))
    return headline(notice) if blocks(text) else text


def ping(notice: Notice, blocks: Blocks) -> str:
    """A few words for a lock screen."""
    text = f"{headline(notice)}: {notice.title}\n{notice.cause}".strip()
    return headline(notice) if blocks(text) else text


def screened_alert(alert: Alert, blocks: Blocks) -> Alert:
    return replace(alert, cause=screen(alert.cause, blocks, _CAUSE))


def alert_message(alert: Alert) -> str:
    reference = alert.name + (alert.release and f", release {alert.release[:12]}")
    return "\n\n".join(filter(None, [f"{alert.live_url}\n{alert.headline}", alert.cause, reference]))
