"""release.toml for a rollback, which a mistake in a setting that it does not need must not block."""

import re
import tomllib
from collections.abc import Callable
from copy import deepcopy
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from runner.release.settings import Config, KeyPath, line_of
from runner.release.settings.mistakes import dotted
from runner.release.settings.toml_files import DEEP_KEY, LIMITS, parse_rows, raise_mistakes
from runner.release.text_files import read_lines
from runner.run.release_file import check_config, load_config
from runner.system import console
from runner.system.errors import BadInput, Findings

# These say what is live, how to move it, and where its records are. A guess could move the wrong site.
_NEEDED_TABLES = ("name", "format", "deploy", "paths", "ledger", "mappings", "site")
_HEADER = re.compile(r"""\s*\[\[?\s*["']?([\w-]+)["']?[\w\s."'-]*\]?\]?\s*(#.*)?$""")
_KEY = re.compile(r"""\s*["']?([\w-]+)""")


def load_config_for_rollback(file: Path, warn: Callable[[str], None] = console.warn) -> Config:
    """Like `load_config`, but a wrong setting that a rollback can do without is left out, with a warning."""
    try:
        return load_config(file)
    except (BadInput, Findings):
        pass
    data, lines = parse_rows(file, _without_bad_syntax(file, read_lines(file, file, LIMITS), warn))
    while True:
        if isinstance(data.get("site"), dict):
            data["site"].setdefault("dir", ".")  # it is required, but a rollback reads no input
        config, mistakes = check_config(file, deepcopy(data), lines)
        if config:
            return config
        if needed := [mistake for mistake in mistakes if _is_needed(mistake.key)]:
            raise_mistakes(file, needed, lines)
        key, cause, _ = mistakes[0]
        gone = dotted(_remove(data, key))
        warn(f"Warning: {file}:{line_of(key, lines)}: {cause}; going on without {gone}")


def _is_needed(key: KeyPath) -> bool:
    match key:
        case ("site", name, *_):
            return name == "live_url"
        case ("mappings", name, *_):
            return str(name).startswith("sto")
        case (str(table), *_) if table not in Config.model_fields:
            # A misspelt table, or a key that has strayed out of one, may be a needed one.
            return table in ("store", "state", "evidence") or bool(
                get_close_matches(table, _NEEDED_TABLES, 1, 0.75)
            )
    return not key or key[0] in _NEEDED_TABLES


def _remove(data: dict[str, Any], key: KeyPath) -> KeyPath:
    """Take out the value at `key`, or the table that lacks it. Returns which."""
    holder: Any = data
    for depth, part in enumerate(key[:-1], 1):
        inner = holder[part]
        if not isinstance(inner, dict | list) or (isinstance(inner, dict) and key[depth] not in inner):
            del holder[part]
            return key[:depth]
        holder = inner
    del holder[key[-1]]
    return key


def _without_bad_syntax(file: Path, rows: list[str], warn: Callable[[str], None]) -> list[str]:
    """Blank each line that is not TOML or, where no one line is to blame, its whole table."""
    if any(map(DEEP_KEY.match, rows)) or _bad_row(rows) is None:
        return rows
    tables: dict[str, list[int]] = {}
    table = ""
    for number, row in enumerate(rows):
        table = header[1] if (header := _HEADER.match(row)) else table
        tables.setdefault(table, []).append(number)
    kept = list(rows)
    for table, numbers in tables.items():
        if (bad := _bad_row([rows[number] for number in numbers])) is None:
            continue
        others = [rows[number] for number in numbers if number != numbers[bad]]
        named = _KEY.match(rows[numbers[bad]])
        key = tuple(filter(None, (table, named and named[1])))
        if named and not _is_needed(key) and _bad_row(others) is None:
            blanked, what = [numbers[bad]], dotted(key)
        elif table and not _is_needed((table,)):
            blanked, what = numbers, f"[{table}]"
        else:
            continue
        warn(f"Warning: {file}:{numbers[bad] + 1}: not valid TOML; going on without {what}")
        for number in blanked:
            kept[number] = "\n"
    return kept


def _bad_row(rows: list[str]) -> int | None:
    try:
        tomllib.loads("".join(rows))
    except (ValueError, RecursionError) as error:
        found = re.search(r"at line (\d+)", str(error))
        return min(int(found[1]) if found else len(rows), len(rows)) - 1
    return None
