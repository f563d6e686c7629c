"""release.toml."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner.release.settings import Config, KeyPath
from runner.release.settings.migration import NEWEST_FORMAT, migrate
from runner.release.settings.mistakes import Mistake
from runner.release.settings.toml_files import Lines, load_toml, texts, validate
from runner.targets.registry import ReleaseToml


def load_config(file: Path) -> Config:
    return load_toml(
        file, ReleaseToml, lambda data, _: migrate(data), _repeated_steps, newest_format=NEWEST_FORMAT
    )


def check_config(file: Path, data: dict[str, Any], lines: Lines) -> tuple[Config | None, list[Mistake]]:
    return validate(
        file,
        ReleaseToml,
        data,
        lines,
        lambda data, _: migrate(data),
        _repeated_steps,
        newest_format=NEWEST_FORMAT,
    )


def _repeated_steps(data: dict[str, Any], lines: Lines) -> Iterator[Mistake]:
    first: dict[str, KeyPath] = {}
    for key, name in texts(data.get("steps"), ("steps",)):
        if key[2:] == ("name",) and first.setdefault(name, key) != key:
            cause = f"this step has the same name as the one on line {lines[first[name]]}"
            yield Mistake(key, cause, "give each step a name of its own")
