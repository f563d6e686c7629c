"""The state of a run as a notifier shows it, a reviewer's answer, and the monitor's alert."""

from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

Stage = Literal[
    "working",  # between gates
    "waiting",  # at a gate that needs a person
    "scheduled",  # approved, and waiting for `window_starts`
    "countdown",
    "switching",
    "published",
    "cancelled",  # rejected at a gate, or cancelled in the countdown
    "stopped",  # STOP or a signal: the release may resume
    "failed",
    "rolled_back",
]


@dataclass(frozen=True)
class Notice:
    name: str
    release: str  # empty if the start failed before there was a seal
    stage: Stage
    title: str
    live_url: str
    changes: tuple[str, ...] = ()  # a few lines on what differs from the base
    summary: tuple[str, ...] = ()  # the warnings and the changed words; shown in place of `changes`
    commit: str = ""  # its short hash and subject
    page: bytes = field(default=b"", repr=False)  # waiting: review.html
    preview_url: str = ""
    review_url: str = ""  # waiting: where that page is served
    gate: int | None = None  # waiting, countdown
    sha256: str = ""  # of that gate's HOLD; every button is bound to it
    seconds_left: int = 0  # countdown: at its start, at the half and at 30 s
    starts: str = ""  # scheduled: the time
    paused: bool = False  # countdown
    cause: str = ""  # cancelled, stopped, failed, rolled_back
    exit_code: int | None = None  # when the run has ended
    audit_head: str = ""  # the hash of the audit log's newest event; it reveals a log that was cut short

    @property
    def preview_link(self) -> str:
        """The site's home page on the preview. It lies under the same path as on live."""
        return self.preview_url and self.preview_url + urlsplit(self.live_url).path


@dataclass(frozen=True)
class Tap:
    action: Literal["approve", "reject", "cancel"]
    gate: int
    sha256: str
    user_id: int


@dataclass(frozen=True)
class Alert:
    """What the monitor has found. It belongs to no release in progress."""

    name: str
    release: str
    stage: str  # live's health
    headline: str
    live_url: str
    cause: str
