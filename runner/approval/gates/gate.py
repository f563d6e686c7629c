"""One gate: show the evidence, and watch for an answer."""

import hashlib
import shlex
from pathlib import Path
from typing import Protocol

from runner.approval.gates.files import GateFiles
from runner.approval.gates.signatures import signer_of
from runner.machine.gate import Approval, GateRules, GoFile, Ignored, Rejection, Subject, auto_line, judge
from runner.release.changes.comparison_text import without_digests
from runner.release.changes.edit_text import painted
from runner.system import console
from runner.system.files import write_atomic
from runner.system.text import one_line


class Recorder(Protocol):
    def __call__(self, event: str, files: dict[str, bytes], /, **fields: object) -> object: ...


class Gate:
    def __init__(
        self,
        folder: Path,
        name: str,
        number: int,
        evidence: bytes,
        rules: GateRules,
        record: Recorder,
        *,
        may_pass_alone: bool = False,
        bot_token: str | None = None,
    ) -> None:
        self.files = GateFiles(folder, number)
        self.subject = Subject(name, number, hashlib.sha256(evidence).hexdigest())
        self._evidence, self._rules, self._record = evidence, rules, record
        self._may_pass_alone, self._bot_token = may_pass_alone, bot_token
        self._judged: tuple[GoFile, Approval | None] | None = None
        self._is_recorded = self._was_unreadable = False

    def poll(self) -> Approval | Rejection | None:
        """Look once. A HOLD that was edited or deleted is put right, which voids its GO."""
        self._show()
        if rejection := self.files.rejection(self.subject.sha256):
            by, _, reason = rejection.text.partition(self.subject.sha256)[2].partition("\n")
            return Rejection(by.strip()[:100] or rejection.owner, reason=one_line(reason.strip())[:300])
        go = self.files.read_go()
        approval = go and self._judge(go)
        if approval is None and self._may_pass_alone:
            write_atomic(self.files.go, auto_line(self.subject).encode(), mode=0o644)
            go = self.files.read_go()
            approval = go and self._judge(go)
        self._report_unreadable(go is None and self.files.has_unreadable_go())
        # The HOLD may have been swapped while the GO was read.
        return approval if approval and self.files.shows(self._evidence) else None

    def announce(self, approve_command: str | None, *, will_ask: bool = False) -> None:
        """Print the evidence, and one way to approve it: the question at a terminal, or else a command."""
        number, sha256 = self.subject.gate, self.subject.sha256
        if self._rules.signers is None:
            line = approve_command or f'echo "reviewed {sha256} note" > {shlex.quote(str(self.files.go))}'
        else:
            command = approve_command or shlex.join(
                ["release-runner", "approve", str(self.files.hold), "--write"]
            )
            people = ", ".join(sorted(self._rules.people()))
            line = f"{command} --key KEY    # needs {self._rules.quorum(number)} of: {people}"
        shown = without_digests(self._evidence.decode(errors="replace").rstrip())
        how = "" if will_ask else f" To approve:\n  {line}\n"
        console.say(f"\n{shown}\n\nWaiting at HOLD-{number}.{how}", painted)

    def _show(self) -> None:
        is_shown = self.files.shows(self._evidence)
        if not (is_shown and self._is_recorded):
            if self._is_recorded:
                console.warn(f"{self.files.hold} was edited or deleted; it is restored, and needs a new GO")
            files = {self.files.hold.name: self._evidence}
            self._record("hold", files, gate=self.subject.gate, sha256=self.subject.sha256)
            self._is_recorded = True
        if not is_shown:
            self.files.show(self._evidence)

    def _report_unreadable(self, is_unreadable: bool) -> None:
        if is_unreadable and not self._was_unreadable:
            self._report_ignored("it is not a regular file that the runner's account may read")
        self._was_unreadable = is_unreadable

    def _report_ignored(self, reason: str) -> None:
        console.warn(f"{self.files.go} does not open the gate: {reason}. Still waiting.")
        self._record("ignored", {}, gate=self.subject.gate, reason=reason)

    def _judge(self, go: GoFile) -> Approval | None:
        """Each new GO is judged, recorded and reported once."""
        if self._judged and self._judged[0] == go:
            return self._judged[1]
        verdict = judge(
            go,
            self.subject,
            self._rules,
            may_pass_alone=self._may_pass_alone,
            signer_of=lambda block: signer_of(block, self.subject, self._rules.signers or {}),
            bot_token=self._bot_token,
        )
        if isinstance(verdict, Ignored):
            self._report_ignored(verdict.reason)
            self._judged = go, None
            return None
        self._record("approval", {self.files.go.name: go.content}, **self.subject._asdict(), **vars(verdict))
        console.say(f"HOLD-{self.subject.gate} approved by {', '.join(verdict.by)}")
        self._judged = go, verdict
        return verdict
