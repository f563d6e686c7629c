"""The monitor: it sweeps live, tells people of a change, and writes metrics."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runner.approval.gates.files import GateFiles
from runner.approval.notify.notice import Alert
from runner.approval.notify.opening import check_notifiers, open_notifiers
from runner.approval.notify.posting import Unanswered, Undelivered
from runner.release.locations import Locations
from runner.run.phases import sweeps
from runner.run.phases.live import sweep_what_is_live
from runner.run.workspace import Workspace
from runner.stores.records.status import read_status
from runner.stores.site_ledger import SiteLedger
from runner.system import console, formats
from runner.system.errors import RunnerError, VerificationFailed, collect, raise_all
from runner.system.files import write_atomic
from runner.system.formats import Record, checked
from runner.system.locks import ReleaseLock

SweepHealth = Literal["sound", "drifted", "unknown"]
# One sweep without an answer is more often a fault of the network than of the site.
_UNKNOWN_SWEEPS_BEFORE_ALERT = 2
_HEADLINES: dict[SweepHealth, str] = {
    "sound": "Recovered: live serves its release again",
    "drifted": "Live has drifted from its release",
    "unknown": "Live cannot be verified",
}


@dataclass
class Observation:
    """One sweep of live."""

    health: SweepHealth
    at: float  # when it ended, in seconds since 1970
    seconds: float
    release: str | None = None
    live_since: float | None = None
    checked: int = 0
    failed: int = 0
    unknown: int = 0
    cause: str = ""


@dataclass
class MonitorState:
    last: Observation | None = None
    unknown_in_a_row: int = 0
    told: dict[str, SweepHealth] = field(default_factory=dict)  # what each notifier was last sent

    def after(self, observation: Observation) -> "MonitorState":
        unknown = self.unknown_in_a_row + 1 if observation.health == "unknown" else 0
        return MonitorState(last=observation, unknown_in_a_row=unknown, told=self.told)

    def is_news_to(self, notifier: str) -> bool:
        if self.last is None or 0 < self.unknown_in_a_row < _UNKNOWN_SWEEPS_BEFORE_ALERT:
            return False
        return self.last.health != self.told.get(notifier, "sound")


MONITOR_STATE, _FILE = Record(MonitorState, formats.MONITOR_STATE), "monitor.json"


class WaitingGate(NamedTuple):
    number: int
    waited_seconds: float


def metrics_text(name: str, last: Observation | None, gate: WaitingGate | None) -> str:
    """In Prometheus's text format. A release's name and ID hold nothing that would need escaping."""
    return "".join(
        f"# HELP release_runner_{metric} {meaning}\n# TYPE release_runner_{metric} gauge\n"
        f'release_runner_{metric}{{name="{name}"{labels}}} {round(value)}\n'
        for metric, meaning, labels, value in _metrics(last, gate)
    )


def _metrics(last: Observation | None, gate: WaitingGate | None) -> Iterator[tuple[str, str, str, float]]:
    number, waited = gate or (0, 0)
    yield "open_gate", "The gate that waits for a person, or 0.", "", number
    yield "gate_wait_seconds", "How long that gate has waited.", "", waited
    if last is None:
        return
    if last.release:
        yield "live_info", "The release that is live.", f',release="{last.release}"', 1
    if last.live_since is not None:
        yield "live_since_timestamp_seconds", "When that release went live.", "", last.live_since
    yield "sweep_success", "Whether the last sweep of live passed.", "", last.health == "sound"
    yield "sweep_timestamp_seconds", "When that sweep ended.", "", last.at
    yield "sweep_duration_seconds", "How long it took.", "", last.seconds
    yield "sweep_checked_urls", "How many URLs it checked.", "", last.checked
    yield "sweep_failed_urls", "How many of them gave a wrong answer.", "", last.failed
    yield "sweep_unknown_urls", "How many gave no answer that could be judged.", "", last.unknown


def monitor_once(workspace: Workspace) -> None:
    """One round, which moves nothing. Raises as `verify --live` does, once everyone has been told."""
    config, file = workspace.config, workspace.paths.evidence / _FILE
    state = MONITOR_STATE.read_or_none(file) or MonitorState()  # at worst, one message is repeated
    errors: list[RunnerError] = []
    if observation := _observe(workspace, errors):
        state = state.after(observation)
        _tell(workspace, state, observation)
    with collect(errors):
        write_atomic(file, MONITOR_STATE.to_bytes(state))
    if config.monitor and config.monitor.metrics:
        with collect(errors):
            text = metrics_text(config.name, state.last, _open_gate(workspace.lock, workspace.paths))
            write_atomic(config.monitor.metrics, text.encode(), mode=0o644)
    raise_all(errors)


def _tell(workspace: Workspace, state: MonitorState, seen: Observation) -> None:
    """Each notifier to which this is news. One that fails is tried again in the next round."""
    config = workspace.config
    alert = Alert(
        config.name, seen.release or "", seen.health, _HEADLINES[seen.health], config.site.url, seen.cause
    )
    for missing in check_notifiers(config):
        console.warn(missing.cause)
    for notifier in open_notifiers(config, blocks=lambda text: workspace.guard.blocks(text)):
        with closing(notifier):
            if not state.is_news_to(notifier.name):
                continue
            try:
                with suppress(Unanswered):  # it may have arrived, and a slow receiver would get it every time
                    notifier.send(alert)
                state.told[notifier.name] = seen.health
            except Undelivered as error:
                console.warn(f"{notifier.name}: {error}")


def _observe(workspace: Workspace, errors: list[RunnerError]) -> Observation | None:
    """None where there is nothing to judge."""
    started, facts = time.monotonic(), dict[str, object]()
    with collect(errors):
        ledger = workspace.ledger.read()
        if ledger.live is None and workspace.target.current() is None:
            console.say("nothing is live yet")
            return None
        if entry := ledger.live and ledger.entry(ledger.live):
            facts = {"release": ledger.live and ledger.live.release, "live_since": entry.live_at}
        live, url, report = sweep_what_is_live(workspace, media=False)
        if live != ledger.live:
            facts = {"release": live.release}
        facts |= {"checked": report.checked, "failed": len(report.failures), "unknown": len(report.unknown)}
        console.say("\n".join([f"sweep of live: {sweeps.summary(report)}", *report.explain()]))
        sweeps.require_passed(report, url, "undo what was changed on the server, or release again")
    if errors and _is_a_runner_moving_live(workspace.ledger, workspace.lock):
        console.say("a switch or a rollback is under way, so this round of the monitor is skipped")
        errors.clear()
        return None
    health = "sound" if not errors else "drifted" if isinstance(errors[0], VerificationFailed) else "unknown"
    timing = {"at": time.time(), "seconds": time.monotonic() - started}
    cause = errors[0].cause if errors else ""
    return checked(Observation, {"health": health, "cause": cause, **timing, **facts})


def _is_a_runner_moving_live(documents: SiteLedger, lock: ReleaseLock) -> bool:
    """A switch that a dead runner left unfinished is worth a message, so the ledger alone is not enough."""
    with suppress(RunnerError, OSError):
        is_at_work = lock.holder() or documents.store.is_locked_by_another()
        return bool(is_at_work and documents.read().pending)
    return False


def _open_gate(lock: ReleaseLock, paths: Locations) -> WaitingGate | None:
    state = paths.state
    if hold := read_status(state, lock.holder())["hold"]:
        with suppress(OSError):  # a HOLD is not written again while its evidence is the same
            return WaitingGate(
                hold["number"], time.time() - GateFiles(state, hold["number"]).hold.stat().st_mtime
            )
    return None
