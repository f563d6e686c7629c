"""Pictures of what a release changes. They are for people, and are no part of the hashed evidence."""

import base64
from dataclasses import dataclass
from typing import NamedTuple

from runner.release.changes import comparison as kinds
from runner.release.changes.comparison import Comparison
from runner.system import formats
from runner.system.formats import Record

NO_PICTURES = "Styles or scripts changed, and no picture of the site was taken"
PICTURES_FILE = "pictures.json"  # in the state folder
_CODE_ENDINGS = (".css", ".js", ".mjs", ".cjs", ".wasm")
_CODE_EDITS = (
    *(kinds.CODE, kinds.STYLE, kinds.STYLESHEET),
    *(kinds.SCRIPT, kinds.INLINE_SCRIPT, kinds.FOREIGN_SCRIPT),
)


class Picture(NamedTuple):
    uri: str

    @classmethod
    def of(cls, content_type: str, data: bytes) -> "Picture":
        return cls(f"data:{content_type};base64,{base64.b64encode(data).decode()}")


class Pair(NamedTuple):
    """Two pictures side by side. In the place of one, words may say why there is none."""

    name: str
    old: Picture | str
    new: Picture | str


class PagePictures(NamedTuple):
    path: str
    pairs: list[Pair]  # one for each width at which the page looks different


@dataclass(frozen=True)
class Pictures:
    release: str
    seconds: float  # what the browser took
    pages: list[PagePictures]


STORED_PICTURES = Record(Pictures, formats.PICTURES)


def changes_code(found: Comparison) -> bool:
    """Whether styles or scripts differ from the base's. A new file counts by the edit that loads it."""
    names = (name for how, names in found.files.items() if not how.startswith("New") for name in names)
    return any(name.lower().endswith(_CODE_ENDINGS) for name in names) or (
        found.changed_pages > 0 and any(change.edit.kind in _CODE_EDITS for change in found.changes)
    )
