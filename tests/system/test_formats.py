"""The one way in which a dataclass is stored and read back."""

import json
from dataclasses import dataclass

import pytest

from runner.system.errors import Mismatch, Refused
from runner.system.formats import Format, Record


@dataclass
class Note:
    names: tuple[str, ...] = ()
    count: int = 0
    colour: str = "none"


NOTE = Record(
    Note,
    Format(2),
    earlier={1: lambda old: Note((old["name"],))},
    stored_as={"count": "n"},
    added_later=["colour"],
)


def read(**document):
    return NOTE.from_bytes(json.dumps(document).encode(), "note.json", "write it again")


def test_what_is_written_is_read_back_even_a_name_that_is_not_utf_8():
    note = Note(("é", "\udcff"), 3, "red")
    assert json.loads(NOTE.to_bytes(note)) == {"format": 2, "names": ["é", "\udcff"], "n": 3, "colour": "red"}
    assert NOTE.from_bytes(NOTE.to_bytes(note), "note.json") == note


def test_earlier_forms_open_and_a_later_one_is_refused():
    assert read(format=1, name="a") == Note(("a",))
    assert read(format=2, names=["a"], n=1) == Note(("a",), 1)
    with pytest.raises(Refused, match="has format 3, and this release-runner reads up to 2"):
        read(format=3)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"names": []}, "it lacks 'n'"),
        ({"names": ["a", 7], "n": 1}, "names.1: Input should be a valid string"),
    ],
)
def test_damage_is_named_and_no_default_hides_it(document, cause):
    with pytest.raises(Mismatch, match=f"note.json is damaged: {cause}\n  Next: write it again"):
        read(format=2, **document)
