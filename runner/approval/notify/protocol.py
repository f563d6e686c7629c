"""What every notifier does. None of it blocks the run, and none of it raises."""

from typing import Protocol

from runner.approval.notify.notice import Notice


class Notifier(Protocol):
    def show(self, notice: Notice) -> None:
        """Bring the outside up to date with this state, in the background."""

    def hears_cancel(self) -> bool:
        """Whether a cancel button is on show and a press of it would arrive now."""

    def close(self) -> None:
        """Deliver the last state, waiting a few seconds at most."""
