"""The commands that stay on this machine: `seal`, `scan` and `status`."""

import json
import shutil
from collections.abc import Iterator

from bench.measuring import Race
from bench.rows import Inputs, Target, project_of
from tests.support.project import COMMAND


def seal(inputs: Inputs, race: Race) -> Iterator[Target]:
    site, peer = inputs.site, "find | xargs sha256sum"
    with project_of(site) as project:
        for _ in race.rounds():
            shutil.rmtree(project.evidence, ignore_errors=True)
            race.time("seal", [*COMMAND, "seal", project.file])
            sums = race.time(peer, ["sh", "-c", "find . -type f -print0 | xargs -0 sha256sum"], site.folder)
            sealed = json.loads((project.evidence / "plan.json").read_bytes())["ships"]["site"]
            assert {f"{sha256}  ./{name}" for name, (sha256, _) in sealed.items()} == set(sums.splitlines())
            race.time("seal again", [*COMMAND, "seal", project.file])

            report = json.loads(race.time("scan", [*COMMAND, "scan", "--json", site.folder]))
            assert report["scanned"] == inputs.pages, report
    yield Target("seal's time over sha256sum's", race.ratio("seal", peer), at_most=1.5)
    yield Target("the same, replacing a seal", race.ratio("seal again", peer), at_most=1.5)
    yield Target("seal and scan over seal alone", 1 + race.ratio("scan", "seal"), at_most=2)


def status(inputs: Inputs, race: Race) -> Iterator[Target]:
    with project_of(inputs.site) as project:
        sha256 = project.start().reach(1)
        for _ in race.rounds():
            report = json.loads(race.time("status", [*COMMAND, "status", "--json", project.file]))
            assert report["hold"]["sha256"] == sha256, report
    yield Target("status at a gate, seconds", race.median("status"), at_most=0.4)
