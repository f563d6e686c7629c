"""Reads the events as starts and releases. No I/O. The log may be damaged, so no field is trusted."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from runner.machine.actions import BY_HAND
from runner.release.changes.commits import Receipt, commit_lines
from runner.stores.records.chain import Event

T = TypeVar("T")


@dataclass
class Start:
    time: str
    command: str
    user: str
    host: str
    resume_at: str
    until: str  # the time of its last event
    release: str = ""
    phase: str = ""  # the last that it reached
    exit_code: int | None = None  # None: it was killed, or is running
    cause: str = ""
    rolled_back: bool = False


@dataclass
class RecordedApproval:
    gate: int
    sha256: str
    time: str
    method: str
    by: list[str]
    note: str
    signers: dict[str, str]  # the public keys that the signatures are checked against


@dataclass
class RecordedGate:
    """One piece of evidence, however often a restart showed it, and its approvals."""

    hold: Event
    approvals: dict[str, Event] = field(default_factory=dict)  # by the hashes of the files kept


@dataclass
class Rollback:
    time: str
    by: str  # who asked for it; empty if the runner went back by itself
    source: str  # each a release ID, or a deployment that has no marker
    to: str
    cause: str


@dataclass
class ReleaseHistory:
    id: str
    first_seen: str
    title: str = ""
    base: str = ""
    receipt: Receipt = field(default_factory=lambda: Receipt(""))
    outcome: str = "unfinished"
    is_live: bool = False
    is_sealed: bool = False  # no other release has been sealed since
    outcome_time: str = ""
    outcome_by: list[str] = field(default_factory=list)
    cause: str = ""
    gates: dict[str, RecordedGate] = field(default_factory=dict)  # by the HOLD's hash
    seal: Event | None = None  # the latest
    sweeps: list[Event] = field(default_factory=list)
    effects: list[Event] = field(default_factory=list)  # writes, switches, rollbacks and GOs not accepted

    @property
    def name(self) -> str:
        """What its author called it, if that is known."""
        return self.receipt.subject or self.title or self.id

    @property
    def commit_lines(self) -> list[str]:
        return commit_lines(self.receipt)

    @property
    def state(self) -> str:
        """As `outcome`, where `live` means only that it went live."""
        if self.outcome == "unfinished" and self.id and not (self.is_sealed or self.is_live):
            return "abandoned"
        return "superseded" if self.outcome == "live" and not self.is_live else self.outcome

    @property
    def approvals(self) -> list[RecordedApproval]:
        events = (event for gate in self.gates.values() for event in gate.approvals.values())
        return [approval_of(event) for event in sorted(events, key=lambda event: event["seq"])]

    @property
    def approvals_by_people(self) -> list[RecordedApproval]:
        return [approval for approval in self.approvals if approval.method != "auto"]

    @property
    def approvers(self) -> list[str]:
        return list(dict.fromkeys(name for approval in self.approvals for name in approval.by))


@dataclass
class History:
    starts: list[Start]
    releases: list[ReleaseHistory]  # both oldest first
    # As far as this log knows: another host, or a person, may have moved live since.
    live: str = ""  # a release ID, or a deployment that has no marker
    live_since: str = ""
    is_broken: bool = False
    rollbacks: list[Rollback] = field(default_factory=list)

    @property
    def live_release(self) -> ReleaseHistory | None:
        return next((release for release in self.releases if release.is_live), None)


def text(event: Event, key: str) -> str:
    return "" if event.get(key) is None else str(event[key])


def typed(event: Event, key: str, default: T) -> T:
    """The field, if it has the type of `default`."""
    value = event.get(key)
    return value if isinstance(value, type(default)) else default


def names(value: Any) -> list[str]:
    return [str(name) for name in (value if isinstance(value, list) else [value]) if name]


def approval_of(event: Event) -> RecordedApproval:
    return RecordedApproval(
        typed(event, "gate", 0),
        text(event, "sha256"),
        event["time"],
        text(event, "method"),
        names(event.get("by")),
        text(event, "note"),
        typed(event, "signers", {}),
    )


def _receipt_of(said: Event) -> Receipt:
    dirty, ahead = said.get("dirty"), said.get("ahead")
    return Receipt(
        text(said, "output_digest"),
        typed(said, "built", False),
        text(said, "commit") or None,
        dirty if isinstance(dirty, bool) else None,
        text(said, "subject"),
        tuple(names(said.get("since"))),
        ahead if isinstance(ahead, int) else None,
        typed(said, "behind", 0),
    )


def read_history(events: Iterable[Event]) -> History:
    past = History([], [])
    releases: dict[str, ReleaseHistory] = {}
    sealed = None
    for event in events:
        sealed = event["release"] if event["event"] == "seal" else sealed
        _add_to_starts(past.starts, event)
        _follow_live(past, releases, event)
        # The gates of a shell script belong to no release.
        if (release_id := event["release"]) or event["event"] in ("hold", "approval"):
            release = releases.setdefault(release_id, ReleaseHistory(release_id, event["time"]))
            _add_to_release(release, event)
            if event["event"] in ("seal", "outcome"):  # a release that returns is the newest again
                releases[release_id] = releases.pop(release_id)
    past.releases = list(releases.values())
    for release in past.releases:
        release.is_sealed = sealed in (None, release.id)
    if past.live and past.live in releases:
        releases[past.live].is_live = True
    return past


def _follow_live(past: History, releases: dict[str, ReleaseHistory], event: Event) -> None:
    kind, live = event["event"], past.live
    if kind in ("switch", "rollback"):
        live = text(event, "to").partition(" ")[0]
    elif kind == "outcome" and event.get("outcome") == "live":
        live = event["release"]
    elif kind == "outcome" and event.get("cause") == BY_HAND:
        live = ""
    if live != past.live:
        past.live, past.live_since, past.is_broken = live, event["time"], False
        if kind == "rollback":
            past.rollbacks.append(_rollback_of(event, _owner(past.starts, event)))
        if kind == "rollback" and (back := releases.get(live)) and back.outcome != "live":
            back.outcome, back.outcome_time, back.outcome_by = "live", event["time"], []
            back.cause = "again, after a rollback"
    if kind == "sweep" and event.get("of") in ("live", "base", "watch") and not event.get("unknown"):
        past.is_broken = bool(event.get("failed"))
    elif kind == "outcome" and event.get("outcome") == "failed":
        past.is_broken = True


def _rollback_of(event: Event, start: Start | None) -> Rollback:
    source, to = (text(event, key).partition(" ")[0] for key in ("source", "to"))
    by = start.user if start and start.command == "rollback" else ""
    return Rollback(event["time"], by, source, to, text(event, "cause"))


def _add_to_starts(starts: list[Start], event: Event) -> None:
    if event["event"] == "start":
        command, user, host, resume_at = (
            text(event, key) for key in ("command", "user", "host", "resume_at")
        )
        starts.append(Start(event["time"], command, user, host, resume_at, event["time"], event["release"]))
        return
    if event["event"] in ("torn", "cut", "lost"):  # written by the next start, before its own event
        return
    start = _owner(starts, event)
    if start is None:
        return
    start.until, start.release = event["time"], event["release"] or start.release
    if event["event"] == "phase":
        start.phase = text(event, "phase")
    elif event["event"] == "rollback":
        start.rolled_back = True
    elif event["event"] == "end":
        start.exit_code, start.cause = typed(event, "exit_code", 1), text(event, "cause")


def _owner(starts: list[Start], event: Event) -> Start | None:
    """The newest start that has not ended, except that a rollback first stops the run before it."""
    open_starts = [start for start in starts[-2:] if start.exit_code is None]
    is_stop = event["event"] == "end" and event.get("exit_code") == 5
    if is_stop and [start.command for start in open_starts] == ["run", "rollback"]:
        return open_starts[0]
    return open_starts[-1] if open_starts else None


def _add_to_release(release: ReleaseHistory, event: Event) -> None:
    match event["event"]:
        case "seal":
            release.title, release.base = text(event, "title"), text(event, "base")
            release.seal, release.receipt = event, _receipt_of(typed(event, "receipt", {}))
        case "hold":
            release.gates.setdefault(text(event, "sha256"), RecordedGate(event))
        case "approval":
            gate = release.gates.setdefault(text(event, "sha256"), RecordedGate({**event, "files": {}}))
            gate.approvals.setdefault(str(event["files"]), event)
        case "sweep":
            release.sweeps.append(event)
        case "write" | "switch" | "rollback" | "ignored":
            release.effects.append(event)
        case "outcome" if not (release.outcome == "live" == event.get("outcome")):
            release.outcome, release.outcome_time = text(event, "outcome"), event["time"]
            release.outcome_by, release.cause = names(event.get("by")), text(event, "cause")
