"""`inspect` of a real manual, beside lychee."""

import json
from collections.abc import Iterator

from bench import bounds
from bench.measuring import Race
from bench.rows import Inputs, Target
from tests.support.project import COMMAND
from tests.support.servers import REPOSITORY, program


def inspect(inputs: Inputs, race: Race) -> Iterator[Target]:
    manual = inputs.manual
    page = manual / "broken-on-purpose.html"
    page.write_text('<a href="no-such-page.html">A link that both tools must find</a>')
    lychee = [program("lychee"), "--offline", "-n", "--root-dir", manual, manual]
    for _ in race.rounds():
        report = json.loads(race.time("inspect", [*COMMAND, "inspect", manual, "--json"], exit_codes=(0, 6)))
        assert report["pages"] == sum(1 for _ in manual.rglob("*.html"))
        assert "/no-such-page.html" in [finding["path"] for finding in report["findings"]]
        assert "no-such-page.html" in race.time("lychee --offline", lychee, exit_codes=[2])
        assert int(race.time("selectolax alone", [*bounds.COMMAND, "parse", manual], REPOSITORY)) > 1
    page.unlink()
    yield Target("inspect's speed over lychee's", race.ratio("lychee --offline", "inspect"), at_least=2)
    yield Target("selectolax's speed over lychee's", race.ratio("lychee --offline", "selectolax alone"))
    yield Target("inspect's peak, MB", race.megabytes["inspect"], at_most=300)
