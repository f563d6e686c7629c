"""Every stored document carries a format number. `Record` writes one, and checks it when it is read."""

import json
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from runner.system.errors import Mismatch, Refused
from runner.system.text import one_line

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


def newer_format(place: object, found: object, newest: int) -> Refused:
    return Refused(
        f"{place} has format {one_line(str(found))}, and this release-runner reads up to {newest}",
        "upgrade release-runner",
    )


@contextmanager
def reading(place: str, remedy: str) -> Iterator[None]:
    """In the block, a missing key or a value of the wrong type means that the document is damaged."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zlib.error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise Mismatch(f"{place} is damaged: {cause}", remedy) from None


def parse_versioned(data: bytes | str, newest: int, place: str, remedy: str) -> dict[str, Any]:
    with reading(place, remedy):
        document: dict[str, Any] = json.loads(data)
        if document["format"] > newest:
            raise newer_format(place, document["format"], newest)
    return document


def checked(kind: type[T], stored: object) -> T:
    """JSON values as a `kind`, by its annotations. Raises ValueError."""
    from pydantic import ValidationError

    try:
        value: T = _adapter(kind).validate_python(stored)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        where = one_line(".".join(map(str, first["loc"])))
        raise ValueError(
            f"it lacks '{where}'" if first["type"] == "missing" else f"{where}: {first['msg']}"
        ) from None
    return value


@cache
def _adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # here, so that `status` starts without it

    return TypeAdapter(kind)


@dataclass(frozen=True)
class Record(Generic[T]):
    """How a dataclass is stored: as a JSON object of its fields, and a format number."""

    kind: type[T]
    format: int = 1
    earlier: Mapping[int, Callable[[dict[str, Any]], T]] = field(default_factory=dict)  # a reader by format
    stored_as: Mapping[str, str] = field(default_factory=dict)  # the key of a field that has been renamed
    added_later: Collection[str] = ()  # these fields take their default. Lacking any other is damage

    def to_bytes(self, value: T) -> bytes:
        # `vars` and not `asdict`, which would first copy everything deeply.
        document = {self.stored_as.get(name, name): part for name, part in vars(value).items()}
        text = json.dumps(
            {**document, "format": self.format}, default=vars, sort_keys=True, separators=(",", ":")
        )
        return text.encode() + b"\n"

    def from_bytes(self, data: bytes, place: str, remedy: str = "") -> T:
        """Raises Mismatch if it is damaged, and Refused if a later release-runner wrote it."""
        document = parse_versioned(data, self.format, place, remedy)
        with reading(place, remedy):
            if migrate := self.earlier.get(document["format"]):
                return migrate(document)
            names = [one.name for one in fields(self.kind)]  # type: ignore[arg-type]
            wanted = [name for name in names if name in document or name not in self.added_later]
            return checked(self.kind, {name: document[self.stored_as.get(name, name)] for name in wanted})

    def read_or_none(self, path: Path) -> T | None:
        """For a file that the runner can do without, whatever is wrong with it."""
        with suppress(OSError, Mismatch, Refused):
            return self.from_bytes(path.read_bytes(), str(path))
        return None
