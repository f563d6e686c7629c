"""`monitor`: what the timer runs."""

from runner.cli.common import ReleaseFile
from runner.run.monitor import monitor_once
from runner.run.workspace import opened
from runner.system import stopping


def monitor(file: ReleaseFile) -> None:
    """Sweep live, report any drift, and write metrics."""
    with opened(file) as workspace, stopping.stop_on_signals():
        monitor_once(workspace)
