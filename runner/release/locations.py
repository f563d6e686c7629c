"""Where a release keeps its files."""

import shlex
from pathlib import Path
from typing import NamedTuple

from runner.release.text_files import beside
from runner.system import systemd

_UNITS = {"run": "release-runner"} | {
    verb: f"release-runner-{verb}" for verb in ("seal", "doctor", "rollback")
}


class Locations(NamedTuple):
    file: Path
    name: str
    state: Path
    evidence: Path
    manager: str | None  # set where releases run in units, since only those have the credentials

    @property
    def stop_file(self) -> Path:
        return self.state / "STOP"

    @property
    def seal_file(self) -> Path:
        return self.evidence / "plan.json"

    def command(self, verb: str, *arguments: str) -> str:
        """A line that a person can paste."""
        if self.manager and verb in _UNITS and not arguments:
            return f"{self.manager} start {_UNITS[verb]}@{self.name}"
        return shlex.join(["release-runner", verb, str(self.file), *arguments])


def locations_of(file: Path, name: str, state: Path | str | None, evidence: Path | str | None) -> Locations:
    file = file.parent.resolve() / file.name  # as load_config does, so that `..` means the same
    state = beside(file.parent, "state" if state is None else state) / name
    evidence = beside(file.parent, "evidence" if evidence is None else evidence) / name
    return Locations(file, name, state, evidence, systemd.manager())
