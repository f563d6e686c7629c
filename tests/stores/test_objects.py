"""One suite for every object store: a directory, and S3 on SeaweedFS."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.stores.objects import Uploaded, upload
from runner.stores.protocols import ObjectSurvey, Put
from runner.system import files, stopping
from runner.system.errors import BadInput, Mismatch, Refused, Stopped
from tests.stores.places import item_of

AWKWARD = {
    "empty.txt": b"",
    "a b+c.png": b"space and plus",
    "100%25 & <more>?#;$'\".png": b"punctuation",
    "照片/猫.webp": b"cat",
    "Case.png": b"upper",
    "case.png": b"lower",
    "deep/er/still/long.bin": os.urandom(2 * files.CHUNK + 1),
}


def test_missing_objects_are_uploaded_and_then_present(place):
    items = place.items(AWKWARD)
    store = place.open()
    assert store.check(items) == []
    assert store.survey(items) == ObjectSurvey(missing=items)
    assert upload(store, items, place.media, 4) == Uploaded(uploaded=len(items))
    assert place.contents() == AWKWARD
    assert place.open().survey(items) == ObjectSurvey(present=items)
    assert upload(place.open(), items, place.media, 4) == Uploaded(skipped=len(items))


def test_the_reservation_depends_on_key_and_bytes_alone(place):
    item, source = place.item()
    place.open().put(item, source)
    assert place.reservation("a.png") == item_of("a.png", b"picture").reservation
    assert item.reservation not in (
        item_of("b.png", b"picture").reservation,
        item_of("a.png", b"x").reservation,
    )


def test_an_earlier_starts_write_is_known_by_its_reservation(place):
    item, source = place.item()
    assert [place.open().put(item, source) for _ in range(2)] == [Put.CREATED, Put.FOUND_OWN]


def test_an_object_that_is_served_otherwise_than_before_is_a_conflict(place):
    spoilt, kept = items = place.items({"a.png": b"1", "b.png": b"2"})
    store = place.open()
    upload(store, items, place.media, 4)
    assert store.survey(items) == ObjectSurvey(present=items)
    place.spoil_serving("a.png")
    survey = store.survey(items)
    assert (survey.present, survey.conflicting) == ([kept], [spoilt])
    with pytest.raises(Mismatch, match=r"a.png: (content-type was image/png, and is text/html|read access)"):
        survey.require_no_conflict("the store")
    place.delete("a.png")
    upload(store, store.survey(items).missing, place.media, 4)
    assert store.survey(items) == ObjectSurvey(present=items)


def test_the_same_bytes_are_done_whoever_put_them(place):
    item, source = place.item()
    place.write("a.png", b"picture")
    assert place.open().survey([item]) == ObjectSurvey(present=[item])
    assert place.open().put(item, source) is Put.FOUND_FOREIGN


@pytest.mark.parametrize("theirs", [b"PICTURE", b"another size", b""])
def test_other_bytes_are_a_conflict_and_stay(place, theirs):
    items = place.items({"a.png": b"picture"})
    place.write("a.png", theirs)
    assert place.open().survey(items) == ObjectSurvey(conflicting=items)
    result = upload(place.open(), items, place.media, 4)
    assert (result.uploaded, result.failed, [type(error) for error in result.errors]) == (0, 1, [Mismatch])
    assert "a.png" in result.errors[0].cause
    assert place.contents() == {"a.png": theirs}


def test_a_store_remembers_nothing_that_others_can_change(place):
    gone, swapped, kept = items = place.items({"gone": b"1", "swapped": b"2", "kept": b"3"})
    store = place.open()
    upload(store, items, place.media, 4)
    place.delete("gone")
    place.write("swapped", b"9")
    assert store.survey(items) == ObjectSurvey([kept], [gone], [swapped])


@pytest.mark.parametrize("size", [10, 3 * files.CHUNK])
@pytest.mark.parametrize("edit", ["last byte", "longer", "shorter", "deleted"])
def test_a_file_edited_after_the_seal_is_never_stored(place, size, edit):
    data = b"a" * size
    item, source = place.item(data=data)
    source.unlink()
    if edit != "deleted":
        source.write_bytes({"last byte": data[:-1] + b"b", "longer": data * 2, "shorter": data[:-1]}[edit])
    with pytest.raises(Refused, match="changed since the seal"):
        place.open().put(item, source)
    assert place.contents() == {}


def test_of_racing_writers_one_wins_and_the_others_conflict(place):
    rivals = {f"rival-{n}": bytes([n]) * 1000 for n in range(3)}
    items = [item._replace(key="key") for item in place.items(rivals)]
    stores = [place.open() for _ in items]
    assert all(store.honours_create_only() for store in stores)
    with ThreadPoolExecutor() as pool:
        puts = [pool.submit(s.put, i, place.media / i.path) for s, i in zip(stores, items, strict=True)]
    [winner] = [item for item, put in zip(items, puts, strict=True) if put.exception() is None]
    assert sum(isinstance(put.exception(), Mismatch) for put in puts) == 2
    assert place.contents() == {"key": rivals[winner.path]}


def test_after_a_stop_only_the_rest_is_missing(place):
    items = place.items({f"{n}.png": b"%d" % n for n in range(8)})
    with stopping.watching(lambda: Stopped("asked") if len(place.contents()) >= 3 else None):
        result = upload(place.open(), items, place.media, 1)
    assert (result.uploaded, result.failed, [type(error) for error in result.errors]) == (3, 0, [Stopped])
    assert place.open().survey(items) == ObjectSurvey(present=items[:3], missing=items[3:])


@pytest.mark.parametrize("key", [".release-runner/create-only-probe", "../up", "a//b", "/a", "é" * 520])
def test_keys_that_cannot_be_stored_are_found_beforehand(place, key):
    [error] = place.open().check([item_of("fine.png", b""), item_of(key, b"")])
    assert isinstance(error, BadInput)
    assert key in error.cause


def test_only_what_a_runner_wrote_is_its_own_and_a_removed_key_takes_other_bytes(place):
    (draft, source), store = place.item(), place.open()
    store.put(draft, source)
    place.write("theirs.png", b"picture")
    corrected, source = place.item(data=b"corrected")
    assert [store.is_own(one) for one in (draft, corrected, item_of("theirs.png", b"picture"))] == [
        True,
        False,
        False,
    ]
    store.remove(draft)
    assert store.put(corrected, source) == Put.CREATED and place.contents()["a.png"] == b"corrected"
