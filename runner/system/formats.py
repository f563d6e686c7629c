"""Every format that the runner stores or sends, with its version, and the one way to write and read it.

To change a format, raise its number in the table below, and migrate the earlier form at the place that its
line names. A new key that earlier readers can pass over needs no new number.
"""

import json
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from runner.system import console
from runner.system.errors import BadInput, Mismatch, Refused, RunnerError
from runner.system.text import one_line

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Format:
    version: int
    refusal: type[RunnerError] = Refused  # of a newer version

    def stamp(self, document: Mapping[str, Any]) -> dict[str, Any]:
        return {"format": self.version, **document}

    def is_newer(self, found: object) -> bool:
        return isinstance(found, int) and found > self.version

    def check(self, found: object, place: object, remedy: str = "") -> None:
        """Refuses a later version. What is no version at all is damage, and raises Mismatch with `remedy`."""
        if not isinstance(found, int):
            raise Mismatch(f"{place} is damaged: its format is not a number", remedy)
        if self.is_newer(found):
            raise self.refusal(
                f"{place} has format {found}, and this release-runner reads up to {self.version}",
                "upgrade release-runner",
            )

    def parse(self, data: bytes | str, place: object, remedy: str = "") -> dict[str, Any]:
        """A stamped JSON object. Only its version is checked, so a large one costs no more than its JSON."""
        with reading(place, remedy):
            document: dict[str, Any] = json.loads(data)
            self.check(document["format"], place, remedy)
        return document


# A newer version of these is refused. Each line names the place that reads it, earlier versions included.
RELEASE_TOML = Format(2, refusal=BadInput)  # run/release_file.py: `migrate`
HOST_POLICY = Format(1, refusal=BadInput)  # release/settings/gates.py: `HostPolicy`
ARCHIVE = Format(1)  # release/archives/unpacking.py
SEAL = Format(1)  # stores/seal.py
AUDIT_LOG = Format(1)  # stores/records/chain.py
DATABASE = Format(1)  # stores/database.py: the tables of mappings and of ledgers
LEDGER_FOLDER = Format(1)  # stores/ledgers.py
LEDGER = Format(2)  # stores/ledger_formats.py: `_from_version_1`
LEDGER_DOCUMENT = Format(1)  # stores/site_ledger.py: manifests, and the like
BASE_RESPONSES = Format(1)  # checks/sweep/probes.py
SWEEP_RECORDING = Format(2)  # checks/sweep/observations.py, and `replay` in sweep.py beside it
NGINX_DEPLOYMENT = Format(1)  # targets/nginx/survey.py

# The runner can do without these, so a newer version costs only a warning: see `if_readable`.
STATUS = Format(1)  # stores/records/status.py
LEDGER_CHECKPOINT = Format(1)  # stores/ledger_formats.py
RATES = Format(1)  # stores/records/rates.py
BUILD_RECORD = Format(1)  # release/files/output_folder.py
PICTURES = Format(1)  # release/changes/pictures.py
PROMOTION = Format(1)  # run/phases/promotion.py
MONITOR_STATE = Format(1)  # run/monitor.py
SENT_MESSAGES = Format(1)  # approval/notify/sent.py
NGINX_INVENTORY = Format(1)  # targets/nginx/inventory.py

# The runner only writes these versions, for other programs. Each line names the place that does.
SWEEP_REPORT = Format(1)  # checks/sweep/report.py
WEBHOOK = Format(1)  # approval/notify/webhook.py
COMMAND_BUNDLE = Format(1)  # targets/command/bundle.py
OBJECT_METADATA = Format(1)  # stores/s3_bucket.py
SYSTEMD_UNIT = Format(1)  # cli/install/units.py
SIGNED_APPROVAL = Format(1)  # machine/gate.py


@contextmanager
def reading(place: object, remedy: str) -> Iterator[None]:
    """In the block, a missing key or a value of the wrong type means that the document is damaged."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zlib.error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise Mismatch(f"{place} is damaged: {cause}", remedy) from None


@contextmanager
def if_readable() -> Iterator[None]:
    """For what the runner can do without. The block ends early if that is absent, damaged or newer."""
    try:
        with reading("", ""):
            yield
    except (OSError, Mismatch):
        pass
    except Refused as newer:
        warn_of_newer(newer.cause)


@cache  # some files are read every second
def warn_of_newer(cause: str) -> None:
    console.warn(f"{cause}, so it is not used. Upgrade release-runner.")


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
    format: Format
    earlier: Mapping[int, Callable[[dict[str, Any]], T]] = field(default_factory=dict)  # a reader by version
    stored_as: Mapping[str, str] = field(default_factory=dict)  # the key of a field that has been renamed
    added_later: Collection[str] = ()  # these fields take their default. Lacking any other is damage

    def to_bytes(self, value: T) -> bytes:
        # `vars` and not `asdict`, which would first copy everything deeply.
        document = {self.stored_as.get(name, name): part for name, part in vars(value).items()}
        text = json.dumps(self.format.stamp(document), default=vars, sort_keys=True, separators=(",", ":"))
        return text.encode() + b"\n"

    def from_bytes(self, data: bytes, place: str, remedy: str = "") -> T:
        """Raises Mismatch if it is damaged, and Refused if a later release-runner wrote it."""
        document = self.format.parse(data, place, remedy)
        with reading(place, remedy):
            if migrate := self.earlier.get(document["format"]):
                return migrate(document)
            names = [one.name for one in fields(self.kind)]  # type: ignore[arg-type]
            wanted = [name for name in names if name in document or name not in self.added_later]
            return checked(self.kind, {name: document[self.stored_as.get(name, name)] for name in wanted})

    def read_or_none(self, path: Path) -> T | None:
        with if_readable():
            return self.from_bytes(path.read_bytes(), str(path))
        return None
