"""The buttons of a notice, and what a press of one means now. No I/O."""

import re
from typing import Any, Literal, NamedTuple, cast

from runner.approval.notify.notice import Notice

ButtonAction = Literal["approve", "reject", "cancel"]

# callback_data holds 64 bytes, so 160 bits of the hash stand for it.
_BOUND_DIGITS = 40
_DATA = re.compile(rf"(approve|reject|cancel):([0-9]{{1,9}}):([0-9a-f]{{{_BOUND_DIGITS}}})")
_ACTIONS = {"waiting": ("approve", "reject"), "scheduled": ("cancel",), "countdown": ("cancel",)}


class Press(NamedTuple):
    action: ButtonAction
    gate: int
    bound_to: str

    @property
    def is_veto(self) -> bool:
        return self.action != "approve"


def keyboard(notice: Notice) -> dict[str, Any]:
    row = [
        {"text": action.title(), "callback_data": f"{action}:{notice.gate}:{notice.sha256[:_BOUND_DIGITS]}"}
        for action in _ACTIONS.get(notice.stage, ())
    ]
    return {"inline_keyboard": [row] if row else []}


def parse(data: object) -> Press | None:
    found = _DATA.fullmatch(str(data))
    return Press(cast(ButtonAction, found[1]), int(found[2]), found[3]) if found else None


def comes_from(query: dict[str, Any], chat: int | str) -> bool:
    """Whether the button was pressed in that chat, which is given by its ID or as "@name"."""
    place = query.get("message", {}).get("chat", {})
    return str(chat).lower() in (str(place.get("id")), f"@{place.get('username', '')}".lower())


def judge(press: Press, shown: Notice, gate_reached: int) -> Literal["act", "keep", "stale"]:
    """`gate_reached` is the last gate that this start has shown, or 0.

    A press is kept while the run may yet come to its gate, as a restarted runner does.
    """
    if shown.stage in _ACTIONS and (press.gate, press.bound_to) == (shown.gate, shown.sha256[:_BOUND_DIGITS]):
        return "act" if press.is_veto or shown.stage == "waiting" else "stale"
    if shown.stage == "waiting":
        return "keep" if press.is_veto and press.gate > gate_reached else "stale"
    if shown.stage in ("working", "stopped", "failed"):
        # A veto that lost the race against an approval still counts, if a countdown follows.
        return "keep" if press.gate + press.is_veto > gate_reached else "stale"
    return "stale"
