"""release.toml, read strictly or, for a rollback, without its faulty keys."""

import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from runner.release.settings import Config, KeyPath
from runner.release.settings.mistakes import Mistake, dotted
from runner.release.settings.toml_files import (
    LIMITS,
    Lines,
    blank_bad_syntax,
    error_of,
    parse_rows,
    texts,
    validate,
)
from runner.release.text_files import read_lines
from runner.system import console, formats
from runner.system.errors import BadInput, raise_all
from runner.targets.registry import ReleaseToml, settings_class

# These say which site it is, and where its records are. A default in their place could move another site.
_SITE_AND_RECORDS: list[KeyPath] = [
    ("name",),
    ("site", "live_url"),
    ("paths", "state"),
    ("paths", "evidence"),
    ("ledger", "store"),
    ("ledger", "endpoint"),
]
# A rollback reads no input, and a file with a mistake must not have anything deleted.
_STAND_INS = {"site": {"dir": os.devnull}, "audit": {"keep_releases": 0}}


def load_config(file: Path) -> Config:
    return _config_in(file, tuple(read_lines(file, file, LIMITS)))


def reread_config(file: Path) -> Config:
    """For the rules, which are read for every decision. An unchanged text is not checked again."""
    return _last_config_in(file, tuple(read_lines(file, file, LIMITS)))


def _config_in(file: Path, rows: tuple[str, ...]) -> Config:
    data, lines = parse_rows(file, list(rows))
    config, mistakes = _checked(file, data, lines)
    raise_all(error_of(file, mistake, lines) for mistake in mistakes)
    assert config is not None
    return config


_last_config_in = lru_cache(maxsize=1)(_config_in)


def load_config_for_rollback(file: Path, warn: Callable[[str], None] = console.warn) -> Config:
    """Like `load_config`, but a faulty key that a rollback can do without falls away, with a warning."""
    rows = read_lines(file, file, LIMITS)
    # Each fault has the key that fell away, and then any that a misspelt or strayed key may stand for.
    faults: list[tuple[list[KeyPath], BadInput]] = [
        ([key], error) for key, error in blank_bad_syntax(file, rows)
    ]
    data, lines = parse_rows(file, rows)
    target = settings_class(data)
    spared = target.unused_in_rollback
    needed = [*_SITE_AND_RECORDS, *(("deploy", key) for key in target.model_fields if key not in spared)]
    while True:
        _refuse_faults_in(needed, faults)
        for table, values in {**_STAND_INS, "deploy": spared}.items() if faults else ():
            if isinstance(data.setdefault(table, {}), dict):
                data[table] = values | data[table]
        config, mistakes = _checked(file, data, lines)
        if config:
            break
        first = mistakes[0]
        faults.append(([_remove(data, first.key), *first.meant], error_of(file, first, lines)))
    if not (config.ledger.store or config.deploy.ledger_folder()):
        _refuse_faults_in([("mappings", "store")], faults)  # it holds the ledger
    for (key, *_), error in faults:
        warn(f"Warning: {error.cause}; going on without {dotted(key)}")
    return config


def _checked(file: Path, data: dict[str, Any], lines: Lines) -> tuple[Config | None, list[Mistake]]:
    found = [*migrate(data), *_repeated_steps(data, lines)]
    return validate(file, ReleaseToml, formats.RELEASE_TOML, data, lines, found)


def _repeated_steps(data: dict[str, Any], lines: Lines) -> Iterator[Mistake]:
    first: dict[str, KeyPath] = {}
    for key, name in texts(data.get("steps"), ("steps",)):
        if key[2:] == ("name",) and first.setdefault(name, key) != key:
            cause = f"this step has the same name as the one on line {lines[first[name]]}"
            yield Mistake(key, cause, "give each step a name of its own")


def _refuse_faults_in(needed: list[KeyPath], faults: list[tuple[list[KeyPath], BadInput]]) -> None:
    """A fault in a table counts for each of its keys, and one below a key for that key."""
    raise_all(
        error
        for keys, error in faults
        if any(key[: len(one)] == one[: len(key)] for key in keys for one in needed)
    )


def _remove(data: dict[str, Any], key: KeyPath) -> KeyPath:
    """Take out the value at `key`, or else the table that lacks it, and say which. A list goes whole."""
    names = tuple(takewhile(lambda part: isinstance(part, str), key))
    holder: Any = data
    for depth, name in enumerate(names, 1):
        if depth == len(names) or names[depth] not in holder[name]:
            holder.pop(name, None)
            return names[:depth]
        holder = holder[name]
    return ()


# Reads the release.toml of earlier versions. No other code knows its `format`, or the keys that are gone.

# These switches are now always on. Each has the step for a file that turns it off.
_ALWAYS_ON = {
    ("cutover", "roll_back_when_down"): "a release that takes the site down is always rolled back",
    ("inspect", "enforce"): 'to make a site check only warn, write levels = { KIND = "warning" }',
    ("mappings", "ask_about_changes"): "a change to a live redirect now waits for a person",
    ("mappings", "like_old_host"): "add ! to the status of each redirect that must win over a file",
    ("mappings", "build_redirects"): "to apply none of the build's rules, have the build delete `_redirects`",
    ("mappings", "build_headers"): "to apply none of the build's headers, have the build delete `_headers`",
}


def migrate(data: dict[str, Any]) -> list[Mistake]:
    """Take what is obsolete out of a parsed file. Returns the keys that ask for behaviour that is gone."""
    if data.get("format") in (1, formats.RELEASE_TOML.version):  # they are read alike
        del data["format"]
    mistakes = []
    for (table, key), step in _ALWAYS_ON.items():
        if not isinstance(data.get(table), dict) or key not in data[table]:
            continue
        if data[table][key] is True:
            del data[table][key]
        else:
            cause = f"{table}.{key} can no longer be turned off"
            mistakes.append(Mistake((table, key), cause, f"remove it; {step}"))
    return mistakes
