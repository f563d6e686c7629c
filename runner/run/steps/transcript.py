"""What a tool printed, in bounded memory, and masked wherever it leaves this module as evidence."""

from collections.abc import Callable

from runner.run.steps.authorisation import plain, without_plan
from runner.system.secrets import mask

KEPT_AFTER_ANSWER_BYTES = 4 << 20
_SHOWN_AT_ONCE = 1 << 20  # only a line this long reaches it, and the console would multiply its size


class Transcript:
    def __init__(self, show: Callable[[str], None] | None = None) -> None:
        self.size = 0
        self.complete = True  # nothing was left out
        self._show = show
        self._unshown = bytearray()
        self._before = bytearray()  # up to the first answer
        self._after = bytearray()
        self._answered_at: int | None = None

    def add(self, data: bytes) -> None:
        self.size += len(data)
        (self._before if self._answered_at is None else self._after).extend(data)
        if len(self._after) > 2 * KEPT_AFTER_ANSWER_BYTES:
            del self._after[:-KEPT_AFTER_ANSWER_BYTES]
            del self._after[: self._after.find(b"\n") + 1]  # half a secret would not be masked
            self.complete = False
        if self._show:
            self._unshown += data
            if b"\n" in data or b"\r" in data:
                self._show_up_to(max(self._unshown.rfind(b"\n") + 1, self._unshown.rfind(b"\r")))
            elif self._answered_at is not None and len(self._unshown) > KEPT_AFTER_ANSWER_BYTES:
                self.flush()

    def flush(self) -> None:
        self._show_up_to(len(self._unshown))

    def _show_up_to(self, end: int) -> None:
        if self._show and end:
            text = _printable(self._unshown[:end]).removesuffix("\n")
            self._show(text if len(text) <= _SHOWN_AT_ONCE else f"{text[:_SHOWN_AT_ONCE]} [line cut here]")
            del self._unshown[:end]

    def note_answer(self) -> None:
        self._answered_at = self.size

    def since_answer(self) -> str:
        """The end of what came after the last answer, or of everything if there was none."""
        fresh = min(self.size - (self._answered_at or 0), 4 * 4096)
        return plain((self._before if self._answered_at is None else self._after)[-fresh:]) if fresh else ""

    def before_answer(self) -> str:
        return plain(self._before)

    def apart_from_plan(self) -> str:
        before = self.before_answer()
        return (before if self._answered_at is None else without_plan(before)) + plain(self._after)

    def masked(self) -> str:
        gap = b"" if self.complete else b"\n[some output is left out here]\n"
        return _printable(self._before + gap + self._after)

    def last_words(self) -> str:
        """For an error message."""
        text = _printable((self._before[-(1 << 16) :] + self._after)[-(1 << 16) :])
        lines = [line.strip() for line in text.splitlines() if line.strip()][-8:]
        return "".join(f"\n  | {line[-300:]}" for line in lines) or "\n  (it printed nothing)"


def _printable(output: bytearray) -> str:
    return mask(plain(output)).encode(errors="backslashreplace").decode()
