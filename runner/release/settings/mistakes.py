"""pydantic's complaints about a TOML file, in the words of the person who wrote it."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from runner.release.settings import KeyPath
from runner.system.text import one_line

SECRETS_REMEDY = (
    "remove it: secrets come from the environment or from systemd credentials, such as VERCEL_TOKEN, "
    "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY or PGPASSWORD"
)
_SECRET_KEY = re.compile(r"token|secret|passw|credential|(api|access|private).?key|auth$", re.IGNORECASE)
_COMMAND_KEYS = {"build", "test", "reload", "command", "check", "find", "deploy", "current", "switch"}
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "text in quotes",
    "path": "a path in quotes",
    "list": "a list in square brackets",
    "tuple": "a list in square brackets",
    "dict": "a table",
    "model": "a table",
    "model_attributes": "a table",
}
_PATTERNS = {r"^[A-Za-z0-9_-]+$": "may hold only letters, digits, - and _", r"\S": "must not be empty"}

# The keys that each table takes, by the table's dotted name.
Tables = dict[str, set[str]]


class Mistake(NamedTuple):
    key: KeyPath
    cause: str
    remedy: str = ""
    meant: tuple[KeyPath, ...] = ()  # the keys that an unknown one may stand for


def dotted(key: KeyPath) -> str:
    return one_line(".".join(part for part in key if isinstance(part, str)))


def explain(model: type[BaseModel], error: ValidationError, data: dict[str, Any]) -> list[Mistake]:
    """One mistake a key. A misspelt key is not reported as missing too."""
    tables: Tables = {}
    for name, keys in _tables(model, (), data):
        tables.setdefault(name, set()).update(keys)
    details = {_key_of(detail, data): detail for detail in reversed(error.errors())}
    meant = {
        (*key[:-1], _nearest(key, tables)) for key, one in details.items() if one["type"] == "extra_forbidden"
    }
    return [
        _mistake(key, detail, tables)
        for key, detail in reversed(details.items())
        if not (detail["type"] == "missing" and key in meant)
    ]


def _tables(annotation: Any, key: KeyPath, data: Any) -> Iterator[tuple[str, set[str]]]:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        for inner in get_args(annotation):
            yield from _tables(inner, key, data)
        return
    given, fields = data if isinstance(data, dict) else {}, annotation.model_fields
    if (
        "target" in fields
        and "target" in given
        and given["target"] not in get_args(fields["target"].annotation)
    ):
        return
    yield dotted(key), {field.alias or name for name, field in fields.items()}
    for name, field in fields.items():
        yield from _tables(field.annotation, (*key, name), given.get(name))


def _key_of(detail: ErrorDetails, data: Any) -> KeyPath:
    """The error's location, without the names that pydantic gives to the members of a union."""
    location = list(detail["loc"])
    if location[:1] == ["deploy"]:
        del location[1:2]
    key: KeyPath = ()
    for part in location:
        if part in (range(len(data)) if isinstance(data, list) else data if isinstance(data, dict) else ()):
            key, data = (*key, part), data[part]
    if detail["type"] == "missing":
        return (*key, detail["loc"][-1])
    return (*key, "target") if detail["type"].startswith("union_tag") else key


def _mistake(key: KeyPath, detail: ErrorDetails, tables: Tables) -> Mistake:
    kind, name = detail["type"], dotted(key)
    if kind == "extra_forbidden":
        return _unknown_key(key, tables)
    if kind == "missing" and name in tables:
        return Mistake(key, f"the table [{name}] is missing", "add it")
    if kind in ("missing", "union_tag_not_found"):
        return Mistake(key, f"{name} is missing", f"add `{key[-1]} = ...` {_where(dotted(key[:-1]))}")
    if kind == "list_type" and len(key) == 1:
        return Mistake(key, f"{name} must be a list of tables", f"start each one with [[{name}]]")
    if kind == "list_type" and key[-1] in _COMMAND_KEYS:
        return Mistake(
            key,
            f"{name} must be a list of words, since no shell splits it",
            f'write {key[-1]} = ["program", "argument"], or {key[-1]} = ["sh", "-c", "one && another"]',
        )
    if "[key]" in detail["loc"]:
        return Mistake(key, f"the key {name}: {_rule(detail)}")
    subject = f"each item of {name}" if key and isinstance(key[-1], int) else name
    return Mistake(key, f"{subject or 'the file'}: {_rule(detail)}")


def _rule(detail: ErrorDetails) -> str:
    kind, context = detail["type"], detail.get("ctx", {})
    if kind == "value_error":
        return str(context["error"])
    if kind == "union_tag_invalid":
        return f"must be one of {context['expected_tags']}"
    if kind == "string_pattern_mismatch":
        return _PATTERNS.get(context["pattern"], f"must match {context['pattern']}")
    if kind.endswith("too_short") and context["min_length"] == 1:
        return "must not be empty"
    if expected := _EXPECTED.get(re.sub(r"_(type|parsing|from_float)$", "", kind)):
        return f"must be {expected}"
    return re.sub(r"^\w+ should", "must", detail["msg"])


def _unknown_key(key: KeyPath, tables: Tables) -> Mistake:
    table, name, cause = dotted(key[:-1]), str(key[-1]), f"unknown key {dotted(key)}"
    if _SECRET_KEY.search(name):
        return Mistake(key, f"{cause}, which looks like a secret", SECRETS_REMEDY)
    if nearest := _nearest(key, tables):
        return Mistake(key, cause, f"did you mean {nearest}?", ((*key[:-1], nearest),))
    if homes := _homes(name, tables):
        meant = tuple((*filter(None, home.split(".")), name) for home in homes)
        return Mistake(key, cause, f"move {name} {' or '.join(map(_where, homes))}", meant)
    return Mistake(key, cause, f"remove it; the keys here are {', '.join(sorted(tables.get(table, ())))}")


def _nearest(key: KeyPath, tables: Tables) -> str:
    name, known = str(key[-1]), sorted(tables.get(dotted(key[:-1]), ()))
    # A key that is right in another table has more likely strayed than been misspelt.
    cutoff = 0.8 if _homes(name, tables) else 0.6
    close = get_close_matches(name.lower(), known, 1, cutoff)
    return next(iter(close or [one for one in known if cutoff < 0.8 and name.lower().startswith(one)]), "")


def _homes(name: str, tables: Tables) -> list[str]:
    return [table for table, keys in tables.items() if name in keys]


def _where(table: str) -> str:
    return f"under [{table}]" if table else "above the first table"
