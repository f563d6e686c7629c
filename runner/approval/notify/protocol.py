"""What every notifier does. In a run, none of it blocks and none of it raises."""

from typing import Protocol

from runner.approval.notify.notice import Alert, Notice


class Notifier(Protocol):
    name: str  # for warnings, and for the monitor to remember what it has told whom

    def show(self, notice: Notice) -> None:
        """Bring the outside up to date with this state, in the background."""

    def send(self, alert: Alert) -> None:
        """One message, now. Raises Undelivered if it did not arrive, and Unanswered if it may have."""

    def hears_cancel(self) -> bool:
        """Whether a cancel button is on show and a press of it would arrive now."""

    def close(self) -> None:
        """Deliver the last state, waiting a few seconds at most."""
