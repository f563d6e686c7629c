"""A step's plan as a value: strict JSON, its canonical text, and how two plans differ.

Two plans are equal when they have the same keys, the same lists in the same order, and the same values
of the same types. Numbers are never rounded. A value that holds a secret is stored as its masked text
plus a digest of the whole, and compared by that digest, whichever secrets the comparing process knows.
"""

import decimal
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NoReturn
from unicodedata import normalize

from runner.system.text import one_line

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
_SHOWN_CHARACTERS = 80
_CONCEALED = re.compile(r" \[exact value: sha256 ([0-9a-f]{64})\]\Z")
_STRING = re.compile(r'"(?>(?:[^"\\]++|\\.)*)"?')
_ABSENT = object()

Value = Any  # dict, list, str, Number, bool or None
Mask = Callable[[str], str]


class BadPlan(ValueError):
    """Its text completes the sentence "the plan ..."."""

    def __init__(self, problem: str, line: int = 1) -> None:
        super().__init__(problem)
        self.line = line


@dataclass(frozen=True, slots=True)
class Number:
    text: str  # canonical; only a whole number lacks both a point and an exponent


def parse(text: str) -> Value:
    if text.count(",") >= MAX_VALUES and _STRING.sub("", text).count(",") >= MAX_VALUES:
        raise BadPlan(f"has more than {MAX_VALUES:,} values")
    decoder = json.JSONDecoder(
        object_pairs_hook=_object, parse_int=Number, parse_float=_fraction, parse_constant=_constant
    )
    try:
        value, end = decoder.raw_decode(text, len(text) - len(text.lstrip()))
        _limit_depth(value)
        if rest := text[end:].lstrip():
            raise json.JSONDecodeError("more text follows it", text, len(text) - len(rest))
    except json.JSONDecodeError as error:
        raise BadPlan(f"is not valid JSON: {error.msg.removesuffix(' at')}", error.lineno) from None
    except RecursionError:
        raise BadPlan(f"is nested more than {MAX_DEPTH} deep") from None
    return value


def _object(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadPlan(f"has the duplicate key {one_line(dump(key, ascii_only=False))}")
    return members


def _fraction(text: str) -> Number:
    exact = decimal.Context(len(text), traps=[decimal.Inexact, decimal.InvalidOperation])
    try:
        number = exact.normalize(exact.create_decimal(text))
    except decimal.DecimalException:
        raise BadPlan("has a number with an exponent out of range") from None
    if abs(number.adjusted()) > 20:
        return Number(f"{number:e}")
    digits = f"{number:f}"
    return Number(digits if "." in digits else f"{digits}.0")


def _constant(name: str) -> NoReturn:
    raise BadPlan(f"is not valid JSON: it holds {name}")


def _limit_depth(value: Value, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecursionError
        for inner in value.values() if isinstance(value, dict) else value:
            _limit_depth(inner, depth + 1)


def dump(value: Value, *, ascii_only: bool = True) -> str:
    """Canonical JSON, on one line."""
    string = json.encoder.encode_basestring_ascii if ascii_only else json.encoder.encode_basestring

    def text(item: Value) -> str:
        if isinstance(item, str):
            return string(item)
        if isinstance(item, dict):
            return "{" + ", ".join([f"{string(key)}: {text(item[key])}" for key in sorted(item)]) + "}"
        if isinstance(item, list):
            return "[" + ", ".join(map(text, item)) + "]"
        return item.text if isinstance(item, Number) else json.dumps(item)

    return text(value)


def conceal(plan: Value, mask: Mask) -> Value:
    """The plan that a tool printed, in the form that may be stored and shown."""
    masked = _masked(list(dict.fromkeys(_texts(plan))), mask)

    def concealed(item: Value) -> Value:
        if isinstance(item, dict):
            return {concealed(key): concealed(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return list(map(concealed, item))
        text = item.text if isinstance(item, Number) else item
        # A value that only looks concealed is concealed too, or it could pose as the secret.
        if text in masked or _stored_digest(item):
            return f"{masked.get(text, text)} [exact value: sha256 {_digest(item)}]"
        return item

    return concealed(plan)


def _texts(value: Value) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif isinstance(value, str | Number):
        yield value if isinstance(value, str) else value.text


def _masked(texts: list[str], mask: Mask) -> dict[str, str]:
    """The texts that `mask` changes. It finds them by halving, since each call has a fixed cost."""
    joined = "\n".join(texts)
    if (result := mask(joined)) == joined:
        return {}
    if len(texts) == 1:
        return {joined: result}
    half = len(texts) // 2
    return _masked(texts[:half], mask) | _masked(texts[half:], mask)


def _digest(value: Value) -> str:
    return hashlib.sha256(dump(value).encode()).hexdigest()


def _stored_digest(value: Value) -> str | None:
    found = isinstance(value, str) and value.endswith("]") and _CONCEALED.search(value)
    return found[1] if found else None


def _identity(value: Value) -> str:
    return _stored_digest(value) or _digest(value)


def differences(expected: Value, printed: Value, path: str = "$") -> Iterator[str]:
    """One line for each field that differs; none exactly when the concealed plans are equal."""
    if expected == printed:  # strict, since no Number equals a bool or a Number of the other type
        return
    if isinstance(expected, dict) and isinstance(printed, dict):
        ours, theirs = ({_identity(key): key for key in side} for side in (expected, printed))
        for identity, key in sorted((theirs | ours).items(), key=lambda item: item[1]):
            field = f".{key}" if key.isidentifier() else f"[{_shown(key)}]"
            yield from differences(
                expected.get(ours.get(identity), _ABSENT),
                printed.get(theirs.get(identity), _ABSENT),
                path + field,
            )
    elif isinstance(expected, list) and isinstance(printed, list):
        for index, (one, other) in enumerate(zip_longest(expected, printed, fillvalue=_ABSENT)):
            yield from differences(one, other, f"{path}[{index}]")
    elif _ABSENT in (expected, printed) or not (_stored_digest(expected) or _stored_digest(printed)):
        start = _first_difference(expected, printed)
        ours_shown, theirs_shown = _shown(expected, start), _shown(printed, start)
        look_alike = normalize("NFC", ours_shown) == normalize("NFC", theirs_shown)
        note = " (in another Unicode normalisation)" if look_alike and isinstance(printed, str) else ""
        yield f"{path}: expected {ours_shown}, got {theirs_shown}{note}"
    elif _identity(expected) != _identity(printed):
        yield f"{path}: differs, and is not shown since it holds a secret"


def _first_difference(one: Value, other: Value) -> int:
    if not (isinstance(one, str) and isinstance(other, str)):
        return 0
    return next(index for index, (a, b) in enumerate(zip_longest(one, other)) if a != b)


def _shown(value: Value, focus: int = 0) -> str:
    if value is _ABSENT:
        return "nothing"
    if focus > _SHOWN_CHARACTERS // 2:
        value = "…" + value[focus - _SHOWN_CHARACTERS // 2 :]
    text = dump(value, ascii_only=False)
    return one_line(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")
