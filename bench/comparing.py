"""`diff` of a change to every page of a real manual, beside `inspect`."""

import json
from collections.abc import Iterator

from bench.measuring import Race
from bench.rows import Inputs, Site, Target, project_of
from tests.support.project import COMMAND

SCRIPT = b'<script src="https://stats.example/count.js"></script></head>'
FOOTER = b'<footer>Read the <a href="/terms/">terms of use</a></footer></body>'


def diff(inputs: Inputs, race: Race) -> Iterator[Target]:
    edited = inputs.folder / "edited-manual"
    pages = 0
    for file in sorted(path for path in inputs.manual.rglob("*") if path.is_file()):
        data = file.read_bytes()
        if file.suffix == ".html" and b"</head>" in data and b"</body>" in data:
            data, pages = data.replace(b"</head>", SCRIPT).replace(b"</body>", FOOTER), pages + 1
            data = data.replace(b"<footer>", b"<p>The one real edit</p><footer>") if pages == 2 else data
        copy = edited / file.relative_to(inputs.manual)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data)

    with project_of(Site(edited, [])) as project:
        project.adopt(inputs.manual)
        for _ in race.rounds():
            report = json.loads(race.time("diff", [*COMMAND, "diff", "--json", project.file]))
            counts = {change["added"]: change["pages"] for change in report["changes"]}
            assert counts["https://stats.example/count.js"] == counts["/terms/"] == pages, counts
            assert (
                report["changes"][0]["added"].startswith("The one real edit") and not report["not_compared"]
            )
            race.time("inspect", [*COMMAND, "inspect", edited, "--json"], exit_codes=(0, 6))
    yield Target("diff's time over inspect's", race.ratio("diff", "inspect"), at_most=3)
    yield Target("diff's peak, MB", race.megabytes["diff"], at_most=400)
