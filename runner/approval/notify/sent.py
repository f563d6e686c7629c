"""What a notifier has already told the outside about each release. Losing it costs a repeated message."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from runner.approval.notify.notice import Notice
from runner.release.release import digest
from runner.system import console, formats
from runner.system.errors import Mismatch, Refused
from runner.system.files import write_atomic
from runner.system.formats import Record


@dataclass
class Told:
    stage: str = ""  # the last one delivered
    news: str = ""  # the last announcement: see news_of
    message: int = 0  # the chat message of this release
    ping: int = 0  # the reply that calls a reviewer to the open gate
    pinned: bool = False
    page: int = 0  # the reply that holds review.html
    page_of: str = ""  # the hash of the last HOLD whose page was sent, or given up


_TOLD = Record(Told, formats.SENT_MESSAGES, added_later=("page", "page_of"))


def news_of(notice: Notice) -> str:
    """A key that is equal for two notices if the second tells a person nothing new, as after a restart."""
    if notice.stage in ("waiting", "scheduled", "countdown"):
        return f"{notice.stage} {notice.sha256}{notice.starts}"
    if notice.stage == "failed":
        # A restart loop is announced once, and a daily job that goes on failing once a day.
        return f"failed {datetime.now(UTC):%F} {digest([notice.exit_code, notice.cause])[:16]}"
    return notice.stage


class SentMessages:
    """One small file a release. `audience` tells chats apart: each numbers its own messages."""

    def __init__(self, folder: Path, kind: str, audience: object = "") -> None:
        self._folder, self._prefix = folder, f"{kind}-{digest(str(audience))[:8]}"
        self._told: dict[str, Told] = {}
        self._stored: dict[str, Told] = {}
        self._too_new: set[str] = set()

    def of(self, release: str) -> Told:
        if release not in self._told:
            told = self._read(release)
            self._stored.setdefault(release, replace(told))
            self._told.setdefault(release, told)
        return self._told[release]

    def save(self, release: str) -> None:
        told = self.of(release)
        if told == self._stored[release] or release in self._too_new:
            return
        self._stored[release] = replace(told)
        try:
            write_atomic(self._path(release), _TOLD.to_bytes(told))
        except OSError as error:
            console.warn(f"{self._path(release)}: {error.strerror}; a restart may repeat a message")

    def forget_unsealed(self) -> None:
        """Forget the last failure that came before a seal, so that the next one is announced again."""
        self.of("").news = ""
        self.save("")

    def _path(self, release: str) -> Path:
        return self._folder / f"{self._prefix}-{release or 'unsealed'}.json"

    def _read(self, release: str) -> Told:
        path = self._path(release)
        try:
            return _TOLD.from_bytes(path.read_bytes(), str(path))
        except (OSError, Mismatch):
            return Told()
        except Refused as newer:
            self._too_new.add(release)
            formats.warn_of_newer(newer.cause)
            return Told()
