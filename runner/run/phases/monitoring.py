"""One round of the monitor: sweep live, write the metrics, and tell people of a change. It moves nothing."""

import time
from contextlib import suppress

from runner.approval.gates.files import GateFiles
from runner.approval.notify.alerts import Alert, channels, send_alert
from runner.release.locations import Locations
from runner.run.monitor_state import (
    MONITOR_STATE,
    MonitorState,
    Observation,
    OpenGate,
    headline,
    metrics_text,
)
from runner.run.phases import sweeps
from runner.run.phases.verifying_live import sweep_what_is_live
from runner.run.workspace import Workspace
from runner.stores.records.status import read_status
from runner.stores.site_ledger import SiteLedger
from runner.system import console
from runner.system.errors import RunnerError, VerificationFailed, collect, raise_all
from runner.system.files import write_atomic
from runner.system.formats import checked
from runner.system.locks import ReleaseLock

_FILE = "monitor.json"


def monitor_once(workspace: Workspace) -> None:
    """Raises as `verify --live` does, once everyone has been told."""
    config, file = workspace.config, workspace.paths.evidence / _FILE
    state = MONITOR_STATE.read_or_none(file) or MonitorState()  # at worst, one message is repeated
    errors: list[RunnerError] = []
    if observation := _observe(workspace, errors):
        state = state.after(observation)
        alert = Alert(
            "monitor",
            observation.health,
            headline(observation.health),
            observation.cause,
            observation.release or "",
        )
        for channel in filter(state.is_news_to, channels(config)):
            if send_alert(config, channel, alert, lambda text: workspace.guard.blocks(text)):
                state.told[channel] = observation.health
    with collect(errors):
        write_atomic(file, MONITOR_STATE.to_bytes(state))
    if config.monitor and config.monitor.metrics:
        with collect(errors):
            text = metrics_text(config.name, state.last, _open_gate(workspace.lock, workspace.paths))
            write_atomic(config.monitor.metrics, text.encode(), mode=0o644)
    raise_all(errors)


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


def _open_gate(lock: ReleaseLock, paths: Locations) -> OpenGate | None:
    state = paths.state
    if hold := read_status(state, lock.holder())["hold"]:
        with suppress(OSError):  # a HOLD is not written again while its evidence is the same
            return OpenGate(
                hold["number"], time.time() - GateFiles(state, hold["number"]).hold.stat().st_mtime
            )
    return None
