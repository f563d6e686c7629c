"""What the monitor remembers of live, when a change is worth an alert, and the metrics that it writes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runner.system.formats import Record

Health = Literal["sound", "drifted", "unknown"]
# One sweep without an answer is more often a fault of the network than of the site.
_UNKNOWN_SWEEPS_BEFORE_ALERT = 2
_HEADLINES: dict[Health, str] = {
    "sound": "Recovered: live serves its release again",
    "drifted": "Live has drifted from its release",
    "unknown": "Live cannot be verified",
}


@dataclass
class Observation:
    """One sweep of live."""

    health: Health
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
    told: dict[str, Health] = field(default_factory=dict)  # what each channel was last sent

    def after(self, observation: Observation) -> "MonitorState":
        unknown = self.unknown_in_a_row + 1 if observation.health == "unknown" else 0
        return MonitorState(last=observation, unknown_in_a_row=unknown, told=self.told)

    def is_news_to(self, channel: str) -> bool:
        if self.last is None or 0 < self.unknown_in_a_row < _UNKNOWN_SWEEPS_BEFORE_ALERT:
            return False
        return self.last.health != self.told.get(channel, "sound")


MONITOR_STATE = Record(MonitorState)


def headline(health: Health) -> str:
    return _HEADLINES[health]


class OpenGate(NamedTuple):
    number: int
    waited_seconds: float


def metrics_text(name: str, last: Observation | None, gate: OpenGate | None) -> str:
    """In Prometheus's text format. A release's name and ID hold nothing that would need escaping."""
    return "".join(
        f"# HELP release_runner_{metric} {meaning}\n# TYPE release_runner_{metric} gauge\n"
        f'release_runner_{metric}{{name="{name}"{labels}}} {round(value)}\n'
        for metric, meaning, labels, value in _metrics(last, gate)
    )


def _metrics(last: Observation | None, gate: OpenGate | None) -> Iterator[tuple[str, str, str, float]]:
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
