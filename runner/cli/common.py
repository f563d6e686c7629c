"""What the commands share."""

import re
import tomllib
from pathlib import Path
from typing import Annotated

import typer

from runner.release.locations import Locations, locations_of

ReleaseFile = Annotated[Path, typer.Argument(metavar="FILE", help="The release file.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
# For a folder that has no release file.
BaseOption = Annotated[
    str | None,
    typer.Option(metavar="URL|DIR|ARCHIVE", help="What is live: the site itself, its build, or its archive."),
]
PublicUrl = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="URL", help="The site's public address, if --base is not. It is not contacted."
    ),
]
RulesOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Use this release file's address, redirects, levels and excuses."),
]


def locate(file: Path) -> Locations:
    """Finds the folders despite other mistakes in release.toml, for `status` and `stop`."""
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        paths = settings.get("paths", {})
        if re.fullmatch(r"[A-Za-z0-9_-]+", settings["name"]):
            return locations_of(file, settings["name"], paths.get("state"), paths.get("evidence"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    # The full reader says what is wrong, and on which line.
    from runner.run.release_file import load_config

    config = load_config(file)
    return locations_of(file, config.name, config.paths.state, config.paths.evidence)
