"""Whether a folder can be published at all."""

import os
from collections.abc import Iterator
from pathlib import Path

from runner.release.locations import locations_of
from runner.release.settings import Config
from runner.system.errors import BadInput


def check_folder(config: Config, section: str, folder: Path) -> None:
    """Refuse the `dir` of a section if it is missing, or if it holds what the runner itself writes."""
    start = f"{config.place(section, 'dir')}: the {section} folder {config.shown(folder)}"
    if not os.path.isdir(folder):
        remedy = (
            "build the site, or correct site.dir" if section == "site" else "create it, or correct media.dir"
        )
        raise BadInput(f"{start} {'is not a folder' if os.path.exists(folder) else 'does not exist'}", remedy)
    real = Path(os.path.realpath(folder))
    held = [
        what for what, path in _private_paths(config) if Path(os.path.realpath(path)).is_relative_to(real)
    ]
    if held:
        raise BadInput(
            f"{start} holds what must not be published: {', '.join(held)}",
            f"give the {section} a folder of its own",
        )


def _private_paths(config: Config) -> Iterator[tuple[str, Path]]:
    yield config.file.name, config.file
    own = locations_of(config.file, config.name, config.paths.state, config.paths.evidence)
    yield "the state folder", own.state
    yield "the evidence folder", own.evidence
    if config.database_file:
        yield "the mapping database", config.database_file
    if config.ledger_file:
        yield "the ledger", config.ledger_file
    if config.store_folder:
        yield "the media store", config.store_folder
    yield from config.deploy.own_folders().items()
