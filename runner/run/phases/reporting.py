"""Tells everyone where a start stands: the audit log, `status`, systemd and the notifiers."""

import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.approval.gates.files import GateFiles
from runner.approval.notify.notice import Notice, Stage
from runner.approval.notify.protocol import Notifier
from runner.machine.actions import BY_HAND, ON_REQUEST, Outcome
from runner.machine.ledger import Move
from runner.release.changes.commits import commit_line
from runner.release.changes.comparison_summary import summary
from runner.release.changes.comparison_text import DIFF_FILE, PAGE_FILE
from runner.release.locations import Locations
from runner.release.settings import Config
from runner.run.plan_text import changes
from runner.stores.records import status
from runner.stores.records.audit import AuditLog
from runner.stores.seal import Seal
from runner.system import console, systemd
from runner.system.accounts import starting_accounts
from runner.system.errors import Declined, RolledBack, RunnerError, Stopped, from_os_error
from runner.system.secrets import mask

_HEAD_DIGITS = 24  # `audit --head` takes 12 or more
_CHAT_LINES, _CHAT_WARNINGS = 14, 8
_NO_REVIEW: dict[str, object] = {"title": None, "summary": [], "commit": None, "subject": "", "dirty": None}


class Reporter:
    def __init__(self, config: Config, paths: Locations, audit: AuditLog) -> None:
        self._config, self._paths, self._audit = config, paths, audit
        self._blank = Notice(config.name, "", "working", config.title or config.name, config.site.url)
        self._notice = self._blank
        self._notices: dict[str, Notice] = {}  # of the releases whose seal has been seen
        self._reviews: dict[str, dict[str, object]] = {}  # of the same, what `status` tells at a gate
        self._status: dict[str, Any] = {"state": "running", "phase": "checks", "hold": None}
        self._status.update(manager=paths.manager, started_by=starting_accounts()[0])
        self._notifiers: list[Notifier] = []
        self._head, self._last_phase = "", ("", "")
        # What `status` says after a clean exit.
        self.final_state = "idle"

    @property
    def release_id(self) -> str:
        return self._notice.release

    def carry_on_from_last_status(self) -> None:
        """For a command that may change nothing, and then should not change what `status` says."""
        last = status.read_status(self._paths.state, None)
        self.final_state = last["state"]
        self.about_release(last["release"])

    def remember(self, seal: Seal) -> None:
        notice = replace(self._blank, release=seal.release.id, title=seal.title, changes=tuple(changes(seal)))
        lines = summary(seal.comparison, _CHAT_LINES) if seal.comparison else []
        self._notices[seal.release.id] = replace(
            notice, summary=tuple(lines), commit=commit_line(seal.receipt)
        )
        self._reviews[seal.release.id] = {
            "title": seal.title,
            "summary": summary(seal.comparison) if seal.comparison else [],
            **{key: getattr(seal.receipt, key) for key in ("commit", "subject", "dirty")},
        }

    def about(self, seal: Seal) -> None:
        self.remember(seal)
        self._notice = self._notices[seal.release.id]

    def about_move(self, move: Move) -> None:
        """A rollback belongs to the release that it takes back."""
        subject = move.source if move.kind == "rollback" else move.to
        self.about_release(subject.release if subject else None)
        self.phase("cutover")

    def about_release(self, release_id: str | None) -> None:
        if (release_id or "") != self._notice.release:
            self._notice = self._notices.get(release_id or "") or replace(
                self._blank, release=release_id or ""
            )

    def kept_path(self, name: str, data: bytes) -> Path:
        return self._audit.kept_path(self._notice.release, name, data)

    def record(self, event: str, files: Mapping[str, bytes] | None = None, /, **fields: object) -> None:
        self._head = self._audit.append(event, self._notice.release, files or {}, **fields)

    def record_if_possible(
        self, event: str, files: Mapping[str, bytes] | None = None, /, **fields: object
    ) -> None:
        """For the way out: a full disk must not keep a bad release live."""
        try:
            self.record(event, files, **fields)
        except (OSError, RunnerError) as error:
            console.warn(f"the audit log lacks the event `{event}`: {_as_runner_error(error).cause}")

    def phase(self, name: str) -> None:
        if (name, self._notice.release) != self._last_phase:
            self.record_if_possible("phase", phase=name)
        self._last_phase = name, self._notice.release
        self._status["phase"] = name
        self.running()

    def running(self, detail: str = "") -> None:
        self._set_status(state="running", hold=None, scheduled=None)
        systemd.show_status(detail or self._status["phase"])

    @property
    def preview_url(self) -> str:
        return self._notice.preview_url

    def holding(
        self,
        files: GateFiles,
        sha256: str,
        *,
        signers: dict[str, str] | None,
        warnings: Sequence[str],
        page: bytes,
    ) -> None:
        review_url = self._config.deploy.review_url() if page else ""
        links = {
            "live": self._notice.live_url,
            "preview": self._notice.preview_link or None,
            "review": review_url or None,
            "review_file": str(files.folder / PAGE_FILE) if page else None,
            "diff_file": str(files.folder / DIFF_FILE) if page else None,
        }
        # The gate of a rollback has no page, and the seal's changes are not what it asks about.
        review = self._reviews.get(self.release_id, _NO_REVIEW) if page else _NO_REVIEW
        hold = {"number": files.number, "sha256": sha256, "path": str(files.hold)}
        hold |= {**review, "warnings": warnings, "links": links}
        self._set_status(state="holding", hold=hold, needs_signature=signers is not None, signers=signers)
        systemd.show_status(f"waiting at HOLD-{files.number}, SHA-256 {sha256}")
        console.warn(f"audit head: {self._head[:_HEAD_DIGITS]}")
        lines = [f"WARNING: {warning}" for warning in warnings[:_CHAT_WARNINGS]]
        lines += [f"WARNING: {rest:,} more"] if (rest := len(warnings) - len(lines)) else []
        self.notify(
            "waiting",
            gate=files.number,
            sha256=sha256,
            summary=(*lines, *self._notice.summary),
            page=page,
            review_url=review_url,
        )

    def scheduled(self, files: GateFiles, sha256: str, starts: str) -> None:
        hold = {"number": files.number, "sha256": sha256, "path": str(files.hold)}
        self._set_status(scheduled={**hold, "starts": starts})
        self.notify("scheduled", gate=files.number, sha256=sha256, starts=starts)

    def keep_status(self) -> None:
        """Put the status back if state/ was deleted."""
        if not (self._paths.state / status.FILE).exists():
            self._set_status()

    def notify(self, stage: Stage, **details: Any) -> None:
        notice = replace(self._notice, stage=stage, audit_head=self._head, **details)
        for notifier in self._notifiers:
            notifier.show(notice)

    def moving(self, move: Move) -> None:
        self.about_move(move)
        if move.kind == "switch":
            self.notify("switching")

    def moved(self, move: Move, servers: Sequence[str]) -> None:
        if move.kind == "adoption":
            return
        if not move.id:
            summary = f"{', '.join(servers)} brought up to {move.to}"
            self.record_if_possible("write", what="servers", summary=summary)
            console.say(summary)
            return
        source, where = move.source and str(move.source), {"servers": list(servers)} if servers else {}
        self.record_if_possible(move.kind, source=source, to=str(move.to), cause=move.failure, **where)

    def record_outcome(self, outcome: Outcome) -> None:
        notice, by = self._notice, {"by": outcome.by} if outcome.by else {}
        self.about_release(outcome.release)
        self.record_if_possible("outcome", outcome=outcome.ending, cause=outcome.cause, **by)
        if outcome.cause == BY_HAND:  # it does not belong to this start
            self._notice = notice

    def announce(self, outcome: Outcome) -> None:
        if outcome.cause == BY_HAND:
            console.warn(
                f"someone has changed live by hand, away from {outcome.release or 'the earlier site'}"
            )
        elif outcome.ending == "live":
            console.say(f"release {outcome.release} is live at {self._config.site.url}")
            self.final_state = "live"
            self.notify("published")
        elif outcome.ending == "rolled_back" and outcome.cause == ON_REQUEST:
            self.final_state = "rolled_back"
            self.notify("rolled_back", cause=outcome.cause)

    def previewing(self, url: str) -> None:
        self._notice = replace(self._notice, preview_url=url)

    def hears_cancel(self) -> bool:
        return any(notifier.hears_cancel() for notifier in self._notifiers)

    @contextmanager
    def session(
        self, command: str, open_notifiers: Callable[[], list[Notifier]] = list, **facts: object
    ) -> Iterator[None]:
        """Wraps one start.

        Unless the process is killed, the audit log, `status` and the notifiers learn how it ended.
        """
        who = {"user": starting_accounts()[0], "host": socket.gethostname()}
        self.record_if_possible("start", command=command, **who, **facts)
        self.running()
        self._notifiers = open_notifiers()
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
        self.record_if_possible("end", exit_code=code, cause=cause)
        state = (
            self.final_state
            if error is None
            else "rolled_back"
            if isinstance(error, RolledBack)
            else "stopped"
        )
        console.warn(f"audit head: {self._head}")
        self._set_status(state=state, hold=None, scheduled=None, cause=mask(cause) or None, exit_code=code)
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
        status.write_status(self._paths.state, self._status)


def _as_runner_error(error: BaseException) -> RunnerError:
    if isinstance(error, RunnerError):
        return error
    return (
        from_os_error(error) if isinstance(error, OSError) else RunnerError(f"a bug in the runner: {error!r}")
    )
