"""A TOML file to its model: every mistake at once, each with its line. No message quotes a value."""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from runner.release.settings import KeyPath, line_of
from runner.release.settings.key_lines import MAX_NESTING, toml_places
from runner.release.settings.mistakes import SECRETS_REMEDY, Mistake, dotted, explain
from runner.release.spelling import PLACEHOLDER
from runner.release.text_files import Limits, read_lines
from runner.system.errors import BadInput, raise_all

Model = TypeVar("Model", bound=BaseModel)
Lines = dict[KeyPath, int]
Check = Callable[[dict[str, Any], Lines], Iterable[Mistake]]

LIMITS = Limits(megabytes=1, lines=20_000, line_length=100_000)

# tomllib needs memory by the square of a key's length.
DEEP_KEY = re.compile(rf"""[\s\[]*+(?:(?:[\w-]++|"[^"]*+"|'[^']*+')\s*+\.\s*+){{{MAX_NESTING}}}""")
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


def load_toml(file: Path, model: type[Model], *checks: Check, newest_format: int = 1) -> Model:
    data, lines = parse_rows(file, read_lines(file, file, LIMITS))
    loaded, mistakes = validate(file, model, data, lines, *checks, newest_format=newest_format)
    raise_mistakes(file, mistakes, lines)
    assert loaded is not None
    return loaded


def raise_mistakes(file: Path, mistakes: list[Mistake], lines: Lines) -> None:
    raise_all(BadInput(f"{file}:{line_of(key, lines)}: {cause}", remedy) for key, cause, remedy in mistakes)


def validate(
    file: Path, model: type[Model], data: dict[str, Any], lines: Lines, *checks: Check, newest_format: int
) -> tuple[Model | None, list[Mistake]]:
    """The model, or else the mistakes in the order of their lines."""
    if isinstance(data.get("format"), int) and data["format"] > newest_format:
        raise BadInput(
            f"{file}:{lines['format',]}: format {data['format']} is newer than this release-runner reads",
            "upgrade release-runner",
        )

    mistakes = [*_unusable_texts(data), *(mistake for check in checks for mistake in check(data, lines))]
    try:
        context = {"file": file.parent.resolve() / file.name, "given": file, "lines": lines}
        loaded = model.model_validate(data, context=context)
    except ValidationError as error:
        explained = {mistake.key for mistake in mistakes}
        mistakes += [mistake for mistake in explain(model, error, data) if mistake.key not in explained]

    return None if mistakes else loaded, sorted(mistakes, key=lambda mistake: line_of(mistake.key, lines))


def parse_rows(file: Path, rows: list[str]) -> tuple[dict[str, Any], Lines]:
    text = "".join(rows)
    deep = next((number for number, row in enumerate(rows, 1) if DEEP_KEY.match(row)), None)
    try:
        if deep:
            raise RecursionError
        return tomllib.loads(text), dict(_places(text))
    except RecursionError:
        cause = f"nested over the limit of {MAX_NESTING} levels"
        raise BadInput(f"{file}:{deep or 1}: {cause}", "flatten it") from None
    except ValueError as error:
        raise _syntax_error(file, rows, error) from None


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
