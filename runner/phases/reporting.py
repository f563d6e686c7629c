"""Tells everyone where a start stands: the audit log, `status`, systemd and the notifiers."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from runner.errors import RolledBack, RunnerError, Stopped, from_os_error
from runner.gates.files import GateFiles
from runner.model.cutover import Move, is_live
from runner.model.evidence import changes
from runner.model.gate import Subject, tap_line
from runner.model.notice import Notice, Stage, Tap
from runner.model.plan import Plan
from runner.notify.opening import BOT_TOKEN, open_notifiers
from runner.notify.protocol import Notifier
from runner.records import status
from runner.system import console, systemd
from runner.system.accounts import starting_accounts
from runner.system.secrets import credential, mask
from runner.workspace import Workspace


class Declined(Stopped):
    """A reviewer rejected or cancelled the release."""


class Reporter:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, config = workspace, workspace.config
        self._notice = Notice(config.name, "", "working", config.title or config.name, config.site.live_url)
        self._status: dict[str, Any] = {"state": "running", "phase": "checks", "hold": None}
        self._status["manager"] = workspace.paths.manager
        self._notifiers: list[Notifier] = []
        self._head = ""
        self.bot_token = credential(BOT_TOKEN) if config.telegram else None
        # What `status` says after a clean exit.
        self.final_state = "idle"

    @property
    def release_id(self) -> str:
        return self._notice.release

    def carry_on_from_last_status(self) -> None:
        """For a command that may change nothing, and then should not change what `status` says."""
        last = status.read_status(self._workspace.paths.state, None)
        self.final_state = last["state"]
        self.about_release(last["release"])

    def about(self, plan: Plan) -> None:
        self.about_release(plan.release.id)
        self._notice = replace(
            self._notice, release=plan.release.id, title=plan.title, changes=tuple(changes(plan))
        )

    def about_move(self, move: Move, sealed: Plan | None) -> None:
        subject = move.to if move.kind == "switch" else move.source
        if sealed and is_live(sealed.release, subject):
            self.about(sealed)
        else:
            self.about_release(subject.release if subject else None)

    def about_release(self, release_id: str | None) -> None:
        if (release_id or "") != self._notice.release:
            config = self._workspace.config
            self._notice = Notice(
                config.name, release_id or "", "working", config.title or config.name, config.site.live_url
            )

    def record(self, event: str, files: Mapping[str, bytes] | None = None, /, **fields: object) -> None:
        self._head = self._workspace.audit.append(event, self._notice.release, files or {}, **fields)

    def record_if_possible(
        self, event: str, files: Mapping[str, bytes] | None = None, /, **fields: object
    ) -> None:
        """For the way out: a full disk must not keep a bad release live."""
        try:
            self.record(event, files, **fields)
        except OSError as error:
            console.warn(f"the audit log lacks the event `{event}`: {from_os_error(error).cause}")

    def phase(self, name: str) -> None:
        self.record_if_possible("phase", phase=name)
        self._status["phase"] = name
        self.running()

    def running(self, detail: str = "") -> None:
        self._set_status(state="running", hold=None)
        systemd.show_status(detail or self._status["phase"])

    def holding(self, files: GateFiles, sha256: str, *, signers: dict[str, str] | None) -> None:
        hold = {"number": files.number, "sha256": sha256, "path": str(files.hold)}
        self._set_status(state="holding", hold=hold, needs_signature=signers is not None, signers=signers)
        systemd.show_status(f"waiting at HOLD-{files.number}, SHA-256 {sha256}")
        console.warn(f"audit head: {self._head}")
        self.notify("waiting", gate=files.number, sha256=sha256)

    def keep_status(self) -> None:
        """Put the status back if state/ was deleted."""
        if not (self._workspace.paths.state / status.FILE).exists():
            self._set_status()

    def notify(self, stage: Stage, **details: Any) -> None:
        notice = replace(self._notice, stage=stage, audit_head=self._head, **details)
        for notifier in self._notifiers:
            notifier.show(notice)

    def published(self) -> None:
        self.final_state = "live"
        self.notify("published")

    def rolled_back(self) -> None:
        self.final_state = "rolled_back"
        self.notify("rolled_back", cause="on request")

    def previewing(self, url: str) -> None:
        self._notice = replace(self._notice, preview_url=url)

    def hears_cancel(self) -> bool:
        return any(notifier.hears_cancel() for notifier in self._notifiers)

    @contextmanager
    def session(self, command: str, *, notifying: bool = True, **facts: object) -> Iterator[None]:
        """Frame one start. However it ends, short of a kill, everyone is told why."""
        who = {"user": starting_accounts()[0], "host": socket.gethostname()}
        self.record_if_possible("start", command=command, **who, **facts)
        self.running()
        workspace = self._workspace
        if notifying:
            self._notifiers = open_notifiers(
                workspace.config,
                memory=workspace.paths.evidence / "notified",
                on_tap=self._on_tap,
                blocks=lambda text: workspace.guard.blocks(text),
            )
        try:
            yield
        except BaseException as error:
            self._end(_as_runner_error(error))
            raise
        else:
            self._end(None)
        finally:
            for notifier in self._notifiers:
                notifier.close()

    def _end(self, error: RunnerError | None) -> None:
        code, cause = (error.exit_code, error.cause) if error else (0, "")
        with suppress(RunnerError):
            self.record_if_possible("end", exit_code=code, cause=cause)
        state = (
            self.final_state
            if error is None
            else "rolled_back"
            if isinstance(error, RolledBack)
            else "stopped"
        )
        console.warn(f"audit head: {self._head}")
        self._set_status(state=state, hold=None, cause=mask(cause) or None, exit_code=code)
        systemd.show_status(f"{state}: {cause}" if cause else state)
        if error:
            stages: list[tuple[type[RunnerError], Stage]] = [
                (Declined, "cancelled"),
                (Stopped, "stopped"),
                (RolledBack, "rolled_back"),
                (RunnerError, "failed"),
            ]
            self.notify(
                next(stage for kind, stage in stages if isinstance(error, kind)), cause=cause, exit_code=code
            )

    def _set_status(self, **changes: object) -> None:
        self._status.update(changes, release=self._notice.release or None, audit_head=self._head)
        status.write_status(self._workspace.paths.state, self._status)

    def _on_tap(self, tap: Tap) -> str:
        """Called from a notifier's thread. It only writes a file, which the gate then judges."""
        files = GateFiles(self._workspace.paths.state, tap.gate)
        if files.sha256() != tap.sha256 or self.bot_token is None:
            return "This button belongs to older evidence."
        if tap.action == "approve":
            subject = Subject(self._workspace.config.name, tap.gate, tap.sha256)
            files.add_to_go(tap_line(subject, tap.user_id, self.bot_token), tap.sha256)
            return "Approved."
        files.write_rejection(tap.sha256, f"telegram:{tap.user_id}")
        return "Rejected." if tap.action == "reject" else "Cancelled."


def _as_runner_error(error: BaseException) -> RunnerError:
    if isinstance(error, RunnerError):
        return error
    return (
        from_os_error(error) if isinstance(error, OSError) else RunnerError(f"a bug in the runner: {error!r}")
    )
