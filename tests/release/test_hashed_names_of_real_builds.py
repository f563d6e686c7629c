import pytest

from runner.release.files.hashed_names import is_hashed_asset
from tests.support.generators import GENERATORS, Source
from tests.support.sites import release_of


@pytest.mark.parametrize("generator", GENERATORS)
def test_what_an_edit_renames_is_hashed_and_what_it_changes_in_place_is_not(generator):
    source = Source(generator)
    old, new = (release_of(one.built()).site for one in (source, source.with_everyday_edit()))
    assert old != new
    assert any(map(is_hashed_asset, old))
    assert [name for name in old.keys() ^ new.keys() if not is_hashed_asset(name)] == []
    assert [
        name for name in old.keys() & new.keys() if old[name] != new[name] and is_hashed_asset(name)
    ] == []
