"""How many requests one origin may be sent. Times are monotonic seconds, given by the caller."""

from dataclasses import dataclass, field

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_CATCH_UP = 0.01  # makes up for waking late, without a burst after a lull
_SLACK_PERIOD = 0.1
_AMPLE_SHARE = 0.2


@dataclass(slots=True)
class Slack:
    """Whether the client has lately spent a fair share of its time waiting for replies."""

    since: float
    idle_seconds: float = 0
    _is_ample: bool = True

    def is_ample(self, now: float) -> bool:
        if now - self.since >= _SLACK_PERIOD:
            self._is_ample = self.idle_seconds > _AMPLE_SHARE * (now - self.since)
            self.since, self.idle_seconds = now, 0
        return self._is_ample


@dataclass(slots=True)
class Pace:
    """Halves the requests in flight and pauses when the origin struggles, then recovers slowly."""

    most: int
    rate: float = 0
    in_flight: int = 0
    answered_at: float = 0
    _window: float = field(init=False)
    _not_before: float = 0
    _slowed_at: float = 0
    _pause: float = _FIRST_PAUSE

    def __post_init__(self) -> None:
        self._window = self.most

    def admit(self, now: float) -> bool:
        if now < self._not_before or self.in_flight >= self._window:
            return False
        self.in_flight += 1
        if self.rate:
            self._not_before = max(self._not_before, now - _CATCH_UP) + 1 / self.rate
        return True

    def widen(self, most: int) -> None:
        self._window *= most / self.most
        self.most = most

    def answered(self, now: float) -> None:
        self.answered_at = now
        if self._window < self.most:
            self._window += 1 / self._window
            self._pause = _FIRST_PAUSE

    def struggled(self, now: float, sent_at: float, retry_after: float) -> None:
        # Requests that were in flight together tell of one overload, not of many.
        if sent_at >= self._slowed_at:
            self._slowed_at = now
            self._window = max(1, self._window / 2)
            self._not_before = max(self._not_before, now + self._pause)
            self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        self._not_before = max(self._not_before, now + retry_after)
