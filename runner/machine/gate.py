"""Whether a GO file opens a gate.

Invariants:
- A GO counts only if it is no older than its HOLD and names that HOLD's SHA-256.
- Where signers are named, only a quorum of distinct people opens the gate: plain text opens nothing.
- An automatic GO counts only while the gate may pass by itself, whoever wrote the file.
- release.toml can tighten the host's policy, and never loosen it.
"""

import hashlib
import hmac
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runner.system import formats
from runner.system.errors import Stopped
from runner.system.text import one_line

_HEADING = re.compile(rb"HOLD-(\d+) of ([A-Za-z0-9_-]+): ")
_SIGNATURE = re.compile(r"-----BEGIN SSH SIGNATURE-----[A-Za-z0-9+/=\s]+-----END SSH SIGNATURE-----")
_TAP = re.compile(r"^tapped [0-9a-f]{64} telegram:(\d{1,20}) ([0-9a-f]{64})$", re.MULTILINE)
_MOST_SIGNATURES = 32
_LONGEST_NOTE = 300

Method = Literal["file", "signature", "telegram", "auto"]


class Subject(NamedTuple):
    """What an approval is of."""

    name: str
    gate: int
    sha256: str

    def statement(self) -> bytes:
        return (
            f"release-runner approval {formats.SIGNED_APPROVAL.version}\n"
            f"name {self.name}\ngate {self.gate}\nsha256 {self.sha256}\n"
        ).encode()


class GoFile(NamedTuple):
    content: bytes
    owner: str
    is_early: bool  # older than the HOLD

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")


@dataclass(frozen=True)
class GateRules:
    signers: dict[str, str] | None = None  # public key by name; None: anyone who can write the file
    tappers: dict[int, str] = field(default_factory=dict)  # name by Telegram user ID
    quorums: dict[int | str, int] = field(default_factory=dict)  # by gate, or "default"
    auto: frozenset[int] = frozenset()

    def quorum(self, gate: int) -> int:
        return self.quorums.get(gate, self.quorums.get("default", 1))

    def strictest_gate(self) -> int:
        """The one of the four that needs the most people; of equals, the last."""
        return max((4, 3, 2, 1), key=self.quorum)

    def people(self) -> set[str]:
        return {*(self.signers or ()), *self.tappers.values()}

    def tightened_by(self, wish: "GateRules") -> "GateRules":
        signers = {name: key for name, key in (self.signers or {}).items() if wish._admits(key)}
        dropped = set(self.signers or ()) - set(signers)
        gates = {*self.quorums, *wish.quorums}
        return GateRules(
            signers=signers,
            tappers={
                user: name
                for user, name in self.tappers.items()
                if user in wish.tappers and name not in dropped
            },
            quorums={gate: max(rules._quorum_of(gate) for rules in (self, wish)) for gate in gates},
            auto=self.auto & wish.auto,
        )

    def without(self, names: Collection[str]) -> "GateRules":
        signers = {name: key for name, key in (self.signers or {}).items() if name not in names}
        tappers = {user: name for user, name in self.tappers.items() if name not in names}
        return GateRules(signers, tappers, self.quorums, self.auto)

    def _admits(self, key: str) -> bool:
        return self.signers is None or key in self.signers.values()

    def _quorum_of(self, gate: int | str) -> int:
        return self.quorum(gate) if isinstance(gate, int) else self.quorums.get(gate, 1)


@dataclass(frozen=True)
class Approval:
    method: Method
    by: list[str]
    note: str = ""
    signers: dict[str, str] = field(default_factory=dict)  # public key by name
    tappers: list[int] = field(default_factory=list)  # Telegram user IDs


class Rejection(NamedTuple):
    by: str
    ending: Literal["rejected", "cancelled"] = "rejected"
    stop: Stopped | None = None  # what ended the countdown, if it was no reviewer's answer
    reason: str = ""


class Ignored(NamedTuple):
    reason: str


def judge(
    go: GoFile,
    subject: Subject,
    rules: GateRules,
    *,
    may_pass_alone: bool,
    signer_of: Callable[[str], str | None],
    bot_token: str | None,
) -> Approval | Ignored:
    """`signer_of` names the allowed signer whose signature of the subject a block is, if any."""
    if go.is_early:
        return Ignored("it is older than the HOLD; read the HOLD, and approve it again")
    if subject.sha256 not in go.text.lower():
        return Ignored("it does not contain this HOLD's SHA-256")
    if go.text == auto_line(subject):
        return Approval("auto", ["auto"]) if may_pass_alone else Ignored("this gate needs a person")

    signed = {name for block in signatures_in(go.text) if (name := signer_of(block))}
    tappers = sorted({user for user in _taps_in(go.text, subject, bot_token) if user in rules.tappers})
    people, note = sorted(signed | {rules.tappers[user] for user in tappers}), _note(go.text, subject)
    if rules.signers is None:
        if tappers:
            return Approval("telegram", people, tappers=tappers)
        if subject.sha256 not in _TAP.sub("", go.text).lower():
            return Ignored("it holds only a tap by a Telegram user who is not listed")
        return Approval("file", [go.owner], note)
    if len(people) < (quorum := rules.quorum(subject.gate)):
        have = f" ({', '.join(people)})" if people else ""
        return Ignored(
            f"it holds {len(people)}{have} of the {quorum} approvals by allowed signers that it needs"
        )
    keys = {name: rules.signers[name] for name in sorted(signed)}
    return Approval("telegram" if tappers else "signature", people, note, keys, tappers)


def counts(approval: Approval, gate: int, rules: GateRules, *, needs_person: bool = False) -> bool:
    """Whether an approval that `judge` gave earlier still opens that gate under these rules."""
    if approval.method == "auto":
        return gate in rules.auto and not needs_person
    tapped = {rules.tappers[user] for user in approval.tappers if user in rules.tappers}
    if rules.signers is None:
        return bool(approval.method == "file" or approval.signers or tapped)
    signed = {name for name, key in approval.signers.items() if rules.signers.get(name) == key}
    return len(signed | tapped) >= rules.quorum(gate)


def gate_and_name(hold: bytes) -> tuple[int, str] | None:
    found = _HEADING.match(hold)
    return (int(found[1]), found[2].decode()) if found else None


def warnings_in(hold: bytes) -> list[str]:
    lines = (line.strip() for line in hold.decode(errors="replace").split("\n"))
    return [line.removeprefix("WARNING: ") for line in lines if line.startswith("WARNING: ")]


def signatures_in(text: str) -> list[str]:
    return [block.replace("\r", "") + "\n" for block in _SIGNATURE.findall(text)[-_MOST_SIGNATURES:]]


def reviewed_line(subject: Subject, note: str) -> str:
    return f"reviewed {subject.sha256} {one_line(note)}".rstrip() + "\n"


def auto_line(subject: Subject) -> str:
    return f"auto {subject.sha256} passed by [gates] auto\n"


def tap_line(subject: Subject, user: int, bot_token: str) -> str:
    return f"tapped {subject.sha256} telegram:{user} {_tap_code(subject, user, bot_token)}\n"


def _tap_code(subject: Subject, user: int, bot_token: str) -> str:
    """Proves that a tap is real. It takes the bot token, which whoever starts the release cannot read."""
    return hmac.new(
        bot_token.encode(), subject.statement() + b"telegram %d\n" % user, hashlib.sha256
    ).hexdigest()


def _taps_in(text: str, subject: Subject, bot_token: str | None) -> list[int]:
    if bot_token is None:
        return []
    taps = [(int(user), code) for user, code in _TAP.findall(text)]
    return [user for user, code in taps if hmac.compare_digest(code, _tap_code(subject, user, bot_token))]


def _note(text: str, subject: Subject) -> str:
    notes = re.findall(rf"{subject.sha256}[ \t]+(.*\S)", _TAP.sub("", text), re.IGNORECASE)
    return "; ".join(notes)[:_LONGEST_NOTE]
