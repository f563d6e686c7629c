"""plan.json."""

from pathlib import Path

from runner.stores.seal import Seal
from runner.system.files import read_if_present
from runner.system.formats import reading


def read_seal(path: Path, reseal_command: str) -> Seal | None:
    if (data := read_if_present(path)) is None:
        return None
    place, remedy = str(path), f"seal again: {reseal_command}"
    with reading(place, remedy):
        text = data.decode("utf-8-sig")
    del data  # a large seal is then in memory once as it is parsed, not twice
    return Seal.from_bytes(text, place, remedy)
