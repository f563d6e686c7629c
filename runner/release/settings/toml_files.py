"""A TOML file to its model: every mistake at once, each with its line. No message quotes a value."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from runner.release.settings import KeyPath, line_of
from runner.release.settings.key_lines import MAX_NESTING, toml_places
from runner.release.settings.mistakes import SECRETS_REMEDY, Mistake, dotted, explain
from runner.release.text_files import PLACEHOLDER, Limits, read_lines
from runner.system.errors import BadInput, raise_all
from runner.system.formats import Format

Model = TypeVar("Model", bound=BaseModel)
Lines = dict[KeyPath, int]

LIMITS = Limits(megabytes=1, lines=20_000, line_length=100_000)

# tomllib needs memory by the square of a key's length.
_DEEP_KEY = re.compile(rf"""[\s\[]*+(?:(?:[\w-]++|"[^"]*+"|'[^']*+')\s*+\.\s*+){{{MAX_NESTING}}}""")
_MOST_BLANKED = 100
# A table's header, a key, or a stray word at the margin. The further lines of a list look like none of them.
_STATEMENT = re.compile(
    r"""\s*\[\[?\s*(?P<table>[\w.-]+)[\s\]]*(#|$)|\s*(?P<key>[\w.-]+)\s*=|(?P<word>\w+)|[<=>/;]"""
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s$][^/\s]*@")
_SYNTAX_REMEDIES = (
    (r"[\xa0\u200b\u3000]", "replace the no-break or invisible space in this line with a plain one"),
    (r"[“”‘’]", 'use straight quotes: "like this"'),
    (r"^\s*window_ends\s*=", "write it like this: window_ends = 2027-03-01T02:00:00Z"),
    (r"=\s*(True|False|TRUE|FALSE|yes|no)\s*$", "write true or false, in lower case"),
    (r'"[^"]*\\', "put text that has a backslash in single quotes: 'like\\this'"),
    (r"""=\s*[^\s"'\[{]""", 'put text in quotes: key = "text"'),
    (r"", 'write each key and each [table] once, and each line as key = "value"'),
)


def load_toml(file: Path, model: type[Model], format: Format) -> Model:
    data, lines = parse_rows(file, read_lines(file, file, LIMITS))
    loaded, mistakes = validate(file, model, format, data, lines, [])
    raise_all(error_of(file, mistake, lines) for mistake in mistakes)
    assert loaded is not None
    return loaded


def error_of(file: Path, mistake: Mistake, lines: Lines) -> BadInput:
    return BadInput(f"{file}:{line_of(mistake.key, lines)}: {mistake.cause}", mistake.remedy)


def validate(
    file: Path,
    model: type[Model],
    format: Format,
    data: dict[str, Any],
    lines: Lines,
    found: list[Mistake],
) -> tuple[Model | None, list[Mistake]]:
    """The model, or else the mistakes, with those `found` already, in the order of their lines."""
    if format.is_newer(data.get("format")):  # any other wrong value is a mistake like the rest
        format.check(data["format"], f"{file}:{lines['format',]}: this file")

    mistakes = [*_unusable_texts(data), *found]
    try:
        context = {"file": file.parent.resolve() / file.name, "given": file, "lines": lines}
        loaded = model.model_validate(data, context=context)
    except ValidationError as error:
        explained = {mistake.key for mistake in mistakes}
        mistakes += [mistake for mistake in explain(model, error, data) if mistake.key not in explained]

    return None if mistakes else loaded, sorted(mistakes, key=lambda mistake: line_of(mistake.key, lines))


def parse_rows(file: Path, rows: list[str]) -> tuple[dict[str, Any], Lines]:
    text = "".join(rows)
    deep = next((number for number, row in enumerate(rows, 1) if _DEEP_KEY.match(row)), None)
    try:
        if deep:
            raise RecursionError
        return tomllib.loads(text), dict(_places(text))
    except RecursionError:
        cause = f"nested over the limit of {MAX_NESTING} levels"
        raise BadInput(f"{file}:{deep or 1}: {cause}", "flatten it") from None
    except ValueError as error:
        raise _syntax_error(file, rows, error) from None


def blank_bad_syntax(file: Path, rows: list[str]) -> Iterator[tuple[KeyPath, BadInput]]:
    """Blank each statement of `rows` that is not TOML, and yield its key. A header takes its table along."""
    starts = {number: found for number, row in enumerate(rows) if (found := _STATEMENT.match(row))}
    headers = [number for number, found in starts.items() if found["table"]]
    bounds = sorted({0, *starts, len(rows)})

    def error_up_to(end: int) -> BadInput | None:
        try:
            parse_rows(file, rows[:end])
        except BadInput as error:
            return error
        return None

    for _ in range(_MOST_BLANKED):
        if not error_up_to(len(rows)):
            return
        # tomllib may notice a fault lines later, so the culprit is the first statement that spoils the text.
        index = bisect_left(bounds, True, key=lambda end: error_up_to(end) is not None)
        start, end = bounds[index - 1], bounds[index]
        error = error_up_to(end)
        assert error is not None
        names = [starts[number]["table"] for number in headers if number <= start][-1:]
        if start in headers:
            end = next((number for number in headers if number > start), len(rows))
        else:
            names.append((start in starts and (starts[start]["key"] or starts[start]["word"])) or "that line")
        rows[start:end] = ["\n"] * (end - start)
        yield tuple(".".join(names).split(".")), error


@lru_cache(maxsize=2)  # a runner reads release.toml and the policy again for every decision
def _places(text: str) -> list[tuple[KeyPath, int]]:
    """Reversed, so that a table's first mention wins."""
    return list(toml_places(text))[::-1]


def _syntax_error(file: Path, rows: list[str], error: ValueError) -> BadInput:
    cause, _, place = str(error).partition(" (at ")
    found = re.match(r"line (\d+)", place)
    line = min(int(found[1]), len(rows)) if found else len(rows)
    remedy = next(remedy for pattern, remedy in _SYNTAX_REMEDIES if re.search(pattern, rows[line - 1]))
    return BadInput(f"{file}:{line}: not valid TOML: {cause}", remedy)


def texts(value: object, key: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts(inner, (*key, name))


def _unusable_texts(data: dict[str, Any]) -> Iterator[Mistake]:
    for key, text in texts(data):
        # The guard's patterns and commands search for just such things.
        searches = key[0] == "guard" and not (key[-1] == "reason" and PLACEHOLDER.fullmatch(text))
        if "\0" in text:
            yield Mistake(key, f"{dotted(key)} holds a NUL character", "remove it")
        elif searches:
            continue
        elif _URL_WITH_PASSWORD.search(text):
            yield Mistake(key, f"{dotted(key)} holds a URL with a password", SECRETS_REMEDY)
        elif found := PLACEHOLDER.search(text):
            yield Mistake(
                key, f"{dotted(key)} still holds the placeholder {found[0]}", "put in the real value"
            )
